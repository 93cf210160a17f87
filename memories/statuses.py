"""Which memories are current. It follows from the lines alone, whatever their order, so every machine agrees."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable

from django.db import connection
from django.db.models import Q
from django.dispatch import Signal

from memories import bulk, lessons, work
from memories.models import Change, Memory, Replacement, Retraction

Status = Memory.Status
Successors = dict[str, set[str]]  # for each uid, those of the memories that replace it

changed = Signal()  # with project_id, inside the transaction

# CROSS JOIN keeps SQLite from walking the project's memories instead of the targets.
CHAINS = """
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


def update(project_id: int, uids: Collection[str]) -> None:
    """Store the status of these memories, and of all whose own can depend on theirs."""
    moving = defaultdict(list)
    for memory, status in derive(project_id, uids).items():
        if memory.status != status:
            moving[status].append(memory.pk)
    for status, pks in moving.items():
        Memory.objects.filter(pk__in=bulk.among(pks)).update(status=status)
        Change.record(project_id, "memory", pks)
    changed.send(Memory, project_id=project_id)


def in_question(memories: Collection[Memory]) -> set[str]:
    """The uids of those new memories whose status must be derived. The rest are current: nothing bears on them."""
    uids = bulk.among(memory.uid for memory in memories)
    named = {
        *Replacement.objects.filter(target__in=uids).values_list("target", flat=True),
        *Retraction.objects.filter(target__in=uids).values_list("target", flat=True),
    }
    gists = _replaced_gists({memory.gist for memory in memories})
    return {one.uid for one in memories if one.uid in named or one.gist in gists or one.status != Status.ACTIVE}


def derive(
    project_id: int, uids: Collection[str], replacements: Collection[int] = (), retracted: Collection[str] = ()
) -> dict[Memory, str]:
    """By the binding lines, and by these replacements and retractions that hold in one checkout."""
    if not uids:
        return {}
    memories = _with_their_likes(project_id, {*uids, *_members(successors(project_id, uids, replacements))})
    edges = successors(project_id, memories.keys(), replacements)
    memories |= _load(project_id, _members(edges) - memories.keys())
    superseded = (edges.keys() - _cycle_winners(edges, memories)) | _repeats_of_corrected(edges, memories)
    forgotten = {*retracted, *_retracted(project_id, memories.keys())}
    due = dict.fromkeys(superseded, Status.SUPERSEDED) | dict.fromkeys(forgotten, Status.RETRACTED)
    return {memory: due.get(uid, Status.ACTIVE) for uid, memory in memories.items() if not memory.purged}


def successors(project_id: int, uids: Iterable[str], also: Collection[int] = ()) -> Successors:
    """From these uids on, to the end of each chain."""
    values: dict[str, str | int] = {
        "uids": json.dumps(list(uids)),
        "project": project_id,
        "also": json.dumps(list(also)),
    }
    edges: Successors = defaultdict(set)
    with connection.cursor() as cursor:
        for target, uid in cursor.execute(CHAINS, values).fetchall():
            edges[target].add(uid)
    return dict(edges)


def reachable(edges: Successors, start: Iterable[str]) -> set[str]:
    """With the start itself."""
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
    return {memory.uid: memory for batch in work.batched(uids) for memory in light.filter(uid__in=batch)}


def _with_their_likes(project_id: int, uids: set[str]) -> dict[str, Memory]:
    """Those with the same gist come along, if any of that gist is or was replaced."""
    memories = _load(project_id, uids)
    gists = _replaced_gists({memory.gist for memory in memories.values()})
    likes = set(Memory.objects.filter(gist__in=bulk.among(gists)).values_list("uid", flat=True))
    return memories | _load(project_id, likes - memories.keys())


def _replaced_gists(gists: set[int]) -> set[int]:
    alike = Memory.objects.filter(gist__in=bulk.among(gists - {0}))
    is_replaced = Q(uid__in=Replacement.objects.values("target")) | Q(status=Status.SUPERSEDED)
    return set(alike.filter(is_replaced).values_list("gist", flat=True))


def _retracted(project_id: int, uids: Iterable[str]) -> set[str]:
    found = set()
    for batch in work.batched(uids):
        # Filtered here: with the project in the query, SQLite walks the project's rows and not the targets.
        lines = Retraction.objects.filter(target__in=batch, is_binding=True, for_others=False)
        found |= {target for target, owner in lines.values_list("target", "project") if owner == project_id}
    return found


def _cycle_winners(edges: Successors, memories: dict[str, Memory]) -> set[str]:
    """Of corrections that only lead back to each other, the latest stays current."""
    backwards: Successors = defaultdict(set)
    for target, replacing in edges.items():
        for uid in replacing:
            backwards[uid].add(target)
    ends = backwards.keys() - edges.keys()
    trapped = edges.keys() - reachable(backwards, ends)
    winners = set()
    while trapped:
        uid = min(trapped)
        while beyond := reachable(edges, [uid]) - reachable(backwards, [uid]):
            uid = min(beyond)
        cycle = reachable(edges, [uid])
        winners.add(max(cycle, key=lambda one: (memories[one].created_at, one)))
        trapped -= reachable(backwards, cycle)
    return winners


def _repeats_of_corrected(edges: Successors, memories: dict[str, Memory]) -> set[str]:
    """A correction also retires the repeats that were learned before it, which its author may not have had yet."""
    by_gist = defaultdict(list)
    for memory in memories.values():
        by_gist[memory.gist].append(memory.uid)
    retired = set()
    for gist, uids in by_gist.items():
        named, others = [uid for uid in uids if uid in edges], [uid for uid in uids if uid not in edges]
        if not (gist and named and others):
            continue
        pks = [memories[uid].pk for uid in {*uids}.union(*(edges[uid] for uid in named))]
        whole = {memory.uid: memory for memory in Memory.objects.in_bulk(pks).values()}
        for target in (whole[uid] for uid in named):
            corrections = [whole[uid] for uid in edges[target.uid] if not lessons.is_same(target, whole[uid])]
            if corrections:
                latest = max(correction.created_at for correction in corrections)
                earlier = [whole[uid] for uid in others if whole[uid].created_at < latest and uid not in retired]
                retired |= {one.uid for one in earlier if not one.supersedes and lessons.is_same(target, one)}
    return retired
