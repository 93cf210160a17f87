"""Marking a concept as verified or deprecated. The form is safe to send twice."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from knowledge.bundles import layout
from knowledge.concepts import operations
from knowledge.okf import spec
from memories.lib.errors import Conflict
from memories.models import Checkout
from memories.views import pages
from pilot_site.console import concept_requests

NO_REVISION = "none"  # matches no file, so a form without a revision is a conflict


@require_POST
@pages.show_refusals
def mark_concept(request: HttpRequest, id: str) -> HttpResponse:
    checkout = concept_requests.chosen_checkout(request)
    scope = concept_requests.chosen_scope(request)
    actor = concept_requests.console_actor(checkout)
    revision = request.POST.get("revision") or NO_REVISION
    verify = request.POST.get("action") == "verify"
    if verify:
        values = {}
        notice = "Marked as verified by you."
    else:
        values = {"status": "deprecated"}
        notice = "Marked as deprecated."
    try:
        operations.save_concept(checkout, id, actor, values, verify=verify, scope=scope, expected_revision=revision)
    except Conflict:
        if not _is_marked_already(checkout, id, scope, actor, verify):
            notice = "It changed while you were reading, so nothing was marked. This is the current version."
    return concept_requests.redirect_to_concept(request, checkout, id, scope, [notice])


def _is_marked_already(checkout: Checkout, concept_id: str, scope: str | None, actor: str, verify: bool) -> bool:
    found = operations.find_concept_files(checkout, layout.id_to_path(concept_id), scope)
    if not found:
        return False
    document = spec.parse_file(found[0].content)
    if verify:
        return spec.was_just_verified(document, actor)
    return spec.read_status(document) == "deprecated"
