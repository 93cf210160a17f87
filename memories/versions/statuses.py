"""Which memories are current. It follows from the lines alone, whatever their order, so every machine agrees."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable

from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.dispatch import Signal

from memories.lib import bulk, jobs
from memories.models import Change, Memory, Replacement, Retraction
from memories.versions import duplicates

NO_GIST = 0

Status = Memory.Status
Successors = dict[str, set[str]]  # for each uid, those of the memories that replace it

memories_changed = Signal()  # with project_id, inside the transaction

# CROSS JOIN keeps SQLite from walking the project's memories instead of the targets.
SUCCESSORS_SQL = """
    WITH RECURSIVE edge(target, uid) AS (
        SELECT NULL, value FROM json_each(%(uids)s)
        UNION
        SELECT r.target, m.uid FROM edge
        CROSS JOIN memories_replacement r ON r.target = edge.uid
        CROSS JOIN memories_memory m ON m.id = r.memory_id
        WHERE m.project_id = %(project)s AND (r.is_binding OR r.id IN (SELECT value FROM json_each(%(also)s)))
    )
    SELECT target, uid FROM edge WHERE target IS NOT NULL
"""


def update_statuses(project_id: int, uids: Collection[str]) -> None:
    """Store the status of these memories, and of all whose own can depend on theirs."""
    moving = defaultdict(list)
    for memory, status in derive_statuses(project_id, uids).items():
        if memory.status != status:
            moving[status].append(memory.pk)
    for status, pks in moving.items():
        Memory.objects.filter(pk__in=bulk.in_list(pks)).update(status=status)
        Change.record(project_id, "memory", pks)
    memories_changed.send(Memory, project_id=project_id)


def uids_needing_status(memories: Collection[Memory]) -> set[str]:
    """The uids of those new memories whose status must be derived. The rest are current: nothing bears on them."""
    uids = bulk.in_list(memory.uid for memory in memories)
    named = set(Replacement.objects.filter(target__in=uids).values_list("target", flat=True))
    named.update(Retraction.objects.filter(target__in=uids).values_list("target", flat=True))
    gists = _replaced_title_hashes({memory.gist for memory in memories})
    found = set()
    for memory in memories:
        if memory.uid in named or memory.gist in gists or memory.status != Status.ACTIVE:
            found.add(memory.uid)
    return found


def derive_statuses(
    project_id: int, uids: Collection[str], replacements: Collection[int] = (), retracted: Collection[str] = ()
) -> dict[Memory, str]:
    """The statuses of these memories and of all that depend on them.

    They follow from the binding lines, and from the given replacements and retractions, which hold in one checkout.
    """
    if not uids:
        return {}
    later = _members(load_successors(project_id, uids, replacements))
    memories = _load_with_possible_duplicates(project_id, later.union(uids))
    edges = load_successors(project_id, memories.keys(), replacements)
    memories |= _load(project_id, _members(edges) - memories.keys())
    superseded = edges.keys() - _cycle_winners(edges, memories)
    superseded |= _duplicates_of_corrected(edges, memories)
    forgotten = _retracted(project_id, memories.keys()).union(retracted)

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
    """From these uids on, to the end of each chain. `also` has ids of replacements that count without binding."""
    values: dict[str, str | int] = {
        "uids": json.dumps(list(uids)),
        "project": project_id,
        "also": json.dumps(list(also)),
    }
    edges: Successors = defaultdict(set)
    with connection.cursor() as cursor:
        for target, uid in cursor.execute(SUCCESSORS_SQL, values).fetchall():
            edges[target].add(uid)
    return dict(edges)


def reachable_uids(edges: Successors, start: Iterable[str]) -> set[str]:
    """The uids that the edges lead to from the start, and the start itself."""
    found = set(start)
    frontier = list(found)
    while frontier:
        new = edges.get(frontier.pop(), set()) - found
        found |= new
        frontier += new
    return found


def _members(edges: Successors) -> set[str]:
    return set(edges).union(*edges.values())


def _load(project_id: int, uids: Collection[str]) -> dict[str, Memory]:
    light = Memory.objects.filter(project=project_id).only("uid", "status", "purged", "gist", "created_at")
    found = {}
    for batch in jobs.batched(uids):
        for memory in light.filter(uid__in=batch):
            found[memory.uid] = memory
    return found


def _load_with_possible_duplicates(project_id: int, uids: set[str]) -> dict[str, Memory]:
    """With their possible repeats, if any memory of that gist is or was replaced."""
    memories = _load(project_id, uids)
    gists = _replaced_title_hashes({memory.gist for memory in memories.values()})
    alike = Memory.objects.filter(gist__in=bulk.in_list(gists))
    alike_uids = set(alike.values_list("uid", flat=True))
    return memories | _load(project_id, alike_uids - memories.keys())


def _replaced_title_hashes(gists: set[int]) -> set[int]:
    alike = Memory.objects.filter(gist__in=bulk.in_list(gists - {NO_GIST}))
    is_replaced = Q(uid__in=Replacement.objects.values("target")) | Q(status=Status.SUPERSEDED)
    return set(alike.filter(is_replaced).values_list("gist", flat=True))


def _retracted(project_id: int, uids: Iterable[str]) -> set[str]:
    found = set()
    for batch in jobs.batched(uids):
        # Filtered here: with the project in the query, SQLite walks the project's rows and not the targets.
        lines = Retraction.objects.filter(target__in=batch, is_binding=True, for_others=False)
        for target, owner in lines.values_list("target", "project"):
            if owner == project_id:
                found.add(target)
    return found


def _cycle_winners(edges: Successors, memories: dict[str, Memory]) -> set[str]:
    """Of corrections that only lead back to each other, the latest stays current."""
    backwards: Successors = defaultdict(set)
    for target, replacing in edges.items():
        for uid in replacing:
            backwards[uid].add(target)
    ends = backwards.keys() - edges.keys()
    trapped = edges.keys() - reachable_uids(backwards, ends)
    winners = set()
    while trapped:
        cycle = _final_cycle(edges, backwards, min(trapped))
        latest = max(cycle, key=lambda uid: (memories[uid].created_at, uid))
        winners.add(latest)
        trapped -= reachable_uids(backwards, cycle)
    return winners


def _final_cycle(edges: Successors, backwards: Successors, uid: str) -> set[str]:
    """A cycle that this uid leads to, and that leads to nothing else."""
    while True:
        later = reachable_uids(edges, [uid])
        with_no_way_back = later - reachable_uids(backwards, [uid])
        if not with_no_way_back:
            return later
        uid = min(with_no_way_back)


def _duplicates_of_corrected(edges: Successors, memories: dict[str, Memory]) -> set[str]:
    """A correction also retires the repeats that were learned before it, which its author may not have had yet."""
    by_gist = defaultdict(list)
    for memory in memories.values():
        if memory.gist != NO_GIST:
            by_gist[memory.gist].append(memory.uid)
    retired = set()
    for uids in by_gist.values():
        replaced = [uid for uid in uids if uid in edges]
        others = [uid for uid in uids if uid not in edges]
        if not (replaced and others):
            continue
        needed = set(uids)
        for uid in replaced:
            needed |= edges[uid]
        with_text = _load_whole(memories[uid] for uid in needed)
        for uid in replaced:
            replacing = [with_text[later] for later in edges[uid]]
            candidates = [with_text[other] for other in others if other not in retired]
            retired |= _earlier_duplicates(with_text[uid], replacing, candidates)
    return retired


def _load_whole(memories: Iterable[Memory]) -> dict[str, Memory]:
    by_id = Memory.objects.in_bulk([memory.pk for memory in memories])
    return {memory.uid: memory for memory in by_id.values()}


def _earlier_duplicates(target: Memory, replacing: list[Memory], candidates: list[Memory]) -> set[str]:
    """The uids of the candidates that repeat the target, and were learned before its latest correction."""
    corrections = [memory for memory in replacing if not duplicates.is_copy(target, memory)]
    if not corrections:
        return set()
    latest = max(correction.created_at for correction in corrections)
    found = set()
    for candidate in candidates:
        if candidate.created_at < latest and not candidate.supersedes and duplicates.is_copy(target, candidate):
            found.add(candidate.uid)
    return found


# JOINED: Whether corrections and retractions hold in every checkout, or only in those that have their work.


def bind_corrections(project_id: int, memories: QuerySet[Memory], retractions: QuerySet[Retraction]) -> None:
    """Let these lines hold in every checkout."""
    replacements = Replacement.objects.filter(is_binding=False, memory__in=memories)
    retractions = retractions.filter(is_binding=False)
    targets = _target_uids(replacements, retractions)
    if not targets:
        return
    with transaction.atomic():
        replacements.update(is_binding=True)
        retractions.update(is_binding=True)
        update_statuses(project_id, targets)


def unbind_corrections(project_id: int, memories: QuerySet[Memory], retractions: QuerySet[Retraction]) -> None:
    """Let these lines of one work hold only in the checkouts that have it."""
    replacements = Replacement.objects.filter(memory__in=memories.filter(personal=False))
    replacements = replacements.exclude(target__in=memories.values("uid"))
    targets = _target_uids(replacements, retractions)
    with transaction.atomic():
        replacements.update(is_binding=False)
        retractions.update(is_binding=False)
        Change.record_memories(project_id, memories)
        update_statuses(project_id, targets)


def _target_uids(replacements: QuerySet[Replacement], retractions: QuerySet[Retraction]) -> set[str]:
    replaced = replacements.values_list("target", flat=True)
    retracted = retractions.values_list("target", flat=True)
    return {*replaced, *retracted}
