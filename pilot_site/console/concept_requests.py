"""What the knowledge pages share: the bundle that a request names, who sent it, and the answer to a form."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from knowledge.bundles import layout
from knowledge.okf import spec
from memories.git import repos
from memories.lib.errors import NotFound
from memories.models import Checkout
from memories.views import pages


def chosen_checkout(request: HttpRequest) -> Checkout:
    project = pages.chosen_project(request)
    if not project:
        raise NotFound("Knowledge belongs to a project. Work in one with an agent first.")
    return pages.main_checkout(project)


def chosen_scope(request: HttpRequest) -> str | None:
    scope = request.GET.get("scope")
    if scope not in layout.SCOPES:
        return None
    return scope


def console_actor(checkout: Checkout) -> str:
    """The person at the Console, as a concept's frontmatter names them."""
    repository = repos.repository_at(checkout.root)
    email = repository.email() if repository else None
    return spec.HUMAN_PREFIX + (email or "local")


def redirect_to_concept(
    request: HttpRequest, checkout: Checkout, concept_id: str, scope: str | None, notices: list[str]
) -> HttpResponse:
    """Answer a form. If it was sent twice, these notices replace those of the first answer."""
    list(messages.get_messages(request))  # reading them drops them
    for notice in notices:
        messages.info(request, notice)
    query = {"project": checkout.project_id, "scope": scope or ""}
    return redirect(reverse("concept", args=[concept_id], query=query))
