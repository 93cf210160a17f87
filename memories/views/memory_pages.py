"""The page of one memory, and its actions: correct, forget, restore, and settle a disagreement.

A form may be sent twice, or from a page that is out of date. Even so, one version stays current, and no version is
replaced that the user has not seen.
"""

from pathlib import Path
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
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
from memories.store import actions, drafts, lookup, merges, restoring
from memories.text import markdown_html
from memories.text.strings import redact_and_strip
from memories.views import pages

NEIGHBOURS = 3
SHOWN_RECALLS = 5


def _checkbox(label: str) -> forms.BooleanField:
    return forms.BooleanField(required=False, label=label, show_hidden_initial=True)


class CorrectionForm(forms.Form):
    """The form that corrects a memory.

    Its checkboxes and files also send the values that they had when the page was opened. One that the user did not
    touch can then follow any change that was made since.
    """

    type = forms.ChoiceField()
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

    def __init__(self, data: QueryDict | None, old: Memory, later: list[Memory]) -> None:
        traits = drafts.inherited_traits([old])
        initial = {
            "type": old.type,
            "title": old.title,
            "narrative": old.narrative,
            "facts": "\n".join(old.facts),
            "paths": "\n".join(traits["files"]),
            "rule": traits["rule"],
            "personal": traits["personal"],
            "everywhere": traits["everywhere"],
            "replaces": _joined_ids(later),
        }
        super().__init__(data, initial=initial, label_suffix="")
        self.old = old
        types = dict.fromkeys([*MEMORY_TYPES, old.type])  # an imported memory can have any type
        self.fields["type"] = forms.ChoiceField(choices=[(name, name) for name in types])

    def memory_values(self) -> dict[str, Any]:
        """Return the corrected memory's fields, redacted, as `actions.revise_memory` takes them."""
        typed = self.cleaned_data
        traits: dict[str, Any] = dict(drafts.inherited_traits([self.old]))
        for name in ("rule", "personal", "everywhere"):
            if name in self.changed_data:
                traits[name] = typed[name]
        if "paths" in self.changed_data:
            traits["files"] = _redacted_lines(typed["paths"])
        traits["personal"] |= traits["everywhere"]
        # A fact can have several lines, so facts that were not touched are not split again.
        facts = typed["facts"].replace("\r\n", "\n")
        are_facts_untouched = facts == self.initial["facts"]
        return traits | {
            "type": typed["type"],
            "title": " ".join(redact_and_strip(typed["title"]).split()),
            "narrative": redact_and_strip(typed["narrative"].replace("\r\n", "\n")),
            "facts": list(self.old.facts) if are_facts_untouched else _redacted_lines(facts),
        }


def _redacted_lines(text: str) -> list[str]:
    return list(filter(None, map(redact_and_strip, text.splitlines())))


@require_safe
@pages.show_refusals
def memory_page(request: HttpRequest, id: int) -> HttpResponse:
    memory = lookup.get_memory(id)
    root = _checkout_root(memory)
    seen_from = visibility.visibility_in(memory.project_id, root)
    compared_with = ProjectCheckouts(memory.project).working_copy_for(memory)
    file_states = freshness.file_states(memory, compared_with.root if compared_with else None)
    compared_paths = {state.path for state in file_states}
    later = actions.later_versions(memory)
    recalled = recalls.recalls_of(memory.pk)
    neighbours = []
    if memory.session:
        in_session = Memory.objects.filter(project=memory.project, session=memory.session, purged=False)
        neighbours = timeline.with_neighbours(memory, in_session, NEIGHBOURS, NEIGHBOURS)
    return pages.render_page(
        request,
        "memories/memory.html",
        memory.project,
        section="memories",
        memory=memory,
        narrative=markdown_html.render_memory(memory.narrative),
        files=file_states,
        compared_with=compared_with,
        later=later,
        later_ids=_joined_ids(later),
        other_files=[path for path in memory.files if path not in compared_paths],
        sources=memory_details.source_rows(memory),
        members=merges.members_of(memory),
        is_in_a_merge=any(version.status == Memory.Status.ACTIVE for version in merges.merged_versions(memory)),
        replaced=lookup.memories_with_uids(memory.project, set(memory.supersedes) - set(memory.merged_from)),
        recalled=recalled[:SHOWN_RECALLS],
        recall_count=recalled.count(),
        recall_days=recalls.KEPT_DAYS,
        row=memory_rows.short_row(memory, root),
        is_own=controls.is_own_memory(memory),
        rivals=memory_rows.disagreeing_memories(memory, seen_from),
        successors=memory_details.replacements_of(memory, seen_from),
        retraction=memory_details.retraction_of(memory),
        neighbours=neighbours if len(neighbours) > 1 else [],  # they include the memory itself
    )


@require_http_methods(["GET", "POST"])
@pages.show_refusals
def correct_memory(request: HttpRequest, id: int) -> HttpResponse:
    old = lookup.get_memory(id)
    later = [version for version in actions.later_versions(old) if version.status == Memory.Status.ACTIVE]
    form = CorrectionForm(request.POST or None, old, later)

    def form_page(code: int = 200, is_conflict: bool = False) -> HttpResponse:
        context: dict[str, Any] = {"memory": old, "form": form, "later": later, "is_conflict": is_conflict}
        return pages.render_page(request, "memories/correct.html", old.project, code, section="memories", **context)

    if not form.is_valid():
        return form_page()

    values = form.memory_values()
    for version in later or [old]:
        has_these_values = all(getattr(version, name) == value for name, value in values.items())
        if version.status == Memory.Status.ACTIVE and has_these_values:  # nothing was typed, or the form came twice
            messages.info(request, "Nothing was changed." if version == old else _saved_notice([old]))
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


@require_POST
@pages.show_refusals
def forget_memory(request: HttpRequest, id: int) -> HttpResponse:
    forgotten = actions.forget_memory(lookup.get_memory(id))
    pages.tell_after_change(request, forgotten)
    return redirect("memory", forgotten.pk)


@require_POST
@pages.show_refusals
def restore_memory(request: HttpRequest, id: int) -> HttpResponse:
    """Bring back a memory that was forgotten, corrected or merged."""
    old = lookup.get_memory(id)
    later = actions.later_versions(old)
    corrections = [version for version in later if not pages.has_same_text(version, old)]
    # Restoring a version may replace later ones, but only those that its page showed. Undoing a forget never does.
    if "replaces" in request.POST:
        may_replace = request.POST["replaces"] == _joined_ids(later)
    else:
        may_replace = old.status != Memory.Status.RETRACTED
    if corrections and not may_replace:
        messages.info(request, f"Nothing was changed: #{old.pk} has been corrected since. This is its latest version.")
        return redirect("memory", corrections[-1].pk)
    undoes_a_merge = bool(merges.members_left_out(merges.merged_versions(old)))
    new = restoring.restore_memory(old)
    if undoes_a_merge:
        pages.tell_after_change(request, new, "The merge is undone. Its memories are back in search, and stay apart.")
    elif new != old:
        pages.tell_after_change(request, new, "It is back in search, as a new memory.")
    return redirect("memory", new.pk)


@require_POST
@pages.show_refusals
def settle_disagreement(request: HttpRequest, id: int) -> HttpResponse:
    """Keep this memory, and retract the corrections that disagree with it. An unmerged memory settles nothing."""
    kept = lookup.get_memory(id)
    seen_from = visibility.visibility_in(kept.project_id, _checkout_root(kept))
    if not seen_from.lacks(kept):
        for rival in memory_rows.disagreeing_memories(kept, seen_from):
            actions.retract_memory(rival, f"Settled in favour of {kept.short_uid}.")
        pages.tell_after_change(request, kept)
    return redirect("memory", kept.pk)


def _checkout_root(memory: Memory) -> Path | None:
    checkout = actions.any_checkout(memory)
    return checkout.root if checkout else None


def _joined_ids(versions: list[Memory]) -> str:
    """Return the value of the hidden field by which a form says which later versions its page showed."""
    return ",".join(str(version.pk) for version in versions)


def _saved_notice(replaced: list[Memory]) -> str:
    numbers = ", ".join(f"#{memory.pk}" for memory in replaced)
    return f"Saved. This replaces {numbers}."
