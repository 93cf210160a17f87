"""Erasing, which cannot be undone: a page that asks, and one that says where copies are left."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods

from capture.sessions import evidence_kind, records
from memories.lib.errors import NotFound
from memories.models import Project
from memories.views import pages
from pilot_site.erasure import deletion
from pilot_site.erasure.deletion import Erased

QUOTED_ID_CHARS = 40


@require_http_methods(["GET", "POST"])
@pages.show_refusals
def erase_evidence(request: HttpRequest, id: str) -> HttpResponse:
    try:
        found = evidence_kind.get_evidence(id)
    except NotFound:
        return _not_there(request, id)
    project = found.session.project
    if request.method == "POST":
        return _done(request, project, deletion.erase_evidence(found))
    return pages.render_page(request, "erase.html", project, section="sessions", evidence=found)


@require_http_methods(["GET", "POST"])
@pages.show_refusals
def erase_session(request: HttpRequest, id: str) -> HttpResponse:
    try:
        found = records.get_session(id)
    except NotFound:
        return _not_there(request, id)
    if request.method == "POST":
        return _done(request, found.project, deletion.erase_session(found))
    return pages.render_page(
        request, "erase.html", found.project, section="sessions", session=records.session_row(found)
    )


@require_http_methods(["GET", "POST"])
@pages.show_refusals
def erase_project(request: HttpRequest, id: int) -> HttpResponse:
    project = Project.objects.filter(pk=id).first()
    if not project:
        raise NotFound(pages.UNKNOWN_PROJECT)
    if request.method == "POST":
        return _done(request, project, deletion.erase_project(project))
    return pages.render_page(request, "erase.html", project, section="sessions", checkouts=project.checkouts.all())


def _done(request: HttpRequest, project: Project, erased: Erased) -> HttpResponse:
    return pages.render_page(request, "erased.html", project, section="sessions", summary=erased["summary"])


def _not_there(request: HttpRequest, id: str) -> HttpResponse:
    """As when the form is sent a second time, or gone back to."""
    summary = [f"Pilot no longer has {id[:QUOTED_ID_CHARS]}.", "There is nothing left to erase."]
    code = 200 if request.method == "POST" else NotFound.status
    return pages.render_page(request, "erased.html", None, code, section="sessions", summary=summary)
