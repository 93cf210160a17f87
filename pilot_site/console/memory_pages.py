"""One memory, and what can be done to it."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from capture import sessions
from knowledge import rendering
from memories import disputes, freshness, history, recall, recalls
from memories.api import MAX_NARRATIVE_CHARS
from memories.merging import outlook
from memories.models import TYPES, Memory
from memories.sharing import agreement
from memories.sharing.lines import MAX_TITLE_CHARS
from pilot_site.console import pages
from pilot_site.console.session_pages import evidence as evidence

NEIGHBOURS = 3
SHOWN_RECALLS = 5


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


@require_safe
@pages.explaining
def memory(request: HttpRequest, id: int) -> HttpResponse:
    found = history.get(id)
    checkout = history.checkout_of(found)
    root = checkout.root if checkout else None
    seen_from = outlook.of(found.project_id, root)
    states = freshness.of_files(found, root)
    recalled = recalls.of(found.pk)
    in_session = Memory.objects.filter(project=found.project, session=found.session, purged=False)
    neighbours = recall.around(found, in_session, NEIGHBOURS, NEIGHBOURS) if found.session else []
    return pages.page(
        request,
        "memory.html",
        found.project,
        section="memories",
        memory=found,
        narrative=rendering.render(found.narrative),
        files=states,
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


@require_http_methods(["GET", "POST"])
@pages.explaining
def correct(request: HttpRequest, id: int) -> HttpResponse:
    old = history.get(id)
    initial = vars(old) | {"facts": "\n".join(old.facts), "paths": "\n".join(old.files)}
    form = CorrectionForm(request.POST or None, initial=initial, label_suffix="")
    if form.is_valid():
        given = form.cleaned_data
        lists = {"facts": given["facts"].splitlines(), "files": given.pop("paths").splitlines()}
        narrative = given["narrative"].replace("\r\n", "\n")
        replaced = history.with_copies([old], history.checkout_of(old))
        new = history.revise(old, **given | lists | {"narrative": narrative, "supersedes": replaced})
        messages.info(request, f"Saved. This replaces #{old.pk}.")
        return redirect("memory", new.pk)
    return pages.page(request, "correct.html", old.project, section="memories", memory=old, form=form)


@require_POST
@pages.explaining
def forget(request: HttpRequest, id: int) -> HttpResponse:
    return redirect("memory", history.forget(history.get(id)).pk)


@require_POST
@pages.explaining
def undo(request: HttpRequest, id: int) -> HttpResponse:
    """Of a forget, or of a correction."""
    old = history.get(id)
    new = history.restore(old)
    if new != old:
        messages.info(request, "It is back in search, as a new memory.")
    return redirect("memory", new.pk)


@require_POST
@pages.explaining
def settle(request: HttpRequest, id: int) -> HttpResponse:
    kept = history.get(id)
    checkout = history.checkout_of(kept)
    seen_from = outlook.of(kept.project_id, checkout.root if checkout else None)
    for rival in [] if seen_from.lacks(kept) else disputes.rivals(kept, seen_from):
        history.retract(rival, f"Settled in favour of {kept.short_uid}.")
    return redirect("memory", kept.pk)
