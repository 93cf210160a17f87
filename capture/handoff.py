"""Telling an agent that the last session on its branch was cut short."""

import json
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from capture import reading, sessions
from capture.models import Session, Transcript
from memories import files, git, work
from memories.models import Checkout
from memories.text import quoted

DAYS = 3
GOAL_BYTES = 200
LOCK_SECONDS = 1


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


def note(checkout: Checkout, asking: str = "") -> str:
    """`asking` is the agent's id for the session that is starting."""
    repository = git.at(checkout.root)
    place = Place(checkout.project_id, repository.branch() if repository else "", checkout.path)
    _read_on(checkout.project_id)
    last = place.recent().first()
    return _as_text(last) if last and last.key != asking else ""


def _read_on(project_id: int) -> None:
    """No hook fires when a turn ends in an error or a crash, so the transcripts may be ahead of the history."""
    lately = timezone.now() - timedelta(days=DAYS)
    watched = Transcript.objects.filter(session__project=project_id, watched_at__gt=lately)
    with work.lock("reading", LOCK_SECONDS) as mine:
        if mine:
            reading.take_notes()
            reading.read(watched)


def _as_text(session: Session) -> str:
    if sessions.state(session) != "cut_short":
        return ""
    goal, latest = sessions.goal(session), sessions.last_prompt(session)
    parts = [f"The last session on this branch, {session.label}, was cut short."]
    if goal:
        parts.append(f"Its goal was {quoted(goal, GOAL_BYTES)}.")
    if latest and goal not in latest:
        parts.append(f"It was last asked {quoted(latest, GOAL_BYTES // 2)}.")
    parts.append(f"If you are to carry on, get_observations with {session.label} shows where it stopped.")
    return " ".join(parts)


def save() -> None:
    """For hooks to read when the server is down. `pilot_site.client.saved` looks them up."""
    entries: dict[str, dict[str, object]] = {}
    for session in _recent().select_related("checkout"):
        repository = git.at(session.checkout.root)
        key = f"{repository.common_dir} {session.branch}" if repository and session.branch else session.folder
        if key not in entries and session.ended_at:
            entries[key] = {
                "session": session.key,
                "text": _as_text(session),
                "until": (session.ended_at + timedelta(days=DAYS)).timestamp(),
                "is_open": sessions.state(session) == "open" and session.phase == Session.Phase.WORKING,
            }
    with work.lock("handoffs"):
        files.write_if_changed(settings.DATA_DIR / "handoffs.json", json.dumps(entries).encode())
