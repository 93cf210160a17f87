"""The routes that need both the memories and the history: sessions, the timeline, and opening or forgetting by id."""

from typing import Annotated

from django.http import HttpRequest
from ninja import Body, Query, Router, Schema
from pydantic import Field
from typing_extensions import TypedDict

from capture import sessions
from capture.models import Session
from capture.sessions import SessionPage
from memories import by_id, recall, recalls
from memories.api import Name, Neighbours, Offset, ReasonIn
from memories.models import Checkout, Recall
from memories.projects import checkout_for, checkout_to_read
from memories.rows import AnyRow, MemoryDetail, Opened, SessionDetail, SessionRow
from memories.search import timeline
from pilot_site.erasing import current, forgetting, scrubbing
from pilot_site.erasing.forgetting import Erased

THIS_SESSION = "this"

router = Router(tags=["history"])


class SessionsIn(Schema):
    cwd: str
    branch: str = Field(default="", max_length=255)
    limit: int = Field(default=sessions.DEFAULT_LIMIT, ge=1, le=sessions.MAX_LIMIT)
    offset: Offset = 0


class Timeline(TypedDict):
    results: list[AnyRow]
    sessions: list[SessionRow]


@router.get("/sessions", response=SessionPage)
def list_sessions(request: HttpRequest, params: Query[SessionsIn]) -> SessionPage:
    checkout = checkout_for(params.cwd, create=False)
    return sessions.page(checkout.project, params.branch, params.limit, params.offset)


@router.get("/sessions/{id}", response=SessionDetail)
def get_session(request: HttpRequest, id: str, cwd: str = "", offset: Offset = 0) -> SessionDetail:
    session = sessions.get(id, by_id.asking_checkout(cwd))
    recalls.note(session.project_id, Recall.Kind.OPEN, [session.label])
    return sessions.detail(session, offset)


@router.delete("/sessions/{id}", response=Erased)
def erase_session(
    request: HttpRequest,
    id: str,
    cwd: str = "",
    agent: Name = "",
    session: Annotated[str, Field(max_length=255)] = "",
) -> Erased:
    """With the id `this`, it is the session that is asking. `session` is the agent's own id for it, if it knows."""
    scrubbing.catch_up()  # in case this is a second try
    if id == THIS_SESSION:
        found = current.session(checkout_to_read(cwd), agent, session)
    else:
        found = sessions.get(id, by_id.asking_checkout(cwd))
    return forgetting.erase_session(found)


@router.get("/timeline", response=Timeline)
def get_timeline(
    request: HttpRequest,
    cwd: str,
    anchor: str | None = None,
    depth_before: Neighbours = recall.DEFAULT_DEPTH,
    depth_after: Neighbours = recall.DEFAULT_DEPTH,
) -> Timeline:
    checkout = checkout_to_read(cwd)
    results = timeline.timeline(checkout, anchor, depth_before, depth_after)
    found = _sessions_on_timeline(checkout, anchor, depth_before, depth_after)
    return Timeline(results=results, sessions=[sessions.row(session) for session in found])


def _sessions_on_timeline(checkout: Checkout, anchor: str | None, before: int, after: int) -> list[Session]:
    """There are none around a memory or a piece of evidence."""
    if not anchor:
        return sessions.latest(checkout, before + after)
    if sessions.ID.fullmatch(anchor):
        return sessions.around(sessions.get(anchor, checkout), before, after)
    return []


# The operation's id is the released one, by which generated clients name it.
@router.get("/memories/{id}", response=Opened, tags=["memories"], operation_id="memories_api_get_memory")
def get_memory(request: HttpRequest, id: str, cwd: str = "", context: Neighbours = 0, offset: Offset = 0) -> Opened:
    """Also opens evidence and sessions."""
    return by_id.open_and_note(id, cwd, context, offset)


@router.delete("/memories/{id}", response=MemoryDetail | Erased, tags=["memories"])
def forget(
    request: HttpRequest,
    id: str,
    params: Query[ReasonIn],
    cwd: str = "",
    body: Body[ReasonIn | None] = None,
) -> MemoryDetail | Erased:
    """Retracts a memory, or erases evidence or a session."""
    erased = forgetting.erase_by_id(id, by_id.asking_checkout(cwd))
    if erased:
        return erased
    reason = params.reason
    if body and not reason:
        reason = body.reason
    return by_id.forget_memory(id, cwd, reason)
