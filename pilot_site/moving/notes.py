"""`import_memories` from the agents' own memory folders. Each note becomes a personal memory."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from capture.connections.integration import INTEGRATIONS
from capture.transcripts.notes import Note, NoteReader
from memories.archives import serializers
from memories.importers.reports import ImportReport
from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.models import Checkout, Memory
from memories.text import jsonl
from memories.text.strings import plural, title_from_text
from pilot_site.moving.placing import NotePlacer
from pilot_site.moving.versions import KnownVersions, NoteVersion, _digest

MAX_NOTE_CHARS = 200_000
MAX_PROBLEMS_QUOTED = 3  # in a refusal
SESSION_KEY = re.compile(r"[\w-]{1,255}")


@dataclass
class NotesReport(ImportReport):
    replaced: int = 0  # of those added, how many were edits
    projects: dict[str, int] = field(default_factory=dict)  # how many were added to each


@dataclass(frozen=True)
class NoteFolder:
    agent: str
    reader: type[NoteReader]
    folder: Path


class AgentNote(NamedTuple):
    agent: str
    note: Note


def find_note_folders(path: Path) -> list[NoteFolder]:
    """The memory folders at or below a path. A Markdown file stands for its folder."""
    if (path / jsonl.ARCHIVE_FOLDER).is_dir():
        return []
    folder = path.resolve()
    if path.is_file():
        if path.suffix.lower() != ".md":
            return []
        folder = folder.parent
    certain = []
    for agent, reader in _readers():
        for own in reader.folders(folder):
            certain.append(NoteFolder(agent, reader, own))
    if certain:
        return certain
    for agent, reader in _readers():
        if reader.could_read(folder) and not _has_archives(path):
            return [NoteFolder(agent, reader, folder)]
    return []


def _readers() -> Iterator[tuple[str, type[NoteReader]]]:
    for name, agent in INTEGRATIONS.items():
        if agent.notes:
            yield name, agent.notes


def _has_archives(path: Path) -> bool:
    return path.is_dir() and any(files.walk_files(path, ".jsonl"))


def import_notes(
    path: Path, sources: list[NoteFolder], chosen: Path | None, progress: jobs.Progress = jobs.ignore_progress
) -> NotesReport:
    report = NotesReport()
    found: list[AgentNote] = []
    for source in sources:
        found += _read(source, path.resolve(), report.problems)
    if not found and not report.problems:
        raise Refused(f"There are no notes in {path}.")
    placed = _place(found, chosen, report, progress)
    if not placed and not report.kept_out:
        reasons = report.problems[:MAX_PROBLEMS_QUOTED]
        raise Refused(" ".join([f"No note in {path} could be imported.", *reasons]))
    with jobs.hold_lock("notes"):
        for checkout, notes in placed.items():
            _store(checkout, notes, report)
    return report


def _read(source: NoteFolder, asked_for: Path, problems: list[str]) -> Iterator[AgentNote]:
    for note in source.reader(problems).notes(source.folder):
        if asked_for.is_file() and note.path != asked_for:
            continue
        length = len(note.title) + len(note.subtitle) + len(note.text)
        if length > MAX_NOTE_CHARS:
            problems.append(f"{note.path}: a note is longer than the limit of {MAX_NOTE_CHARS:,} characters")
        elif note.title or note.text:
            yield AgentNote(source.agent, note)


def _place(
    found: list[AgentNote], chosen: Path | None, report: ImportReport, progress: jobs.Progress
) -> dict[Checkout, list[AgentNote]]:
    """Sort notes by checkout, and report those that go nowhere."""
    places = NotePlacer([one.note for one in found], chosen)
    placed = defaultdict(list)
    names_kept_out = set()
    homeless: Counter[tuple[str, ...]] = Counter()  # by their folders
    for done, one in enumerate(found, 1):
        progress(done, len(found))
        hidden = places.kept_out(one.note)
        if hidden:
            names_kept_out.add(Path(hidden).name)
            continue
        checkouts = places.of(one.note)
        for checkout in checkouts:
            placed[checkout].append(one)
        if not checkouts:
            homeless[one.note.folders] += 1
    report.kept_out = sorted(names_kept_out)
    for folders, count in homeless.items():
        report.problems.append(_left_out(folders, count))
    return placed


def _left_out(folders: tuple[str, ...], count: int) -> str:
    notes = plural(count, "note")
    if not folders:
        return f"Left out: {notes} of no one project. --project says where those go."
    return (
        f"Left out: {notes} of {', '.join(folders)}. "
        "Pilot cannot tell which folder that is on this machine; import those with --project."
    )


def _store(checkout: Checkout, notes: list[AgentNote], report: NotesReport) -> None:
    known = KnownVersions(checkout.project)
    new = []
    times_met: Counter[tuple[Path, str]] = Counter()  # a file can have one heading twice
    for agent, note in notes:
        heading = (note.path, note.part)
        times_met[heading] += 1
        try:
            memory = _memory(agent, note)
        except ValueError as error:
            report.problems.append(f"{note.path}: a note {error}")
            continue
        occurrence = times_met[heading]
        place = _digest(str(note.path), note.part, str(occurrence))
        content = _digest(memory.title, memory.body)
        if known.has(place, content):
            report.already_here += 1
            continue
        number = 0
        earlier = known.latest.get(place)
        if earlier:
            number = earlier.number + 1
            memory.supersedes = [earlier.uid]
            report.replaced += 1
        version = NoteVersion(number, content, place)
        known.add(version)
        memory.uid = version.uid
        new.append(memory)
    _take(checkout, new, report)


def _take(checkout: Checkout, memories: list[Memory], report: NotesReport) -> None:
    before = report.added
    report.take(checkout.project, checkout.root, memories)
    added = report.added - before
    if added:
        name = checkout.project.name
        report.projects[name] = report.projects.get(name, 0) + added


def _memory(agent: str, note: Note) -> Memory:
    record = {
        "type": note.type,
        "title": note.title,
        "subtitle": note.subtitle,
        "narrative": note.text,
        "agent": agent,
        "concepts": list(note.tags),
    }
    memory = serializers.memory_from_record(record, note.at)
    if not note.title:
        without_marker = memory.body.lstrip("-*+# ")
        memory.title = title_from_text(without_marker) or memory.title
    memory.personal = True
    if SESSION_KEY.fullmatch(note.session):
        memory.session = note.session
    return memory
