"""The notes that hooks leave."""

import json
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from capture import intake, providers
from capture.agents import AGENTS, PINNED, PROGRAM
from capture.models import Provider, Session, Transcript
from capture.providers.base import Unreproducible
from capture.transcripts import READERS
from capture.transcripts.reader import thread_of
from memories import files, git, kept_out
from memories.errors import KeptOut, Refused
from memories.projects import checkout_for, refuse_if_kept_out
from memories.text import printable

MAX_NOTE_BYTES = 256 << 10
ABANDONED_SECONDS = 3600
CLOSING_EVENTS = ("SessionEnd", "PreCompact")

logger = logging.getLogger(__name__)


def take() -> list[int] | None:
    """Turn notes into transcripts to watch. Returns the sessions that they close, or None if there was no note."""
    closing, any_note = [], False
    folder: Path = settings.DATA_DIR / "spool"
    kept_out.entries()  # if that list cannot be read, the notes wait
    for name in _oldest_first(folder):
        path = folder / name
        try:
            if path.suffix == ".json":
                note = _read(path)
                session = _watch(note)
                any_note = True
                if session and note["event"] in CLOSING_EVENTS:
                    closing.append(session.pk)
            elif abs(time.time() - path.stat().st_mtime) < ABANDONED_SECONDS:
                continue  # a hook is writing it
        except KeptOut:
            pass
        except (OSError, ValueError, LookupError, TypeError, AttributeError, Refused) as error:
            logger.warning("Dropped an unusable note (%s)", type(error).__name__)
        path.unlink(missing_ok=True)
    return closing if any_note else None


def waiting(agent: str) -> list[dict[str, str]]:
    """An agent's notes that have not been taken, oldest first. They stay where they are."""
    folder: Path = settings.DATA_DIR / "spool"
    notes = []
    for name in _oldest_first(folder):
        with suppress(OSError, ValueError, TypeError, AttributeError):
            if name.endswith(".json") and (note := _read(folder / name)).get("agent") == agent:
                notes.append(note)
    return notes


def _oldest_first(folder: Path) -> list[str]:
    return [name for name, _ in sorted(files.walk(folder), key=lambda entry: int(entry[1].split(":")[1]))]


def _read(path: Path) -> dict[str, str]:
    note = json.loads(files.read_limited(path, MAX_NOTE_BYTES))
    return {key: printable(value) for key, value in note.items()}


def _watch(note: dict[str, str]) -> Session | None:
    agent = note["agent"]
    # With no transcript it is an ephemeral run, such as the one that keeps an agent's own memory.
    if agent not in READERS or not note["transcript"] or providers.is_own_run(note["cwd"]):
        return None
    refuse_if_kept_out(note["cwd"])
    # The cwd may follow the agent's `cd`, but a session stays with the project where it began.
    session = Session.objects.filter(agent=agent, key=note["session"], imported=False).first()
    session = session or intake.session_for(checkout_for(note["cwd"], must_exist=False), agent, note["session"])
    now = timezone.now()
    changes: dict[str, object] = {"heard_at": now, "imported": False, "exited": note["event"] == "SessionEnd"}
    if note.get("process"):
        changes["process"] = note["process"][:100]
    if note.get("surroundings"):
        changes["surroundings"] = _surroundings(session, note)
    if not session.erased and (here := _worktree(session, note["cwd"])):
        if here not in (session.checkout.path, session.folder):
            checkout_for(here)  # so that its paths are still known when it has been removed
        if not note.get("subagent"):  # one may have a worktree of its own
            changes["folder"] = here
    Session.objects.filter(pk=session.pk).update(**changes)
    if session.erased:
        return None
    paths = [Path(path) for path in (note["transcript"], note.get("subagent_transcript")) if path]
    for path in [*paths, *READERS[agent].children(paths[0])]:
        if path.is_absolute():
            values = {"path": str(path), "watched_at": now}
            Transcript.objects.update_or_create(session=session, thread=thread_of(path), defaults=values)
    return session


def _surroundings(session: Session, note: dict[str, str]) -> dict[str, str]:
    agent = AGENTS[session.agent]
    noted = {name: printable(value) for name, value in json.loads(note["surroundings"]).items()}
    if not agent.provider:
        return noted
    if os.path.isabs(program := noted.get(PROGRAM, "")) and Provider.of(agent.name).program != program:
        Provider.objects.update_or_create(name=agent.name, defaults={"program": program})
    pins = {name: value for name, value in (session.surroundings or {}).items() if name.startswith(PINNED)}
    if not pins or note["event"] == "SessionStart":  # an agent reads its configuration as it starts
        with suppress(Unreproducible):
            pins = agent.provider.pin(agent.home(noted))
    return noted | pins


def _worktree(session: Session, cwd: str) -> str:
    """The worktree that the agent is in by now, if it belongs to the repository where the session began."""
    first, current = git.at(session.checkout.root), git.around(Path(cwd))
    return str(current.root.resolve()) if first and current and first.common_dir == current.common_dir else ""
