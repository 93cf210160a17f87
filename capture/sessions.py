"""The record of a session: what it was for, where it stopped, and how. It is worked out from the evidence."""

import re
from datetime import timedelta
from typing import Literal

from django.db.models import Case, Q, QuerySet, When
from django.utils import timezone
from typing_extensions import TypedDict

from capture import batches, processes
from capture.models import Evidence, Session
from memories import git, recall
from memories.errors import NotFound, Refused
from memories.models import Checkout, Memory, Project, Source
from memories.search.rows import Piece, SessionDetail, SessionRow
from memories.text import clip, iso, printable

ID = re.compile(r"s([0-9]{1,18})")
SILENCE = timedelta(minutes=30)  # after this, a session is over, and one that was in a turn was cut short
GOAL_CHARS = 2000
REPLY_CHARS = 4000
MAX_FILES = 100
MAX_MEMORIES = 50
MAX_LIMIT = 100
MAX_OFFSET = 10**9
PAGE = 50  # pieces of evidence
LATEST = 8
OPENING_PROMPTS = 10  # among which the goal is looked for
GOAL_COMMAND = "/goal "

State = Literal["open", "ended", "cut_short"]


class SessionPage(TypedDict):
    results: list[SessionRow]
    has_more: bool


def of_project(project_id: int | None) -> QuerySet[Session]:
    """Those that have a history, the latest first."""
    recorded = Session.objects.filter(project=project_id or 0, ended_at__isnull=False)
    return recorded.select_related("checkout").order_by("-ended_at", "-pk")


def page(project: Project, branch: str, limit: int, offset: int) -> SessionPage:
    if not (1 <= limit <= MAX_LIMIT and 0 <= offset <= MAX_OFFSET):
        raise Refused(f"limit must be from 1 to {MAX_LIMIT}, and offset from 0 to {MAX_OFFSET:,}.")
    found = of_project(project.pk)
    if branch:
        found = found.filter(branch=printable(branch))
    some = list(found[offset : offset + limit + 1])
    return SessionPage(results=[row(session) for session in some[:limit]], has_more=len(some) > limit)


def latest(checkout: Checkout, count: int) -> list[Session]:
    """Those on the checkout's branch first."""
    repository = git.at(checkout.root)
    is_elsewhere = Case(When(branch=repository.branch() if repository else "", then=0), default=1)
    return list(of_project(checkout.project_id).order_by(is_elsewhere, "-ended_at", "-pk")[:count])


def around(session: Session, before: int, after: int) -> list[Session]:
    """With its neighbours in time, the latest first."""
    others = of_project(session.project_id).exclude(pk=session.pk)
    later = others.filter(ended_at__gt=session.ended_at).reverse()[:after]
    return [*reversed(list(later)), session, *others.filter(ended_at__lte=session.ended_at)[:before]]


def get(one: str, checkout: Checkout | None = None) -> Session:
    """Asked from a checkout, another project's stays closed."""
    number = re.fullmatch(r"s?([0-9]{1,18})", one)
    session = Session.objects.filter(pk=number[1], erased=False).select_related("project").first() if number else None
    if not session or (checkout and session.project_id != checkout.project_id):
        raise NotFound(f"There is no session {one[:40]} here.")
    return session


def state(session: Session) -> State:
    if session.phase == Session.Phase.FAILED:
        return "cut_short"
    is_silent = not session.ended_at or timezone.now() - session.ended_at > SILENCE
    is_over = session.exited or is_silent or processes.has_died(session.process)
    if session.phase == Session.Phase.WORKING:
        return "cut_short" if is_over else "open"
    return "ended" if is_over or session.imported else "open"


def _own(session: Session, kind: str) -> QuerySet[Evidence]:
    return session.evidence.filter(kind=kind, subagent=False, taken_back=False).order_by("at", "pk")


def goal(session: Session) -> str:
    """The goal that the user last set as such, or else the first thing of substance that they asked."""
    prompts = _own(session, Evidence.Kind.PROMPT)
    if stated := prompts.filter(text__startswith=GOAL_COMMAND).last():
        return clip(stated.text.removeprefix(GOAL_COMMAND), GOAL_CHARS)
    opening = list(prompts[:OPENING_PROMPTS])
    texts = [row.text for row in opening if _is_telling(row)] or [row.text for row in opening]
    return clip(texts[0], GOAL_CHARS) if texts else ""


def last_prompt(session: Session) -> str:
    newest = _own(session, Evidence.Kind.PROMPT).reverse()[:OPENING_PROMPTS]
    return next((clip(row.text, GOAL_CHARS) for row in newest if _is_telling(row)), "")


def _is_telling(prompt: Evidence) -> bool:
    is_bare_command = prompt.text.startswith("/") and " " not in prompt.text
    return not (is_bare_command or batches.is_small_talk(prompt))


def files(session: Session) -> list[str]:
    """Those that it changed."""
    edits = session.evidence.filter(kind=Evidence.Kind.EDIT, failed=False, taken_back=False).order_by("at", "pk")
    paths = dict.fromkeys(path for some in edits.values_list("files", flat=True) for path in some)
    return list(paths)[-MAX_FILES:]


def row(session: Session) -> SessionRow:
    reply = _own(session, Evidence.Kind.REPLY).last()
    if not reply and not session.evidence.filter(subagent=False).exists():  # as when Codex runs a review
        reply = session.evidence.filter(kind=Evidence.Kind.REPLY).order_by("at", "pk").last()
    now = state(session)
    return {
        "kind": "session",
        "id": session.label,
        "session": session.key,
        "agent": session.agent,
        "branch": session.branch,
        "checkout": session.folder or session.checkout.path,
        "goal": goal(session),
        "started_at": iso(session.started_at or session.heard_at),
        "ended_at": iso(session.ended_at or session.heard_at),
        "state": now,
        "reason": (session.failure or "It stopped in the middle of a turn.") if now == "cut_short" else "",
        "files": files(session),
        "last_prompt": last_prompt(session),
        "last_reply": clip(reply.text, REPLY_CHARS) if reply else "",
    }


def piece(evidence: Evidence) -> Piece:
    return {
        "id": str(evidence),
        "kind": evidence.kind,
        "text": evidence.text,
        "at": iso(evidence.at),
        "status": evidence.state,
        "failed": evidence.failed,
        "subagent": evidence.subagent,
        "taken_back": evidence.taken_back,
    }


def memories(session: Session) -> QuerySet[Memory]:
    """Those that it made or confirmed."""
    own = Memory.objects.filter(project=session.project_id, session=session.key).values("pk")
    citing = Source.objects.filter(digest__in=session.evidence.values("digest"), session=session.key).values("memory")
    found = Memory.objects.filter(Q(pk__in=own) | Q(pk__in=citing), purged=False)
    return found.filter(project=session.project_id).order_by("created_at", "pk")


def detail(session: Session, offset: int = 0) -> SessionDetail:
    evidence = session.evidence.order_by("at", "pk")
    total = evidence.count()
    last_steps = evidence.filter(taken_back=False).exclude(kind=Evidence.Kind.READ).reverse()[:LATEST]
    root = session.checkout.root if session.checkout.root.is_dir() else None
    return {
        **row(session),
        "evidence": [piece(one) for one in evidence[offset : offset + PAGE]],
        "offset": offset,
        "total": total,
        "has_more": offset + PAGE < total,
        "latest": [piece(one) for one in reversed(list(last_steps))],
        "memories": [recall.short_row(memory, root) for memory in memories(session)[:MAX_MEMORIES]],
    }


def neighbours(evidence: Evidence, count: int) -> tuple[list[Evidence], list[Evidence]]:
    """What came just before and after it in its session, reads aside. Both are oldest first."""
    others = Evidence.objects.filter(session=evidence.session_id).exclude(kind=Evidence.Kind.READ)
    at = evidence.at
    before = others.filter(Q(at__lt=at) | Q(pk__lt=evidence.pk), at__lte=at).order_by("-at", "-pk")[:count]
    after = others.filter(Q(at__gt=at) | Q(pk__gt=evidence.pk), at__gte=at).order_by("at", "pk")[:count]
    return list(before)[::-1], list(after)
