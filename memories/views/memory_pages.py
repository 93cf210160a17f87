"""Correcting a memory. However often the form is sent, one version is current, and none is replaced unseen."""

from pathlib import Path
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from memories import recalls
from memories.archives.serializers import MAX_TITLE_CHARS
from memories.branches import visibility
from memories.lib.errors import Conflict, Refused
from memories.models import MEMORY_TYPES, Memory
from memories.projects import freshness
from memories.projects.related_checkouts import ProjectCheckouts
from memories.results import memory_details, memory_rows
from memories.schemas import MAX_NARRATIVE_CHARS
from memories.search import timeline
from memories.sharing import controls
from memories.store import actions, drafts, lookup
from memories.text import markdown_html
from memories.text.strings import redact_and_strip
from memories.views import pages


def _checkbox(label: str) -> forms.BooleanField:
    return forms.BooleanField(required=False, label=label, show_hidden_initial=True)


class CorrectionForm(forms.Form):
    """It carries what its traits were when it was opened, so one that was not touched follows any change since."""

    type = forms.ChoiceField(choices=[(name, name) for name in MEMORY_TYPES])
    title = forms.CharField(max_length=MAX_TITLE_CHARS, widget=forms.TextInput({"dir": "auto"}))
    narrative = forms.CharField(
        max_length=MAX_NARRATIVE_CHARS, required=False, widget=forms.Textarea({"rows": 7, "dir": "auto"})
    )
    facts = forms.CharField(
        max_length=MAX_NARRATIVE_CHARS,
        required=False,
        widget=forms.Textarea({"rows": 3, "dir": "auto"}),
        help_text="One on each line.",
    )
    paths = forms.CharField(
        max_length=MAX_NARRATIVE_CHARS,
        required=False,
        widget=forms.Textarea({"rows": 2}),
        label="Files",
        show_hidden_initial=True,
        help_text="One on each line.",
    )
    rule = _checkbox("A standing rule: name it when a session starts")
    personal = _checkbox("Personal: never share it")
    everywhere = _checkbox("Valid in all my projects (and never shared)")
    replaces = forms.CharField(required=False, widget=forms.HiddenInput)  # the later versions that the page showed

    def keep_type(self, name: str) -> None:
        """Offer this type too. An imported memory can have any."""
        types = dict.fromkeys([*MEMORY_TYPES, name])
        self.fields["type"] = forms.ChoiceField(choices=[(one, one) for one in types])

    def values(self, old: Memory) -> dict[str, Any]:
        """As `actions.revise_memory` takes them."""
        given = self.cleaned_data
        title_words = redact_and_strip(given["title"]).split()
        traits: dict[str, Any] = dict(drafts.inherited_traits([old]))
        for name in ("rule", "personal", "everywhere"):
            if name in self.changed_data:
                traits[name] = given[name]
        if "paths" in self.changed_data:
            traits["files"] = _redacted_lines(given["paths"])
        traits["personal"] |= traits["everywhere"]
        return traits | {
            "type": given["type"],
            "title": " ".join(title_words),
            "narrative": redact_and_strip(_with_lf(given["narrative"])),
            "facts": _facts(given["facts"], old),
        }


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _facts(typed: str, old: Memory) -> list[str]:
    """A fact can have several lines, so facts that were not touched are not split again."""
    typed = _with_lf(typed)
    if typed == "\n".join(old.facts):
        return list(old.facts)
    return _redacted_lines(typed)


def _redacted_lines(text: str) -> list[str]:
    redacted = map(redact_and_strip, text.splitlines())
    return list(filter(None, redacted))


def _joined_ids(versions: list[Memory]) -> str:
    """For a hidden field, by which a form says which later versions its page showed."""
    return ",".join(str(version.pk) for version in versions)


@require_http_methods(["GET", "POST"])
@pages.show_refusals
def correct_memory(request: HttpRequest, id: int) -> HttpResponse:
    old = lookup.get_memory(id)
    later = list(filter(_is_active, actions.later_versions(old)))
    form = CorrectionForm(request.POST or None, initial=_initial(old, later), label_suffix="")
    form.keep_type(old.type)

    def form_page(code: int = 200, is_conflict: bool = False) -> HttpResponse:
        context: dict[str, Any] = {"memory": old, "form": form, "later": later, "is_conflict": is_conflict}
        return pages.render_page(request, "memories/correct.html", old.project, code, section="memories", **context)

    if not form.is_valid():
        return form_page()

    values = form.values(old)
    for version in later or [old]:
        if _is_active(version) and _has(version, values):  # nothing was typed, or the form came twice
            notice = "Nothing was changed." if version == old else _saved_notice([old])
            messages.info(request, notice)
            return redirect("memory", version.pk)

    if later and form.cleaned_data["replaces"] != _joined_ids(later):
        # This page shows the later versions, so sending it again replaces them.
        form.data = request.POST.dict() | {"replaces": _joined_ids(later)}
        return form_page(Conflict.status, is_conflict=True)

    replaced = [old, *later]
    with_copies = actions.with_copies(replaced, actions.any_checkout(old))
    try:
        new = actions.revise_memory(old, **values, supersedes=with_copies)
    except Refused as refusal:
        form.add_error(None, str(refusal))
        return form_page(refusal.status)
    pages.tell_after_change(request, new, _saved_notice(replaced))
    return redirect("memory", new.pk)


def _initial(memory: Memory, later: list[Memory]) -> dict[str, Any]:
    traits = drafts.inherited_traits([memory])
    return {
        "type": memory.type,
        "title": memory.title,
        "narrative": memory.narrative,
        "facts": "\n".join(memory.facts),
        "paths": "\n".join(traits["files"]),
        "rule": traits["rule"],
        "personal": traits["personal"],
        "everywhere": traits["everywhere"],
        "replaces": _joined_ids(later),
    }


def _is_active(memory: Memory) -> bool:
    return memory.status == Memory.Status.ACTIVE


def _has(memory: Memory, values: dict[str, Any]) -> bool:
    return all(getattr(memory, name) == value for name, value in values.items())


def _saved_notice(replaced: list[Memory]) -> str:
    numbers = ", ".join(f"#{memory.pk}" for memory in replaced)
    return f"Saved. This replaces {numbers}."


# JOINED: One memory, and what can be done to it.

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
        later_ids=_joined_ids(later),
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
        return request.POST["replaces"] == _joined_ids(later)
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
