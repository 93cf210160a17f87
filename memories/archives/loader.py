"""Finding the day files that have changed, on the default branch and in a checkout, and storing their lines.

Lines on the default branch are *settled*, and are kept for good. A coworker's other lines are kept only while some
checkout has them. A first read can be of many thousands of files, which is why this module uses `bulk`.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.db import transaction
from django.db.models import Q

from memories.archives import serializers, signatures
from memories.archives.serializers import AnyLine
from memories.git import objects, repos
from memories.lib import bulk, files, jobs
from memories.models import ArchiveFile, Change, Checkout, Memory, Origin, Project, Retraction
from memories.store import lookup, writer
from memories.text import jsonl
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.versions import statuses

GROUP_FILES = 100  # at most this many files are read together
GROUP_BYTES = 1_000_000
BATCH_LINES = 1000  # in one transaction
MAX_PROBLEMS = 20  # kept for each file
WHOLE_FILE = 0  # the line number of a problem that is in no one line


@dataclass
class ChangedFile:
    path: str
    signature: str  # on the default branch, the hash of its blob
    size: int


@dataclass
class Backlog:
    """What there is to read for one checkout."""

    project: Project
    checkout: Checkout
    repository: repos.Repository
    signature: str  # to store once all is read; empty if Git failed, so that the next search asks again
    default_tips: str
    on_default: list[ChangedFile] | None  # None if the branch has not moved, or Git failed
    in_checkout: list[ChangedFile]
    removed: list[str]


def find_backlog(project: Project, checkout: Checkout, repository: repos.Repository) -> Backlog:
    signature = signatures.compute_signature(repository)
    tips = " ".join(repository.default_tips())
    on_default = None
    if tips != project.default_tips:
        read_blobs = set(ArchiveFile.objects.filter(project=project, checkout=None).values_list("signature", flat=True))
        new_tips = set(tips.split()).difference(project.default_tips.split())
        try:
            entries = sorted({entry for tip in new_tips for entry in repository.tree(tip, ARCHIVE_FOLDER)})
        except repos.GitError:  # the working files can still be read
            signature = ""
        else:
            unread = [entry for entry in entries if entry.path.endswith(".jsonl") and entry.blob not in read_blobs]
            on_default = [ChangedFile(*entry) for entry in unread]

    last_read = dict(ArchiveFile.objects.filter(checkout=checkout).values_list("path", "signature"))
    folder = signatures.archive_folder_in(repository.root)
    present = dict(files.walk_files(folder, ".jsonl", f"{ARCHIVE_FOLDER}/")) if folder else {}
    changed = []
    for path, file_signature in present.items():
        if last_read.get(path) != file_signature:
            changed.append(ChangedFile(path, file_signature, _file_size(f"{repository.root}/{path}")))
    removed = [path for path in last_read if path not in present]
    return Backlog(project, checkout, repository, signature, tips, on_default, changed, removed)


def _file_size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:  # it has just gone, which reading it will report
        return 0


def read_default_branch(backlog: Backlog) -> None:
    if backlog.on_default is None:
        return
    project = backlog.project
    for group in _in_groups([file for file in backlog.on_default if file.size <= jsonl.MAX_FILE_BYTES]):
        rows = [_new_row(project, None, file) for file in group]
        contents = objects.read_files(backlog.repository, {file.signature: file.path for file in group})
        lines = []
        for row in rows:
            lines += _parse_day_file(row, contents[row.signature])
        _store_shared_lines(project, backlog.repository.root, lines, settled=True)
        bulk.create_rows(rows)
    if not jobs.stopping.is_set():
        Project.objects.filter(pk=project.pk).update(default_tips=backlog.default_tips)


def read_checkout(backlog: Backlog) -> None:
    if not (backlog.in_checkout or backlog.removed):
        return
    project = backlog.project
    checkout = backlog.checkout
    row_ids = dict(ArchiveFile.objects.filter(checkout=checkout).values_list("path", "pk"))
    on_default = ArchiveFile.objects.filter(project=project, checkout=None)
    problems_by_blob = dict(on_default.values_list("signature", "problems"))
    for group in _in_groups(backlog.in_checkout):
        rows = [_new_row(project, checkout.pk, file) for file in group]
        lines = []
        for row in rows:
            try:
                content = files.read_limited(checkout.root / row.path, jsonl.MAX_FILE_BYTES)
            except OSError as error:
                row.problems = [[WHOLE_FILE, error.strerror]]
                continue
            blob = objects.blob_hash(content)
            if blob in problems_by_blob:  # the same content was read on the default branch
                row.problems = problems_by_blob[blob]
                continue
            parsed = _parse_day_file(row, content)
            row.uids = [line.uid for line in parsed]
            lines += parsed
        _store_shared_lines(project, checkout.root, lines, settled=False)
        with transaction.atomic():
            ArchiveFile.objects.filter(pk__in=[row_ids[row.path] for row in rows if row.path in row_ids]).delete()
            bulk.create_rows(rows)
    for removed_ids in jobs.batched(row_ids[path] for path in backlog.removed):
        ArchiveFile.objects.filter(pk__in=removed_ids).delete()


def _in_groups(changed: list[ChangedFile]) -> Iterator[list[ChangedFile]]:
    """Yield the files in groups of limited number and size. It ends early when the server stops."""
    group: list[ChangedFile] = []
    size = 0
    for file in changed:
        group.append(file)
        size += file.size
        if len(group) >= GROUP_FILES or size > GROUP_BYTES:
            yield group
            group = []
            size = 0
        if jobs.stopping.is_set():
            return
    if group:
        yield group


def _new_row(project: Project, checkout_id: int | None, file: ChangedFile) -> ArchiveFile:
    return bulk.build_row(
        ArchiveFile, project_id=project.pk, checkout_id=checkout_id, path=file.path, signature=file.signature
    )


def _parse_day_file(row: ArchiveFile, content: bytes) -> list[AnyLine]:
    """Return the file's readable lines, and note the others in `row.problems`."""
    lines = []
    problems = []
    for entry in serializers.parse_lines(jsonl.split_lines(content), row.path):
        if isinstance(entry, jsonl.Problem):
            problems.append([entry.line, entry.message])
        else:
            entry.source_file = row.path
            entry.author = entry.author or Path(row.path).parent.name
            lines.append(entry)
    row.problems = problems[:MAX_PROBLEMS] or None
    return lines


def _store_shared_lines(project: Project, root: Path, lines: list[AnyLine], settled: bool) -> None:
    for batch in jobs.batched(lines, BATCH_LINES):
        for line in batch:
            line.origin = Origin.SHARED.value
            line.settled = settled
            line.held = True
        added_uids = {line.uid for line in writer.store_missing_lines(project, batch, root)}
        stored_earlier = [line for line in batch if line.uid not in added_uids]
        if settled and stored_earlier:
            _settle_lines(project, stored_earlier)


def _settle_lines(project: Project, lines: list[AnyLine]) -> None:
    """Note that these lines, which the project had already, have reached the default branch."""
    uids = bulk.in_list(line.uid for line in lines)
    memories = Memory.objects.filter(project=project, uid__in=uids)
    retractions = Retraction.objects.filter(project=project, uid__in=uids)
    not_written_here = Q(origin=Origin.SHARED) | Q(held=False) | ~Q(machine="")  # `sharing.outgoing` settles the others
    memories.filter(not_written_here).update(settled=True)
    retractions.filter(not_written_here).update(settled=True)

    # Release 0.1 stored retractions without their `erase`.
    erasing = [line.uid for line in lines if isinstance(line, Retraction) and line.erase]
    Retraction.objects.filter(project=project, uid__in=erasing).update(erase=True)

    from_elsewhere = memories.exclude(origin=Origin.LOCAL, machine="")
    from_elsewhere.exclude(work=None).update(work=None)  # it came in an export made before its work was merged
    statuses.bind_corrections(project.pk, from_elsewhere, retractions.exclude(origin=Origin.LOCAL, machine=""))


def drop_departed_lines(project: Project, just_read: Checkout) -> None:
    """Delete coworkers' lines that never reached the default branch and are no longer checked out anywhere."""
    # `settled=False` would become NOT, which uses no index.
    unsettled = Q(project=project, origin=Origin.SHARED, settled__in=[False], clone="")
    memory_ids = dict(Memory.objects.filter(unsettled, purged=False).values_list("uid", "pk"))
    retraction_ids = dict(Retraction.objects.filter(unsettled).values_list("uid", "pk"))
    departed = memory_ids.keys() | retraction_ids.keys()
    if not departed:
        return
    for checkout in project.present_checkouts():
        rows = ArchiveFile.objects.filter(checkout=checkout).exclude(uids=[])
        for path, signature, uids in rows.values_list("path", "signature", "uids"):
            is_up_to_date = checkout == just_read or files.file_signature(checkout.root / path) == signature
            departed.difference_update(uids if is_up_to_date else jsonl.uids_in_file(checkout.root, path))

    for batch in jobs.batched(departed):
        memories = Memory.objects.filter(pk__in=[memory_ids[uid] for uid in batch if uid in memory_ids])
        retractions = Retraction.objects.filter(pk__in=[retraction_ids[uid] for uid in batch if uid in retraction_ids])
        with transaction.atomic():
            targets = set(retractions.values_list("target", flat=True))
            targets.update(*memories.values_list("supersedes", flat=True))
            Change.record_memories(project.pk, memories)
            memories.delete()
            retractions.delete()
            Change.record_memories(project.pk, lookup.memories_with_uids(project, targets))
            statuses.update_statuses(project.pk, targets)  # what those lines retired may be current again
