"""The part of the start hint which says that the last session on the branch was cut short."""

import json
from dataclasses import dataclass
from datetime import timedelta
from operator import attrgetter

from django.db.models import QuerySet
from django.utils import timezone

from capture import hook_files
from capture.ingest import transcript_cursors
from capture.models import Evidence, Session, Transcript
from capture.sessions import records, summaries
from memories.git import repos
from memories.lib import jobs
from memories.models import Checkout, Project
from memories.recalls import Hint
from memories.text.strings import quote_as_data

MAX_AGE = timedelta(days=3)
GOAL_BYTES = 140
DETAIL_BYTES = 80
MAX_BYTES = 480  # of the whole text
LOCK_SECONDS = 1
LOOK_BACK = 10  # sessions
NOTICE = "Pilot handed over {}, which was cut short."


@dataclass(frozen=True)
class Place:
    """Where sessions follow one another: a project's branch or, with no branch (as on a detached HEAD), a folder."""

    project_id: int
    branch: str
    folder: str

    def recent_sessions(self) -> QuerySet[Session]:
        on_branch = _recent_sessions().filter(project=self.project_id, branch=self.branch)
        return on_branch if self.branch else on_branch.filter(folder=self.folder)


def handoff_hint(checkout: Checkout, session_key: str) -> Hint:
    """Tell the session with this key, if it is new, about the one before it, if that was cut short."""
    place = Place(checkout.project_id, records.current_branch(checkout), checkout.path)

    # No hook fires when a turn ends in an error or a crash, so the transcripts may be ahead of the history.
    watched = Transcript.objects.filter(session__project=checkout.project_id, watched_at__gt=timezone.now() - MAX_AGE)
    with jobs.hold_lock("reading", LOCK_SECONDS) as is_locked:
        if is_locked:
            transcript_cursors.process_notes()
            transcript_cursors.read_transcripts(watched)

    session = _unfinished_session(place)
    # One that has been compacted has work of its own.
    if not session or records.project_sessions(checkout.project_id).filter(key=session_key).exists():
        return Hint()
    return Hint(_handoff_text(session, place), [session.label], notice=NOTICE.format(session.label))


def _recent_sessions() -> QuerySet[Session]:
    return Session.objects.filter(ended_at__gt=timezone.now() - MAX_AGE).order_by("-ended_at", "-pk")


def _unfinished_session(place: Place) -> Session | None:
    """Return the session to hand over. A run of one prompt that nobody attended does not hide the user's own."""
    sessions = list(place.recent_sessions().filter(is_unattended=True)[:LOOK_BACK])
    runs = [session for session in sessions if summaries.main_thread(session, Evidence.Kind.PROMPT).count() <= 1]
    attended = list(place.recent_sessions().filter(is_unattended=False)[:LOOK_BACK])
    attended += [session for session in sessions if session not in runs]
    return _last_if_cut_short(attended) or _last_if_cut_short(attended + runs)


def _last_if_cut_short(sessions: list[Session]) -> Session | None:
    """Return the last session in which the agent did anything, if it was cut short.

    Otherwise return the latest after it that was cut short before its prompt got an answer, as at a usage limit.
    """
    unanswered = None
    for session in sorted(sessions, key=attrgetter("ended_at", "pk"), reverse=True):
        is_cut_short = records.is_cut_short(session)
        if session.evidence.exclude(kind=Evidence.Kind.PROMPT).exists():
            return session if is_cut_short else unanswered
        if is_cut_short and not unanswered and records.last_prompt(session):
            unanswered = session
    return unanswered


def _handoff_text(session: Session, place: Place) -> str:
    goal = records.session_goal(session)
    last_prompt = records.last_prompt(session)
    previous = place.recent_sessions().filter(ended_at__lt=session.ended_at).first()

    parts = [f"The last session on this branch, {session.label}, was cut short."]
    if not last_prompt and previous and records.is_cut_short(previous):  # it was only told to carry on
        parts.append(f"It went on from {previous.label}, whose goal was {_quoted_goal(previous)}.")
    elif goal:
        parts.append(f"Its goal was {_quoted_goal(session)}.")
    if last_prompt and goal not in last_prompt:
        parts.append(f"It was last asked {quote_as_data(last_prompt, DETAIL_BYTES)}.")
    if session.open_items:
        parts.append(f"Left open: {quote_as_data('; '.join(session.open_items), DETAIL_BYTES)}.")
    parts.append(f"To carry on, get_observations with {session.label} shows where it stopped.")
    return " ".join(parts)


def _quoted_goal(session: Session) -> str:
    return quote_as_data(summaries.session_title(session), GOAL_BYTES)


def save_handoffs() -> None:
    """Write the handoff of each recent branch, for `capture.client.saved_hints` to read while the server is down."""
    with jobs.hold_lock("handoffs"):
        latest: dict[Place, Session] = {}
        for session in _recent_sessions().select_related("project"):
            folder = "" if session.branch else session.folder
            latest.setdefault(Place(session.project_id, session.branch, folder), session)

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
    """Return the Git directories of a project's clones, sorted so that every process writes the same file."""
    repositories = [repos.repository_at(checkout.root) for checkout in project.present_checkouts()]
    return sorted({str(repository.common_dir) for repository in repositories if repository})


def _handoff_to_save(place: Place, last: Session) -> dict[str, object]:
    unfinished = _unfinished_session(place)
    session = unfinished or last
    expires_at = (session.ended_at or timezone.now()) + MAX_AGE
    return {
        "session": session.key,  # the hook does not tell a session about itself
        "text": _handoff_text(unfinished, place) if unfinished else "",
        "notice": NOTICE.format(unfinished.label) if unfinished else "",
        "until": expires_at.timestamp(),
        # The last session was in the middle of a turn, so this entry may be out of date.
        "is_open": last.phase == Session.Phase.WORKING and records.session_state(last) == "open",
    }
