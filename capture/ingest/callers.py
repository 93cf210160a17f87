"""Finding the session, and so the folder, behind a call of an MCP tool.

Desktop apps start the bridge in the home folder, so what hooks have reported counts for more than the bridge's folder.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from capture.ingest import spool
from capture.models import Session
from capture.registry import READERS
from memories import exclusions
from memories.git import repos
from memories.lib.errors import Excluded, Refused
from memories.projects.resolver import checkout_for

MAX_SESSIONS = 20  # of one process


@dataclass(frozen=True)
class Caller:
    """What the MCP bridge knows about the session that it serves."""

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


@dataclass
class HookedSession:
    """A session as its hooks last reported it."""

    key: str
    began_in: str
    folder: str
    process: str = ""
    transcript: str = ""
    exited: bool = False


def find_caller_folder(caller: Caller) -> CallerFolder:
    """Return the folder and the session that a tool call is about. Raises Excluded for an excluded folder."""
    bridge_folder = Path(os.path.realpath(caller.cwd))
    may_be_project = bridge_folder not in (Path.home().resolve(), bridge_folder.parent)  # neither home nor /
    if may_be_project:
        # Hooks leave no note in an excluded folder, so whatever is on record is of another session or an earlier time.
        exclusion = exclusions.exclusion_for(bridge_folder)
        if exclusion:
            raise exclusion.refusal()

    fallback = _from_bridge_folder(caller)
    hooked = _hooked_session(caller)
    if not hooked:
        return fallback
    folder = _present_folder(hooked, caller)
    if not folder:
        return fallback

    # A process can have many sessions, so a match by process alone counts for less than a project's folder.
    is_in_project = may_be_project and fallback.is_known
    if not caller.session and is_in_project and not _is_same_repository(folder, fallback.cwd):
        return fallback
    key = caller.session if hooked.exited else hooked.key
    return CallerFolder(folder, key, is_hooked=True)


def _from_bridge_folder(caller: Caller) -> CallerFolder:
    try:
        checkout = checkout_for(caller.cwd, must_exist=False, create=False)
    except Excluded:
        return CallerFolder(caller.cwd, caller.session)  # the tool's own request is refused
    folder = _folder_or_substitute(caller.cwd) or caller.cwd
    is_project = checkout.project.pk or repos.repository_at(checkout.root) or (checkout.root / ".pilot").is_dir()
    return CallerFolder(folder, caller.session, is_known=bool(is_project))


def _hooked_session(caller: Caller) -> HookedSession | None:
    """Return the session that the caller names or, if that has exited, the only live one of its process."""
    candidates = _candidates(caller)
    named = candidates.get(caller.session)
    has_exited = named is not None and named.exited
    if caller.session and not has_exited:
        return named

    # When a conversation is cleared, the bridge keeps the old id, and the process goes on with a new session.
    process = named.process if named and named.process else caller.process
    live = [hooked for hooked in candidates.values() if hooked.process == process and not hooked.exited]
    if process and len(live) == 1:
        return live[0]
    return named


def _candidates(caller: Caller) -> dict[str, HookedSession]:
    """Return the sessions that may be the caller's, by their ids: stored ones, updated by notes not yet taken."""
    notes = spool.waiting_notes(caller.agent)  # first, since a note leaves the spool only once it is stored
    candidates = {session.key: _from_row(session) for session in _stored_candidates(caller)}
    for note in notes:
        key = note.get("session")
        cwd = note.get("cwd", "")
        if not key or not os.path.isabs(cwd) or note.get("subagent"):
            continue
        hooked = candidates.setdefault(key, HookedSession(key, began_in=cwd, folder=""))
        if _is_same_repository(hooked.began_in, cwd):
            hooked.folder = cwd
        hooked.process = note.get("process") or hooked.process
        hooked.transcript = note.get("transcript") or hooked.transcript
        hooked.exited = note.get("event") == "SessionEnd"
    return candidates


def _stored_candidates(caller: Caller) -> list[Session]:
    """Return the session that the caller names, and the live ones of its process."""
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


def _present_folder(hooked: HookedSession, caller: Caller) -> str:
    """Return where a session is now. It stays with the project where it began, and moves only among its worktrees."""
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
    """Return the folder or, for a removed worktree, another checkout of its project. Empty if there is none."""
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
    first_repository = repos.repository_containing(Path(os.path.realpath(first)))
    second_repository = repos.repository_containing(Path(os.path.realpath(second)))
    if not first_repository or not second_repository:
        return False
    return first_repository.common_dir == second_repository.common_dir
