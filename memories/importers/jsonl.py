"""`import_memories` from JSONL, and `export_memories`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from django.db.models import QuerySet
from django.forms import model_to_dict

from memories import archives, decoding, files, git, work
from memories.errors import Refused
from memories.importers.report import Report
from memories.merging import works
from memories.models import Checkout, Memory, Project, Retraction, Source, Work
from memories.sharing import lines

LINE_END_BYTES = len(b"\r\n")
BEGINNING_BYTES = 100  # enough for a record's first key


def load(path: Path, checkout: Checkout, progress: work.Progress = work.silent) -> Report:
    paths = _files_at(path)
    if not paths:
        raise Refused(f"There is no .jsonl file in {path}.")
    report = Report()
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
    if (path / lines.FOLDER).is_dir():
        folder = files.below(path, lines.FOLDER)
    return sorted(folder / name for name, _ in files.walk(folder, ".jsonl"))


def _vouched_for(found: Iterator[lines.AnyLine], path: Path, checkout: Checkout) -> Iterator[lines.AnyLine]:
    """Only this person's own export can say that a memory is valid in all their projects."""
    repository = git.at(checkout.root)
    own_author = repository.email() if repository else ""
    is_export = path.is_file() and ".pilot" not in path.parts
    for line in found:
        is_trusted = is_export and line.author == own_author
        if isinstance(line, Memory) and not is_trusted:
            line.everywhere = False
        yield line


def _with_stored_works(found: Iterator[lines.AnyLine], checkout: Checkout) -> Iterator[lines.AnyLine]:
    """Work that was not merged when it was exported is followed in this clone from now on."""
    repository = git.at(checkout.root)
    clone = str(repository.common_dir) if repository else ""
    for line in found:
        if line.work:
            described = model_to_dict(line.work, fields=lines.WORK_FIELDS)
            known = Work.objects.filter(project=checkout.project, **described).first()
            line.work = known or Work.objects.create(project=checkout.project, clone=clone, has_edits=True, **described)
        yield line


def _read(paths: list[Path], report: Report, progress: work.Progress) -> Iterator[lines.AnyLine]:
    total = sum(path.stat().st_size for path in paths)
    done = 0
    for path in paths:
        with open(path, "rb") as file:
            for entry in lines.read(_lines(file), path.name, private=True):
                if isinstance(entry, lines.Problem):
                    report.problems.append(f"{path}:{entry.line}: {entry.message}")
                else:
                    progress(done + file.tell(), total)
                    yield entry
            done += file.tell()


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """An export can be of any size, so a large file is streamed."""
    if os.fstat(file.fileno()).st_size <= lines.MAX_FILE_BYTES:
        yield from lines.split(file.read())
        return
    while True:
        line = file.readline(lines.MAX_LINE_BYTES + LINE_END_BYTES)
        if not line:
            return
        if line.endswith(b"\n") or len(line) <= lines.MAX_LINE_BYTES:
            yield from lines.split(line)
        else:
            _skip_rest_of_line(file)
            yield line  # to be reported as too long


def _skip_rest_of_line(file: BinaryIO) -> None:
    while True:
        piece = file.readline(lines.MAX_LINE_BYTES)
        if not piece or piece.endswith(b"\n"):
            return


def dump(path: Path, checkout: Checkout) -> int:
    """Everything in the project, personal memories and ids included. Returns how many lines."""
    is_taken = path.is_file() and path.stat().st_size > 0
    if is_taken and not _is_export(path):
        raise Refused(f"{path} exists and is not an export. Choose another name.")
    count = 0
    with files.replacing(path, 0o600) as file:
        for record in _records(checkout.project):
            file.write(lines.encode(record))
            count += 1
    return count


def _is_export(path: Path) -> bool:
    with open(path, "rb") as file:
        beginning = decoding.to_text(file.read(BEGINNING_BYTES), "replace")
    return bool(archives.RECORD_START.match(beginning))


def _records(project: Project) -> Iterator[lines.Record]:
    works.refresh(project)
    unmerged = works.open_in(project.pk).filter(merged_in="", is_on_default=False).in_bulk()
    for memories in work.pages(Memory.objects.filter(project=project)):
        for memory in memories:
            if not memory.purged:
                yield _memory_record(memory, project) | _unmerged_work(memory, unmerged)
            elif memory.supersedes:
                yield from _erased_records(memory, project)
    for retractions in work.pages(_retractions(project)):
        for retraction in retractions:
            yield _retraction_record(retraction, project) | _unmerged_work(retraction, unmerged)


def _unmerged_work(line: lines.AnyLine, unmerged: dict[int, Work]) -> lines.Record:
    """Without it, a correction from a branch that was never merged would hold everywhere after an import."""
    if line.is_passing:  # a coworker's, from a branch that is only being looked at
        return {"unmerged": {"branch": line.branch, "is_ended": True}}
    if line.work_id in unmerged:
        return {"unmerged": model_to_dict(unmerged[line.work_id], fields=lines.WORK_FIELDS)}
    return {}


def _retractions(project: Project) -> QuerySet[Retraction]:
    return Retraction.objects.filter(project=project, for_others=False)


def _retraction_record(retraction: Retraction, project: Project) -> lines.Record:
    return lines.to_record(retraction, project.name) | {"personal": retraction.personal}


def _memory_record(memory: Memory, project: Project) -> lines.Record:
    """A shared line, and the fields that never go into a repository."""
    record = lines.to_record(memory, project.name)
    record["personal"] = memory.personal
    record["id"] = memory.pk
    record["session"] = memory.session
    if memory.everywhere:
        record["everywhere"] = True
    return record


def _erased_records(memory: Memory, project: Project) -> Iterator[lines.Record]:
    """A purged correction has no text. Without its line, what it replaced would be current again after an import."""
    yield _memory_record(memory, project) | {"title": Source.ERASED, "personal": True}
    # Erasing a whole project retracts nothing, and the empty line must not be current either.
    if not _retractions(project).filter(target=memory.uid).exists():
        uid = f"erased-{memory.uid}"[: lines.MAX_UID_CHARS]
        retraction = Retraction(uid=uid, target=memory.uid, created_at=memory.created_at, personal=True)
        yield _retraction_record(retraction, project)
