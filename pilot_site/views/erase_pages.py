"""Erasing in the Console. It cannot be undone, so a GET asks first, and a POST says where copies remain."""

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
        evidence = evidence_kind.get_evidence(id)
    except NotFound:
        return _already_gone_page(request, id)
    project = evidence.session.project
    if request.method == "POST":
        return _erased_page(request, project, deletion.erase_evidence(evidence))
    return pages.render_page(request, "erase.html", project, section="sessions", evidence=evidence)


@require_http_methods(["GET", "POST"])
@pages.show_refusals
def erase_session(request: HttpRequest, id: str) -> HttpResponse:
    try:
        session = records.get_session(id)
    except NotFound:
        return _already_gone_page(request, id)
    if request.method == "POST":
        return _erased_page(request, session.project, deletion.erase_session(session))
    row = records.session_row(session)
    return pages.render_page(request, "erase.html", session.project, section="sessions", session=row)


@require_http_methods(["GET", "POST"])
@pages.show_refusals
def erase_project(request: HttpRequest, id: int) -> HttpResponse:
    project = Project.objects.filter(pk=id).first()
    if not project:
        raise NotFound(pages.UNKNOWN_PROJECT)
    if request.method == "POST":
        return _erased_page(request, project, deletion.erase_project(project))
    return pages.render_page(request, "erase.html", project, section="sessions", checkouts=project.checkouts.all())


def _erased_page(request: HttpRequest, project: Project, erased: Erased) -> HttpResponse:
    return pages.render_page(request, "erased.html", project, section="sessions", summary=erased["summary"])


def _already_gone_page(request: HttpRequest, id: str) -> HttpResponse:
    """Say that nothing is left to erase, as when the form is sent a second time or gone back to."""
    summary = [f"Pilot no longer has {id[:QUOTED_ID_CHARS]}.", "There is nothing left to erase."]
    code = 200 if request.method == "POST" else NotFound.status
    return pages.render_page(request, "erased.html", None, code, section="sessions", summary=summary)
