"""Correcting a memory. However often the form is sent, one version is current, and none is replaced unseen."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods

from memories.archives.serializers import MAX_TITLE_CHARS
from memories.lib.errors import Conflict, Refused
from memories.models import MEMORY_TYPES, Memory
from memories.schemas import MAX_NARRATIVE_CHARS
from memories.store import actions, drafts, lookup
from memories.text.strings import redact_and_strip
from pilot_site.console import pages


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
