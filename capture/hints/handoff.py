"""The part of the start hint which says that the last session on the branch was cut short."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter

from django.db import connection
from django.utils import timezone

from capture import hook_files
from capture.ingest import transcript_cursors
from capture.models import Evidence, Session, Transcript
from capture.sessions import records, summaries
from memories.git import repos
from memories.lib import bulk, jobs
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
    asking_key: str = ""  # the session that is to be told, which is left out

    def latest_sessions(self, condition: str, *values: object) -> list[Session]:
        """Return the last few sessions here that meet an SQL condition. A hook is waiting, so it bypasses the ORM."""
        here = "project_id = %s AND ended_at > %s AND branch = %s AND (branch != '' OR folder = %s) AND key != %s"
        since = _as_stored(timezone.now() - MAX_AGE)
        query = f"{here} AND {condition} ORDER BY ended_at DESC, id DESC LIMIT {LOOK_BACK}"
        place = (self.project_id, since, self.branch, self.folder, self.asking_key)
        return bulk.select_rows(Session, (), query, *place, *values)


def handoff_hint(checkout: Checkout, session_key: str, is_late: bool) -> Hint:
    """Tell the session with this key, if it is new, about the one before it, if that was cut short.

    A session that is told late counts as new, although its first prompt may have been stored.
    """
    place = Place(checkout.project_id, records.current_branch(checkout), checkout.path, session_key)
    _read_unended_sessions(place)
    session = _unfinished_session(place)
    if not session:
        return Hint()
    if not is_late and records.project_sessions(checkout.project_id).filter(key=session_key).exists():
        return Hint()  # it has been compacted, and has work of its own
    return Hint(_handoff_text(session, place), [session.label], notice=NOTICE.format(session.label))


def _read_unended_sessions(place: Place) -> None:
    """Read on in the project's latest sessions, since no hook fires when a turn ends in an error or a crash."""
    condition = "project_id = %s AND heard_at > %s AND key != %s AND NOT exited AND NOT imported"
    latest = f"{condition} ORDER BY heard_at DESC LIMIT {LOOK_BACK}"
    since = _as_stored(timezone.now() - MAX_AGE)
    with jobs.hold_lock("reading", LOCK_SECONDS) as is_locked:
        if not is_locked:
            return
        transcript_cursors.process_notes()
        unended = bulk.select_rows(Session, ("id",), latest, place.project_id, since, place.asking_key)
        if unended:
            watched = Transcript.objects.filter(session__in=unended, watched_at__isnull=False)
            transcript_cursors.read_transcripts(watched)


def _as_stored(moment: datetime | None) -> str | None:
    return connection.ops.adapt_datetimefield_value(moment)


def _unfinished_session(place: Place) -> Session | None:
    """Return the session to hand over. A run of one prompt that nobody attended does not hide the user's own."""
    if not place.latest_sessions("phase != %s", Session.Phase.IDLE):  # the usual case: every turn was finished
        return None
    sessions = place.latest_sessions("is_unattended")
    runs = [session for session in sessions if summaries.main_thread(session, Evidence.Kind.PROMPT).count() <= 1]
    attended = place.latest_sessions("NOT is_unattended")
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
    previous = next(iter(place.latest_sessions("ended_at < %s", _as_stored(session.ended_at))), None)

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
        recent = Session.objects.filter(ended_at__gt=timezone.now() - MAX_AGE).order_by("-ended_at", "-pk")
        for session in recent.select_related("project"):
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
        "names": unfinished.label if unfinished else "",
        "until": expires_at.timestamp(),
        # The last session was in the middle of a turn, so this entry may be out of date.
        "is_open": last.phase == Session.Phase.WORKING and records.session_state(last) == "open",
    }
