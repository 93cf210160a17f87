"""`import_memories` from the agents' own memory folders. Each note becomes a personal memory."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from capture import erasures
from memories import files, work
from memories.errors import Refused
from memories.importers.report import Report
from memories.models import Checkout, Memory, Project
from memories.sharing import lines
from memories.text import headline, plural
from pilot_site.agents.notes import Note, NoteReader
from pilot_site.agents.registry import INTEGRATIONS
from pilot_site.moving.placing import Places

MAX_NOTE_CHARS = 200_000
UID = re.compile(r"[0-9a-f]{8}(?P<number>[0-9a-f]{4})(?P<content>[0-9a-f]{24})(?P<note>[0-9a-f]{24})")


@dataclass
class NotesReport(Report):
    replaced: int = 0  # of those added, how many were edits
    projects: dict[str, int] = field(default_factory=dict)  # how many were added to each


@dataclass(frozen=True)
class Source:
    agent: str
    reader: type[NoteReader]
    folder: Path


@dataclass(frozen=True, order=True)
class Version:
    """All of this is in its memory's uid, so it outlasts a purge, an export and a restore."""

    number: int
    content: str  # a digest of what it says
    note: str  # a digest of where it is written

    @property
    def uid(self) -> str:
        rest = f"{self.number:04x}{self.content}{self.note}"
        return _digest(rest)[:8] + rest  # people quote a uid by its start


class Known:
    """The notes that a project has had."""

    def __init__(self, project: Project) -> None:
        erasures.catch_up(project)
        self.latest: dict[str, Version] = {}
        self.contents: set[str] = set()
        self.purged: set[str] = set()  # digests of both kinds
        for uid, is_purged in Memory.objects.filter(project=project).values_list("uid", "purged"):
            if parts := UID.fullmatch(uid):
                self.add(Version(int(parts["number"], 16), parts["content"], parts["note"]))
                if is_purged:
                    self.purged |= {parts["content"], parts["note"]}

    def add(self, version: Version) -> None:
        self.latest[version.note] = max(version, self.latest.get(version.note, version))
        self.contents.add(version.content)

    def has(self, note: str, content: str) -> bool:
        if self.purged & {note, content}:  # an edit would bring most of the purged text back
            return True
        if note in self.latest:
            return self.latest[note].content == content
        return content in self.contents  # it was renamed or copied


def find(path: Path) -> list[Source]:
    """The memory folders at or below a path. A Markdown file stands for its folder."""
    if (path.is_file() and path.suffix != ".md") or (path / lines.FOLDER).is_dir():
        return []
    folder = path.resolve().parent if path.is_file() else path.resolve()
    readers = {name: agent.notes for name, agent in INTEGRATIONS.items() if agent.notes}
    if found := [Source(name, reader, own) for name, reader in readers.items() for own in reader.folders(folder)]:
        return found
    likely = [Source(name, reader, folder) for name, reader in readers.items() if reader.could_read(folder)]
    if likely and path.is_dir() and any(files.walk(folder, ".jsonl")):
        return []  # a folder of archives that happens to have such a file
    return likely[:1]


def load(path: Path, sources: list[Source], chosen: Path | None, progress: work.Progress = work.silent) -> NotesReport:
    report = NotesReport()
    found = [(source.agent, note) for source in sources for note in _read(source, path.resolve(), report.problems)]
    places = Places([note for _, note in found], chosen)
    placed: dict[Checkout, list[tuple[str, Note]]] = defaultdict(list)
    homeless: Counter[str] = Counter()
    for done, (agent, note) in enumerate(found, 1):
        progress(done, len(found))
        if hidden := places.kept_out(note):
            report.kept_out.append(Path(hidden).name)
            continue
        checkouts = places.of(note)
        for checkout in checkouts:
            placed[checkout].append((agent, note))
        if not checkouts:
            homeless[", ".join(note.folders)] += 1
    report.kept_out = sorted(set(report.kept_out))
    report.problems += [_left_out(folders, count) for folders, count in homeless.items()]
    if not placed and not report.kept_out:
        raise Refused(" ".join([f"No note in {path} could be imported.", *report.problems[:3]]))
    with work.lock("notes"):
        for checkout, notes in placed.items():
            _store(checkout, notes, report)
    return report


def _read(source: Source, asked_for: Path, problems: list[str]) -> Iterator[Note]:
    for note in source.reader(problems).notes(source.folder):
        if asked_for.is_file() and note.path != asked_for:
            continue
        if len(note.title) + len(note.subtitle) + len(note.text) > MAX_NOTE_CHARS:
            problems.append(f"{note.path}: a note is longer than the limit of {MAX_NOTE_CHARS:,} characters")
        elif note.title or note.text:
            yield note


def _left_out(folders: str, count: int) -> str:
    if not folders:
        return f"Left out: {plural(count, 'note')} of no one project. --project says where those go."
    why = "Pilot cannot tell which folder that is on this machine"
    return f"Left out: {plural(count, 'note')} of {folders}. {why}; import those with --project."


def _store(checkout: Checkout, notes: list[tuple[str, Note]], report: NotesReport) -> None:
    known, new = Known(checkout.project), []
    times_met: Counter[tuple[Path, str]] = Counter()  # a file can have one heading twice
    for agent, note in notes:
        times_met[note.path, note.part] += 1
        try:
            memory = _memory(agent, note)
        except ValueError as error:
            report.problems.append(f"{note.path}: a note {error}")
            continue
        place = _digest(str(note.path), note.part, str(times_met[note.path, note.part]))
        content = _digest(memory.title, memory.body)
        if known.has(place, content):
            report.already_here += 1
            continue
        earlier = known.latest.get(place)
        version = Version(earlier.number + 1 if earlier else 0, content, place)
        known.add(version)
        memory.uid = version.uid
        if earlier:
            memory.supersedes = [earlier.uid]
            report.replaced += 1
        new.append(memory)
    before = report.added
    report.take(checkout.project, checkout.root, new)
    if added := report.added - before:
        report.projects[checkout.project.name] = report.projects.get(checkout.project.name, 0) + added


def _memory(agent: str, note: Note) -> Memory:
    record = {"type": note.type, "title": note.title, "subtitle": note.subtitle, "narrative": note.text}
    memory = lines.memory_from(record | {"agent": agent, "concepts": list(note.tags)}, note.at)
    if not note.title:
        memory.title = headline(memory.body.lstrip("-*+# ")) or memory.title
    memory.personal = True
    memory.session = note.session if re.fullmatch(r"[\w-]{1,255}", note.session) else ""
    return memory


def _digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:24]
