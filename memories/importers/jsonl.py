"""`import_memories` from JSONL, and `export_memories`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from django.db.models import QuerySet

from memories import files, git, work
from memories.errors import Refused
from memories.importers.report import Report
from memories.models import Checkout, Memory, Retraction
from memories.sharing import lines


def load(path: Path, checkout: Checkout, progress: work.Progress = work.silent) -> Report:
    paths = [path]
    if path.is_dir():
        folder = files.below(path, lines.FOLDER) if (path / lines.FOLDER).is_dir() else path
        paths = sorted(folder / name for name, _ in files.walk(folder, ".jsonl"))
    if not paths:
        raise Refused(f"There is no .jsonl file in {path}.")
    report = Report()
    report.take(checkout.project, checkout.root, _vouched_for(_read(paths, report, progress), path, checkout))
    if report.problems and not (report.added or report.already_here):
        raise Refused(f"Nothing in {path} could be read as a memory. {report.problems[0]}")
    return report


def _vouched_for(found: Iterator[lines.AnyLine], path: Path, checkout: Checkout) -> Iterator[lines.AnyLine]:
    """Only this person's own export can say that a memory is valid in all their projects."""
    repository = git.at(checkout.root)
    is_export = path.is_file() and ".pilot" not in path.parts
    own_author = repository.email() if repository else ""
    for line in found:
        if isinstance(line, Memory) and not (is_export and line.author == own_author):
            line.everywhere = False
        yield line


def _read(paths: list[Path], report: Report, progress: work.Progress) -> Iterator[lines.AnyLine]:
    total, done = sum(path.stat().st_size for path in paths), 0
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
    while line := file.readline(lines.MAX_LINE_BYTES + 2):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(lines.MAX_LINE_BYTES)
        yield line


def dump(path: Path, checkout: Checkout) -> int:
    """Everything in the project, personal memories and ids included. Returns how many lines."""
    project, count = checkout.project, 0
    with files.replacing(path, 0o600) as file:
        tables: list[QuerySet[Any]] = [Memory.objects.all(), Retraction.objects.filter(for_others=False)]
        for table in tables:
            for batch in work.pages(table.filter(project=project)):
                for line in batch:
                    record = lines.to_record(line, project.name) | {"personal": line.personal}
                    if isinstance(line, Memory):
                        if line.purged:
                            continue
                        record["id"] = line.pk
                        if line.everywhere:
                            record["everywhere"] = True
                    file.write(lines.encode(record))
                    count += 1
    return count
