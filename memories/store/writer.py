"""Putting memories and retractions into the database, with all that follows from them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from django.db import transaction
from django.dispatch import Signal

from memories.branches import tracker
from memories.lib import bulk
from memories.models import Change, FormerId, Memory, Project, Replacement, Retraction, Source
from memories.projects import freshness, worktree_paths
from memories.store import lookup
from memories.versions import duplicates, statuses

errors_stored = Signal()  # after the transaction that stored a memory with `errors`


def store_lines(project: Project, memories: Sequence[Memory] = (), retractions: Sequence[Retraction] = ()) -> None:
    for memory in memories:
        memory.gist = duplicates.title_hash(memory.title)
    with transaction.atomic():
        for retraction in retractions:
            retraction.is_binding = _is_binding(retraction, retraction.target)
        bulk.create_rows(memories)
        bulk.create_rows(retractions)
        replacements = _replacements_by(memories)
        bulk.create_rows(replacements)

        # No stored status changes for these, but cached outlooks must be worked out again.
        retracted_in_places = [line.target for line in retractions if not line.is_binding]
        if retracted_in_places:
            Change.record_memories(project.pk, lookup.memories_with_uids(project, retracted_in_places))
        Change.record(project.pk, "memory", (memory.pk for memory in memories))

        affected = statuses.uids_needing_status(memories)
        affected.update(one.target for one in replacements)
        affected.update(one.target for one in retractions)
        statuses.update_statuses(project.pk, affected)
        if any(memory.errors for memory in memories):
            transaction.on_commit(lambda: errors_stored.send(Memory), robust=True)


def _replacements_by(memories: Sequence[Memory]) -> list[Replacement]:
    replacements = []
    for memory in memories:
        for uid in memory.supersedes:
            if uid != memory.uid:
                replacements.append(Replacement(memory=memory, target=uid, is_binding=_is_binding(memory, uid)))
    return replacements


def _is_binding(line: Memory | Retraction, target: str) -> bool:
    """Whether a line retires its target in every checkout, and not only in those that have its work."""
    if line.is_passing:
        return False
    if not line.work_id or line.personal:
        return True
    on_a_branch = tracker.open_works(line.project_id).filter(is_on_default=False)
    if not on_a_branch.filter(pk=line.work_id).exists():
        return True
    target_of_same_work = Memory.objects.filter(project=line.project_id, uid=target, work=line.work_id)
    return target_of_same_work.exists()


def store_missing_lines(
    project: Project, found: Sequence[Memory | Retraction], root: Path | None
) -> list[Memory | Retraction]:
    """Store the lines that the project does not have, and return them. An id that is taken gives way to a new one."""
    lines = {line.uid: line for line in reversed(found)}  # of two with one uid, the first counts
    for line in lines.values():
        line.project_id = project.pk
        if isinstance(line, Memory) and root:
            worktree_paths.repair_incoming_paths(line, root)
            line.anchors = line.anchors or freshness.anchor_files(line, root)
    with transaction.atomic():
        known = _known_uids(project, lines.keys())
        new = [line for line in reversed(lines.values()) if line.uid not in known]
        if not new:
            return []
        memories = [line for line in new if isinstance(line, Memory)]
        retractions = [line for line in new if isinstance(line, Retraction)]
        _give_up_taken_ids(memories)
        store_lines(project, memories, retractions)
        _store_sources_and_former_ids(memories)
    return new


def _store_sources_and_former_ids(memories: list[Memory]) -> None:
    """The excerpts and former ids that an export had for them. An id that a memory has here stays that memory's."""
    sources = []
    former_ids = []
    for memory in memories:
        for source in memory.given_sources:
            source.memory = memory
            sources.append(source)
        for pk in memory.given_former_ids:
            if not Memory.objects.filter(pk=pk).exists():
                former_ids.append(FormerId(pk=pk, memory=memory))
    Source.objects.bulk_create(sources, ignore_conflicts=True)
    FormerId.objects.bulk_create(former_ids, ignore_conflicts=True)


def _known_uids(project: Project, uids: Iterable[str]) -> set[str]:
    """Those that the project has, and those that were purged in any project."""
    among = bulk.in_list(uids)
    memories = Memory.objects.filter(uid__in=among).values_list("uid", flat=True)
    retractions = Retraction.objects.filter(uid__in=among).values_list("uid", flat=True)
    known = set(memories.filter(project=project))
    known.update(retractions.filter(project=project))
    known.update(memories.filter(purged=True))
    return known


def _give_up_taken_ids(memories: list[Memory]) -> None:
    wanted = [memory.pk for memory in memories if memory.pk]
    taken = set(Memory.objects.filter(pk__in=wanted).values_list("pk", flat=True))
    for memory in memories:
        if memory.pk in taken:
            memory.pk = None
        taken.add(memory.pk)


def erase_text(project: Project, uids: Sequence[str]) -> None:
    """Erase these memories' text. An empty row stays for each, here or not, so that nothing brings it back."""
    with transaction.atomic():
        memories = lookup.memories_with_uids(project, uids)
        absent = set(uids) - set(memories.values_list("uid", flat=True))
        Memory.objects.bulk_create(Memory(project=project, uid=uid, personal=True) for uid in absent)
        memories.update(
            purged=True,
            status=Memory.Status.RETRACTED,
            title="",
            subtitle="",
            narrative="",
            facts=[],
            errors=[],
            tags=[],
            files_read=[],
            files_modified=[],
            anchors={},
            gist=0,
        )
        Source.objects.filter(memory__in=memories).delete()
        Retraction.objects.filter(project=project, target__in=uids).update(reason="")
        Change.record_memories(project.pk, memories)
        statuses.memories_changed.send(Memory, project_id=project.pk)
