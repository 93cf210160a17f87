"""`import_memories` from JSONL."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from django.forms import model_to_dict

from memories.archives import serializers
from memories.git import repos
from memories.importers.report import ImportReport
from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.models import Checkout, Memory, Work
from memories.text import jsonl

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
