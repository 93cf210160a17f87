import logging
import sqlite3
from typing import Any

from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI
from ninja.errors import ValidationError

from capture.api import router as capture_router
from knowledge.api import router as knowledge_router
from memories.api import router as memories_router
from memories.errors import Refused
from memories.models import Project
from memories.sharing import outgoing
from memories.text import describe_errors
from pilot_site import __version__, health, status, tasks
from pilot_site.history_api import router as history_router

logger = logging.getLogger(__name__)

# `access.guard` checks the token, for the schema too.
api = NinjaAPI(
    title="Pilot",
    version=__version__,
    description="Send `Authorization: Bearer <token>` with the token in server.json.",
    docs_url=None,
    urls_namespace="api",
)
for router in (memories_router, capture_router, history_router, knowledge_router):
    api.add_router("", router)


@api.get("/status")
def get_status(request: HttpRequest) -> dict[str, Any]:
    health.look_again()
    return status.report()


@api.post("/sweep", include_in_schema=False)
def sweep(request: HttpRequest) -> dict[str, Any]:
    """A command has changed the history from another process. Returns once the lines that can be written are."""
    for project in Project.objects.filter(sharing=True):
        outgoing.export(project)
    tasks.look_for_work(everywhere=True)
    return {}


@api.exception_handler(Refused)
def refused(request: HttpRequest, error: Refused) -> HttpResponse:
    return JsonResponse({"detail": str(error), **error.details}, status=error.status)


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return JsonResponse({"detail": describe_errors(error.errors, skip=2)}, status=422)


@api.exception_handler(Exception)
def failed(request: HttpRequest, error: Exception) -> HttpResponse:
    logger.error(
        "%s %s failed", request.method, request.resolver_match and request.resolver_match.route, exc_info=error
    )
    if isinstance(error, OSError | OperationalError | sqlite3.OperationalError):
        return JsonResponse(
            {"detail": f"Pilot cannot use its storage: {error}. Run `pilot-memory doctor`."}, status=503
        )
    return JsonResponse({"detail": "Pilot had an internal error; see logs/pilot.log in its data folder."}, status=500)
