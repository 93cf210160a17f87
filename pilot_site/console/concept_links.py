"""The Console's addresses for what a bundle's files point to."""

import json
import posixpath
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse
from django.utils.safestring import SafeString

from knowledge import concepts, links, marks, okf, plain, rendering
from knowledge.links import Place
from memories import history

PATH_KEYS = ("resource", "computation")


@dataclass(frozen=True)
class Link:
    text: str
    href: str | None = None


@dataclass(frozen=True)
class Entry:
    """A frontmatter key, or an item of a list, with its value or with the entries below it."""

    key: str
    value: Link | None = None
    below: list["Entry"] = field(default_factory=list)


def address(place: Place) -> str:
    query = urlencode({"project": place.bundle.checkout.project_id, "scope": place.bundle.scope})
    if okf.is_concept(place.path):
        return f"{reverse('concept', args=[place.name])}?{query}"
    path = posixpath.dirname(place.path) if posixpath.basename(place.path) == "index.md" else place.path
    if path in ("", okf.ROOT):
        return f"{reverse('bundle')}?{query}"
    return f"{reverse('bundle', args=[path])}?{query}"


def html(here: Place, body: str) -> SafeString:
    def link(target: str) -> str | None:
        path = okf.resolve(target, here.path)
        if path is None:
            return None
        place = links.follow(here.bundle, [path])
        if place is None and posixpath.basename(path) == "index.md":  # a folder is listed even without one
            place = links.follow(here.bundle, [posixpath.dirname(path) or okf.ROOT])
        if place is None and okf.is_concept(path) and path != ".md":  # its page says that it is not written yet
            place = Place(here.bundle, path)
        return address(place) if place else None

    return rendering.render(body, link)


def trail(here: Place) -> list[Link]:
    """The folders above a place, from the bundle's root down."""
    folders = here.path.split("/")[:-1]
    root = Link(f"{here.bundle.scope} bundle", address(Place(here.bundle, okf.ROOT)))
    below = [
        Link(name, address(Place(here.bundle, "/".join(folders[:depth])))) for depth, name in enumerate(folders, 1)
    ]
    return [root, *below]


def backlinks(here: Place) -> list[Link]:
    return [Link(place.name, address(place)) for place in links.incoming(here)]


def sources(here: Place, listed: list[dict[str, Any]]) -> list[Link]:
    resources = [str(source.get("resource", "")) for source in listed]
    uids = [resource.removeprefix(concepts.MEMORY_RESOURCE) for resource in resources]
    memories = dict(history.with_uids(here.bundle.checkout.project, uids).values_list("uid", "pk"))
    found = []
    for source, resource, uid in zip(listed, resources, uids, strict=True):
        href = reverse("memory", args=[memories[uid]]) if uid in memories else _resource_address(here, resource)
        found.append(Link(str(source.get("title") or plain.of_concept(resource)), href))
    return found


def entry(here: Place, key: str, value: Any) -> Entry:
    if isinstance(value, dict) and value:
        return Entry(key, below=[entry(here, name, item) for name, item in value.items()])
    if isinstance(value, list) and value:
        return Entry(key, below=[entry(here, str(number), item) for number, item in enumerate(value, 1)])
    if not isinstance(value, str):
        return Entry(key, Link(json.dumps(value)))
    may_lead_somewhere = key in PATH_KEYS or marks.WEB_ADDRESS.match(value)
    return Entry(key, Link(value, _resource_address(here, value) if may_lead_somewhere else None))


def _resource_address(here: Place, resource: str) -> str | None:
    target = okf.target_of(resource)
    if marks.WEB_ADDRESS.match(target):
        return target
    place = links.follow(here.bundle, okf.readings(target, here.path))
    return address(place) + rendering.fragment(target) if place else None
