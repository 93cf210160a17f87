"""Finding the day files that have changed, on the default branch and in a checkout, and reading them."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.db import transaction
from django.db.models import Q

from memories.archives import serializers, signatures
from memories.archives.serializers import AnyLine
from memories.git import repos
from memories.lib import bulk, files, jobs
from memories.models import ArchiveFile, Change, Checkout, Memory, Origin, Project, Retraction
from memories.store import actions, lookup, writer
from memories.text import jsonl
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.versions import statuses

# JOINED: Storing the lines that were read from a repository, and dropping those that were only passing through.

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


GROUP_FILES = 100
GROUP_BYTES = 1_000_000
MAX_PROBLEMS = 20  # kept for each file
WHOLE_FILE = 0  # the line number of a problem that is in no one line


@dataclass
class ChangedFile:
    """A file that has changed since it was read."""

    path: str
    signature: str  # on the default branch, the hash of its blob
    size: int


@dataclass
class Backlog:
    """What there is to read for one checkout."""

    project: Project
    checkout: Checkout
    repository: repos.Repository
    signature: str  # to note once all is read; empty if Git failed, so that the next search asks again
    default_tips: str
    on_default: list[ChangedFile] | None  # None if the branch has not moved, or Git failed
    in_checkout: list[ChangedFile]
    removed: list[str]


def find_backlog(project: Project, checkout: Checkout, repository: repos.Repository) -> Backlog:
    signature = signatures.compute_signature(repository)
    tips = " ".join(repository.default_tips())
    try:
        on_default = _changed_on_default(project, repository, tips)
    except repos.GitError:  # the working files can still be read
        on_default = None
        signature = ""
    records = ArchiveFile.objects.filter(checkout=checkout)
    known = dict(records.values_list("path", "signature"))
    present = _signatures_in(repository.root)
    changed = []
    for path, file_signature in present.items():
        if known.get(path) != file_signature:
            changed.append(ChangedFile(path, file_signature, _size(repository.root, path)))
    removed = [path for path in known if path not in present]
    return Backlog(project, checkout, repository, signature, tips, on_default, changed, removed)


def _signatures_in(root: Path) -> dict[str, str]:
    folder = signatures.archive_folder_in(root)
    if not folder:
        return {}
    return dict(files.walk_files(folder, ".jsonl", f"{ARCHIVE_FOLDER}/"))


def _size(root: Path, path: str) -> int:
    try:
        return os.lstat(f"{root}/{path}").st_size
    except OSError:  # it has just gone, which reading it will report
        return 0


def _changed_on_default(project: Project, repository: repos.Repository, tips: str) -> list[ChangedFile] | None:
    if tips == project.default_tips:
        return None
    records = ArchiveFile.objects.filter(project=project, checkout=None)
    seen = set(records.values_list("signature", flat=True))
    entries = set()
    for tip in tips.split():
        entries.update(repository.tree(tip, ARCHIVE_FOLDER))
    changed = []
    for path, blob, size in sorted(entries):
        if path.endswith(".jsonl") and blob not in seen:
            changed.append(ChangedFile(path, blob, size))
    return changed


def read_default_branch(backlog: Backlog) -> None:
    if backlog.on_default is None:
        return
    project = backlog.project
    readable = [file for file in backlog.on_default if file.size <= jsonl.MAX_FILE_BYTES]
    for group in _groups(readable):
        contents = backlog.repository.blobs([file.signature for file in group])
        records = []
        found = []
        for file, content in zip(group, contents, strict=True):
            record = _record(project, None, file)
            records.append(record)
            found += _parse(record, content)
        _store_shared_lines(project, backlog.repository.root, found, settled=True)
        bulk.create_rows(records)
    if not jobs.stopping.is_set():
        Project.objects.filter(pk=project.pk).update(default_tips=backlog.default_tips)


def read_checkout(backlog: Backlog) -> None:
    if not (backlog.in_checkout or backlog.removed):
        return
    records = ArchiveFile.objects.filter(checkout=backlog.checkout)
    record_ids = dict(records.values_list("path", "pk"))
    if backlog.in_checkout:
        _read_changed_files(backlog, record_ids)
    for paths in jobs.batched(backlog.removed):
        removed_ids = [record_ids[path] for path in paths]
        ArchiveFile.objects.filter(pk__in=removed_ids).delete()


def _read_changed_files(backlog: Backlog, record_ids: dict[str, int]) -> None:
    project = backlog.project
    checkout = backlog.checkout
    on_default = ArchiveFile.objects.filter(project=project, checkout=None)
    problems_by_blob = dict(on_default.values_list("signature", "problems"))
    for group in _groups(backlog.in_checkout):
        records = []
        found = []
        for file in group:
            record = _record(project, checkout.pk, file)
            records.append(record)
            try:
                content = files.read_limited(checkout.root / file.path, jsonl.MAX_FILE_BYTES)
            except OSError as error:
                record.problems = [[WHOLE_FILE, error.strerror]]
                continue
            blob = _blob_hash(content)
            if blob in problems_by_blob:  # it was read on the default branch
                record.problems = problems_by_blob[blob]
                continue
            parsed = _parse(record, content)
            record.uids = [line.uid for line in parsed]
            found += parsed
        _store_shared_lines(project, checkout.root, found, settled=False)
        outdated_ids = [record_ids[file.path] for file in group if file.path in record_ids]
        with transaction.atomic():
            ArchiveFile.objects.filter(pk__in=outdated_ids).delete()
            bulk.create_rows(records)


def _blob_hash(content: bytes) -> str:
    """The name that Git gives this content."""
    blob = b"blob %d\0%s" % (len(content), content)
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest()


def _groups(pending: list[ChangedFile]) -> Iterator[list[ChangedFile]]:
    """As many files as are stored together. It ends early when the server stops."""
    group: list[ChangedFile] = []
    size = 0
    for file in pending:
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


def _record(project: Project, checkout_id: int | None, file: ChangedFile) -> ArchiveFile:
    return bulk.build_row(
        ArchiveFile,
        project_id=project.pk,
        checkout_id=checkout_id,
        path=file.path,
        signature=file.signature,
    )


def _parse(record: ArchiveFile, content: bytes) -> list[AnyLine]:
    """The file's readable lines. The others are noted in the record."""
    found = []
    problems = []
    for entry in serializers.parse_lines(jsonl.split_lines(content), record.path):
        if isinstance(entry, jsonl.Problem):
            problems.append([entry.line, entry.message])
            continue
        entry.source_file = record.path
        if not entry.author:
            entry.author = Path(record.path).parent.name
        found.append(entry)
    record.problems = problems[:MAX_PROBLEMS] or None
    return found
