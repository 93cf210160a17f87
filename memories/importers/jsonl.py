"""`import_memories` from JSONL."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from django.db.models import QuerySet
from django.forms import model_to_dict

from memories.archives import serializers
from memories.branches import tracker
from memories.git import repos
from memories.importers.reports import ImportReport
from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.models import Checkout, Memory, Project, Retraction, Source, Work
from memories.text import jsonl
from memories.text.jsonl import MAX_UID_CHARS, Problem, Record, encode_record, parse_records, record_uid
from memories.text.timestamps import iso_utc

LINE_END_BYTES = len(b"\r\n")


def import_jsonl(path: Path, checkout: Checkout, progress: jobs.Progress = jobs.ignore_progress) -> ImportReport:
    paths = _files_at(path)
    if not paths:
        raise Refused(f"There is no .jsonl file in {path}.")
    report = ImportReport()
    found = _read(paths, report, progress)
    report.take(checkout.project, checkout.root, _with_stored_works(_vouched_for(found, path, checkout), checkout))
    if report.problems and not (report.added or report.already_here):
        raise Refused(f"Nothing in {path} could be read as a memory. {report.problems[0]}")
    return report


def _files_at(path: Path) -> list[Path]:
    """A repository's top folder stands for its archives."""
    if not path.is_dir():
        return [path]
    folder = path
    if (path / jsonl.ARCHIVE_FOLDER).is_dir():
        folder = files.safe_join(path, jsonl.ARCHIVE_FOLDER)
    return sorted(folder / name for name, _ in files.walk_files(folder) if name.lower().endswith(".jsonl"))


def _vouched_for(found: Iterator[serializers.AnyLine], path: Path, checkout: Checkout) -> Iterator[serializers.AnyLine]:
    """Only this person's own export can say that a memory is valid in all their projects."""
    repository = repos.repository_at(checkout.root)
    own_author = repository.email() if repository else ""
    is_export = path.is_file() and ".pilot" not in path.parts
    for line in found:
        is_trusted = is_export and line.author == own_author
        if isinstance(line, Memory) and not is_trusted:
            line.everywhere = False
        yield line


def _with_stored_works(found: Iterator[serializers.AnyLine], checkout: Checkout) -> Iterator[serializers.AnyLine]:
    """Work that was not merged when it was exported is followed in this clone from now on."""
    repository = repos.repository_at(checkout.root)
    clone = str(repository.common_dir) if repository else ""
    for line in found:
        if line.work:
            described = model_to_dict(line.work, fields=serializers.WORK_FIELDS)
            known = Work.objects.filter(project=checkout.project, **described).first()
            line.work = known or Work.objects.create(project=checkout.project, clone=clone, has_edits=True, **described)
        yield line


def _read(paths: list[Path], report: ImportReport, progress: jobs.Progress) -> Iterator[serializers.AnyLine]:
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
    """An export can be of any size, so a large file is streamed."""
    if os.fstat(file.fileno()).st_size <= jsonl.MAX_FILE_BYTES:
        yield from jsonl.split_lines(file.read())
        return
    while True:
        line = file.readline(jsonl.MAX_LINE_BYTES + LINE_END_BYTES)
        if not line:
            return
        if line.endswith(b"\n") or len(line) <= jsonl.MAX_LINE_BYTES:
            yield from jsonl.split_lines(line)
        else:
            _skip_rest_of_line(file)
            yield line  # to be reported as too long


def _skip_rest_of_line(file: BinaryIO) -> None:
    while True:
        piece = file.readline(jsonl.MAX_LINE_BYTES)
        if not piece or piece.endswith(b"\n"):
            return


# JOINED: `export_memories`: a project's memories with all that belongs to them, as JSONL that `jsonl` reads back.

ERASED_PREFIX = "erased-"  # of the uid of a retraction that only an export has


def export_jsonl(path: Path, checkout: Checkout) -> int:
    """Everything in the project, personal memories and ids included. Returns how many lines."""
    if path.is_file() and path.stat().st_size > 0:
        _refuse_to_lose(path, checkout.project)
    count = 0
    with files.atomic_writer(path, 0o600) as file:
        for record in _records(checkout.project):
            file.write(encode_record(record))
            count += 1
    return count


def _refuse_to_lose(path: Path, project: Project) -> None:
    """A file is replaced only if it is an export, and the project still has every line of it."""
    known = set(Memory.objects.filter(project=project).values_list("uid", flat=True))
    known.update(Retraction.objects.filter(project=project).values_list("uid", flat=True))
    with open(path, "rb") as file:
        for entry in parse_records(_stream_lines(file)):
            record: Record = {}
            if not isinstance(entry, Problem):
                _, record = entry
            if "personal" not in record:  # only an export has that key
                raise Refused(f"{path} exists and is not an export. Choose another name.")
            uid = record_uid(record)
            if uid not in known and not uid.startswith(ERASED_PREFIX):
                raise Refused(f"{path} has memories that {project.name} lacks, so it stays. Choose another name.")


def _records(project: Project) -> Iterator[Record]:
    tracker.refresh_works(project)
    unmerged = tracker.open_works(project.pk).filter(merged_in="", is_on_default=False).in_bulk()
    for memories in jobs.in_pages(Memory.objects.filter(project=project).prefetch_related("sources", "former_ids")):
        for memory in memories:
            if not memory.purged:
                yield _memory_record(memory, project) | _unmerged_work(memory, unmerged)
            elif memory.supersedes:
                yield from _erased_records(memory, project)
    for retractions in jobs.in_pages(_retractions(project)):
        for retraction in retractions:
            yield _retraction_record(retraction, project) | _unmerged_work(retraction, unmerged)


def _unmerged_work(line: serializers.AnyLine, unmerged: dict[int, Work]) -> Record:
    """Without it, a correction from a branch that was never merged would hold everywhere after an import."""
    if line.is_passing:  # a coworker's, from a branch that is only being looked at
        return {"unmerged": {"branch": line.branch, "is_ended": True}}
    if line.work_id in unmerged:
        return {"unmerged": model_to_dict(unmerged[line.work_id], fields=serializers.WORK_FIELDS)}
    return {}


def _retractions(project: Project) -> QuerySet[Retraction]:
    return Retraction.objects.filter(project=project, for_others=False)


def _retraction_record(retraction: Retraction, project: Project) -> Record:
    return serializers.line_to_record(retraction, project.name) | {"personal": retraction.personal}


def _memory_record(memory: Memory, project: Project) -> Record:
    """A shared line, and the fields that never go into a repository."""
    record = serializers.line_to_record(memory, project.name)
    record["personal"] = memory.personal
    record["id"] = memory.pk
    record["session"] = memory.session
    if memory.everywhere:
        record["everywhere"] = True
    record["formerIds"] = [former.pk for former in memory.former_ids.all()]
    record["sources"] = [_source_record(source) for source in memory.sources.all()][-serializers.MAX_SOURCES :]
    return record


def _source_record(source: Source) -> Record:
    record = model_to_dict(source, fields=["kind", "excerpt", "agent", "session", "branch", "commit"])
    return record | {"digest": str(source.digest), "at": iso_utc(source.at)}  # JSON readers round so large a number


def _erased_records(memory: Memory, project: Project) -> Iterator[Record]:
    """A purged correction has no text. Without its line, what it replaced would be current again after an import."""
    yield _memory_record(memory, project) | {"title": Source.ERASED, "personal": True}
    # Erasing a whole project retracts nothing, and the empty line must not be current either.
    if not _retractions(project).filter(target=memory.uid).exists():
        uid = f"{ERASED_PREFIX}{memory.uid}"[:MAX_UID_CHARS]
        retraction = Retraction(uid=uid, target=memory.uid, created_at=memory.created_at, personal=True)
        yield _retraction_record(retraction, project)
