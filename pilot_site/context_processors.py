"""What every page of the Console shows, whichever app it belongs to."""

from typing import Any

from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from pilot_site import demo
from pilot_site.status import health


def console(request: HttpRequest) -> dict[str, Any]:
    """Add what the banner and the demo's tag need. Each is worked out only if the template shows it."""
    if request.resolver_match is None:  # an unknown address, which anyone can ask for
        return {}
    return {"health": SimpleLazyObject(_current_health), "is_demo": demo.is_demo}


def _current_health() -> health.Assessment:
    health.queue_due_probes()
    return health.assess_health()
