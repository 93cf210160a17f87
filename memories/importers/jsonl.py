"""Imports memories from JSONL (day files or an export), and exports a project in a form that it reads back."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from django.db.models import QuerySet
from django.forms import model_to_dict

from memories.archives import serializers
from memories.archives.serializers import AnyLine
from memories.branches import tracker
from memories.git import config, repos
from memories.importers.reports import ImportReport
from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.models import Checkout, Memory, Origin, Project, Retraction, Source, Work
from memories.text import jsonl
from memories.text.jsonl import Record
from memories.text.timestamps import iso_utc

LINE_END_BYTES = len(b"\r\n")
ERASED_PREFIX = "erased-"  # of the uid of a retraction that only an export has


def import_jsonl(path: Path, checkout: Checkout, progress: jobs.Progress = jobs.ignore_progress) -> ImportReport:
    """Import one file, the `.jsonl` files below a folder, or the day files of a repository."""
    paths = [path]
    if path.is_dir():
        is_repository = (path / jsonl.ARCHIVE_FOLDER).is_dir()
        folder = files.safe_join(path, jsonl.ARCHIVE_FOLDER) if is_repository else path
        paths = sorted(folder / name for name, _ in files.walk_files(folder) if name.lower().endswith(".jsonl"))
    if not paths:
        raise Refused(f"There is no .jsonl file in {path}.")
    report = ImportReport()
    lines = _read_lines(paths, report, progress)
    report.store_lines(checkout.project, checkout.root, _adapt_to_checkout(lines, path, checkout))
    if report.problems and not (report.added or report.already_here):
        raise Refused(f"Nothing in {path} could be read as a memory. {report.problems[0]}")
    return report


def _adapt_to_checkout(lines: Iterator[AnyLine], path: Path, checkout: Checkout) -> Iterator[AnyLine]:
    """Yield the lines with only the claims that can be trusted, and with their unmerged work stored."""
    repository = repos.repository_at(checkout.root)
    own_author = config.user_email(repository) if repository else ""
    clone = str(repository.common_dir) if repository else ""
    is_export = path.is_file() and ".pilot" not in path.parts
    for line in lines:
        # Only this person's own export can say that they made a memory, or that it is valid in all their projects.
        is_trusted = is_export and line.author == own_author
        if isinstance(line, Memory) and not is_trusted:
            line.everywhere = False
            line.given_as_own = False
        # Work that was not merged when it was exported is followed in this clone from now on.
        if line.work:
            fields = model_to_dict(line.work, fields=serializers.WORK_FIELDS)
            stored = Work.objects.filter(project=checkout.project, **fields).first()
            line.work = stored or Work.objects.create(project=checkout.project, clone=clone, has_edits=True, **fields)
        yield line


def _read_lines(paths: list[Path], report: ImportReport, progress: jobs.Progress) -> Iterator[AnyLine]:
    """Yield the files' memories and retractions, noting each bad line in the report."""
    total = sum(path.stat().st_size for path in paths)
    done = 0
    for path in paths:
        with open(path, "rb") as file:
            for entry in serializers.parse_lines(_stream_lines(file), path.name, private=True):
                if isinstance(entry, jsonl.Problem):
                    report.problems.append(f"{path}:{entry.line}: {entry.message}")
                else:
                    progress(done + file.tell(), total)
                    yield entry
            done += file.tell()


def _stream_lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield a file's lines. An export can be of any size, so a large file is never held in memory."""
    if os.fstat(file.fileno()).st_size <= jsonl.MAX_FILE_BYTES:
        yield from jsonl.split_lines(file.read())
        return
    while line := file.readline(jsonl.MAX_LINE_BYTES + LINE_END_BYTES):
        if line.endswith(b"\n") or len(line) <= jsonl.MAX_LINE_BYTES:
            yield from jsonl.split_lines(line)
            continue
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(jsonl.MAX_LINE_BYTES)
        yield line  # only its start, to be reported as too long


def export_jsonl(path: Path, checkout: Checkout) -> int:
    """Write all of a project's memories, with the personal ones and the ids, and return the number of lines."""
    if path.is_file() and path.stat().st_size > 0:
        _check_replaceable(path, checkout.project)
    count = 0
    with files.atomic_writer(path, 0o600) as file:
        for record in _export_records(checkout.project):
            file.write(jsonl.encode_record(record))
            count += 1
    return count


def _check_replaceable(path: Path, project: Project) -> None:
    """Raise Refused unless the file is an export, and the project still has every line of it."""
    stored_uids = set(Memory.objects.filter(project=project).values_list("uid", flat=True))
    stored_uids.update(Retraction.objects.filter(project=project).values_list("uid", flat=True))
    with open(path, "rb") as file:
        for entry in jsonl.parse_records(_stream_lines(file)):
            record: Record = {}
            if not isinstance(entry, jsonl.Problem):
                _, record = entry
            if "personal" not in record:  # only an export has that key
                raise Refused(f"{path} exists and is not an export. Choose another name.")
            uid = jsonl.record_uid(record)
            if uid not in stored_uids and not uid.startswith(ERASED_PREFIX):
                raise Refused(f"{path} has memories that {project.name} lacks, so it stays. Choose another name.")


def _export_records(project: Project) -> Iterator[Record]:
    tracker.refresh_works(project)
    unmerged = tracker.open_works(project.pk).filter(merged_in="", is_on_default=False).in_bulk()
    for memories in jobs.in_pages(Memory.objects.filter(project=project).prefetch_related("sources", "former_ids")):
        for memory in memories:
            if not memory.purged:
                yield memory_record(memory, project) | _unmerged_work(memory, unmerged)
            elif memory.supersedes:
                yield from _erased_records(memory, project)
    for retractions in jobs.in_pages(_retractions(project)):
        for retraction in retractions:
            yield retraction_record(retraction, project) | _unmerged_work(retraction, unmerged)


def memory_record(memory: Memory, project: Project) -> Record:
    """Return a memory's shared record, with the fields that never go into a repository added."""
    record = serializers.line_to_record(memory, project.name)
    record["personal"] = memory.personal
    record["id"] = memory.pk
    record["session"] = memory.session
    if memory.everywhere:
        record["everywhere"] = True
    record["own"] = memory.origin == Origin.LOCAL
    record["mergedFrom"] = memory.merged_from
    record["judgedIn"] = memory.judged_in
    record["formerIds"] = [former.pk for former in memory.former_ids.all()]
    record["sources"] = [_source_record(source) for source in memory.sources.all()][-serializers.MAX_SOURCES :]
    return record


def _source_record(source: Source) -> Record:
    record = model_to_dict(source, fields=["kind", "excerpt", "agent", "session", "branch", "commit", "is_inherited"])
    return record | {"digest": str(source.digest), "at": iso_utc(source.at)}  # JSON readers round so large a number


def _erased_records(memory: Memory, project: Project) -> Iterator[Record]:
    """Yield an empty, retracted record for a purged correction, or an import would revive what it replaced."""
    yield memory_record(memory, project) | {"title": Source.ERASED, "personal": True}
    # Erasing a whole project retracts nothing, and the empty line must not be current either.
    if not _retractions(project).filter(target=memory.uid).exists():
        uid = f"{ERASED_PREFIX}{memory.uid}"[: jsonl.MAX_UID_CHARS]
        retraction = Retraction(uid=uid, target=memory.uid, created_at=memory.created_at, personal=True)
        yield retraction_record(retraction, project)


def _retractions(project: Project) -> QuerySet[Retraction]:
    return Retraction.objects.filter(project=project, for_others=False)


def retraction_record(retraction: Retraction, project: Project) -> Record:
    return serializers.line_to_record(retraction, project.name) | {"personal": retraction.personal}


def _unmerged_work(line: AnyLine, unmerged: dict[int, Work]) -> Record:
    """Return the `unmerged` key for a line whose work is not merged.

    Without it, a correction from a branch that was never merged would hold everywhere after an import.
    """
    if line.is_unmerged_shared:  # a coworker's, from a branch that is only being looked at
        return {"unmerged": {"branch": line.branch, "is_ended": True}}
    if line.work_id in unmerged:
        return {"unmerged": model_to_dict(unmerged[line.work_id], fields=serializers.WORK_FIELDS)}
    return {}
