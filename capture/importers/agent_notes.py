"""Importing the agents' own memory folders. Each note becomes a personal memory, and an edit replaces it."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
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
from memories.projects.resolver import REMOVED_SIGNATURE, checkout_for, refuse_if_excluded
from memories.text import jsonl
from memories.text.strings import plural, title_from_text

MAX_NOTE_CHARS = 200_000
MAX_PROBLEMS_QUOTED = 3  # in a refusal
SESSION_KEY = re.compile(r"[\w-]{1,255}")
DIGEST_CHARS = 24
UID = re.compile(r"[0-9a-f]{8}(?P<number>[0-9a-f]{4})(?P<content>[0-9a-f]{24})(?P<place>[0-9a-f]{24})")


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


@dataclass(frozen=True, order=True)
class NoteVersion:
    """One version of a note. It is encoded in its memory's uid, so it outlasts a purge, an export and a restore."""

    number: int
    content: str  # a digest of what the note says
    place: str  # a digest of where it is written

    @property
    def uid(self) -> str:
        rest = f"{self.number:04x}{self.content}{self.place}"
        return _digest(rest)[:SHORT_UID_CHARS] + rest  # people quote a uid by its start


class KnownVersions:
    """The versions of notes that a project has had."""

    def __init__(self, project: Project) -> None:
        erasure_log.apply_new_erasures(project)
        self.latest: dict[str, NoteVersion] = {}  # by place
        self.contents: set[str] = set()
        self.purged: set[str] = set()  # digests of both kinds
        for uid, is_purged in Memory.objects.filter(project=project).values_list("uid", "purged"):
            parts = UID.fullmatch(uid)
            if not parts:
                continue
            self.add(NoteVersion(int(parts["number"], 16), parts["content"], parts["place"]))
            if is_purged:
                self.purged |= {parts["content"], parts["place"]}

    def add(self, version: NoteVersion) -> None:
        self.latest[version.place] = max(version, self.latest.get(version.place, version))
        self.contents.add(version.content)

    def has_version(self, place: str, content: str) -> bool:
        if self.purged & {place, content}:  # an edit would bring most of the purged text back
            return True
        if place in self.latest:
            return self.latest[place].content == content
        return content in self.contents  # the note was renamed or copied


def find_note_folders(path: Path) -> list[NoteFolder]:
    """Return the agents' memory folders at or below a path. A Markdown file stands for its folder."""
    if (path / jsonl.ARCHIVE_FOLDER).is_dir():
        return []
    folder = path.resolve()
    if path.is_file():
        if path.suffix.lower() != ".md":
            return []
        folder = folder.parent
    readers = {name: agent.notes for name, agent in INTEGRATIONS.items() if agent.notes}
    certain = []
    for agent, reader in readers.items():
        certain += [NoteFolder(agent, reader, own) for own in reader.folders(folder)]
    if certain:
        return certain
    for agent, reader in readers.items():
        if reader.could_read(folder):
            has_archives = path.is_dir() and any(files.walk_files(path, ".jsonl"))
            return [] if has_archives else [NoteFolder(agent, reader, folder)]
    return []


def import_notes(path: Path, folders: list[NoteFolder], chosen: Path | None, progress: jobs.Progress) -> NotesReport:
    """Import the notes in the folders that were found at `path`. `chosen` is the user's `--project`."""
    report = NotesReport()
    notes = list(_read_notes(folders, path.resolve(), report.problems))
    if not notes and not report.problems:
        raise Refused(f"There are no notes in {path}.")
    by_checkout = _sort_by_checkout(notes, chosen, report, progress)
    if not by_checkout and not report.kept_out:
        reasons = report.problems[:MAX_PROBLEMS_QUOTED]
        raise Refused(" ".join([f"No note in {path} could be imported.", *reasons]))
    with jobs.hold_lock("notes"):
        for checkout, its_notes in by_checkout.items():
            memories = _new_memories(checkout.project, its_notes, report)
            before = report.added
            report.store_lines(checkout.project, checkout.root, memories)
            if report.added > before:
                name = checkout.project.name
                report.projects[name] = report.projects.get(name, 0) + report.added - before
    return report


def _read_notes(folders: list[NoteFolder], asked_for: Path, problems: list[str]) -> Iterator[AgentNote]:
    for source in folders:
        for note in source.reader(problems).notes(source.folder):
            if asked_for.is_file() and note.path != asked_for:
                continue
            if len(note.title) + len(note.subtitle) + len(note.text) > MAX_NOTE_CHARS:
                problems.append(f"{note.path}: a note is longer than the limit of {MAX_NOTE_CHARS:,} characters")
            elif note.title or note.text:
                yield AgentNote(source.agent, note)


def _sort_by_checkout(
    notes: list[AgentNote], chosen: Path | None, report: ImportReport, progress: jobs.Progress
) -> dict[Checkout, list[AgentNote]]:
    """Give each note to one checkout of each project that it names, and report the notes that go nowhere.

    A note whose folder is not known may go to `chosen`, or else to the current repository. Only `chosen` takes the
    notes of a folder with another name, and only if all the notes are of that one folder.
    """
    fallback_folder = chosen
    if not chosen and repos.repository_containing(Path.cwd()):
        fallback_folder = Path.cwd()
    fallback_takes_all = chosen is not None and len({note.folders for _, note in notes if note.folders}) == 1
    checkout_at = cache(_checkout_at)

    by_checkout = defaultdict(list)
    excluded_names = set()
    unplaced: Counter[tuple[str, ...]] = Counter()  # by the folders that they name
    for done, (agent, note) in enumerate(notes, 1):
        progress(done, len(notes))
        excluded = _excluded_folder(note)
        if excluded:
            excluded_names.add(Path(excluded).name)
            continue
        by_project = {checkout.project_id: checkout for checkout in map(checkout_at, note.folders) if checkout}
        if not by_project and fallback_folder:
            fallback = checkout_at(str(fallback_folder))
            # The name will do: the repository has moved, or the note is from another machine or a removed worktree.
            names = {PureWindowsPath(folder).name for folder in note.folders}
            if fallback and (not names or fallback_takes_all or fallback.project.name in names):
                by_project[fallback.project_id] = fallback
        for checkout in by_project.values():
            by_checkout[checkout].append(AgentNote(agent, note))
        if not by_project:
            unplaced[note.folders] += 1
    report.kept_out = sorted(excluded_names)
    report.problems += [_unplaced_message(folders, count) for folders, count in unplaced.items()]
    return by_checkout


def _excluded_folder(note: Note) -> str:
    """Return an excluded folder that a note may be about, or "" if there is none."""
    for folder in (*note.folders, *note.related):
        try:
            refuse_if_excluded(folder)
        except Excluded:
            return folder
    return ""


def _checkout_at(folder: str) -> Checkout | None:
    """Return a folder's checkout. A folder that is gone has one only if its project is still known."""
    with suppress(Refused):  # it is no path of this system, or the user stands in an excluded folder
        checkout = checkout_for(folder, must_exist=False, create=False)
        if checkout.pk or checkout.signature == REMOVED_SIGNATURE or os.path.isdir(checkout.path):
            return checkout_for(folder, must_exist=False)
    return None


def _unplaced_message(folders: tuple[str, ...], count: int) -> str:
    notes = plural(count, "note")
    if not folders:
        return f"Left out: {notes} of no one project. --project says where those go."
    return (
        f"Left out: {notes} of {', '.join(folders)}. "
        "Pilot cannot tell which folder that is on this machine; import those with --project."
    )


def _new_memories(project: Project, notes: list[AgentNote], report: NotesReport) -> list[Memory]:
    """Return an unsaved memory for each note that is new to a project or has been edited."""
    known = KnownVersions(project)
    memories = []
    times_met: Counter[tuple[Path, str]] = Counter()  # a file can have one heading twice
    for agent, note in notes:
        heading = (note.path, note.part)
        times_met[heading] += 1
        try:
            memory = _memory_from_note(agent, note)
        except ValueError as error:
            report.problems.append(f"{note.path}: a note {error}")
            continue
        place = _digest(str(note.path), note.part, str(times_met[heading]))
        content = _digest(memory.title, memory.body)
        if known.has_version(place, content):
            report.already_here += 1
            continue
        earlier = known.latest.get(place)
        if earlier:
            memory.supersedes = [earlier.uid]
            report.replaced += 1
        version = NoteVersion(earlier.number + 1 if earlier else 0, content, place)
        known.add(version)
        memory.uid = version.uid
        memories.append(memory)
    return memories


def _memory_from_note(agent: str, note: Note) -> Memory:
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


def _digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:DIGEST_CHARS]
