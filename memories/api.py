from typing import Annotated, Literal

from django.http import HttpRequest
from ninja import Query, Router, Schema, Status
from pydantic import Field

from memories import recalls
from memories.archives import incoming, serializers
from memories.lib import jobs
from memories.models import Checkout, Project, Recall
from memories.projects.resolver import MAX_PATH_CHARS, checkout_for, checkout_to_read
from memories.results import memory_details
from memories.schemas import MAX_NARRATIVE_CHARS, MAX_POSITION, MAX_REASON_CHARS, MemoryDetail, Opened, Page
from memories.search import engine, parameters
from memories.search.parameters import SearchIn
from memories.sharing import controls
from memories.store import actions, lookup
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


def request_folder(request: HttpRequest, body: Here) -> str:
    return body.cwd or request.GET.get("cwd", "")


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
    errors: list[ErrorMessage] | None = Field(None, max_length=serializers.MAX_ERRORS)


class ReasonIn(Schema):
    reason: str = Field(default="", max_length=MAX_REASON_CHARS)


class SharingIn(Here):
    enabled: bool


class MemorySharingIn(Here):
    shared: bool


@router.get("/search", response=Page, operation_id="memories_api_search")
@jobs.agent_waiting()
def search(request: HttpRequest, params: Query[SearchIn]) -> Page:
    asked = parameters.build_request(params)
    asked.begin()
    checkout = checkout_to_read(params.cwd)
    page = engine.search_page(asked, checkout, params.cwd)
    ids = [row["id"] for row in page["results"]]
    recalls.log_recall(checkout.project_id, Recall.Kind.SEARCH, ids)
    return page


@router.post("/memories", response={201: MemoryDetail}, operation_id="memories_api_save_memory")
def save_memory(request: HttpRequest, body: MemoryIn) -> Status[MemoryDetail]:
    checkout = _checkout_to_save_in(request_folder(request, body), body)
    if body.supersedes:
        incoming.read_if_changed(checkout)
    fields = body.model_dump(exclude={"cwd", "session"})
    memory = actions.save_memory(checkout, session=printable(body.session), **fields)
    return Status(201, memory_details.detail_after_change(memory, checkout))


def _checkout_to_save_in(cwd: str, body: MemoryIn) -> Checkout:
    """What is valid everywhere can be saved from any folder, without making a project of it."""
    if not _is_for_everywhere(cwd, body):
        return checkout_for(cwd)
    checkout = checkout_to_read(cwd)
    if checkout.pk:
        return checkout
    return actions.placeholder_checkout(Project.for_everywhere())


def _is_for_everywhere(cwd: str, body: MemoryIn) -> bool:
    """Outside any project, a correction of memories that are valid everywhere is valid everywhere too."""
    if body.everywhere is not None:
        return body.everywhere
    if not body.supersedes:
        return False
    checkout = checkout_to_read(cwd)
    if checkout.pk:
        return False
    return all(lookup.get_visible_memory(checkout, old).everywhere for old in body.supersedes)


@router.get("/memories/{id}", response=Opened, operation_id="memories_api_get_memory")
def get_memory(request: HttpRequest, id: str, cwd: str = "", context: Neighbours = 0, offset: Offset = 0) -> Opened:
    """Also opens evidence and sessions."""
    return memory_details.open_and_log(id, cwd, context, offset)


@router.post("/memories/{id}/restore", response=MemoryDetail, operation_id="memories_api_restore_memory")
def restore_memory(request: HttpRequest, id: str, cwd: str = "") -> MemoryDetail:
    """Make a forgotten or superseded memory current again."""
    checkout = memory_details.asking_checkout(cwd)
    memory = lookup.get_visible_memory(checkout, id)
    return memory_details.detail_after_change(actions.restore_memory(memory), checkout)


@router.put("/memories/{id}/sharing", response=MemoryDetail, operation_id="memories_api_set_memory_sharing")
def set_memory_sharing(request: HttpRequest, id: str, body: MemorySharingIn) -> MemoryDetail:
    """Share one memory on purpose, or make it personal."""
    cwd = request_folder(request, body)
    if cwd:
        checkout = checkout_to_read(cwd)
        memory = lookup.get_memory(id, checkout.project)
    else:
        checkout = None
        memory = lookup.get_memory(id)
    if body.shared:
        memory = controls.share_memory(memory)
    else:
        memory = controls.make_personal(memory)
    return memory_details.detail_after_change(memory, checkout)


@router.get("/sharing", response=controls.State, operation_id="memories_api_get_sharing")
def get_sharing(request: HttpRequest, cwd: str) -> controls.State:
    return controls.sharing_state(checkout_to_read(cwd))


@router.put("/sharing", response=controls.State, operation_id="memories_api_set_sharing")
def set_sharing(request: HttpRequest, body: SharingIn) -> controls.State:
    checkout = checkout_to_read(request_folder(request, body))
    return controls.set_sharing(checkout, body.enabled)
