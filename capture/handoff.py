"""Telling an agent that the last session on its branch was cut short."""

import json
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from capture import reading, sessions
from capture.models import Evidence, Session, Transcript
from memories import files, git, work
from memories.models import Checkout, Project
from memories.recalls import Hint
from memories.text import quoted

DAYS = 3
GOAL_BYTES = 140
MAX_BYTES = 380  # of the whole text
LOCK_SECONDS = 1
LOOK_BACK = 10  # sessions


@dataclass(frozen=True)
class Place:
    """A branch of a project. With no branch, as on a detached HEAD, it is the one checkout."""

    project_id: int
    branch: str
    folder: str

    def recent(self) -> QuerySet[Session]:
        here = _recent().filter(project=self.project_id, branch=self.branch)
        return here if self.branch else here.filter(folder=self.folder)


def _recent() -> QuerySet[Session]:
    return Session.objects.filter(ended_at__gt=timezone.now() - timedelta(days=DAYS)).order_by("-ended_at", "-pk")


def note(checkout: Checkout, asking: str = "") -> Hint:
    """`asking` is the agent's id for the session that is starting."""
    repository = git.at(checkout.root)
    place = Place(checkout.project_id, repository.branch() if repository else "", checkout.path)
    _read_on(checkout.project_id)
    session = _unfinished(place)
    if not session or session.key == asking:
        return Hint()
    return Hint(_as_text(session, place), [session.label])


def _unfinished(place: Place) -> Session | None:
    """The last session, if it was cut short. Those in which the agent did nothing, as at a limit, do not hide it."""
    idle = None
    for session in place.recent()[:LOOK_BACK]:
        is_cut_short = sessions.state(session) == "cut_short"
        if session.evidence.exclude(kind=Evidence.Kind.PROMPT).exists():
            return session if is_cut_short else idle
        if is_cut_short and not idle and sessions.last_prompt(session):
            idle = session
    return idle


def _read_on(project_id: int) -> None:
    """No hook fires when a turn ends in an error or a crash, so the transcripts may be ahead of the history."""
    lately = timezone.now() - timedelta(days=DAYS)
    watched = Transcript.objects.filter(session__project=project_id, watched_at__gt=lately)
    with work.lock("reading", LOCK_SECONDS) as mine:
        if mine:
            reading.take_notes()
            reading.read(watched)


def _as_text(session: Session, place: Place) -> str:
    parts = [f"The last session on this branch, {session.label}, was cut short."]
    goal, latest = sessions.goal(session), sessions.last_prompt(session)
    before = place.recent().filter(ended_at__lt=session.ended_at).first()
    if not latest and before and sessions.state(before) == "cut_short":  # it was only told to carry on
        parts.append(f"It went on from {before.label}, whose goal was {quoted(sessions.goal(before), GOAL_BYTES)}.")
    elif goal:
        parts.append(f"Its goal was {quoted(goal, GOAL_BYTES)}.")
    if latest and goal not in latest:
        parts.append(f"It was last asked {quoted(latest, GOAL_BYTES // 2)}.")
    parts.append(f"To carry on, get_observations with {session.label} shows where it stopped.")
    return " ".join(parts)


def save() -> None:
    """For hooks to read when the server is down. `pilot_site.client.saved` looks them up."""
    with work.lock("handoffs"):
        latest: dict[Place, Session] = {}
        for session in _recent().select_related("project"):
            latest.setdefault(
                Place(session.project_id, session.branch, "" if session.branch else session.folder), session
            )
        entries = {key: _entry(place, last) for place, last in latest.items() for key in _keys(place, last.project)}
        files.write_if_changed(settings.DATA_DIR / "handoffs.json", json.dumps(entries).encode())


def _keys(place: Place, project: Project) -> set[str]:
    if not place.branch:
        return {place.folder}
    repositories = filter(None, (git.at(checkout.root) for checkout in project.present_checkouts()))
    return {f"{repository.common_dir} {place.branch}" for repository in repositories}


def _entry(place: Place, last: Session) -> dict[str, object]:
    unfinished = _unfinished(place)
    session = unfinished or last
    return {
        "session": session.key,
        "text": _as_text(unfinished, place) if unfinished else "",
        "until": ((session.ended_at or timezone.now()) + timedelta(days=DAYS)).timestamp(),
        "is_open": last.phase == Session.Phase.WORKING and sessions.state(last) == "open",
    }
