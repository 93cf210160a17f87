"""Deriving each memory's status from the corrections and retractions that name its uid.

The result does not depend on the order in which lines arrive, so every machine agrees. Only *binding* lines, which hold
in every checkout, change the stored status. `branches.visibility` applies the others for one checkout.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable

from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.dispatch import Signal

from memories.lib import bulk, jobs
from memories.models import Change, Memory, Replacement, Retraction
from memories.versions import duplicates
from memories.versions.duplicates import NO_TITLE_HASH

Status = Memory.Status
Successors = dict[str, set[str]]  # for each uid, the uids of the memories that replace it

# CROSS JOIN keeps SQLite from walking the project's memories instead of the targets.
SUCCESSORS_SQL = """
    WITH RECURSIVE edge(target, uid) AS (
        SELECT NULL, value FROM json_each(%s)
        UNION
        SELECT r.target, m.uid FROM edge
        CROSS JOIN memories_replacement r ON r.target = edge.uid
        CROSS JOIN memories_memory m ON m.id = r.memory_id
        WHERE m.project_id = %s AND (r.is_binding OR r.id IN (SELECT value FROM json_each(%s)))
    )
    SELECT target, uid FROM edge WHERE target IS NOT NULL
"""

memories_changed = Signal()  # with project_id, inside the transaction


def update_statuses(project_id: int, uids: Collection[str]) -> None:
    """Store the status of these memories and of all that depend on them, and send `memories_changed`."""
    ids_by_status = defaultdict(list)
    for memory, status in derive_statuses(project_id, uids).items():
        if memory.status != status:
            ids_by_status[status].append(memory.pk)
    for status, ids in ids_by_status.items():
        Memory.objects.filter(pk__in=bulk.in_list(ids)).update(status=status)
        Change.record(project_id, "memory", ids)
    memories_changed.send(Memory, project_id=project_id)


def derive_statuses(
    project_id: int, uids: Collection[str], replacements: Collection[int] = (), retracted: Collection[str] = ()
) -> dict[Memory, str]:
    """Return the statuses of these memories and of all that depend on them, without storing any.

    `replacements` (ids) and `retracted` (uids) add lines that are not binding, for a checkout in which they hold.
    """
    if not uids:
        return {}
    edges = load_successors(project_id, uids, replacements)
    memories = _load_without_text(project_id, {*uids, *edges}.union(*edges.values()))

    # A correction also retires copies, so load every memory that shares a title hash with a replaced one.
    title_hashes = _replaced_title_hashes({memory.gist for memory in memories.values()})
    possible_copies = Memory.objects.filter(gist__in=bulk.in_list(title_hashes)).values_list("uid", flat=True)
    memories |= _load_without_text(project_id, set(possible_copies) - memories.keys())
    edges = load_successors(project_id, memories.keys(), replacements)
    memories |= _load_without_text(project_id, set(edges).union(*edges.values()) - memories.keys())

    superseded = edges.keys() - _cycle_winners(edges, memories)
    superseded |= _copies_of_corrected(edges, memories)
    forgotten = set(retracted)
    for batch in jobs.batched(memories):
        # With the project in the query, SQLite walks the project's rows and not the targets.
        lines = Retraction.objects.filter(target__in=batch, is_binding=True, for_others=False)
        forgotten.update(target for target, owner in lines.values_list("target", "project") if owner == project_id)

    derived: dict[Memory, str] = {}
    for uid, memory in memories.items():
        if memory.purged:
            continue
        if uid in forgotten:
            derived[memory] = Status.RETRACTED
        elif uid in superseded:
            derived[memory] = Status.SUPERSEDED
        else:
            derived[memory] = Status.ACTIVE
    return derived


def load_successors(project_id: int, uids: Iterable[str], also: Collection[int] = ()) -> Successors:
    """Follow the binding corrections from these uids to the end. `also` has ids of other replacements that count."""
    edges: Successors = defaultdict(set)
    with connection.cursor() as cursor:
        cursor.execute(SUCCESSORS_SQL, [json.dumps(list(uids)), project_id, json.dumps(list(also))])
        for target, uid in cursor.fetchall():
            edges[target].add(uid)
    return dict(edges)


def reachable_uids(edges: Successors, start: Iterable[str]) -> set[str]:
    """Return the uids that the edges lead to from the start, and the start itself."""
    reached = set(start)
    frontier = list(reached)
    while frontier:
        new = edges.get(frontier.pop(), set()) - reached
        reached |= new
        frontier += new
    return reached


def _load_without_text(project_id: int, uids: Collection[str]) -> dict[str, Memory]:
    memories = Memory.objects.filter(project=project_id).only("uid", "status", "purged", "gist", "created_at")
    return {memory.uid: memory for batch in jobs.batched(uids) for memory in memories.filter(uid__in=batch)}


def _replaced_title_hashes(title_hashes: set[int]) -> set[int]:
    """Return those of the hashes that belong to some memory which is or was replaced."""
    memories = Memory.objects.filter(gist__in=bulk.in_list(title_hashes - {NO_TITLE_HASH}))
    is_replaced = Q(uid__in=Replacement.objects.values("target")) | Q(status=Status.SUPERSEDED)
    return set(memories.filter(is_replaced).values_list("gist", flat=True))


def _cycle_winners(edges: Successors, memories: dict[str, Memory]) -> set[str]:
    """Return the latest uid of each circle of corrections that leads to nothing else. That one stays current."""
    backwards: Successors = defaultdict(set)
    for target, replacing in edges.items():
        for uid in replacing:
            backwards[uid].add(target)
    ends = backwards.keys() - edges.keys()
    trapped = edges.keys() - reachable_uids(backwards, ends)
    winners = set()
    while trapped:
        cycle = _final_cycle(edges, backwards, min(trapped))
        winners.add(max(cycle, key=lambda uid: (memories[uid].created_at, uid)))
        trapped -= reachable_uids(backwards, cycle)
    return winners


def _final_cycle(edges: Successors, backwards: Successors, uid: str) -> set[str]:
    """Return a circle that this uid leads to, and that leads to nothing else."""
    while True:
        later = reachable_uids(edges, [uid])
        with_no_way_back = later - reachable_uids(backwards, [uid])
        if not with_no_way_back:
            return later
        uid = min(with_no_way_back)


def _copies_of_corrected(edges: Successors, memories: dict[str, Memory]) -> set[str]:
    """Return the uids of copies that were learned before a correction, whose author may not have had them yet."""
    by_title_hash = defaultdict(set)
    for memory in memories.values():
        if memory.gist != NO_TITLE_HASH:
            by_title_hash[memory.gist].add(memory.uid)

    retired: set[str] = set()
    for uids in by_title_hash.values():
        replaced = {uid for uid in uids if uid in edges}
        if not replaced or replaced == uids:
            continue
        needed = uids.union(*(edges[uid] for uid in replaced))
        by_id = Memory.objects.in_bulk([memories[uid].pk for uid in needed])
        with_text = {memory.uid: memory for memory in by_id.values()}
        for uid in replaced:
            target = with_text[uid]
            replacing = [with_text[later] for later in edges[uid]]
            corrected_at = [memory.created_at for memory in replacing if not duplicates.is_copy(target, memory)]
            if not corrected_at:
                continue
            for other in uids - replaced - retired:
                copy = with_text[other]
                if copy.created_at < max(corrected_at) and not copy.supersedes and duplicates.is_copy(target, copy):
                    retired.add(other)
    return retired


def uids_needing_status(new_memories: Collection[Memory]) -> set[str]:
    """Return the uids of the new memories that some line bears on. The rest are current, with nothing to derive."""
    uids = bulk.in_list(memory.uid for memory in new_memories)
    named = set(Replacement.objects.filter(target__in=uids).values_list("target", flat=True))
    named.update(Retraction.objects.filter(target__in=uids).values_list("target", flat=True))
    title_hashes = _replaced_title_hashes({memory.gist for memory in new_memories})
    return {
        memory.uid
        for memory in new_memories
        if memory.uid in named or memory.gist in title_hashes or memory.status != Status.ACTIVE
    }


def bind_corrections(project_id: int, memories: QuerySet[Memory], retractions: QuerySet[Retraction]) -> None:
    """Make these corrections and retractions hold in every checkout."""
    replacements = Replacement.objects.filter(is_binding=False, memory__in=memories)
    retractions = retractions.filter(is_binding=False)
    targets = {*replacements.values_list("target", flat=True), *retractions.values_list("target", flat=True)}
    if not targets:
        return
    with transaction.atomic():
        replacements.update(is_binding=True)
        retractions.update(is_binding=True)
        update_statuses(project_id, targets)


def unbind_corrections(project_id: int, memories: QuerySet[Memory], retractions: QuerySet[Retraction]) -> None:
    """Make these corrections and retractions, which are of one work, hold only in the checkouts that have it."""
    replacements = Replacement.objects.filter(memory__in=memories.filter(personal=False))
    replacements = replacements.exclude(target__in=memories.values("uid"))
    targets = {*replacements.values_list("target", flat=True), *retractions.values_list("target", flat=True)}
    with transaction.atomic():
        replacements.update(is_binding=False)
        retractions.update(is_binding=False)
        Change.record_memories(project_id, memories)
        update_statuses(project_id, targets)
