"""The notes that hooks leave in the spool. Each names a session and its transcript, which is then watched.

A note may be empty or damaged, as on a full disk. Its file name still says whose it was, so it is rebuilt from the
session's transcript. Failing that, the name is kept in `spool/lost`, for `status` to report.
"""

import errno
import json
import logging
import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from capture.client import hook, session_files
from capture.evidence import intake, locations
from capture.ingest import transcript_files
from capture.models import Provider, Session, Transcript
from capture.providers import calls, interface
from capture.providers.failures import AccountUnavailable
from capture.registry import AGENTS, PINNED, PROGRAM, READERS, UNSEEN
from capture.transcripts.reader import thread_name
from memories import exclusions
from memories.lib import files
from memories.lib.errors import Excluded, Refused
from memories.projects.resolver import checkout_for, refuse_if_excluded
from memories.recalls import Recipient
from memories.text.strings import printable

MAX_NOTE_BYTES = 256 << 10
MAX_PROCESS_CHARS = 100
ABANDONED_SECONDS = 3600  # after this, no hook is still writing a draft
SESSION_FILE_SECONDS = 24 * 3600  # a session that goes on for longer does without
REBUILD_MARGIN_SECONDS = 24 * 3600  # a session can end long after its transcript was last written
LOST_NOTE_SECONDS = 30 * 24 * 3600  # by then, Claude Code has deleted the transcript
CLOSING_EVENTS = ("SessionEnd", "PreCompact")
# What a damaged note raises.
NOTE_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)

Note = dict[str, str]  # `hook.NOTE_FIELDS` has the keys

logger = logging.getLogger(__name__)


def take_notes() -> list[int] | None:
    """Turn the notes into transcripts to watch, and delete them.

    Return the ids of the sessions that have ended or compacted, or None if there was no note.
    """
    exclusions.current_exclusions()  # raises if that list cannot be read, and then the notes wait
    closing = []
    had_notes = False
    for path in _files_oldest_first():
        try:
            if path.suffix == ".json":
                note = _read_or_rebuild(path)
                session = _watch_session(note)
                for lost in _lost_notes_folder().glob(_note_name_prefix(note["agent"], note["session"]) + "*"):
                    lost.unlink(missing_ok=True)  # with this note, nothing of the session is lost
                had_notes = True
                if session and note["event"] in CLOSING_EVENTS:
                    closing.append(session.pk)
                if session and note["event"] == "PreCompact":  # the server may miss the start that follows
                    recipient = Recipient(session.agent, session.key, note.get("subagent", ""))
                    recipient.forget_hints(session.project_id, datetime.fromtimestamp(path.stat().st_mtime, UTC))
            elif abs(time.time() - path.stat().st_mtime) < ABANDONED_SECONDS:
                continue  # a hook is writing it
        except Excluded:
            pass
        except (*NOTE_ERRORS, Refused) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise  # the note waits until there is room
            logger.warning("Dropped an unusable note (%s)", type(error).__name__)
            _lost_notes_folder().mkdir(mode=0o700, exist_ok=True)
            (_lost_notes_folder() / path.stem).touch(mode=0o600)
        path.unlink(missing_ok=True)
    if not had_notes:
        return None
    _delete_old_session_files()
    return closing


def _delete_old_session_files() -> None:
    for folder in (session_files.AGENT_PROCESSES, session_files.LATE_HINTS):
        with suppress(OSError):
            for entry in list(os.scandir(settings.DATA_DIR / folder)):
                if abs(time.time() - entry.stat().st_mtime) > SESSION_FILE_SECONDS:
                    os.unlink(entry)


def _watch_session(note: Note) -> Session | None:
    """Record a note's session and its transcripts. Return the session, unless there is nothing to capture from it."""
    agent = note["agent"]
    if agent not in READERS:
        return None
    # A run with no transcript is ephemeral, such as the one that keeps an agent's own memory.
    if not note["transcript"] or calls.is_provider_folder(note["cwd"]):
        return None
    refuse_if_excluded(note["cwd"])

    # The cwd may follow the agent's `cd`, but a session stays with the project where it began.
    session = Session.objects.filter(agent=agent, key=note["session"], imported=False).first()
    if not session:
        checkout = checkout_for(note["cwd"], must_exist=False)
        session = intake.get_or_create_session(checkout, agent, note["session"])
    now = timezone.now()
    _update_session(session, note, now)
    if session.erased:
        return None

    paths = [Path(note["transcript"])]  # before its subagents', so that it is read first
    if note.get("subagent_transcript"):
        paths.append(Path(note["subagent_transcript"]))
    paths += READERS[agent].subagent_transcripts(paths[0])
    for path in filter(Path.is_absolute, paths):
        values = {"path": str(path), "watched_at": now}
        Transcript.objects.update_or_create(session=session, thread=thread_name(path), defaults=values)
    return session


def watch_new_subagents(transcripts: QuerySet[Transcript]) -> None:
    """Watch the subagents that these transcripts have started. Their hooks name a transcript only as they end."""
    known = set(transcripts.values_list("session", "thread"))
    for parent in transcripts.select_related("session"):
        for path in READERS[parent.session.agent].subagent_transcripts(Path(parent.path)):
            if (parent.session_id, thread_name(path)) not in known:
                values = {"path": str(path), "watched_at": timezone.now()}
                Transcript.objects.update_or_create(session=parent.session, thread=thread_name(path), defaults=values)


def _update_session(session: Session, note: Note, now: datetime) -> None:
    """Store the fields of a session that come from a hook's note."""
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


def _account_environment(session: Session, note: Note) -> dict[str, str]:
    """Return what the hook noted of the account, with what the agent's configuration said when the session started.

    The path of the agent's program is stored on the way, since the server's PATH may lack it.
    """
    agent = AGENTS[session.agent]
    noted = _parse_strings(note["surroundings"])
    cli = interface.CLIS.get(agent.name)
    if not cli:
        return noted
    program = noted.get(PROGRAM, "")
    if os.path.isabs(program) and Provider.named(agent.name).program != program:
        Provider.objects.update_or_create(name=agent.name, defaults={"program": program})

    earlier = session.surroundings or {}
    has_missed_agent = UNSEEN in noted or (PROGRAM in earlier and not program)
    if has_missed_agent and earlier and note["event"] != "SessionStart":
        return earlier  # it is still the process that an earlier hook saw
    pins = {name: value for name, value in earlier.items() if name.startswith(PINNED)}
    if not pins or note["event"] == "SessionStart":  # an agent reads its configuration as it starts
        with suppress(AccountUnavailable):
            pins = cli.accounts.pin_endpoints(agent.home(noted))
    return noted | pins


def waiting_notes(agent: str) -> list[Note]:
    """Return an agent's notes that have not been taken, oldest first. They stay in the spool."""
    notes = []
    for path in _files_oldest_first():
        if path.suffix != ".json":
            continue
        try:
            note = _read_note(path)
        except NOTE_ERRORS:
            continue
        if note.get("agent") == agent:
            notes.append(note)
    return notes


def lost_note_names() -> list[str]:
    """Return the names of the notes that were lost lately, and forget older ones."""
    names = []
    with suppress(OSError):
        for entry in os.scandir(_lost_notes_folder()):
            if time.time() - entry.stat().st_mtime < LOST_NOTE_SECONDS:
                names.append(entry.name)
            else:
                os.unlink(entry)
    return sorted(names)


def spool_folder() -> Path:
    return Path(settings.DATA_DIR, "spool")


def _lost_notes_folder() -> Path:
    return spool_folder() / "lost"


def _files_oldest_first() -> list[Path]:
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


def _read_note(path: Path) -> Note:
    return _parse_strings(files.read_limited(path, MAX_NOTE_BYTES))


def _parse_strings(source: str | bytes) -> dict[str, str]:
    values = json.loads(source)
    return {key: printable(value) for key, value in values.items()}


def _read_or_rebuild(path: Path) -> Note:
    try:
        return _read_note(path)
    except NOTE_ERRORS:
        note = _rebuild_note(path)
        if not note:
            raise
        return note


def _rebuild_note(path: Path) -> Note | None:
    """Make a note from its file's name and its session's transcript. The account is then told as for an import."""
    since = path.stat().st_mtime - REBUILD_MARGIN_SECONDS
    for transcript in transcript_files.all_transcripts():
        with suppress(OSError):
            if transcript_files.store_of(transcript).modified_at(transcript) < since:
                continue
            header = transcript_files.read_header(transcript)
            if not header or header.is_subagent:
                continue
            if path.name.startswith(_note_name_prefix(header.agent, header.session)):
                return {
                    "agent": header.agent,
                    "session": header.session,
                    "event": path.stem.rpartition("-")[2],
                    "cwd": header.cwd,
                    "transcript": str(transcript),
                }
    return None


def _note_name_prefix(agent: str, session: str) -> str:
    return hook.note_name(agent, session) + "-"
