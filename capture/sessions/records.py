"""The record of a session: what it was for, where it stopped, and how. It is worked out from the evidence."""

import re
from datetime import timedelta
from typing import Literal

from django.db.models import Case, Q, QuerySet, When
from django.utils import timezone
from typing_extensions import TypedDict

from capture.events import shell_commands
from capture.events.factory import PROMPT_SIGN, is_small_talk
from capture.models import Evidence, Session
from capture.sessions import summaries
from capture.sessions.summaries import GOAL_COMMAND
from memories.git import repos
from memories.lib.errors import NotFound, Refused
from memories.models import Checkout, Memory, Project, Source
from memories.results import memory_rows
from memories.schemas import Piece, SessionDetail, SessionRow
from memories.search.parameters import ANY_DAY, Days
from memories.system import process_details
from memories.text.strings import clip_middle, printable
from memories.text.timestamps import iso_utc

SESSION_ID = re.compile(r"s([0-9]{1,18})")
ID_OR_NUMBER = re.compile(r"s?([0-9]{1,18})")
SHOWN_ID_CHARS = 40  # of an id that names nothing
MAX_SILENCE = timedelta(minutes=30)  # after this, a session is over, and one that was in a turn was cut short
GOAL_CHARS = 2000
REPLY_CHARS = 4000
MAX_FILES = 100
MAX_MEMORIES = 50
DEFAULT_LIMIT = 20
MAX_LIMIT = 100
MAX_OFFSET = 10**9
EVIDENCE_PAGE_SIZE = 50
LATEST_STEPS = 8  # pieces of evidence from a session's end, which are shown with every page
SKIPPED_READS = 200  # through the shell, on each side of a piece of evidence, to find its neighbours
INCIDENTAL_PROGRAMS = {"cd", "echo"}  # that two commands may share without one being a retry
CANDIDATE_PROMPTS = 10  # from either end, among which the goal or the last prompt is looked for

SessionState = Literal["open", "ended", "cut_short"]


class SessionPage(TypedDict):
    results: list[SessionRow]
    has_more: bool


def session_row(session: Session) -> SessionRow:
    """Return a session's record, as the API, the commands, the MCP tools and the Console all get it."""
    present_state = session_state(session)
    reason = ""
    if present_state == "cut_short":
        reason = session.failure or "It stopped in the middle of a turn."
    asked_last = last_prompt(session)
    reply = summaries.last_reply(session)
    summary = summaries.session_summary(session, reply, unfinished_prompt=asked_last if reason else "")
    return {
        "kind": "session",
        "id": session.label,
        "session": session.key,
        "agent": session.agent,
        "branch": session.branch,
        "checkout": session.folder or session.checkout.path,
        "title": summary.title,
        "outcome": summary.outcome,
        "open_items": summary.open_items,
        "goal": session_goal(session),
        "started_at": iso_utc(session.started_at or session.heard_at),
        "ended_at": iso_utc(session.ended_at or session.heard_at),
        "state": present_state,
        "reason": reason,
        "files": _changed_files(session),
        "last_prompt": asked_last,
        "last_reply": clip_middle(reply.text, REPLY_CHARS) if reply else "",
    }


def session_detail(session: Session, offset: int = 0) -> SessionDetail:
    """Return a session's record with a page of its evidence, its latest steps and its memories."""
    evidence = session.evidence.order_by("at", "pk")
    total = evidence.count()
    end = offset + EVIDENCE_PAGE_SIZE
    steps = evidence.filter(taken_back=False).exclude(kind=Evidence.Kind.READ)
    last_steps = steps.reverse()[:LATEST_STEPS]
    root = session.checkout.root if session.checkout.root.is_dir() else None
    memories = session_memories(session)[:MAX_MEMORIES]
    return {
        **session_row(session),
        "evidence": [evidence_piece(row) for row in evidence[offset:end]],
        "offset": offset,
        "total": total,
        "has_more": end < total,
        "latest": [evidence_piece(step) for step in reversed(last_steps)],
        "memories": [memory_rows.short_row(memory, root) for memory in memories],
    }


def session_state(session: Session) -> SessionState:
    """Return whether a session is open, has ended, or was cut short: by an error, or by stopping within a turn."""
    if session.phase == Session.Phase.FAILED:
        return "cut_short"
    is_over = (
        session.exited
        or not session.ended_at
        or timezone.now() - session.ended_at > MAX_SILENCE
        or process_details.has_process_ended(session.process)
    )
    if session.phase == Session.Phase.WORKING:
        return "cut_short" if is_over else "open"
    if is_over or session.imported:
        return "ended"
    return "open"


def is_cut_short(session: Session) -> bool:
    return session_state(session) == "cut_short"


def session_goal(session: Session) -> str:
    """Return the goal that the user last set with /goal, or else the first thing of substance that they asked."""
    prompts = summaries.main_thread(session, Evidence.Kind.PROMPT)
    stated = prompts.filter(text__startswith=GOAL_COMMAND).last()
    if stated:
        return clip_middle(stated.text.removeprefix(GOAL_COMMAND), GOAL_CHARS)
    earliest = list(prompts[:CANDIDATE_PROMPTS])
    if not earliest:
        return ""
    chosen = next(filter(_has_substance, earliest), earliest[0])
    return clip_middle(chosen.text, GOAL_CHARS)


def last_prompt(session: Session) -> str:
    """Return the last thing of substance that the user asked."""
    newest_first = summaries.main_thread(session, Evidence.Kind.PROMPT).reverse()
    for prompt in newest_first[:CANDIDATE_PROMPTS]:
        if _has_substance(prompt):
            return clip_middle(prompt.text, GOAL_CHARS)
    return ""


def _has_substance(prompt: Evidence) -> bool:
    is_bare_command = prompt.text.startswith("/") and " " not in prompt.text
    return not is_bare_command and not is_small_talk(prompt)


def _changed_files(session: Session) -> list[str]:
    edits = session.evidence.filter(kind=Evidence.Kind.EDIT, failed=False, taken_back=False)
    paths = []
    for edited in edits.order_by("at", "pk").values_list("files", flat=True):
        paths += edited
    distinct = list(dict.fromkeys(paths))
    return distinct[-MAX_FILES:]


def session_memories(session: Session) -> QuerySet[Memory]:
    """Return the memories that a session made or confirmed, oldest first."""
    made = Memory.objects.filter(project=session.project_id, session=session.key)
    sources = Source.objects.filter(digest__in=session.evidence.values("digest"), session=session.key)
    is_made = Q(pk__in=made.values("pk"))
    is_confirmed = Q(pk__in=sources.values("memory"))
    memories = Memory.objects.filter(is_made | is_confirmed, purged=False, project=session.project_id)
    return memories.order_by("created_at", "pk")


def get_session(session_id: str, checkout: Checkout | None = None) -> Session:
    """Return the session with an id such as s12, or raise NotFound. With a checkout, it must be in that project."""
    number = ID_OR_NUMBER.fullmatch(session_id)
    if number:
        sessions = Session.objects.filter(pk=number[1], erased=False)
        if checkout:
            sessions = sessions.filter(project=checkout.project_id)
        session = sessions.select_related("project").first()
        if session:
            return session
    raise NotFound(f"There is no session {session_id[:SHOWN_ID_CHARS]} here.")


def project_sessions(project_id: int | None) -> QuerySet[Session]:
    """Return a project's sessions that have evidence, the latest first. A project that is not saved has none."""
    if project_id is None:
        return Session.objects.none()
    recorded = Session.objects.filter(project=project_id, ended_at__isnull=False)
    return recorded.select_related("checkout").order_by("-ended_at", "-pk")


def session_page(
    project: Project, branch: str = "", limit: int = DEFAULT_LIMIT, offset: int = 0, days: Days = ANY_DAY
) -> SessionPage:
    """Return a page of the sessions that were active at some time in those days, the latest first."""
    if not (1 <= limit <= MAX_LIMIT and 0 <= offset <= MAX_OFFSET):
        raise Refused(f"limit must be from 1 to {MAX_LIMIT}, and offset from 0 to {MAX_OFFSET:,}.")
    sessions = project_sessions(project.pk)
    if branch:
        sessions = sessions.filter(branch=printable(branch))
    if days.since:
        sessions = sessions.filter(ended_at__gte=days.since)
    if days.until:
        sessions = sessions.filter(started_at__lte=days.until)
    end = offset + limit
    with_one_more = list(sessions[offset : end + 1])
    results = [session_row(session) for session in with_one_more[:limit]]
    return SessionPage(results=results, has_more=len(with_one_more) > limit)


def latest_sessions(checkout: Checkout, count: int) -> list[Session]:
    """Return the project's latest sessions, with those on the checkout's branch first."""
    is_elsewhere = Case(When(branch=current_branch(checkout), then=0), default=1)
    ordered = project_sessions(checkout.project_id).order_by(is_elsewhere, "-ended_at", "-pk")
    return list(ordered[:count])


def current_branch(checkout: Checkout) -> str:
    repository = repos.repository_at(checkout.root)
    return repository.branch() if repository else ""


def sessions_around(session: Session, before: int, after: int) -> list[Session]:
    """Return a session with its neighbours in time, the latest first."""
    others = project_sessions(session.project_id).exclude(pk=session.pk)
    earlier = others.filter(ended_at__lte=session.ended_at)[:before]
    later = others.filter(ended_at__gt=session.ended_at).reverse()[:after]
    return [*reversed(later), session, *earlier]


def evidence_piece(evidence: Evidence) -> Piece:
    return {
        "id": str(evidence),
        "kind": evidence.kind,
        "text": evidence.text,
        "at": iso_utc(evidence.at),
        "status": evidence.state,
        "failed": evidence.failed,
        "subagent": evidence.subagent,
        "taken_back": evidence.taken_back,
    }


def evidence_around(evidence: Evidence, count: int) -> tuple[list[Evidence], list[Evidence]]:
    """Return what came just before and just after a piece of evidence. Both are oldest first.

    Reads are left out, except one that tries a failed command again: that may be the fix.
    """
    if not count:
        return [], []
    others = Evidence.objects.filter(session=evidence.session_id)
    is_plain_read = Q(kind=Evidence.Kind.READ) & ~Q(text__startswith=PROMPT_SIGN)
    others = others.exclude(is_plain_read)
    before = steps_before(evidence, others)[: count + SKIPPED_READS]
    after = steps_after(evidence, others)[: count + SKIPPED_READS]

    shown = []
    failed_programs: set[str] = set()
    for row in [*reversed(before), evidence, *after]:
        programs = _programs_in(row)
        is_retry = row.kind == Evidence.Kind.READ and not programs.isdisjoint(failed_programs)
        if row.failed or is_retry:
            failed_programs = programs if row.failed else set()
        if row.kind != Evidence.Kind.READ or is_retry or row == evidence:
            shown.append(row)
    place = shown.index(evidence)
    earlier = shown[:place]
    later = shown[place + 1 :]
    return earlier[-count:], later[:count]


def steps_before(evidence: Evidence, among: QuerySet[Evidence]) -> QuerySet[Evidence]:
    """Return those that came earlier, the nearest first. Among evidence of the same time, the id gives the order."""
    is_earlier = Q(at__lt=evidence.at) | Q(pk__lt=evidence.pk)
    return among.filter(is_earlier, at__lte=evidence.at).order_by("-at", "-pk")


def steps_after(evidence: Evidence, among: QuerySet[Evidence]) -> QuerySet[Evidence]:
    is_later = Q(at__gt=evidence.at) | Q(pk__gt=evidence.pk)
    return among.filter(is_later, at__gte=evidence.at).order_by("at", "pk")


def _programs_in(evidence: Evidence) -> set[str]:
    command = evidence.headline.removeprefix(PROMPT_SIGN)
    return set(shell_commands.PROGRAM.findall(command)) - INCIDENTAL_PROGRAMS
