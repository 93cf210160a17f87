"""Where the session is that calls an MCP tool. Desktop apps start the bridge in the home folder, so hooks go first."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from capture import spool
from capture.agents import READERS
from capture.models import Session
from memories import git, kept_out
from memories.errors import KeptOut, Refused
from memories.projects import checkout_for

MAX_SESSIONS = 20  # of one process


@dataclass(frozen=True)
class Caller:
    """What the bridge knows."""

    agent: str
    session: str
    process: str
    cwd: str
    meta: Mapping[str, str]


@dataclass(frozen=True)
class Whereabouts:
    cwd: str
    session: str
    is_hooked: bool = False
    is_known: bool = True  # False for a plain folder that is no project yet


@dataclass(frozen=True)
class Heard:
    """A session as its hooks last reported it."""

    key: str
    began_in: str
    folder: str
    process: str = ""
    transcript: str = ""
    exited: bool = False


def find(caller: Caller) -> Whereabouts:
    own = Path(os.path.realpath(caller.cwd))
    is_telling = own not in (Path.home().resolve(), own.parent)
    # Hooks leave no note there, so whatever is on record is of another session, or of an earlier time.
    if is_telling and (entry := kept_out.covers(own)):
        raise entry.refusal()
    unhooked = _by_folder(caller)
    heard = _hooked(caller)
    if not (heard and (folder := _present_folder(heard, caller))):
        return unhooked
    if not caller.session and is_telling and unhooked.is_known and not _is_one_repository(folder, unhooked.cwd):
        return unhooked  # a process can have many sessions, so it says less than a project's folder
    return Whereabouts(folder, caller.session if heard.exited else heard.key, is_hooked=True)


def _by_folder(caller: Caller) -> Whereabouts:
    try:
        checkout = checkout_for(caller.cwd, must_exist=False, create=False)
    except KeptOut:
        return Whereabouts(caller.cwd, caller.session)  # the tool's own request is refused
    is_known = bool(checkout.project.pk or git.at(checkout.root) or (checkout.root / ".pilot").is_dir())
    return Whereabouts(_still_there(caller.cwd) or caller.cwd, caller.session, is_known=is_known)


def _hooked(caller: Caller) -> Heard | None:
    heard = _heard(caller)
    named = heard.get(caller.session)
    if caller.session and not (named and named.exited):
        return named
    # When a conversation is cleared, the bridge keeps the old id, and the process goes on with a new session.
    process = named.process if named and named.process else caller.process
    live = [one for one in heard.values() if process and one.process == process and not one.exited]
    return live[0] if len(live) == 1 else named


def _heard(caller: Caller) -> dict[str, Heard]:
    """The sessions that may be the caller's, by their ids."""
    notes = spool.waiting(caller.agent)  # first, since a note leaves the spool only once it is stored
    hooked = Session.objects.filter(agent=caller.agent, imported=False).select_related("checkout")
    stored = list(hooked.filter(key=caller.session).order_by("pk")[:1]) if caller.session else []
    if processes := {caller.process, *(one.process for one in stored)} - {""}:
        stored += hooked.filter(process__in=processes, exited=False).order_by("-heard_at")[:MAX_SESSIONS]
    heard = {session.key: _from_row(session) for session in stored}
    for note in notes:
        if note.get("session") and os.path.isabs(note.get("cwd", "")) and not note.get("subagent"):
            heard[note["session"]] = _with_note(heard.get(note["session"]), note)
    return heard


def _from_row(session: Session) -> Heard:
    own = session.transcripts.filter(thread__contains=session.key).order_by("-pk")
    transcript = own.first() or session.transcripts.order_by("pk").first()
    path = transcript.path if transcript else ""
    return Heard(session.key, session.checkout.path, session.folder, session.process, path, session.exited)


def _with_note(earlier: Heard | None, note: dict[str, str]) -> Heard:
    heard = earlier or Heard(note["session"], began_in=note["cwd"], folder="")
    return replace(
        heard,
        folder=note["cwd"] if _is_one_repository(heard.began_in, note["cwd"]) else heard.folder,
        process=note.get("process") or heard.process,
        transcript=note.get("transcript") or heard.transcript,
        exited=note.get("event") == "SessionEnd",
    )


def _present_folder(heard: Heard, caller: Caller) -> str:
    """A session stays with the project where it began, and moves only among its worktrees."""
    began_in = _still_there(heard.began_in)
    latest = ""
    if heard.transcript and not heard.exited and caller.agent in READERS:
        latest = READERS[caller.agent].folder_of_call(Path(heard.transcript), caller.meta)
    for folder in (latest, heard.folder):
        if os.path.isdir(folder) and _is_one_repository(began_in, folder):
            return folder
    return began_in


def _still_there(folder: str) -> str:
    """The folder or, for a worktree that has been removed, another checkout of its project."""
    if os.path.isdir(folder):
        return folder
    try:
        checkout = checkout_for(folder, must_exist=False, create=False)
    except Refused:
        return ""
    others = checkout.project.present_checkouts() if checkout.project.pk else []
    return next((one.path for one in [checkout, *others] if one.root.is_dir()), "")


def _is_one_repository(first: str, second: str) -> bool:
    if not (os.path.isabs(first) and os.path.isabs(second)):
        return False
    one, other = (git.around(Path(os.path.realpath(folder))) for folder in (first, second))
    return bool(one and other and one.common_dir == other.common_dir)
