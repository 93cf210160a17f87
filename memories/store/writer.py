"""Inserting memories and retractions, with all that follows from them, and erasing their text."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from django.db import transaction
from django.db.models import Q
from django.dispatch import Signal

from memories.branches import tracker
from memories.lib import bulk
from memories.models import Change, FormerId, Memory, Origin, Project, Replacement, Retraction, Source
from memories.projects import freshness, worktree_paths
from memories.store import lookup
from memories.versions import duplicates, statuses

# Where a line is in Git is known here, and may have changed since a backup was made.
KEPT_WHEN_RECLAIMED = ("pk", "source_file", "held", "settled", "withheld")

errors_stored = Signal()  # after the transaction that stored a memory with `errors`
files_cited = Signal()  # with paths, after the transaction that stored the memories which cite them


def store_lines(project: Project, memories: Sequence[Memory] = (), retractions: Sequence[Retraction] = ()) -> None:
    """Insert new lines and update the statuses that they affect, which sends `statuses.memories_changed`.

    A large archive comes through here too, which is why it uses `bulk`.
    """
    for memory in memories:
        memory.gist = duplicates.title_hash(memory.title)
    with transaction.atomic():
        for retraction in retractions:
            retraction.is_binding = _is_binding(retraction, retraction.target)
        bulk.create_rows(memories)
        bulk.create_rows(retractions)
        replacements = [
            Replacement(memory=memory, target=uid, is_binding=_is_binding(memory, uid))
            for memory in memories
            for uid in memory.supersedes
            if uid != memory.uid
        ]
        bulk.create_rows(replacements)

        # These keep their stored status, but each checkout's cached visibility must be worked out again.
        retracted_on_a_branch = [line.target for line in retractions if not line.is_binding]
        if retracted_on_a_branch:
            Change.record_memories(project.pk, lookup.memories_with_uids(project, retracted_on_a_branch))
        Change.record(project.pk, "memory", (memory.pk for memory in memories))

        affected = statuses.uids_needing_status(memories)
        affected.update(replacement.target for replacement in replacements)
        affected.update(retraction.target for retraction in retractions)
        statuses.update_statuses(project.pk, affected)
        if any(memory.errors for memory in memories):
            transaction.on_commit(lambda: errors_stored.send(Memory), robust=True)
        if paths := {path for memory in memories for path in memory.files}:
            transaction.on_commit(lambda: files_cited.send(Memory, paths=paths), robust=True)


def _is_binding(line: Memory | Retraction, target: str) -> bool:
    """Return whether a line retires its target in every checkout, and not only in those that have its work."""
    if line.is_unmerged_shared:
        return False
    if not line.work_id or line.personal:
        return True
    if not tracker.open_works(line.project_id).filter(pk=line.work_id, is_on_default=False).exists():
        return True
    return Memory.objects.filter(project=line.project_id, uid=target, work=line.work_id).exists()  # of the same work


def store_missing_lines(
    project: Project, lines: Sequence[Memory | Retraction], root: Path | None
) -> list[Memory | Retraction]:
    """Store and return those lines of an archive, an import or a backup that the project does not have yet.

    A memory that was purged in any project is not stored again. One whose id is taken gets a new id. A line that this
    person made takes the place of a copy that came from the repository.
    """
    by_uid = {line.uid: line for line in reversed(lines)}  # of two with one uid, the first counts
    for line in by_uid.values():
        line.project_id = project.pk
        if isinstance(line, Memory) and root:
            worktree_paths.repair_incoming_paths(line, root)
            line.anchors = line.anchors or freshness.anchor_files(line, root)
    with transaction.atomic():
        _reclaim_lines(project, [line for line in by_uid.values() if line.origin == Origin.LOCAL])
        uids = bulk.in_list(by_uid)
        stored_memories = Memory.objects.filter(uid__in=uids).values_list("uid", flat=True)
        stored_uids = {*stored_memories.filter(project=project), *stored_memories.filter(purged=True)}
        stored_uids.update(Retraction.objects.filter(project=project, uid__in=uids).values_list("uid", flat=True))
        new = [line for line in reversed(by_uid.values()) if line.uid not in stored_uids]
        if not new:
            return []

        memories = [line for line in new if isinstance(line, Memory)]
        wanted_ids = [memory.pk for memory in memories if memory.pk]
        taken_ids = set(Memory.objects.filter(pk__in=wanted_ids).values_list("pk", flat=True))
        for memory in memories:
            if memory.pk in taken_ids:
                memory.pk = None
            taken_ids.add(memory.pk)
        store_lines(project, memories, [line for line in new if isinstance(line, Retraction)])
        _store_sources_and_former_ids(memories)
    return new


def _reclaim_lines(project: Project, own: list[Memory | Retraction]) -> None:
    """Overwrite the rows that were read from day files with this person's own, from their backup or export.

    The text is overwritten too, since anyone who can commit could have changed it, and it is about to be trusted.
    """
    if not own:
        return
    by_uid = {line.uid: line for line in own if not getattr(line, "purged", False)}
    is_copy = Q(project=project, uid__in=bulk.in_list(by_uid)) & ~Q(origin=Origin.LOCAL)
    copies = [*Memory.objects.filter(is_copy, purged=False), *Retraction.objects.filter(is_copy)]
    affected = set()
    kept: tuple[str, ...]
    for copy in copies:
        line = by_uid[copy.uid]
        if isinstance(line, Memory) and isinstance(copy, Memory):
            line.given_former_ids = list(filter(None, [line.pk, *line.given_former_ids]))
            line.gist = duplicates.title_hash(line.title)
            line.status = copy.status
            line.personal |= copy.personal
            kept = KEPT_WHEN_RECLAIMED
        elif isinstance(line, Retraction) and isinstance(copy, Retraction) and line.target == copy.target:
            affected.add(line.target)
            kept = (*KEPT_WHEN_RECLAIMED, "is_binding", "reason")  # a purge may have emptied the reason
        else:
            continue
        for name in kept:
            setattr(line, name, getattr(copy, name))
        if line.settled:
            line.work = None
        line.save(force_update=True)
        if isinstance(line, Memory):
            _store_sources_and_former_ids([line])
            Change.record(project.pk, "memory", [line.pk])
    if copies:
        statuses.update_statuses(project.pk, affected)


def _store_sources_and_former_ids(memories: list[Memory]) -> None:
    """Store the excerpts and former ids that came in an export. An id that a memory has here stays that memory's."""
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


def erase_text(project: Project, uids: Sequence[str]) -> None:
    """Erase these memories' text. Each uid keeps or gets an empty row, so that no archive brings it back."""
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
            gist=duplicates.NO_TITLE_HASH,
        )
        Source.objects.filter(memory__in=memories).delete()
        Retraction.objects.filter(project=project, target__in=uids).update(reason="")
        Change.record_memories(project.pk, memories)
        statuses.memories_changed.send(Memory, project_id=project.pk)


def copy_sources(new: Memory, sources: Iterable[Source], as_inherited: bool = False) -> None:
    """Give a stored memory the sources of another, unless it cites that evidence already."""
    copies = list(sources)
    for source in copies:
        source.pk = None
        source.memory = new
        source.is_inherited |= as_inherited
    Source.objects.bulk_create(copies, ignore_conflicts=True)
