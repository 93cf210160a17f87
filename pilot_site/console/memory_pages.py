"""One memory, and what can be done to it."""

from pathlib import Path

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from memories import recalls
from memories.branches import visibility
from memories.models import Memory
from memories.projects import freshness
from memories.projects.related_checkouts import ProjectCheckouts
from memories.results import memory_details, memory_rows
from memories.search import timeline
from memories.sharing import controls
from memories.store import actions, lookup
from memories.text import markdown_html
from pilot_site.console import corrections, pages

NEIGHBOURS = 3
SHOWN_RECALLS = 5


@require_safe
@pages.show_refusals
def memory_page(request: HttpRequest, id: int) -> HttpResponse:
    found = lookup.get_memory(id)
    root = _root_of(found)
    seen_from = visibility.visibility_in(found.project_id, root)
    home = ProjectCheckouts(found.project).of(found)
    states = freshness.file_states(found, home.root if home else None)
    compared_paths = {state.path for state in states}
    later = actions.later_versions(found)
    recalled = recalls.recalls_of(found.pk)
    return pages.render_page(
        request,
        "memories/memory.html",
        found.project,
        section="memories",
        memory=found,
        narrative=markdown_html.render_memory(found.narrative),
        files=states,
        home=home,
        later=later,
        later_ids=corrections._joined_ids(later),
        other_files=[path for path in found.files if path not in compared_paths],
        sources=memory_details.source_rows(found),
        replaced=lookup.memories_with_uids(found.project, found.supersedes),
        recalled=recalled[:SHOWN_RECALLS],
        recall_count=recalled.count(),
        recall_days=recalls.KEPT_DAYS,
        row=memory_rows.full_row(found, root),
        is_own=controls.is_own_memory(found),
        rivals=memory_rows.disagreeing_memories(found, seen_from),
        successors=memory_details.replacements_of(found, seen_from),
        retraction=memory_details.retraction_of(found),
        neighbours=_neighbours(found),
    )


def _root_of(memory: Memory) -> Path | None:
    checkout = actions.any_checkout(memory)
    if checkout is None:
        return None
    return checkout.root


def _neighbours(memory: Memory) -> list[Memory]:
    """The memory among those before and after it in its session. Empty if it is alone."""
    if not memory.session:
        return []
    in_session = Memory.objects.filter(project=memory.project, session=memory.session, purged=False)
    around = timeline.with_neighbours(memory, in_session, NEIGHBOURS, NEIGHBOURS)
    if len(around) <= 1:
        return []
    return around


@require_POST
@pages.show_refusals
def forget_memory(request: HttpRequest, id: int) -> HttpResponse:
    forgotten = actions.forget_memory(lookup.get_memory(id))
    pages.tell_after_change(request, forgotten)
    return redirect("memory", forgotten.pk)


@require_POST
@pages.show_refusals
def restore_memory(request: HttpRequest, id: int) -> HttpResponse:
    """Bring back a memory that was forgotten, or a version that was corrected."""
    old = lookup.get_memory(id)
    later = actions.later_versions(old)
    corrected = [version for version in later if not pages.has_same_text(version, old)]
    if corrected and not _means_to_replace(request, old, later):
        messages.info(request, f"Nothing was changed: #{old.pk} has been corrected since. This is its latest version.")
        return redirect("memory", corrected[-1].pk)
    new = actions.restore_memory(old)
    if new != old:
        pages.tell_after_change(request, new, "It is back in search, as a new memory.")
    return redirect("memory", new.pk)


def _means_to_replace(request: HttpRequest, old: Memory, later: list[Memory]) -> bool:
    """Restoring a version does, but only the versions that its page showed. Undoing a forget never does."""
    if "replaces" in request.POST:
        return request.POST["replaces"] == corrections._joined_ids(later)
    return old.status != Memory.Status.RETRACTED


@require_POST
@pages.show_refusals
def settle_disagreement(request: HttpRequest, id: int) -> HttpResponse:
    kept = lookup.get_memory(id)
    seen_from = visibility.visibility_in(kept.project_id, _root_of(kept))
    if not seen_from.lacks(kept):
        for rival in memory_rows.disagreeing_memories(kept, seen_from):
            actions.retract_memory(rival, f"Settled in favour of {kept.short_uid}.")
        pages.tell_after_change(request, kept)
    return redirect("memory", kept.pk)
