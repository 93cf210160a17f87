"""The API: the apps' routers, the routes that span apps, and how errors are answered.

Each route pins its `operation_id`, since generated clients name their methods by it.
"""

import logging
import sqlite3
from http import HTTPStatus
from typing import Annotated

from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseNotFound, JsonResponse
from django.urls import path
from ninja import Body, NinjaAPI, Query
from ninja.errors import AuthenticationError, ValidationError
from pydantic import Field
from typing_extensions import TypedDict

from capture.api import router as capture_router
from capture.sessions import records
from knowledge.api import router as knowledge_router
from memories.api import Name, ReasonIn
from memories.api import router as memories_router
from memories.lib.errors import Refused
from memories.models import Project
from memories.projects.resolver import checkout_to_read
from memories.results import memory_details
from memories.schemas import MemoryDetail
from memories.sharing import outgoing
from memories.text.strings import describe_errors
from pilot_site import __version__, middleware, tasks
from pilot_site.erasure import cleanup, deletion
from pilot_site.erasure.deletion import Erased
from pilot_site.status import health, overview

THIS_SESSION = "this"
SKIPPED_PATH_STEPS = 2  # an error's path starts with "body" and the parameter's name, which mean nothing to the caller

logger = logging.getLogger(__name__)

api = NinjaAPI(
    title="Pilot",
    version=__version__,
    description="Send `Authorization: Bearer <token>` with the token in server.json.",
    auth=middleware.has_token,
    docs_url=None,
    docs_decorator=middleware.token_required,
    urls_namespace="api",
)


# Erasing reaches every app, so it is here. One path can have only one router, so these join the apps' own.


@capture_router.delete(
    "/sessions/{id}", response=Erased, tags=["history"], operation_id="pilot_site_history_api_erase_session"
)
def erase_session(
    request: HttpRequest,
    id: str,
    cwd: str = "",
    agent: Name = "",
    session: Annotated[str, Field(max_length=255)] = "",
) -> Erased:
    """With the id `this`, it is the session that is asking. `session` is the agent's own id for it, if it knows."""
    cleanup.finish_erasures()  # in case this is a second try
    if id == THIS_SESSION:
        target = deletion.find_calling_session(checkout_to_read(cwd), agent, session)
    else:
        target = records.get_session(id, memory_details.asking_checkout(cwd))
    return deletion.erase_session(target)


@memories_router.delete("/memories/{id}", response=MemoryDetail | Erased, operation_id="pilot_site_history_api_forget")
def forget(
    request: HttpRequest,
    id: str,
    params: Query[ReasonIn],
    cwd: str = "",
    body: Body[ReasonIn | None] = None,
) -> MemoryDetail | Erased:
    """Retracts a memory, or erases evidence or a session."""
    in_history = deletion.find_in_history(id, memory_details.asking_checkout(cwd))
    if in_history:
        return deletion.erase_from_history(in_history)
    reason = params.reason
    if body and not reason:
        reason = body.reason
    return memory_details.forget_memory(id, cwd, reason)


for router in (memories_router, capture_router, knowledge_router):
    api.add_router("", router)


class Swept(TypedDict):
    """The answer is an empty object."""


@api.get("/status", response=overview.Report, operation_id="pilot_site_api_get_status")
def get_status(request: HttpRequest) -> overview.Report:
    health.queue_due_probes()
    return overview.build_report()


@api.post("/sweep", response=Swept, include_in_schema=False)
def sweep(request: HttpRequest) -> Swept:
    """Catch up after a command changed the history in another process. Shared lines are written before it returns."""
    for project in Project.objects.filter(sharing=True):
        outgoing.write_due_lines(project)
    tasks.queue_due_work(everywhere=True)
    return Swept()


@api.exception_handler(AuthenticationError)
def unauthorized(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    return middleware.unauthorized_response()


@api.exception_handler(Refused)
def refused(request: HttpRequest, error: Refused) -> HttpResponse:
    return JsonResponse({"detail": str(error), **error.details}, status=error.status)


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    detail = describe_errors(error.errors, skip=SKIPPED_PATH_STEPS)
    return middleware.json_error(HTTPStatus.UNPROCESSABLE_ENTITY, detail)


@api.exception_handler(Exception)
def failed(request: HttpRequest, error: Exception) -> HttpResponse:
    route = request.resolver_match and request.resolver_match.route  # not the path, which may hold the user's words
    logger.error("%s %s failed", request.method, route, exc_info=error)
    if isinstance(error, OSError | OperationalError | sqlite3.OperationalError):
        detail = f"Pilot cannot use its storage: {error}. Run `pilot-memory doctor`."
        return middleware.json_error(HTTPStatus.SERVICE_UNAVAILABLE, detail)
    detail = "Pilot had an internal error; see logs/pilot.log in its data folder."
    return middleware.json_error(HTTPStatus.INTERNAL_SERVER_ERROR, detail)


def handler404(request: HttpRequest, exception: Exception) -> HttpResponse:
    return HttpResponseNotFound()  # in place of the Console's page; the middleware words it


urlpatterns = [path("api/v1/", api.urls)]
