"""The API's routes for searching, for saving and opening memories, and for Team sharing."""

from typing import Annotated, Literal

from django.http import HttpRequest, JsonResponse
from ninja import Query, Router, Schema, Status
from pydantic import Field

from memories.archives import incoming, serializers
from memories.kinds import OpenOptions
from memories.lib import jobs
from memories.models import MAX_ERRORS, Checkout, Project
from memories.projects.resolver import MAX_PATH_CHARS, checkout_for, checkout_to_read
from memories.results import memory_details
from memories.schemas import MAX_NARRATIVE_CHARS, MAX_POSITION, MAX_REASON_CHARS, MemoryDetail, Opened, Page
from memories.search import engine
from memories.search.parameters import SearchIn
from memories.sharing import audiences, controls
from memories.store import actions, lookup, restoring
from memories.text import jsonl
from memories.text.strings import printable

router = Router(tags=["memories"])
FilePath = Annotated[str, Field(max_length=1000)]
Neighbours = Annotated[int, Field(ge=0, le=memory_details.MAX_DEPTH)]
Offset = Annotated[int, Field(ge=0, le=MAX_POSITION)]
Fact = Annotated[str, Field(max_length=2000)]
Uid = Annotated[str, Field(max_length=jsonl.MAX_UID_CHARS)]
ErrorMessage = Annotated[str, Field(max_length=serializers.MAX_ERROR_CHARS)]
Name = Annotated[str, Field(max_length=100, pattern=r"^[\w .@/:+-]*$")]


class Here(Schema):
    cwd: str = Field(
        default="", max_length=MAX_PATH_CHARS, description="Any folder in a checkout. In the body or the query."
    )


class MemoryIn(Here):
    type: Literal["decision", "discovery", "bugfix", "feature", "refactor", "change"]
    title: str = Field(max_length=serializers.MAX_TITLE_CHARS)
    narrative: str = Field(max_length=MAX_NARRATIVE_CHARS)
    facts: list[Fact] = Field([], max_length=50)
    files: list[FilePath] | None = Field(None, max_length=100)
    supersedes: list[int | Uid] = Field([], max_length=100)
    personal: bool | None = None
    agent: Name = ""
    session: str = Field(default="", max_length=255, description="The agent's own id for the session that saves it")
    rule: bool | None = Field(default=None, description="It is a standing instruction from the user")
    everywhere: bool | None = Field(default=None, description="Valid in all this person's projects; implies personal")
    errors: list[ErrorMessage] | None = Field(None, max_length=MAX_ERRORS)


class ReasonIn(Schema):
    reason: str = Field(default="", max_length=MAX_REASON_CHARS)


class SharingIn(Here):
    enabled: bool


class MemorySharingIn(Here):
    shared: bool


def request_folder(request: HttpRequest, body: Here) -> str:
    """Return the folder that a request comes from. It can be in the body or in the query."""
    return body.cwd or request.GET.get("cwd", "")


@router.get("/search", response=Page, operation_id="memories_api_search")
@jobs.agent_waiting()
def search(request: HttpRequest, params: Query[SearchIn]) -> JsonResponse:
    page = engine.search_project(params, log_recall=True)
    return JsonResponse(page)  # it is a `Page` already, and ninja would check and copy every row


@router.post("/memories", response={201: MemoryDetail}, operation_id="memories_api_save_memory")
def save_memory(request: HttpRequest, body: MemoryIn) -> Status[MemoryDetail]:
    checkout = _checkout_to_save_in(request_folder(request, body), body)
    if body.supersedes:
        incoming.read_if_changed(checkout)
    fields = body.model_dump(exclude={"cwd", "session"})
    memory = actions.save_memory(checkout, session=printable(body.session), **fields)
    return Status(201, memory_details.detail_after_change(memory, checkout))


def _checkout_to_save_in(cwd: str, body: MemoryIn) -> Checkout:
    """Return the checkout for a new memory. One that is valid everywhere makes no project of a plain folder."""
    is_everywhere = body.everywhere
    if is_everywhere is None and body.supersedes:
        # Outside any project, a correction of memories that are valid everywhere is valid everywhere too.
        checkout = checkout_to_read(cwd)
        if not checkout.pk:
            is_everywhere = all(lookup.get_visible_memory(checkout, old).everywhere for old in body.supersedes)
    if not is_everywhere:
        return checkout_for(cwd)
    checkout = checkout_to_read(cwd)
    return checkout if checkout.pk else actions.placeholder_checkout(Project.for_everywhere())


@router.get("/memories/{id}", response=Opened, operation_id="memories_api_get_memory")
def get_memory(request: HttpRequest, id: str, cwd: str = "", context: Neighbours = 0, offset: Offset = 0) -> Opened:
    """Also opens evidence and sessions."""
    return memory_details.open_and_log(id, cwd, OpenOptions(context, offset))


@router.post("/memories/{id}/restore", response=MemoryDetail, operation_id="memories_api_restore_memory")
def restore_memory(request: HttpRequest, id: str, cwd: str = "") -> MemoryDetail:
    """Make a forgotten or superseded memory current again."""
    checkout = memory_details.asking_checkout(cwd)
    memory = lookup.get_visible_memory(checkout, id)
    return memory_details.detail_after_change(restoring.restore_memory(memory), checkout)


@router.put("/memories/{id}/sharing", response=MemoryDetail, operation_id="memories_api_set_memory_sharing")
def set_memory_sharing(request: HttpRequest, id: str, body: MemorySharingIn) -> MemoryDetail:
    """Share one memory on purpose, or make it personal."""
    checkout = memory_details.asking_checkout(request_folder(request, body))
    memory = lookup.get_memory(id, checkout.project if checkout else None)
    memory = audiences.choose_audience(memory, body.shared)
    return memory_details.detail_after_change(memory, checkout)


@router.get("/sharing", response=controls.State, operation_id="memories_api_get_sharing")
def get_sharing(request: HttpRequest, cwd: str) -> controls.State:
    return controls.sharing_state(checkout_to_read(cwd))


@router.put("/sharing", response=controls.State, operation_id="memories_api_set_sharing")
def set_sharing(request: HttpRequest, body: SharingIn) -> controls.State:
    checkout = checkout_to_read(request_folder(request, body))
    return controls.set_sharing(checkout, body.enabled)
