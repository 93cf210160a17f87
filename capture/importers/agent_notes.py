"""`import_memories` from the agents' own memory folders. Each note becomes a personal memory."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from capture.connections.integration import INTEGRATIONS
from capture.evidence import erasure_log
from capture.transcripts.notes import Note, NoteReader
from memories.archives import serializers
from memories.git import repos
from memories.importers.reports import ImportReport
from memories.lib import files, jobs
from memories.lib.errors import Excluded, Refused
from memories.models import SHORT_UID_CHARS, Checkout, Memory, Project
from memories.projects import resolver
from memories.projects.resolver import checkout_for, refuse_if_excluded
from memories.text import jsonl
from memories.text.strings import plural, title_from_text

# JOINED: Which project an agent's own note belongs to.


class NotePlacer:
    """A note whose folder is not known may go to `chosen`, the user's `--project`, or else to the current repository.

    Only `chosen` takes the notes of a folder with another name, and only if all the notes are of that one folder.
    """

    def __init__(self, notes: Sequence[Note], chosen: Path | None) -> None:
        self.fallback = chosen
        if not chosen and repos.repository_containing(Path.cwd()):
            self.fallback = Path.cwd()
        named_folders = {note.folders for note in notes if note.folders}
        self.takes_all = chosen is not None and len(named_folders) == 1
        self._found: dict[str, Checkout | None] = {}

    def kept_out(self, note: Note) -> str:
        """A folder that the note may be about, and that the user keeps out."""
        for folder in (*note.folders, *note.related):
            try:
                refuse_if_excluded(folder)
            except Excluded:
                return folder
        return ""

    def of(self, note: Note) -> list[Checkout]:
        """One checkout for each of its projects."""
        checkouts = filter(None, map(self._checkout, note.folders))
        by_project = {checkout.project_id: checkout for checkout in checkouts}
        if by_project:
            return list(by_project.values())
        if not self.fallback:
            return []
        fallback = self._checkout(str(self.fallback))
        if fallback and self._may_take(fallback, note):
            return [fallback]
        return []

    def _may_take(self, fallback: Checkout, note: Note) -> bool:
        if not note.folders or self.takes_all:
            return True
        # The repository has moved, or the note is from another machine or a removed worktree.
        names = {PureWindowsPath(folder).name for folder in note.folders}
        return fallback.project.name in names

    def _checkout(self, folder: str) -> Checkout | None:
        if folder not in self._found:
            self._found[folder] = _checkout(folder)
        return self._found[folder]


def _checkout(folder: str) -> Checkout | None:
    """A folder that is gone counts only if its project is still known."""
    with suppress(Refused):  # it is no path of this system, or the user stands in a folder that is kept out
        found = checkout_for(folder, must_exist=False, create=False)
        is_known = found.pk or found.signature == resolver.REMOVED_SIGNATURE
        if is_known or os.path.isdir(found.path):
            return checkout_for(folder, must_exist=False)
    return None


# JOINED: Which versions of an agent's notes a project has had.

DIGEST_CHARS = 24
UID = re.compile(r"[0-9a-f]{8}(?P<number>[0-9a-f]{4})(?P<content>[0-9a-f]{24})(?P<note>[0-9a-f]{24})")


@dataclass(frozen=True, order=True)
class NoteVersion:
    """All of this is in its memory's uid, so it outlasts a purge, an export and a restore."""

    number: int
    content: str  # a digest of what it says
    note: str  # a digest of where it is written

    @classmethod
    def from_uid(cls, uid: str) -> "NoteVersion | None":
        parts = UID.fullmatch(uid)
        if not parts:
            return None
        return cls(int(parts["number"], 16), parts["content"], parts["note"])

    @property
    def uid(self) -> str:
        rest = f"{self.number:04x}{self.content}{self.note}"
        return _digest(rest)[:SHORT_UID_CHARS] + rest  # people quote a uid by its start


class KnownVersions:
    def __init__(self, project: Project) -> None:
        erasure_log.apply_new_erasures(project)
        self.latest: dict[str, NoteVersion] = {}  # by note
        self.contents: set[str] = set()
        self.purged: set[str] = set()  # digests of both kinds
        memories = Memory.objects.filter(project=project)
        for uid, is_purged in memories.values_list("uid", "purged"):
            version = NoteVersion.from_uid(uid)
            if not version:
                continue
            self.add(version)
            if is_purged:
                self.purged |= {version.content, version.note}

    def add(self, version: NoteVersion) -> None:
        latest = self.latest.get(version.note, version)
        self.latest[version.note] = max(version, latest)
        self.contents.add(version.content)

    def has(self, note: str, content: str) -> bool:
        if self.purged & {note, content}:  # an edit would bring most of the purged text back
            return True
        if note in self.latest:
            return self.latest[note].content == content
        return content in self.contents  # it was renamed or copied


def _digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:DIGEST_CHARS]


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
