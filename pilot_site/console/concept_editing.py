"""Writing, editing and marking concepts. Each of these forms is safe to send twice."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.text import slugify
from django.views.decorators.http import require_http_methods, require_POST

from knowledge import bundles, concepts, drafts, editing, okf, verifying
from knowledge.bundles import Bundle
from knowledge.editing import Edit, Plan, Saved
from knowledge.links import Place
from memories import git, history
from memories.errors import Conflict, Refused
from memories.models import Checkout
from memories.text import plural
from pilot_site.console import concept_form, concept_links, pages
from pilot_site.console.concept_form import ConceptForm
from pilot_site.console.concept_pages import _checkout, _scope, _url

NAMED_REDACTIONS = 10  # a message travels in a cookie


@require_POST
@pages.explaining
def mark(request: HttpRequest, id: str) -> HttpResponse:
    checkout, scope = _checkout(request), _scope(request)
    person = _person(checkout)
    verify = request.POST.get("action") == "verify"
    values = {} if verify else {"status": "deprecated"}
    revision = request.POST.get("revision") or "none"
    notice = "Marked as verified by you." if verify else "Marked as deprecated."
    try:
        concepts.save(checkout, id, person, values, verify=verify, scope=scope, expected_revision=revision)
    except Conflict:
        if not _is_marked(checkout, id, scope, verify):
            notice = "It changed while you were reading, so nothing was marked. This is the current version."
    _say(request, notice)
    return redirect(_url("concept", checkout, id, scope))


def _is_marked(checkout: Checkout, name: str, scope: str | None, verify: bool) -> bool:
    found = concepts.find(checkout, bundles.path_of(name), scope)
    if not found:
        return False
    _, content = found[0]
    document = okf.decode(content)
    if verify:
        return verifying.was_just_verified(document, _person(checkout))
    return okf.status(document) == "deprecated"


@require_http_methods(["GET", "POST"])
@pages.explaining
def edit(request: HttpRequest, id: str = "") -> HttpResponse:
    checkout = _checkout(request)
    if request.method == "POST":
        return _receive(request, checkout, id)
    if id:
        return _open(request, checkout, id)
    return _page(request, checkout, ConceptForm(initial=_initial(request, checkout)))


def _open(request: HttpRequest, checkout: Checkout, name: str) -> HttpResponse:
    """After Back, a browser puts the typed text into a page that it fetches again. So the URL names the revision."""
    path = bundles.path_of(name)
    revision, scope = request.GET.get("revision", "")[:100], _scope(request)
    if not (revision and scope):
        scope = concepts.get(checkout, name, scope)["scope"]
        bundle = Bundle(checkout, scope)
        revision = editing.remember(bundle, bundle.read(path) or b"")
        if "text/html" in request.headers.get("Accept", ""):
            pinned = {"project": checkout.project_id, "scope": scope, "revision": revision}
            return redirect(reverse("edit_concept", args=[name], query=pinned))
    bundle = Bundle(checkout, scope)
    base = current = None
    with suppress(Refused):  # the form must be there for the browser to put the text back
        base = editing.recall(bundle, path, revision)
        current = bundle.read(path)
    initial = _values(current if base is None else base)
    initial |= {"id": name, "scope": scope, "revision": revision, "base": concept_form.packed(base)}
    is_behind = base is None or base != current
    return _page(request, checkout, ConceptForm(initial=initial, is_new=False), name, is_behind=is_behind)


def _values(content: bytes | None) -> dict[str, Any]:
    try:
        return asdict(drafts.of(okf.decode(content or b"")))
    except Refused:
        return {}


def _initial(request: HttpRequest, checkout: Checkout) -> dict[str, Any]:
    initial: dict[str, Any] = {"scope": bundles.for_new(checkout, None).scope}
    if number := pages.number(request, "memory", 1 << 60):
        memory = history.get(number, checkout.project)
        body = "\n\n".join(filter(None, [memory.narrative, "\n".join(f"- {fact}" for fact in memory.facts)]))
        initial |= {"id": slugify(memory.title)[:60].strip("-") or f"memory-{memory.pk}", "memory": memory.pk}
        initial |= {"type": memory.type.capitalize(), "title": memory.title[:300], "body": body}
        initial |= {"scope": "personal"} if memory.personal else {}
    return initial


def _receive(request: HttpRequest, checkout: Checkout, name: str) -> HttpResponse:
    base = _base(request, checkout, name) if name else None
    data = request.POST.dict() | ({"id": name} if name else {})
    form = ConceptForm(data, initial=_values(base), is_new=not name)
    if not form.is_valid():
        return _page(request, checkout, form, name)
    given = form.cleaned_data
    sent = Edit(
        bundle=Bundle(checkout, given["scope"]),
        path=bundles.path_of(given["id"]),
        actor=_person(checkout),
        draft=form.draft(),
        revision=given["revision"] if name else None,
        base=base,
        overrules=given["overrules"],
        memories=(given["memory"],) if given["memory"] else (),
    )
    try:
        return _save(request, form, sent, name)
    except editing.Taken as taken:
        form.add_error("id", str(taken))
        return _page(request, checkout, form, name, taken.status, taken=taken)
    except Refused as refusal:
        form.add_error(None, str(refusal))
        return _page(request, checkout, form, name, refusal.status)


def _base(request: HttpRequest, checkout: Checkout, name: str) -> bytes | None:
    revision = request.POST.get("revision", "")[:100]
    if (carried := concept_form.unpacked(request.POST.get("base", ""), revision)) is not None:
        return carried
    with suppress(Refused):
        return editing.recall(Bundle(checkout, request.POST.get("scope", "")), bundles.path_of(name), revision)
    return None


def _save(request: HttpRequest, form: ConceptForm, sent: Edit, name: str) -> HttpResponse:
    checkout, concept_id = sent.bundle.checkout, form.cleaned_data["id"]
    is_preview = "preview" in request.POST
    saved = None if is_preview else editing.saved_before(sent)
    if saved is None:
        plan = editing.plan(sent)
        if plan.is_conflict and not is_preview:
            return _conflict(request, form, sent, plan, name)
        has_unseen_redactions = plan.revised.redactions and request.POST.get("seen") != _seen(plan)
        if is_preview or has_unseen_redactions:
            preview = concept_links.html(Place(sent.bundle, sent.path), plan.revised.document.markdown)
            shown: dict[str, Any] = {"preview": preview, "plan": plan, "seen": _seen(plan), "was_held": not is_preview}
            return _page(request, checkout, form, name, is_behind=plan.is_merged or plan.is_conflict, **shown)
        saved = editing.save(sent, plan)
    _say(request, *_notices(saved))
    return redirect(_url("concept", checkout, concept_id, sent.bundle.scope))


def _conflict(request: HttpRequest, form: ConceptForm, sent: Edit, plan: Plan, name: str) -> HttpResponse:
    """The form again, merged as far as can be. Saving it is a choice made with both versions in sight."""
    kept = sent.bundle.put_aside(sent.path, plan.revised.content)
    data = {**form.data, **asdict(plan.draft), "overrules": plan.current_revision}
    base = sent.base
    if plan.is_merged:
        base = plan.current
        data |= {"revision": plan.current_revision, "base": concept_form.packed(base)}
    merged = ConceptForm(data, initial=_values(base), is_new=False)
    shown = {"conflict": True, "plan": plan, "seen": _seen(plan), "kept": kept}
    return _page(request, sent.bundle.checkout, merged, name, Conflict.status, **shown)


def _seen(plan: Plan) -> str:
    """Stands for the redactions that a page shows, so that only those are saved without being shown again."""
    return bundles.revision(ascii(plan.revised.redactions).encode())


def _notices(saved: Saved) -> list[str]:
    notices = []
    if not saved.is_changed:
        notices.append("There was nothing new to save.")
    elif saved.is_merged:
        notices.append("Saved. The file had changed since you opened it, and those changes are kept too.")
    if saved.put_aside:
        notices.append(f"Saved. The version that yours replaced is kept at `{saved.put_aside}`.")
    if saved.redactions:
        places = [redaction.place for redaction in saved.redactions[:NAMED_REDACTIONS]]
        if unnamed := len(saved.redactions) - len(places):
            places.append(f"and {plural(unnamed, 'other place')}")
        notices.append(f"Secret or private text was redacted: {', '.join(places)}.")
    return notices


def _say(request: HttpRequest, *notices: str) -> None:
    list(messages.get_messages(request))  # drops what the first of two clicks had to say
    for notice in notices:
        messages.info(request, notice)


def _page(
    request: HttpRequest, checkout: Checkout, form: ConceptForm, name: str = "", code: int = 200, **context: Any
) -> HttpResponse:
    context |= {"section": "knowledge", "form": form, "name": name}
    return pages.page(request, "concept_edit.html", checkout.project, code, **context)


def _person(checkout: Checkout) -> str:
    repository = git.at(checkout.root)
    return f"human:{(repository and repository.email()) or 'local'}"
