"""The Console's addresses for what a bundle's files point to."""

import json
import posixpath
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.safestring import SafeString

from knowledge.bundles import layout, links
from knowledge.bundles.links import BundlePath
from knowledge.concepts import operations
from knowledge.okf import spec
from memories.git import repos
from memories.lib.errors import NotFound
from memories.models import Checkout
from memories.store import lookup
from memories.text import markdown_html, markdown_plain
from memories.views import pages

PATH_KEYS = ("resource", "computation")


@dataclass(frozen=True)
class Link:
    text: str
    href: str | None = None


@dataclass(frozen=True)
class FrontmatterEntry:
    """A frontmatter key, or an item of a list, with its value or with the entries below it."""

    key: str
    value: Link | None = None
    below: list["FrontmatterEntry"] = field(default_factory=list)


def page_url(place: BundlePath) -> str:
    query = {"project": place.bundle.checkout.project_id, "scope": place.bundle.scope}
    if spec.is_concept_path(place.path):
        return reverse("concept", args=[place.name], query=query)
    path = place.path
    if posixpath.basename(path) == spec.INDEX:  # it is shown on its folder's page
        path = posixpath.dirname(path)
    if path in ("", spec.ROOT):
        return reverse("bundle", query=query)
    return reverse("bundle", args=[path], query=query)


def render_body(here: BundlePath, body: str) -> SafeString:
    return markdown_html.render_concept(body, partial(_link_url, here))


def _link_url(here: BundlePath, target: str) -> str | None:
    path = spec.resolve_link(target, here.path)
    if path is None:
        return None
    place = links.follow_link(here.bundle, [path])
    if place is None:
        place = _page_for_missing(here, path)
    if place is None:
        return None
    return page_url(place)


def _page_for_missing(here: BundlePath, path: str) -> BundlePath | None:
    folder, file_name = posixpath.split(path)
    if file_name == spec.INDEX:  # a folder is listed even without one
        return links.follow_link(here.bundle, [folder or spec.ROOT])
    if spec.is_concept_path(path) and spec.path_to_id(path):  # its page says that it is not written yet
        return BundlePath(here.bundle, path)
    return None


def breadcrumbs(here: BundlePath) -> list[Link]:
    """The folders above a place, from the bundle's root down."""
    root = BundlePath(here.bundle, spec.ROOT)
    found = [Link(f"{here.bundle.scope} bundle", page_url(root))]
    *folder_names, _ = here.path.split("/")
    path = ""
    for name in folder_names:
        path = posixpath.join(path, name)
        found.append(Link(name, page_url(BundlePath(here.bundle, path))))
    return found


def backlinks(here: BundlePath) -> list[Link]:
    return [Link(place.name, page_url(place)) for place in links.incoming_links(here)]


def source_links(here: BundlePath, listed: list[dict[str, Any]]) -> list[Link]:
    project = here.bundle.checkout.project
    memories = lookup.memories_with_uids(project, [_as_uid(source) for source in listed])
    memory_ids = dict(memories.values_list("uid", "pk"))
    found = []
    for source in listed:
        resource = spec.source_resource(source)
        text = str(source.get("title") or markdown_plain.plain_concept(resource))
        memory_id = memory_ids.get(_as_uid(source))
        if memory_id:
            found.append(Link(text, reverse("memory", args=[memory_id])))
        else:
            found.append(Link(text, _resource_url(here, resource)))
    return found


def _as_uid(source: dict[str, Any]) -> str:
    """The uid that a source names, if it is a memory."""
    return spec.source_resource(source).removeprefix(operations.MEMORY_RESOURCE)


def frontmatter_entry(here: BundlePath, key: str, value: Any) -> FrontmatterEntry:
    if isinstance(value, list) and value:
        value = {str(number): item for number, item in enumerate(value, 1)}
    if isinstance(value, dict) and value:
        below = [frontmatter_entry(here, name, item) for name, item in value.items()]
        return FrontmatterEntry(key, below=below)
    if not isinstance(value, str):
        return FrontmatterEntry(key, Link(json.dumps(value)))
    if key in PATH_KEYS or markdown_plain.WEB_ADDRESS.match(value):
        return FrontmatterEntry(key, Link(value, _resource_url(here, value)))
    return FrontmatterEntry(key, Link(value))


def _resource_url(here: BundlePath, resource: str) -> str | None:
    target = spec.resource_target(resource)
    if markdown_plain.WEB_ADDRESS.match(target):
        return target
    place = links.follow_link(here.bundle, spec.candidate_paths(target, here.path))
    if place is None:
        return None
    return page_url(place) + markdown_html.url_fragment(target)


# JOINED: What the knowledge pages share: the bundle that a request names, who sent it, and the answer to a form.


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
