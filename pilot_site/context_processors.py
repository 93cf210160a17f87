"""What every page of the Console shows, whichever app it belongs to."""

from typing import Any

from django.http import HttpRequest

from pilot_site import demo
from pilot_site.status import health


def console(request: HttpRequest) -> dict[str, Any]:
    """Add what the banner and the demo's tag need, as functions that run only if the template uses them."""
    if request.resolver_match is None:  # an unknown address, which anyone can ask for
        return {}
    return {"current_health": _current_health, "is_demo": demo.is_demo}


def _current_health() -> health.Assessment:
    health.queue_due_probes()
    return health.assess_health()
