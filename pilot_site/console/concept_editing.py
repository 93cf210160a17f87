"""Writing, editing and marking concepts."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import slugify
from django.views.decorators.http import require_http_methods, require_POST

from knowledge import bundles, concepts, okf
from memories import git, history
from memories.errors import Conflict, Refused
from memories.models import Checkout
from pilot_site.console import pages
from pilot_site.console.concept_pages import EDITED, _checkout, _html, _scope, _url


class ConceptForm(forms.Form):
    id = forms.CharField(max_length=bundles.MAX_ID_BYTES, help_text="A path, such as decisions/money.")
    type = forms.CharField(max_length=100, help_text="Such as Decision, Playbook or Reference.")
    title = forms.CharField(max_length=300, required=False, widget=forms.TextInput({"dir": "auto"}))
    description = forms.CharField(max_length=2000, required=False, widget=forms.TextInput({"dir": "auto"}))
    tags = forms.CharField(max_length=2000, required=False, help_text="With commas between them.")
    status = forms.ChoiceField(choices=[(name, name) for name in okf.STATUSES], initial="stable")
    stale_after = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))
    scope = forms.ChoiceField(choices=[("project", "In the repository"), ("personal", "Personal")], label="Kept")
    body = forms.CharField(
        max_length=okf.MAX_FILE_BYTES, required=False, strip=False, widget=forms.Textarea({"rows": 16, "dir": "auto"})
    )
    revision = forms.CharField(max_length=100, required=False, widget=forms.HiddenInput)
    memory = forms.IntegerField(required=False, widget=forms.HiddenInput)


def _person(checkout: Checkout) -> str:
    repository = git.at(checkout.root)
    return f"human:{(repository and repository.email()) or 'local'}"


@require_POST
@pages.explaining
def mark(request: HttpRequest, id: str) -> HttpResponse:
    checkout, verify = _checkout(request), request.POST.get("action") == "verify"
    values = {} if verify else {"status": "deprecated"}
    revision = request.POST.get("revision") or "none"
    try:
        concepts.save(
            checkout, id, _person(checkout), values, verify=verify, scope=_scope(request), expected_revision=revision
        )
        messages.info(request, "Marked as verified by you." if verify else "Marked as deprecated.")
    except Conflict:
        messages.info(request, "It changed while you were reading, so nothing was marked. This is the current version.")
    return redirect(_url("concept", checkout, id, _scope(request)))


@require_http_methods(["GET", "POST"])
@pages.explaining
def edit(request: HttpRequest, id: str = "") -> HttpResponse:
    checkout = _checkout(request)
    is_posted = request.method == "POST"
    form = ConceptForm(request.POST if is_posted else None, initial=_initial(request, checkout, id), label_suffix="")
    if (status := form.initial.get("status", "stable")) not in okf.STATUSES:
        form.fields["status"] = forms.ChoiceField(choices=[(name, name) for name in (status, *okf.STATUSES)])
    if id:
        form.fields["id"].widget = form.fields["scope"].widget = forms.HiddenInput()
    context: dict[str, Any] = {"section": "knowledge", "form": form, "name": id}
    if not form.is_valid():
        return pages.page(request, "concept_edit.html", checkout.project, **context)
    given = form.cleaned_data
    if "preview" in request.POST:
        return pages.page(
            request,
            "concept_edit.html",
            checkout.project,
            preview=_html(checkout, given["id"], given["body"]),
            **context,
        )
    try:
        saved = _save(checkout, form)
    except Conflict:
        theirs = next(iter(concepts.find(checkout, bundles.path_of(given["id"]), given["scope"])), None)
        # Saving again is now a choice made with both versions in sight.
        form.data = request.POST.dict() | {"revision": bundles.revision(theirs[1]) if theirs else ""}
        context |= {"conflict": True, "theirs": theirs[1].decode(errors="replace") if theirs else ""}
        return pages.page(request, "concept_edit.html", checkout.project, 409, **context)
    except Refused as refusal:
        form.add_error(None, str(refusal))
        return pages.page(request, "concept_edit.html", checkout.project, 422, **context)
    return redirect(_url("concept", checkout, saved["id"], saved["scope"]))


def _initial(request: HttpRequest, checkout: Checkout, name: str) -> dict[str, Any]:
    if name:
        try:
            found = concepts.get(checkout, name, _scope(request))
        except Refused:
            if request.method == "GET":
                raise
            return {}  # it went or broke during the edit, and what was typed must not go with it
        return found | {"tags": ", ".join(found["tags"]), "description": " ".join(found["description"].split("\n"))}
    initial: dict[str, Any] = {"scope": bundles.for_new(checkout, None).scope}
    if request.method == "GET" and (number := pages.number(request, "memory", 1 << 60)):
        memory = history.get(number, checkout.project)
        body = "\n\n".join(filter(None, [memory.narrative, "\n".join(f"- {fact}" for fact in memory.facts)]))
        initial |= {"id": slugify(memory.title)[:60].strip("-") or f"memory-{memory.pk}", "memory": memory.pk}
        initial |= {"type": memory.type.capitalize(), "title": memory.title[:300], "body": body}
        initial |= {"scope": "personal"} if memory.personal else {}
    return initial


def _save(checkout: Checkout, form: ConceptForm) -> dict[str, Any]:
    given = form.cleaned_data
    values = given | {"tags": [tag.strip() for tag in given["tags"].split(",") if tag.strip()]}
    values["stale_after"] = given["stale_after"] and given["stale_after"].isoformat()
    return concepts.save(
        checkout,
        given["id"],
        _person(checkout),
        {key: values[key] for key in EDITED if key != "body" and key in form.changed_data},
        body=given["body"],
        memories=[given["memory"]] if given["memory"] else [],
        scope=given["scope"],
        expected_revision=given["revision"],
    )
