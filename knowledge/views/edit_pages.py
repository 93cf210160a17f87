"""The pages that write, edit, verify and deprecate a concept. Each form is safe to send twice.

Throughout, `name` is the id of the concept that is being edited, and is empty for a new one.
"""

from contextlib import suppress
from dataclasses import asdict
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.text import slugify
from django.views.decorators.http import require_http_methods, require_POST

from knowledge.bundles import layout
from knowledge.bundles.layout import Bundle
from knowledge.bundles.links import BundlePath
from knowledge.concepts import editor, operations
from knowledge.concepts.editor import Edit, SaveOutcome, SavePlan
from knowledge.okf import spec
from knowledge.views import concept_form, navigation
from knowledge.views.concept_form import MAX_REVISION_CHARS, ConceptForm
from memories.git import config
from memories.lib.errors import Conflict, Refused
from memories.models import Checkout, Memory, Project
from memories.store import lookup
from memories.text import markdown_escapes
from memories.text.strings import plural
from memories.views import pages

NAMED_REDACTIONS = 10  # in the notice after a save, which must fit in a cookie
SUGGESTED_ID_CHARS = 60
NO_REVISION = "none"  # matches no file, so a form without a revision is a conflict


@require_http_methods(["GET", "POST"])
@pages.project_page
def edit_concept(request: HttpRequest, project: Project, id: str = "") -> HttpResponse:
    checkout = navigation.chosen_checkout(request, project)
    if request.method == "POST":
        return _handle_post(request, checkout, id)
    if id:
        return _show_edit_form(request, checkout, id)
    scope = layout.destination_bundle(checkout, navigation.chosen_scope(request)).scope
    initial = {"scope": scope, "id": request.GET.get("id", "")[: layout.MAX_ID_BYTES]}
    memory_id = pages.number_param(request, "memory", pages.MAX_ID)
    if memory_id:
        initial |= _fields_from_memory(lookup.get_memory(memory_id, checkout.project))
    return _render_form(request, checkout, ConceptForm(initial=initial))


def _fields_from_memory(memory: Memory) -> dict[str, Any]:
    slug = slugify(memory.title)[:SUGGESTED_ID_CHARS].strip("-")
    facts = "\n".join(map(markdown_escapes.as_list_item, memory.facts))
    prose = map(markdown_escapes.memory_as_concept, [memory.subtitle, memory.narrative])
    paragraphs = filter(None, [*prose, facts, *map(markdown_escapes.as_code_block, memory.errors)])
    fields = {
        "id": slug or f"memory-{memory.pk}",
        "memory": memory.pk,
        "type": memory.type.capitalize(),
        "title": memory.title[: spec.MAX_TITLE_CHARS],
        "body": "\n\n".join(paragraphs),
    }
    if memory.personal:
        fields["scope"] = "personal"
    return fields


def _show_edit_form(request: HttpRequest, checkout: Checkout, name: str) -> HttpResponse:
    """Show the form for an existing concept, after redirecting a browser to a URL that names the revision.

    After Back, a browser fetches the page again and puts the typed text into it. Without the revision in the URL, that
    text would seem to have been typed against the newer file.
    """
    path = layout.id_to_path(name)
    revision = request.GET.get("revision", "")[:MAX_REVISION_CHARS]
    scope = navigation.chosen_scope(request)
    if revision and scope:
        return _show_revision(request, Bundle(checkout, scope), name, revision)

    concept = operations.read_concept(checkout, name, scope)
    bundle = Bundle(checkout, concept["scope"])
    revision = editor.cache_version(bundle, bundle.read(path) or b"")
    is_browser = "text/html" in request.headers.get("Accept", "")
    if not is_browser:
        return _show_revision(request, bundle, name, revision)
    pinned = navigation.place_query(checkout, bundle.scope) | {"revision": revision}
    return redirect(reverse("edit_concept", args=[name], query=pinned))


def _show_revision(request: HttpRequest, bundle: Bundle, name: str, revision: str) -> HttpResponse:
    path = layout.id_to_path(name)
    base = None
    current = None
    with suppress(Refused):  # the form must be there for the browser to put the text back
        base = editor.find_version(bundle, path, revision)
        current = bundle.read(path)
    shown = current if base is None else base
    initial = _fields_from_file(shown) | {
        "id": name,
        "scope": bundle.scope,
        "revision": revision,
        "base": concept_form.encode_base(base),
    }
    form = ConceptForm(initial=initial, is_new=False)
    is_behind = base is None or base != current
    return _render_form(request, bundle.checkout, form, name, is_behind=is_behind)


def _fields_from_file(content: bytes | None) -> dict[str, Any]:
    try:
        document = spec.parse_file(content or b"")
    except Refused:
        return {}
    return asdict(editor.to_draft(document))


def _handle_post(request: HttpRequest, checkout: Checkout, name: str) -> HttpResponse:
    """Preview or save a posted form. Whatever goes wrong, the form comes back with the person's text in it."""
    data = request.POST.dict()
    base = None
    if name:
        data["id"] = name
        base = _posted_base(request, checkout, name)
    form = ConceptForm(data, initial=_fields_from_file(base), is_new=not name)
    if not form.is_valid():
        return _render_form(request, checkout, form, name)

    cleaned = form.cleaned_data
    edit = Edit(
        bundle=Bundle(checkout, cleaned["scope"]),
        path=layout.id_to_path(cleaned["id"]),
        actor=_console_actor(checkout),
        draft=form.draft(),
        revision=cleaned["revision"] if name else None,
        base=base,
        overrules=cleaned["overrules"],
        tab=cleaned["tab"],
        memories=(cleaned["memory"],) if cleaned["memory"] else (),
    )
    try:
        if "preview" in request.POST:
            return _show_preview(request, form, edit, editor.plan_save(edit), name, was_stopped=False)
        return _save_or_ask(request, form, edit, name)
    except editor.IdTaken as taken:
        form.add_error("id", str(taken))
        return _render_form(request, checkout, form, name, taken.status, taken=taken)
    except Refused as refusal:
        form.add_error(None, str(refusal))
        return _render_form(request, checkout, form, name, refusal.status)


def _posted_base(request: HttpRequest, checkout: Checkout, name: str) -> bytes | None:
    """Return the file that the text was typed against, from the form itself or else from the cache."""
    revision = request.POST.get("revision", "")[:MAX_REVISION_CHARS]
    carried = concept_form.decode_base(request.POST.get("base", ""), revision)
    if carried is not None:
        return carried
    bundle = Bundle(checkout, request.POST.get("scope", ""))
    try:
        return editor.find_version(bundle, layout.id_to_path(name), revision)
    except Refused:
        return None


def _save_or_ask(request: HttpRequest, form: ConceptForm, edit: Edit, name: str) -> HttpResponse:
    """Save an edit, unless it was saved before, conflicts, or has redactions that the person has not seen."""
    outcome = editor.earlier_outcome(edit)
    if outcome is None:
        plan = editor.plan_save(edit)
        if plan.is_conflict:
            return _show_conflict(request, form, edit, plan, name)
        if plan.revised.redactions and request.POST.get("seen") != _redactions_digest(plan):
            return _show_preview(request, form, edit, plan, name, was_stopped=True)
        outcome = editor.save_edit(edit, plan)
    bundle = edit.bundle
    concept_id = form.cleaned_data["id"]
    return _redirect_to_concept(request, bundle.checkout, concept_id, bundle.scope, _save_notice(outcome))


def _show_preview(
    request: HttpRequest, form: ConceptForm, edit: Edit, plan: SavePlan, name: str, was_stopped: bool
) -> HttpResponse:
    """Show the form beside its result. `was_stopped` means that a save waits until its redactions are seen."""
    here = BundlePath(edit.bundle, edit.path)
    return _render_form(
        request,
        edit.bundle.checkout,
        form,
        name,
        plan=plan,
        preview=navigation.render_body(here, plan.revised.document.markdown),
        seen=_redactions_digest(plan),
        was_stopped=was_stopped,
        is_behind=plan.is_merged or plan.is_conflict,
    )


def _show_conflict(request: HttpRequest, form: ConceptForm, edit: Edit, plan: SavePlan, name: str) -> HttpResponse:
    """Put the person's version aside, and show the form merged as far as possible. Sending it overrules the file."""
    kept = edit.bundle.put_aside(edit.path, plan.revised.content)
    data = {**form.data, **asdict(plan.draft)}
    data["overrules"] = plan.current_revision
    base = edit.base
    if plan.is_merged:
        base = plan.current
        data["revision"] = plan.current_revision
        data["base"] = concept_form.encode_base(base)
    merged = ConceptForm(data, initial=_fields_from_file(base), is_new=False)
    return _render_form(
        request,
        edit.bundle.checkout,
        merged,
        name,
        Conflict.status,
        conflict=True,
        plan=plan,
        seen=_redactions_digest(plan),
        kept=kept,
    )


def _redactions_digest(plan: SavePlan) -> str:
    """Hash a plan's redactions. The form sends this back, to show that the person has seen exactly these."""
    return layout.content_revision(ascii(plan.revised.redactions).encode())


def _save_notice(outcome: SaveOutcome) -> str:
    notices = ["Saved." if outcome.is_changed else "There was nothing new to save."]
    if outcome.is_changed and outcome.is_merged:
        notices.append("The file had changed since you opened it, and those changes are kept too.")
    if outcome.put_aside:
        notices.append(f"The version that yours replaced is kept at `{outcome.put_aside}`.")
    if outcome.redactions:
        places = [redaction.place for redaction in outcome.redactions[:NAMED_REDACTIONS]]
        unnamed = len(outcome.redactions) - len(places)
        if unnamed:
            places.append(f"and {plural(unnamed, 'other place')}")
        notices.append(f"Secret or private text was redacted: {', '.join(places)}.")
    return " ".join(notices)


def _render_form(
    request: HttpRequest, checkout: Checkout, form: ConceptForm, name: str = "", status: int = 200, **context: Any
) -> HttpResponse:
    context |= {
        "section": "knowledge",
        "form": form,
        "name": name,
        "place": urlencode(navigation.place_query(checkout)),
    }
    return pages.render_page(request, "knowledge/concept_edit.html", checkout.project, status, **context)


@require_POST
@pages.project_page
def mark_concept(request: HttpRequest, project: Project, id: str) -> HttpResponse:
    """Mark a concept as verified or deprecated, if it is still the revision that the person was reading."""
    checkout = navigation.chosen_checkout(request, project)
    scope = navigation.chosen_scope(request)
    actor = _console_actor(checkout)
    revision = request.POST.get("revision") or NO_REVISION
    verify = request.POST.get("action") == "verify"
    if verify:
        values = {}
        notice = "Marked as verified by you."
    else:
        values = {"status": "deprecated"}
        notice = "Marked as deprecated."
    try:
        operations.save_concept(checkout, id, actor, values, verify=verify, scope=scope, expected_revision=revision)
    except Conflict:
        if not _is_marked_already(checkout, id, scope, actor, verify):
            notice = "It changed while you were reading, so nothing was marked. This is the current version."
    return _redirect_to_concept(request, checkout, id, scope, notice)


def _is_marked_already(checkout: Checkout, concept_id: str, scope: str | None, actor: str, verify: bool) -> bool:
    """Whether the conflict came from this same form, sent a moment ago."""
    concept_files = operations.find_concept_files(checkout, layout.id_to_path(concept_id), scope)
    if not concept_files:
        return False
    document = spec.parse_file(concept_files[0].content)
    if verify:
        return spec.was_just_verified(document, actor)
    return spec.read_status(document) == "deprecated"


def _console_actor(checkout: Checkout) -> str:
    """Return the name that a concept's frontmatter gives the person at the Console."""
    email = config.user_email_at(checkout.root)
    return spec.HUMAN_PREFIX + (email or "local")


def _redirect_to_concept(
    request: HttpRequest, checkout: Checkout, concept_id: str, scope: str | None, notice: str
) -> HttpResponse:
    """Answer a form with the concept's page. If it was sent twice, this notice replaces the first answer's."""
    list(messages.get_messages(request))  # reading them drops them
    messages.info(request, notice)
    return redirect(reverse("concept", args=[concept_id], query=navigation.place_query(checkout, scope)))
