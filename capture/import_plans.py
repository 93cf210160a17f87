"""Sorting transcripts into the sessions and projects that an import would put them in."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from capture.evidence import intake
from capture.ingest import transcript_cursors, transcript_files
from capture.models import Session, Transcript
from capture.registry import READERS
from capture.transcripts.reader import TranscriptHeader
from memories.git import repos
from memories.lib import files
from memories.lib.errors import Excluded, Refused
from memories.models import Checkout
from memories.projects.resolver import checkout_for, refuse_if_excluded
from memories.text.strings import printable

SUFFIXES = (".jsonl", ".jsonl.zst")
MAX_FOLDER_CHARS = 4096


@dataclass
class ImportPlan:
    sessions: list[tuple[Session, list[Transcript]]] = field(default_factory=list)  # unsaved where they are new
    unrecognised: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # why, for each file
    erased: int = 0  # sessions
    kept_out: int = 0  # sessions
    history_only: Counter[str] = field(default_factory=Counter)  # sessions, by why their account is not known
    distillable: list[int] = field(default_factory=list)  # the ids of the others, once they are kept
    is_kept: bool = False  # its sessions have been read into the history


class TranscriptFile(NamedTuple):
    path: Path
    header: TranscriptHeader


def plan_import(paths: list[Path], checkout: Checkout | None, store: bool) -> ImportPlan:
    """Sort transcripts into sessions, oldest first, so that later facts can supersede earlier ones."""
    found = ImportPlan()
    by_session: dict[tuple[str, str], list[TranscriptFile]] = defaultdict(list)
    for path in _oldest_first(paths):
        try:
            header = transcript_files.read_header(path)
        except OSError as error:
            found.unreadable.append(str(error))
            continue
        if header:
            key = intake.stored_session_key(header.session)
            by_session[header.agent, key].append(TranscriptFile(path, header))
        elif path.stat().st_size:
            found.unrecognised.append(path)

    for (agent, key), members in by_session.items():
        members.sort(key=_reading_order)
        first = members[0]
        try:
            home = _checkout_of(first, checkout, store)
        except Excluded:
            found.kept_out += 1
            continue
        session = _session_for(home, agent, key, first.header.cwd)
        if session.erased:
            found.erased += 1
        else:
            found.sessions.append((session, _cursors(session, members)))
    return found


def _oldest_first(paths: list[Path]) -> list[Path]:
    by_name = sorted(set(_expand(paths)))
    return sorted(by_name, key=os.path.getmtime)


def _expand(paths: list[Path]) -> Iterator[Path]:
    """The transcripts in each folder, and each file with the transcripts of its subagents."""
    for path in paths:
        if path.is_dir():
            for name, _ in files.walk_files(path):
                if name.endswith(SUFFIXES):
                    yield path / name
        elif path.is_file():
            yield path
            for reader in READERS.values():
                yield from reader.children(path)
        else:
            raise Refused(f"There is no file or folder {path}.")


def _reading_order(member: TranscriptFile) -> tuple[bool, str]:
    """Parents before subagents, and a reverted thread's first rollout before its second."""
    return member.header.is_subagent, member.header.thread


def _checkout_of(member: TranscriptFile, chosen: Checkout | None, store: bool) -> Checkout:
    """The one that the user chose, or else the one that it was recorded in."""
    cwd = member.header.cwd
    if not chosen and not os.path.isabs(cwd):
        raise Refused(f"{member.path} does not say which folder it was recorded in. Give --project.")
    refuse_if_excluded(cwd)
    if chosen:
        return chosen
    return checkout_for(cwd, must_exist=False, create=store)


def _session_for(checkout: Checkout, agent: str, key: str, cwd: str) -> Session:
    """The stored one, or else a new one that is not saved."""
    project = checkout.project
    if project.pk:
        stored = Session.objects.filter(project=project, agent=agent, key=key).first()
        if stored:
            return stored
    folder = _worktree_at(cwd) or checkout.path
    return Session(checkout=checkout, project=project, agent=agent, key=key, imported=True, folder=folder)


def _worktree_at(cwd: str) -> str:
    """The worktree that a session ran in. Of one that is gone, only the session's own folder is known."""
    if os.path.isdir(cwd):
        repository = repos.repository_containing(Path(cwd))
        if repository:
            return str(repository.root.resolve())
    return printable(cwd)[:MAX_FOLDER_CHARS]


def _cursors(session: Session, members: list[TranscriptFile]) -> list[Transcript]:
    """One for each thread. Of two files of the same thread, the later is read."""
    stored = {}
    if session.pk:
        stored = {cursor.thread: cursor for cursor in session.transcripts.all()}
    cursors = {}
    for path, header in members:
        cursor = stored.get(header.thread) or Transcript(thread=header.thread)
        cursor.session = session
        cursor.path = str(path)
        transcript_cursors.reopen_if_outdated(cursor)
        cursors[header.thread] = cursor
    return list(cursors.values())
