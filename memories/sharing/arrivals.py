"""Storing the lines that were read from a repository, and dropping those that were only passing through."""

from pathlib import Path

from django.db import transaction
from django.db.models import Q

from memories.lib import bulk, files, jobs
from memories.models import ArchiveFile, Change, Checkout, Memory, Origin, Project, Retraction
from memories.sharing.lines import AnyLine
from memories.store import actions, lookup, writer
from memories.text import jsonl
from memories.versions import statuses

BATCH_LINES = 1000


def _store_shared_lines(project: Project, root: Path, found: list[AnyLine], settled: bool) -> None:
    """`settled` says that they were read from the default branch."""
    for batch in jobs.batched(found, BATCH_LINES):
        for line in batch:
            line.origin = Origin.SHARED.value
            line.settled = settled
            line.held = True
        added = writer.store_missing_lines(project, batch, root)
        added_uids = {line.uid for line in added}
        known = [line for line in batch if line.uid not in added_uids]
        if settled and known:
            _settle(project, known)


def _settle(project: Project, known: list[AnyLine]) -> None:
    """These lines, which the project had already, have reached the default branch."""
    uids = bulk.in_list(line.uid for line in known)
    memories = Memory.objects.filter(project=project, uid__in=uids)
    retractions = Retraction.objects.filter(project=project, uid__in=uids)
    not_written_here = Q(origin=Origin.SHARED) | Q(held=False)  # an export settles the others
    memories.filter(not_written_here).update(settled=True)
    retractions.filter(not_written_here).update(settled=True)

    # Release 0.1 stored retractions without their `erase`.
    erasing = [line.uid for line in known if isinstance(line, Retraction) and line.erase]
    Retraction.objects.filter(project=project, uid__in=erasing).update(erase=True)

    their_memories = memories.exclude(origin=Origin.LOCAL)
    their_retractions = retractions.exclude(origin=Origin.LOCAL)
    their_memories.exclude(work=None).update(work=None)  # it was exported while its work was not merged
    statuses.bind_corrections(project.pk, their_memories, their_retractions)


def drop_departed_lines(project: Project, just_read: Checkout) -> None:
    """Drop coworkers' lines that never reached the default branch and are no longer checked out anywhere."""
    # `settled=False` would become NOT, which uses no index.
    passing = Q(project=project, origin=Origin.SHARED, settled__in=[False], clone="")
    memory_ids = dict(Memory.objects.filter(passing, purged=False).values_list("uid", "pk"))
    retraction_ids = dict(Retraction.objects.filter(passing).values_list("uid", "pk"))
    passing_uids = memory_ids.keys() | retraction_ids.keys()
    if not passing_uids:
        return
    departed = passing_uids - _checked_out_uids(project, just_read)
    for uids in jobs.batched(departed):
        memories = [memory_ids[uid] for uid in uids if uid in memory_ids]
        retractions = [retraction_ids[uid] for uid in uids if uid in retraction_ids]
        _drop(project, memories, retractions)


def _checked_out_uids(project: Project, just_read: Checkout) -> set[str]:
    found: set[str] = set()
    for checkout in project.present_checkouts():
        records = ArchiveFile.objects.filter(checkout=checkout).exclude(uids=[])
        for path, signature, uids in records.values_list("path", "signature", "uids"):
            if checkout == just_read or files.file_signature(checkout.root / path) == signature:
                found.update(uids)
            else:  # changed since that checkout was last read
                found.update(jsonl.uids_in_file(checkout.root, path))
    return found


def _drop(project: Project, memory_ids: list[int], retraction_ids: list[int]) -> None:
    """What these lines replaced or retracted has its status worked out again."""
    memories = Memory.objects.filter(pk__in=memory_ids)
    retractions = Retraction.objects.filter(pk__in=retraction_ids)
    with transaction.atomic():
        targets = set(retractions.values_list("target", flat=True))
        for replaced in memories.values_list("supersedes", flat=True):
            targets.update(replaced)
        Change.record_memories(project.pk, memories)
        memories.delete()
        retractions.delete()
        Change.record_memories(project.pk, lookup.memories_with_uids(project, targets))
        actions.update_status(project, targets)
