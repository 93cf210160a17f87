from typing import Annotated, Any, Literal

from django.http import HttpRequest
from ninja import Query, Router, Schema, Status
from pydantic import Field

from memories import history, lookup, recall, recalls, work
from memories.kinds import Row, View
from memories.limits import MAX_NARRATIVE_CHARS as MAX_NARRATIVE_CHARS
from memories.limits import MAX_POSITION as MAX_POSITION
from memories.limits import MAX_REASON_CHARS as MAX_REASON_CHARS
from memories.models import Checkout, Project, Recall
from memories.projects import MAX_PATH_CHARS, checkout_for, checkout_to_read
from memories.rows import MemoryDetail, Opened, Page
from memories.search import asking, timeline
from memories.search.asking import SearchIn as SearchIn
from memories.search.asking import run_search as run_search
from memories.search.asking import search_all_projects as search_all_projects
from memories.sharing import agreement, incoming, lines, switch
from memories.text import printable

router = Router(tags=["memories"])
FilePath = Annotated[str, Field(max_length=1000)]
Neighbours = Annotated[int, Field(ge=0, le=recall.MAX_DEPTH)]
Offset = Annotated[int, Field(ge=0, le=MAX_POSITION)]
Name = Annotated[str, Field(max_length=100, pattern=r"^[\w .@/:+-]*$")]


class Here(Schema):
    cwd: str = Field(
        default="", max_length=MAX_PATH_CHARS, description="Any folder in a checkout. In the body or the query."
    )


def folder(request: HttpRequest, body: Here) -> str:
    return body.cwd or request.GET.get("cwd", "")


class MemoryIn(Here):
    type: Literal["decision", "discovery", "bugfix", "feature", "refactor", "change"]
    title: str = Field(max_length=lines.MAX_TITLE_CHARS)
    narrative: str = Field(max_length=MAX_NARRATIVE_CHARS)
    facts: list[Annotated[str, Field(max_length=2000)]] = Field([], max_length=50)
    files: list[FilePath] = Field([], max_length=100)
    supersedes: list[int | Annotated[str, Field(max_length=lines.MAX_UID_CHARS)]] = Field([], max_length=100)
    personal: bool | None = None
    agent: Name = ""
    session: str = Field(default="", max_length=255, description="The agent's own id for the session that saves it")
    rule: bool = Field(default=False, description="It is a standing instruction from the user")
    everywhere: bool | None = Field(default=None, description="Valid in all this person's projects; implies personal")
    errors: list[Annotated[str, Field(max_length=lines.MAX_ERROR_CHARS)]] = Field([], max_length=lines.MAX_ERRORS)


class ReasonIn(Schema):
    reason: str = Field(default="", max_length=MAX_REASON_CHARS)


class SharingIn(Here):
    enabled: bool


class MemorySharingIn(Here):
    shared: bool


@router.get("/search", response=Page)
@work.urgent()
def search(request: HttpRequest, params: Query[SearchIn]) -> Page:
    asked = asking.to_request(params)
    asked.begin()
    checkout = checkout_to_read(params.cwd)
    page = asking.page_for(asked, checkout)
    recalls.note(checkout.project_id, Recall.Kind.SEARCH, [row["id"] for row in page["results"]])
    return page


def get_timeline(
    request: HttpRequest, cwd: str, anchor: str | None = None, depth_before: int = 5, depth_after: int = 5
) -> Row:
    """`pilot_site.history_api` serves this, with the sessions added."""
    return {"results": timeline.timeline(checkout_to_read(cwd), anchor, depth_before, depth_after)}


@router.post("/memories", response={201: MemoryDetail})
def save_memory(request: HttpRequest, body: MemoryIn) -> Status[Any]:
    checkout = _checkout_to_save_in(folder(request, body), body)
    if body.supersedes:
        incoming.keep_up(checkout)
    memory = history.save(checkout, session=printable(body.session), **body.model_dump(exclude={"cwd", "session"}))
    return Status(201, recall.detail(memory, checkout))


def _checkout_to_save_in(cwd: str, body: MemoryIn) -> Checkout:
    """What holds everywhere can be said anywhere, without making a project of that folder."""
    is_everywhere = body.everywhere
    if is_everywhere is None and body.supersedes:
        asking = checkout_to_read(cwd)
        is_everywhere = not asking.pk and all(lookup.seen_from(asking, old).everywhere for old in body.supersedes)
    if not is_everywhere:
        return checkout_for(cwd)
    checkout = checkout_to_read(cwd)
    return checkout if checkout.pk else history.nowhere(Project.for_everywhere())


@router.get("/memories/{id}", response=Opened)
def get_memory(request: HttpRequest, id: str, cwd: str = "", context: Neighbours = 0, offset: Offset = 0) -> Opened:
    """Also opens evidence and sessions."""
    checkout = checkout_to_read(cwd) if cwd else None
    opened = recall.open_by_id(id, checkout, view=View(context, offset))
    recalls.note(checkout.project_id if checkout else None, Recall.Kind.OPEN, [opened["id"]])
    if checkout and opened["kind"] == "memory":
        project = lookup.get(opened["id"]).project
        if project.pk != checkout.project_id:  # its paths are that project's
            opened["from_project"], opened["from_project_id"] = project.name, project.pk
    return opened


def forget_memory(
    request: HttpRequest, id: str, params: ReasonIn, cwd: str = "", body: ReasonIn | None = None
) -> MemoryDetail:
    """`pilot_site.history_api` serves this, where the id can also name history."""
    if checkout := checkout_to_read(cwd) if cwd else None:
        incoming.keep_up(checkout)
    memory = lookup.seen_from(checkout, id)
    if checkout and checkout.project_id != memory.project_id:
        checkout = None  # its own project signs for it
    reason = params.reason or (body.reason if body else "")
    return recall.detail(history.forget(memory, reason, checkout, with_work=bool(checkout)), checkout)


@router.post("/memories/{id}/restore", response=MemoryDetail)
def restore_memory(request: HttpRequest, id: str, cwd: str = "") -> MemoryDetail:
    """Make a forgotten or superseded memory current again."""
    checkout = checkout_to_read(cwd) if cwd else None
    return recall.detail(history.restore(lookup.seen_from(checkout, id)), checkout)


@router.put("/memories/{id}/sharing", response=MemoryDetail)
def set_memory_sharing(request: HttpRequest, id: str, body: MemorySharingIn) -> MemoryDetail:
    """Share one memory on purpose, or make it personal."""
    checkout = checkout_for(folder(request, body)) if folder(request, body) else None
    memory = history.get(id, checkout.project if checkout else None)
    return recall.detail(agreement.share(memory) if body.shared else agreement.make_personal(memory), checkout)


@router.get("/sharing")
def get_sharing(request: HttpRequest, cwd: str) -> Row:
    return switch.state(checkout_for(cwd))


@router.put("/sharing")
def set_sharing(request: HttpRequest, body: SharingIn) -> Row:
    return switch.turn(checkout_for(folder(request, body)), body.enabled)
