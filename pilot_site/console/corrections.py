"""Correcting a memory. However often the form is sent, one version is current, and nobody's text is lost unseen."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods

from memories import history
from memories.api import MAX_NARRATIVE_CHARS
from memories.errors import Refused
from memories.models import TYPES, Memory
from memories.sharing.lines import MAX_TITLE_CHARS
from memories.text import clean
from pilot_site.console import pages


class CorrectionForm(forms.Form):
    type = forms.ChoiceField(choices=[(name, name) for name in TYPES])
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
        help_text="One on each line.",
    )
    rule = forms.BooleanField(required=False, label="A standing rule: name it when a session starts")
    personal = forms.BooleanField(required=False, label="Personal: never share it")
    everywhere = forms.BooleanField(required=False, label="Valid in all my projects (and never shared)")
    replaces = forms.CharField(required=False, widget=forms.HiddenInput)  # the later versions that the page showed

    def keep_type(self, name: str) -> None:
        """An imported memory can have any."""
        self.fields["type"] = forms.ChoiceField(choices=[(one, one) for one in dict.fromkeys([*TYPES, name])])

    def values(self, old: Memory) -> dict[str, Any]:
        """As `history.revise` takes them."""
        given = self.cleaned_data
        facts = _unix(given["facts"])
        is_untouched = facts == "\n".join(old.facts)  # a fact can have several lines
        return {
            "type": given["type"],
            "title": " ".join(clean(given["title"]).split()),
            "narrative": clean(_unix(given["narrative"])),
            "facts": old.facts if is_untouched else _lines(facts),
            "files": _lines(given["paths"]),
            "rule": given["rule"],
            "personal": given["personal"] or given["everywhere"],
            "everywhere": given["everywhere"],
        }


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n")


def _lines(text: str) -> list[str]:
    return list(filter(None, map(clean, text.splitlines())))


def ids_of(versions: list[Memory]) -> str:
    return ",".join(str(version.pk) for version in versions)


@require_http_methods(["GET", "POST"])
@pages.explaining
def correct(request: HttpRequest, id: int) -> HttpResponse:
    old = history.get(id)
    later = [one for one in history.later_versions(old) if one.status == Memory.Status.ACTIVE]
    initial = vars(old) | {"facts": "\n".join(old.facts), "paths": "\n".join(old.files), "replaces": ids_of(later)}
    form = CorrectionForm(request.POST or None, initial=initial, label_suffix="")
    form.keep_type(old.type)
    context: dict[str, Any] = {"section": "memories", "memory": old, "form": form, "later": later}
    if not form.is_valid():
        return pages.page(request, "correct.html", old.project, **context)

    values = form.values(old)
    current = later or ([old] if old.status == Memory.Status.ACTIVE else [])
    if same := next((one for one in current if _has(one, values)), None):
        messages.info(request, "Nothing was changed." if same == old else f"Saved. This replaces #{old.pk}.")
        return redirect("memory", same.pk)
    if later and form.cleaned_data["replaces"] != ids_of(later):
        form.data = request.POST.dict() | {"replaces": ids_of(later)}  # saving again is a choice made in sight of them
        return pages.page(request, "correct.html", old.project, 409, is_conflict=True, **context)
    replaced = history.with_copies([old, *later], history.checkout_of(old))
    try:
        new = history.revise(old, **values, supersedes=replaced)
    except Refused as refusal:
        form.add_error(None, str(refusal))
        return pages.page(request, "correct.html", old.project, refusal.status, **context)
    messages.info(request, f"Saved. This replaces {', '.join(f'#{one.pk}' for one in [old, *later])}.")
    return redirect("memory", new.pk)


def _has(memory: Memory, values: dict[str, Any]) -> bool:
    return all(getattr(memory, name) == value for name, value in values.items())
