"""One memory, and what can be done to it."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from capture import sessions
from knowledge import rendering
from memories import disputes, freshness, history, recall, recalls
from memories.homes import Homes
from memories.merging import outlook
from memories.models import Memory
from memories.sharing import agreement
from pilot_site.console import corrections, pages
from pilot_site.console.corrections import CorrectionForm as CorrectionForm
from pilot_site.console.corrections import correct as correct
from pilot_site.console.session_pages import evidence as evidence

NEIGHBOURS = 3
SHOWN_RECALLS = 5


@require_safe
@pages.explaining
def memory(request: HttpRequest, id: int) -> HttpResponse:
    found = history.get(id)
    checkout = history.checkout_of(found)
    root = checkout.root if checkout else None
    seen_from = outlook.of(found.project_id, root)
    home = Homes(found.project).of(found)
    states = freshness.of_files(found, home.root if home else None)
    later = history.later_versions(found)
    recalled = recalls.of(found.pk)
    in_session = Memory.objects.filter(project=found.project, session=found.session, purged=False)
    neighbours = recall.around(found, in_session, NEIGHBOURS, NEIGHBOURS) if found.session else []
    return pages.page(
        request,
        "memory.html",
        found.project,
        section="memories",
        memory=found,
        narrative=rendering.render_memory(found.narrative),
        files=states,
        home=home,
        later=later,
        later_ids=corrections.ids_of(later),
        other_files=[path for path in found.files if path not in {state.path for state in states}],
        sources=recall.sources(found),
        session=sessions.of_project(found.project_id).filter(key=found.session).first(),
        replaced=history.with_uids(found.project, found.supersedes),
        recalled=recalled[:SHOWN_RECALLS],
        recall_count=recalled.count(),
        recall_days=recalls.KEPT_DAYS,
        row=recall.row(found, root),
        is_own=agreement.is_own(found),
        rivals=disputes.rivals(found, seen_from),
        successors=recall.replaced_by(found, seen_from),
        retraction=recall.retraction_of(found),
        neighbours=neighbours if len(neighbours) > 1 else [],
    )


@require_POST
@pages.explaining
def forget(request: HttpRequest, id: int) -> HttpResponse:
    return redirect("memory", history.forget(history.get(id)).pk)


@require_POST
@pages.explaining
def undo(request: HttpRequest, id: int) -> HttpResponse:
    """Of a forget, or of a correction."""
    old = history.get(id)
    later = history.later_versions(old)
    corrected = [one for one in later if (one.title, one.body) != (old.title, old.body)]
    if corrected and not _means_to_replace(request, old, later):
        messages.info(request, f"Nothing was changed: #{old.pk} has been corrected since. This is its latest version.")
        return redirect("memory", corrected[-1].pk)
    new = history.restore(old)
    if new != old:
        messages.info(request, "It is back in search, as a new memory.")
    return redirect("memory", new.pk)


def _means_to_replace(request: HttpRequest, old: Memory, later: list[Memory]) -> bool:
    """Restoring a version does, but only the versions that its page showed. Undoing a forget never does."""
    if "replaces" in request.POST:
        return request.POST["replaces"] == corrections.ids_of(later)
    return old.status != Memory.Status.RETRACTED


@require_POST
@pages.explaining
def settle(request: HttpRequest, id: int) -> HttpResponse:
    kept = history.get(id)
    checkout = history.checkout_of(kept)
    seen_from = outlook.of(kept.project_id, checkout.root if checkout else None)
    for rival in [] if seen_from.lacks(kept) else disputes.rivals(kept, seen_from):
        history.retract(rival, f"Settled in favour of {kept.short_uid}.")
    return redirect("memory", kept.pk)
