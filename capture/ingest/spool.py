"""The notes that hooks leave. Each names a session and its transcript, which is then watched."""

import errno
import json
import logging
import os
import re
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from capture.evidence import intake, locations
from capture.ingest import transcript_files
from capture.models import Provider, Session, Transcript
from capture.providers import calls, interface
from capture.providers.failures import AccountUnavailable
from capture.registry import AGENTS, PINNED, PROGRAM, READERS
from capture.transcripts.reader import thread_name
from memories import exclusions
from memories.lib import files
from memories.lib.errors import Excluded, Refused
from memories.projects.resolver import checkout_for, refuse_if_excluded
from memories.text.strings import printable

# JOINED: Notes that a hook could not write, as on a full disk, or that were damaged. Their names still say whose they
# JOINED: were.

NAME_PART_CHARS = 50  # as in `capture.client.hook`
REBUILD_MARGIN_SECONDS = 24 * 3600  # a session can end long after its transcript was last written
LOST_NOTE_SECONDS = 30 * 24 * 3600  # by then, Claude Code has deleted the transcript


def _lost_notes_folder() -> Path:
    return Path(settings.DATA_DIR, "spool", "lost")


def _rebuild_note(path: Path) -> dict[str, str] | None:
    """The note, from its session's transcript. It lacks the account, which is then told as for an import."""
    since = path.stat().st_mtime - REBUILD_MARGIN_SECONDS
    for transcript in transcript_files.all_transcripts():
        with suppress(OSError):
            if transcript.stat().st_mtime < since:
                continue
            header = transcript_files.read_header(transcript)
            if (
                header
                and not header.is_subagent
                and path.name.startswith(_note_name_prefix(header.agent, header.session))
            ):
                return {
                    "agent": header.agent,
                    "session": header.session,
                    "event": path.stem.rpartition("-")[2],
                    "cwd": header.cwd,
                    "transcript": str(transcript),
                }
    return None


def _record_lost_note(path: Path) -> None:
    """Keep its name, and nothing else of it."""
    _lost_notes_folder().mkdir(mode=0o700, exist_ok=True)
    (_lost_notes_folder() / path.stem).touch(mode=0o600)


def _clear_lost_notes(agent: str, session: str) -> None:
    """Another note of the session has come, so nothing of it is lost."""
    for path in _lost_notes_folder().glob(f"{_note_name_prefix(agent, session)}*"):
        path.unlink(missing_ok=True)


def lost_note_names() -> list[str]:
    """Of the notes that were lost lately."""
    found = []
    with suppress(OSError):
        for entry in os.scandir(_lost_notes_folder()):
            if time.time() - entry.stat().st_mtime < LOST_NOTE_SECONDS:
                found.append(entry.name)
            else:
                os.unlink(entry)
    return sorted(found)


def _note_name_prefix(agent: str, session: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", f"{agent[:NAME_PART_CHARS]}-{session[:NAME_PART_CHARS]}-")


MAX_NOTE_BYTES = 256 << 10
MAX_PROCESS_CHARS = 100
ABANDONED_SECONDS = 3600
CLOSING_EVENTS = ("SessionEnd", "PreCompact")
UNUSABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)  # what a damaged note raises

Note = dict[str, str]  # see `capture.client.hook` for the keys

logger = logging.getLogger(__name__)


def spool_folder() -> Path:
    return Path(settings.DATA_DIR, "spool")


def make_spool_folder() -> bool:
    """Returns whether it was missing."""
    try:
        spool_folder().mkdir(mode=0o700)
    except FileExistsError:
        return False
    return True


def take_notes() -> list[int] | None:
    """Turn notes into transcripts to watch. Returns the sessions that they close, or None if there was no note."""
    exclusions.current_exclusions()  # raises if that list cannot be read, and then the notes wait
    closing = []
    had_notes = False
    for path in _oldest_first():
        try:
            if path.suffix == ".json":
                note = _read_or_rebuild(path)
                session = _watch(note)
                _clear_lost_notes(note["agent"], note["session"])
                had_notes = True
                if session and note["event"] in CLOSING_EVENTS:
                    closing.append(session.pk)
            elif _is_being_written(path):
                continue
        except Excluded:
            pass
        except (*UNUSABLE, Refused) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise  # the note waits until there is room
            logger.warning("Dropped an unusable note (%s)", type(error).__name__)
            _record_lost_note(path)
        path.unlink(missing_ok=True)
    if not had_notes:
        return None
    return closing


def waiting_notes(agent: str) -> list[Note]:
    """An agent's notes that have not been taken, oldest first. They stay where they are."""
    notes = []
    for path in _oldest_first():
        if path.suffix != ".json":
            continue
        try:
            note = _read(path)
        except UNUSABLE:
            continue
        if note.get("agent") == agent:
            notes.append(note)
    return notes


def _oldest_first() -> list[Path]:
    try:
        entries = list(os.scandir(spool_folder()))
    except OSError:
        return []
    modified_at: dict[Path, int] = {}
    for entry in entries:
        with suppress(OSError):  # another process has taken it
            if entry.is_file(follow_symlinks=False) and not entry.name.startswith("."):
                modified_at[Path(entry.path)] = entry.stat().st_mtime_ns
    return sorted(modified_at, key=lambda path: modified_at[path])


def _is_being_written(draft: Path) -> bool:
    age = time.time() - draft.stat().st_mtime
    return abs(age) < ABANDONED_SECONDS


def _read(path: Path) -> Note:
    return _parse_strings(files.read_limited(path, MAX_NOTE_BYTES))


def _read_or_rebuild(path: Path) -> Note:
    try:
        return _read(path)
    except UNUSABLE:
        note = _rebuild_note(path)
        if not note:
            raise
        return note


def _parse_strings(source: str | bytes) -> dict[str, str]:
    values = json.loads(source)
    return {key: printable(value) for key, value in values.items()}


def _watch(note: Note) -> Session | None:
    """Returns the note's session, unless there is nothing to capture from it."""
    if note["agent"] not in READERS:
        return None
    # A run with no transcript is ephemeral, such as the one that keeps an agent's own memory.
    if not note["transcript"] or calls.is_provider_folder(note["cwd"]):
        return None
    refuse_if_excluded(note["cwd"])
    session = _session_of(note)
    now = timezone.now()
    _update_session(session, note, now)
    if session.erased:
        return None
    for path in _transcripts_of(note):
        values = {"path": str(path), "watched_at": now}
        Transcript.objects.update_or_create(session=session, thread=thread_name(path), defaults=values)
    return session


def _session_of(note: Note) -> Session:
    """The cwd may follow the agent's `cd`, but a session stays with the project where it began."""
    agent = note["agent"]
    key = note["session"]
    session = Session.objects.filter(agent=agent, key=key, imported=False).first()
    if session:
        return session
    checkout = checkout_for(note["cwd"], must_exist=False)
    return intake.get_or_create_session(checkout, agent, key)


def _update_session(session: Session, note: Note, now: datetime) -> None:
    changes: dict[str, object] = {
        "heard_at": now,
        "imported": False,
        "exited": note["event"] == "SessionEnd",
    }
    if note.get("process"):
        changes["process"] = note["process"][:MAX_PROCESS_CHARS]
    if note.get("surroundings"):
        changes["surroundings"] = _account_environment(session, note)
    if not session.erased:
        worktree = locations.current_worktree(session, note["cwd"])
        if worktree and worktree not in (session.checkout.path, session.folder):
            checkout_for(worktree)  # records it, so that its paths are still known when it has been removed
        if worktree and not note.get("subagent"):  # a subagent may have a worktree of its own
            changes["folder"] = worktree
    Session.objects.filter(pk=session.pk).update(**changes)


def _transcripts_of(note: Note) -> list[Path]:
    """The session's own first, and then its subagents'."""
    own = Path(note["transcript"])
    paths = [own]
    if note.get("subagent_transcript"):
        paths.append(Path(note["subagent_transcript"]))
    paths += READERS[note["agent"]].children(own)
    return [path for path in paths if path.is_absolute()]


def _account_environment(session: Session, note: Note) -> dict[str, str]:
    """What the hook noted of the account, with what the agent's configuration said when the session started."""
    agent = AGENTS[session.agent]
    noted = _parse_strings(note["surroundings"])
    cli = interface.CLIS.get(agent.name)
    if not cli:
        return noted
    _remember_program(agent.name, noted.get(PROGRAM, ""))

    earlier = session.surroundings or {}
    pins = {name: value for name, value in earlier.items() if name.startswith(PINNED)}
    if not pins or note["event"] == "SessionStart":  # an agent reads its configuration as it starts
        with suppress(AccountUnavailable):
            pins = cli.pin(agent.home(noted))
    return noted | pins


def _remember_program(agent: str, program: str) -> None:
    if os.path.isabs(program) and Provider.of(agent).program != program:
        Provider.objects.update_or_create(name=agent, defaults={"program": program})
