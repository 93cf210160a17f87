"""Telling an agent that the last session on its branch was cut short."""

import json
from dataclasses import dataclass
from datetime import timedelta
from typing import TypedDict

from django.db.models import QuerySet
from django.utils import timezone

from capture import hook_files
from capture.ingest import transcript_cursors
from capture.models import Evidence, Session, Transcript
from capture.sessions import records
from memories.git import repos
from memories.lib import jobs
from memories.models import Checkout, Project
from memories.recalls import Hint
from memories.text.strings import quote_as_data

MAX_AGE = timedelta(days=3)
GOAL_BYTES = 140
LAST_PROMPT_BYTES = 70
MAX_BYTES = 380  # of the whole text
LOCK_SECONDS = 1
LOOK_BACK = 10  # sessions


@dataclass(frozen=True)
class Place:
    """A branch of a project or, with no branch (as on a detached HEAD), one checkout."""

    project_id: int
    branch: str
    folder: str

    @classmethod
    def of(cls, session: Session) -> "Place":
        if session.branch:
            return cls(session.project_id, session.branch, folder="")
        return cls(session.project_id, branch="", folder=session.folder)

    def recent_sessions(self) -> QuerySet[Session]:
        on_branch = _recent_sessions().filter(project=self.project_id, branch=self.branch)
        if self.branch:
            return on_branch
        return on_branch.filter(folder=self.folder)


class SavedHandoff(TypedDict):
    session: str  # the agent's id for the session that the text is about
    text: str
    until: float  # the Unix time at which it expires
    is_open: bool  # the last session was in the middle of a turn, so this may be out of date


def _recent_sessions() -> QuerySet[Session]:
    """The latest first."""
    recent = Session.objects.filter(ended_at__gt=timezone.now() - MAX_AGE)
    return recent.order_by("-ended_at", "-pk")


def handoff_hint(checkout: Checkout, asking: str = "") -> Hint:
    """`asking` is the agent's id for the session that is starting."""
    place = Place(checkout.project_id, records.current_branch(checkout), checkout.path)
    _read_new_lines(checkout.project_id)
    session = _unfinished(place)
    if not session or session.key == asking:
        return Hint()
    return Hint(_as_text(session, place), [session.label])


def _unfinished(place: Place) -> Session | None:
    """The last session, if it was cut short. Later ones in which the agent did nothing, as at a limit, are skipped."""
    unanswered = None
    for session in place.recent_sessions()[:LOOK_BACK]:
        is_cut_short = records.is_cut_short(session)
        agent_acted = session.evidence.exclude(kind=Evidence.Kind.PROMPT).exists()
        if agent_acted and is_cut_short:
            return session
        if agent_acted:
            break
        if is_cut_short and not unanswered and records.last_prompt(session):
            unanswered = session
    return unanswered


def _read_new_lines(project_id: int) -> None:
    """No hook fires when a turn ends in an error or a crash, so the transcripts may be ahead of the history."""
    lately = timezone.now() - MAX_AGE
    watched = Transcript.objects.filter(session__project=project_id, watched_at__gt=lately)
    with jobs.hold_lock("reading", LOCK_SECONDS) as is_locked:
        if is_locked:
            transcript_cursors.process_notes()
            transcript_cursors.read_transcripts(watched)


def _as_text(session: Session, place: Place) -> str:
    goal = records.session_goal(session)
    last_prompt = records.last_prompt(session)
    previous = place.recent_sessions().filter(ended_at__lt=session.ended_at).first()

    parts = [f"The last session on this branch, {session.label}, was cut short."]
    if not last_prompt and previous and records.is_cut_short(previous):  # it was only told to carry on
        first_goal = quote_as_data(records.session_goal(previous), GOAL_BYTES)
        parts.append(f"It went on from {previous.label}, whose goal was {first_goal}.")
    elif goal:
        parts.append(f"Its goal was {quote_as_data(goal, GOAL_BYTES)}.")
    if last_prompt and goal not in last_prompt:
        parts.append(f"It was last asked {quote_as_data(last_prompt, LAST_PROMPT_BYTES)}.")
    parts.append(f"To carry on, get_observations with {session.label} shows where it stopped.")
    return " ".join(parts)


def save_handoffs() -> None:
    """For hooks to read when the server is down. `capture.client.saved_hints` looks them up."""
    with jobs.hold_lock("handoffs"):
        latest: dict[Place, Session] = {}
        for session in _recent_sessions().select_related("project"):
            latest.setdefault(Place.of(session), session)

        projects = {last.project for last in latest.values()}
        git_dirs = {project.pk: _git_dirs(project) for project in projects}
        handoffs = {}
        for place, last in latest.items():
            keys = [place.folder]
            if place.branch:
                keys = [f"{git_dir} {place.branch}" for git_dir in git_dirs[place.project_id]]
            for key in keys:
                handoffs[key] = _handoff_to_save(place, last)
        hook_files.write_hook_file(hook_files.HANDOFFS, json.dumps(handoffs).encode())


def _git_dirs(project: Project) -> list[str]:
    """Sorted, so that every process writes the same file."""
    repositories = [repos.repository_at(checkout.root) for checkout in project.present_checkouts()]
    return sorted({str(repository.common_dir) for repository in repositories if repository})


def _handoff_to_save(place: Place, last: Session) -> SavedHandoff:
    session = last
    text = ""
    unfinished = _unfinished(place)
    if unfinished:
        session = unfinished
        text = _as_text(unfinished, place)
    ended_at = session.ended_at or timezone.now()
    expires_at = ended_at + MAX_AGE
    is_open = last.phase == Session.Phase.WORKING and records.session_state(last) == "open"
    return SavedHandoff(session=session.key, text=text, until=expires_at.timestamp(), is_open=is_open)
