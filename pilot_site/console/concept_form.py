"""The form for a concept. It carries the version that its text was typed against."""

import base64
from dataclasses import fields
from datetime import date
from typing import Any

from django import forms
from django.core.validators import MaxLengthValidator

from knowledge import bundles, okf
from knowledge.drafts import Draft
from memories.errors import Refused

STALE_AFTER_HELP = "A date, such as 2027-03-31, or an instant, such as 2027-03-31T18:00:00+01:00."


class ConceptForm(forms.Form):
    id = forms.CharField(max_length=bundles.MAX_ID_BYTES, help_text="A path, such as decisions/money.")
    type = forms.CharField(max_length=100, help_text="Such as Decision, Playbook or Reference.")
    title = forms.CharField(max_length=300, required=False, widget=forms.TextInput({"dir": "auto"}))
    description = forms.CharField(max_length=2000, required=False, widget=forms.TextInput({"dir": "auto"}))
    tags = forms.CharField(max_length=2000, required=False, help_text="With commas between them.")
    status = forms.ChoiceField(choices=[(name, name) for name in okf.STATUSES], initial="stable")
    stale_after = forms.CharField(max_length=100, required=False, help_text=STALE_AFTER_HELP)
    scope = forms.ChoiceField(choices=[("project", "In the repository"), ("personal", "Personal")], label="Kept")
    body = forms.CharField(
        max_length=okf.MAX_FILE_BYTES, required=False, strip=False, widget=forms.Textarea({"rows": 16, "dir": "auto"})
    )
    revision = forms.CharField(max_length=100, required=False, widget=forms.HiddenInput)
    base = forms.CharField(required=False, widget=forms.HiddenInput)  # that revision's file, which outlasts a restart
    overrules = forms.CharField(max_length=100, required=False, widget=forms.HiddenInput)
    memory = forms.IntegerField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, is_new: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""
        if not is_new:
            self.fields["id"].widget = forms.HiddenInput()
            self.fields["scope"].widget = forms.HiddenInput()
        self._allow_what_was_there()

    def _allow_what_was_there(self) -> None:
        """A file written by hand may hold what the form would refuse. That must not stop a change elsewhere."""
        status = self.initial.get("status", "stable")
        if status not in okf.STATUSES:
            self.fields["status"] = forms.ChoiceField(choices=[(name, name) for name in (status, *okf.STATUSES)])
        for name, field in self.fields.items():
            length = len(str(self.initial.get(name, "")))
            if isinstance(field, forms.CharField) and field.max_length and length > field.max_length:
                field.validators = [MaxLengthValidator(length)]
                field.widget.attrs["maxlength"] = length

    def clean_id(self) -> str:
        try:
            return bundles.path_of(self.cleaned_data["id"]).removesuffix(".md")
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from refusal

    def clean_stale_after(self) -> str:
        text: str = self.cleaned_data["stale_after"]
        if text in ("", self.initial.get("stale_after")):
            return text
        if instant := okf.instant(text):
            return okf.spelled(instant)
        try:
            return date.fromisoformat(text).isoformat()
        except ValueError as error:
            raise forms.ValidationError("This is neither a date nor an instant with an offset.") from error

    def draft(self) -> Draft:
        return Draft(**{field.name: self.cleaned_data[field.name] for field in fields(Draft)})


def packed(content: bytes | None) -> str:
    return base64.urlsafe_b64encode(content or b"").decode()


def unpacked(text: str, revision: str) -> bytes | None:
    """The file that a form carried, if it is that revision."""
    try:
        content = base64.urlsafe_b64decode(text)
    except ValueError:
        return None
    return content if bundles.revision(content) == revision else None
