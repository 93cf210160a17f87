"""The routes that need both the memories and the history: sessions, the timeline, and forgetting."""

from typing import Annotated

from django.http import HttpRequest
from ninja import Body, Query, Router, Schema
from pydantic import Field
from typing_extensions import TypedDict

from capture import sessions
from capture.sessions import SessionPage
from memories import api as memories_api
from memories import recalls
from memories.api import Name, Neighbours, Offset, ReasonIn
from memories.models import Recall
from memories.projects import checkout_for, checkout_to_read
from memories.rows import AnyRow, MemoryDetail, SessionDetail, SessionRow
from memories.search import timeline
from pilot_site.erasing import current, forgetting
from pilot_site.erasing.forgetting import Erased

router = Router(tags=["history"])


class SessionsIn(Schema):
    cwd: str
    branch: str = Field(default="", max_length=255)
    limit: int = Field(default=20, ge=1, le=sessions.MAX_LIMIT)
    offset: Offset = 0


class Timeline(TypedDict):
    results: list[AnyRow]
    sessions: list[SessionRow]


@router.get("/sessions", response=SessionPage)
def list_sessions(request: HttpRequest, params: Query[SessionsIn]) -> SessionPage:
    return sessions.page(checkout_for(params.cwd, create=False).project, params.branch, params.limit, params.offset)


@router.get("/sessions/{id}", response=SessionDetail)
def get_session(request: HttpRequest, id: str, cwd: str = "", offset: Offset = 0) -> SessionDetail:
    session = sessions.get(id, checkout_to_read(cwd) if cwd else None)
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
    if id == "this":
        return forgetting.erase_session(current.session(checkout_for(cwd), agent, session))
    return forgetting.erase_session(sessions.get(id, checkout_to_read(cwd) if cwd else None))


@router.get("/timeline", response=Timeline)
def get_timeline(
    request: HttpRequest, cwd: str, anchor: str | None = None, depth_before: Neighbours = 5, depth_after: Neighbours = 5
) -> Timeline:
    checkout = checkout_to_read(cwd)
    results = timeline.timeline(checkout, anchor, depth_before, depth_after)
    found = []
    if not anchor:
        found = sessions.latest(checkout, depth_before + depth_after)
    elif sessions.ID.fullmatch(anchor):
        found = sessions.around(sessions.get(anchor, checkout), depth_before, depth_after)
    return Timeline(results=results, sessions=[sessions.row(one) for one in found])


# On the router that has this path's GET, since Django gives a path to one view.
@memories_api.router.delete("/memories/{id}", response=MemoryDetail | Erased)
def forget(
    request: HttpRequest, id: str, params: Query[ReasonIn], cwd: str = "", body: Body[ReasonIn | None] = None
) -> MemoryDetail | Erased:
    """Retracts a memory, or erases evidence or a session."""
    erased = forgetting.erase_by_id(id, checkout_to_read(cwd) if cwd else None)
    return erased or memories_api.forget_memory(request, id, params, cwd, body)
