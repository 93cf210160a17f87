"""When a server has nothing left to stay for. The watchdog asks, and sees it out.

Time is read from the monotonic clock, so neither a laptop's sleep nor a wrong date counts as quiet.
"""

import threading
import time
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from capture.client import server
from capture.ingest import transcript_cursors
from capture.models import Session, Transcript
from capture.providers import routes
from capture.synthesis import pipeline
from memories.lib import jobs
from memories.system import process_details, processes
from pilot_site.middleware import View

QUIET_SECONDS = 30 * 60
STAY_FILE = "server.stays"  # `start` and `serve` make it; being a file, it outlasts a server that is replaced
PING_PATH = "/api/v1/ping"  # every command sends one, even `status`


class _Use:
    """When the server was last needed, and how many requests it is answering."""

    def __init__(self) -> None:
        self.last_at = time.monotonic()
        self.requests = 0
        self.lock = threading.Lock()

    def add_request(self, change: int) -> None:
        with self.lock:
            self.requests += change


_use = _Use()


def note_requests(get_response: View) -> View:
    """Count each request as use, unless it is a ping or is refused, like those of a page that has been signed out."""

    def middleware(request: HttpRequest) -> HttpResponse:
        _use.add_request(1)
        try:
            response = get_response(request)
            if request.path != PING_PATH and response.status_code != HTTPStatus.UNAUTHORIZED:
                _use.last_at = time.monotonic()
            return response
        finally:
            _use.add_request(-1)

    return middleware


def stay_file() -> Path:
    return Path(settings.DATA_DIR, STAY_FILE)


def describe_lifetime() -> str:
    return "until `pilot-memory stop`" if stay_file().exists() else "until it is idle"


def is_quiet() -> bool:
    return not _use.requests and time.monotonic() - _use.last_at >= QUIET_SECONDS


def may_leave() -> bool:
    """Return whether the server has been quiet, and nothing needs it. If something does, the wait begins again."""
    if not is_quiet() or jobs.is_any_lock_held():
        return False
    if stay_file().exists() or _is_agent_running() or _is_evidence_waiting():
        _use.last_at = time.monotonic()
        return False
    return True


def _is_agent_running() -> bool:
    """Go by the agents' bridges and, since an agent may run without one, by the processes that hooks have reported."""
    if processes.has_shared_lock(str(settings.DATA_DIR / server.AGENTS_LOCK_FILE)):
        return True
    lately = timezone.now() - timedelta(hours=transcript_cursors.WATCH_HOURS)
    identities = Session.objects.filter(exited=False, heard_at__gt=lately).values_list("process", flat=True)
    return any(map(process_details.is_process_running, set(identities)))


def _is_evidence_waiting() -> bool:
    """Return whether there is evidence that this server can still distil, with no help from the user."""
    is_pending = Q(pk__in=pipeline.pending_evidence().values("session"))
    is_importing = Q(pk__in=Transcript.objects.filter(importing=True).values("session"))
    sessions = Session.objects.filter(is_pending | is_importing).select_related("checkout")
    return any(map(routes.can_distil_later, sessions))
