"""Finding the session, and so the folder, behind a call of an MCP tool.

Desktop apps start the bridge in the home folder, so what hooks have reported counts for more than the bridge's folder.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from capture.ingest import spool
from capture.models import Session
from capture.registry import READERS
from memories import exclusions
from memories.git import repos
from memories.lib.errors import Excluded, Refused
from memories.models import Checkout
from memories.projects.resolver import checkout_for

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
class CallerFolder:
    cwd: str
    session: str
    is_hooked: bool = False
    is_known: bool = True  # False for a plain folder that is no project yet


@dataclass(frozen=True)
class HookedSession:
    """A session as its hooks last reported it."""

    key: str
    began_in: str
    folder: str
    process: str = ""
    transcript: str = ""
    exited: bool = False


def find_caller_folder(caller: Caller) -> CallerFolder:
    bridge_folder = Path(os.path.realpath(caller.cwd))
    may_be_project = not _is_home_or_root(bridge_folder)
    if may_be_project:
        # Hooks leave no note in a kept-out folder, so whatever is on record is of another session or an earlier time.
        entry = exclusions.exclusion_for(bridge_folder)
        if entry:
            raise entry.refusal()

    by_folder = _by_folder(caller)
    hooked = _hooked_session(caller)
    if not hooked:
        return by_folder
    folder = _present_folder(hooked, caller)
    if not folder:
        return by_folder

    # A process can have many sessions, so a match by process alone counts for less than a project's folder.
    is_in_project = may_be_project and by_folder.is_known
    if not caller.session and is_in_project and not _is_same_repository(folder, by_folder.cwd):
        return by_folder
    key = caller.session if hooked.exited else hooked.key
    return CallerFolder(folder, key, is_hooked=True)


def _is_home_or_root(folder: Path) -> bool:
    return folder in (Path.home().resolve(), folder.parent)


def _by_folder(caller: Caller) -> CallerFolder:
    try:
        checkout = checkout_for(caller.cwd, must_exist=False, create=False)
    except Excluded:
        return CallerFolder(caller.cwd, caller.session)  # the tool's own request is refused
    folder = _folder_or_substitute(caller.cwd) or caller.cwd
    return CallerFolder(folder, caller.session, is_known=_is_project(checkout))


def _is_project(checkout: Checkout) -> bool:
    if checkout.project.pk or repos.repository_at(checkout.root):
        return True
    return (checkout.root / ".pilot").is_dir()


def _hooked_session(caller: Caller) -> HookedSession | None:
    candidates = _candidates(caller)
    named = candidates.get(caller.session)
    has_exited = named is not None and named.exited
    if caller.session and not has_exited:
        return named

    # When a conversation is cleared, the bridge keeps the old id, and the process goes on with a new session.
    process = caller.process
    if named and named.process:
        process = named.process
    if not process:
        return named
    live = [one for one in candidates.values() if one.process == process and not one.exited]
    if len(live) == 1:
        return live[0]
    return named


def _candidates(caller: Caller) -> dict[str, HookedSession]:
    """The sessions that may be the caller's, by their ids."""
    notes = spool.waiting_notes(caller.agent)  # first, since a note leaves the spool only once it is stored
    candidates = {session.key: _from_row(session) for session in _stored_candidates(caller)}
    for note in notes:
        key = note.get("session")
        has_folder = os.path.isabs(note.get("cwd", ""))
        if key and has_folder and not note.get("subagent"):
            candidates[key] = _with_note(candidates.get(key), note)
    return candidates


def _stored_candidates(caller: Caller) -> list[Session]:
    """The session that the caller names, and the live ones of its process."""
    hooked = Session.objects.filter(agent=caller.agent, imported=False).select_related("checkout")
    sessions = []
    processes = {caller.process}
    if caller.session:
        named = hooked.filter(key=caller.session).order_by("pk").first()
        if named:
            sessions.append(named)
            processes.add(named.process)
    processes.discard("")
    if processes:
        live = hooked.filter(process__in=processes, exited=False)
        sessions += live.order_by("-heard_at")[:MAX_SESSIONS]
    return sessions


def _from_row(session: Session) -> HookedSession:
    transcript = session.transcripts.filter(thread__contains=session.key).order_by("-pk").first()
    if not transcript:
        transcript = session.transcripts.order_by("pk").first()
    return HookedSession(
        key=session.key,
        began_in=session.checkout.path,
        folder=session.folder,
        process=session.process,
        transcript=transcript.path if transcript else "",
        exited=session.exited,
    )


def _with_note(earlier: HookedSession | None, note: spool.Note) -> HookedSession:
    cwd = note["cwd"]
    hooked = earlier or HookedSession(note["session"], began_in=cwd, folder="")
    if _is_same_repository(hooked.began_in, cwd):
        hooked = replace(hooked, folder=cwd)
    return replace(
        hooked,
        process=note.get("process") or hooked.process,
        transcript=note.get("transcript") or hooked.transcript,
        exited=note.get("event") == "SessionEnd",
    )


def _present_folder(hooked: HookedSession, caller: Caller) -> str:
    """A session stays with the project where it began, and moves only among its worktrees."""
    began_in = _folder_or_substitute(hooked.began_in)
    from_transcript = ""
    reader = READERS.get(caller.agent)
    if reader and hooked.transcript and not hooked.exited:
        from_transcript = reader.folder_of_call(Path(hooked.transcript), caller.meta)
    for folder in (from_transcript, hooked.folder):
        if os.path.isdir(folder) and _is_same_repository(began_in, folder):
            return folder
    return began_in


def _folder_or_substitute(folder: str) -> str:
    """The folder or, for a worktree that has been removed, another checkout of its project. Empty if there is none."""
    if os.path.isdir(folder):
        return folder
    try:
        checkout = checkout_for(folder, must_exist=False, create=False)
    except Refused:
        return ""
    substitutes = [checkout]
    if checkout.project.pk:
        substitutes += checkout.project.present_checkouts()
    for substitute in substitutes:
        if substitute.root.is_dir():
            return substitute.path
    return ""


def _is_same_repository(first: str, second: str) -> bool:
    if not os.path.isabs(first) or not os.path.isabs(second):
        return False
    one = repos.repository_containing(Path(os.path.realpath(first)))
    other = repos.repository_containing(Path(os.path.realpath(second)))
    if not one or not other:
        return False
    return one.common_dir == other.common_dir
