"""What every page of the Console shows, whichever app it belongs to."""

from typing import Any

from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from pilot_site import demo
from pilot_site.status import health


def console(request: HttpRequest) -> dict[str, Any]:
    """The banner's verdict and the demo's tag. Each is worked out only if the template shows it."""
    if request.resolver_match is None:  # an unknown address, which anyone can ask for
        return {}
    return {"verdict": SimpleLazyObject(_current_verdict), "is_demo": demo.is_demo}


def _current_verdict() -> health.Assessment:
    health.queue_due_probes()
    return health.assess_health()
