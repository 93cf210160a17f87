"""The Console's addresses for what a bundle's files point to."""

import json
import posixpath
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.urls import reverse
from django.utils.safestring import SafeString

from knowledge import concepts, links, marks, okf, plain, rendering
from knowledge.links import Place
from memories import lookup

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
    query = {"project": place.bundle.checkout.project_id, "scope": place.bundle.scope}
    if okf.is_concept(place.path):
        return reverse("concept", args=[place.name], query=query)
    path = place.path
    if posixpath.basename(path) == okf.INDEX:  # it is shown on its folder's page
        path = posixpath.dirname(path)
    if path in ("", okf.ROOT):
        return reverse("bundle", query=query)
    return reverse("bundle", args=[path], query=query)


def html(here: Place, body: str) -> SafeString:
    return rendering.render_concept(body, partial(_link_address, here))


def _link_address(here: Place, target: str) -> str | None:
    path = okf.resolve(target, here.path)
    if path is None:
        return None
    place = links.follow(here.bundle, [path])
    if place is None:
        place = _page_for_missing(here, path)
    if place is None:
        return None
    return address(place)


def _page_for_missing(here: Place, path: str) -> Place | None:
    folder, file_name = posixpath.split(path)
    if file_name == okf.INDEX:  # a folder is listed even without one
        return links.follow(here.bundle, [folder or okf.ROOT])
    if okf.is_concept(path) and okf.id_of(path):  # its page says that it is not written yet
        return Place(here.bundle, path)
    return None


def trail(here: Place) -> list[Link]:
    """The folders above a place, from the bundle's root down."""
    root = Place(here.bundle, okf.ROOT)
    found = [Link(f"{here.bundle.scope} bundle", address(root))]
    *folder_names, _ = here.path.split("/")
    path = ""
    for name in folder_names:
        path = posixpath.join(path, name)
        found.append(Link(name, address(Place(here.bundle, path))))
    return found


def backlinks(here: Place) -> list[Link]:
    return [Link(place.name, address(place)) for place in links.incoming(here)]


def sources(here: Place, listed: list[dict[str, Any]]) -> list[Link]:
    project = here.bundle.checkout.project
    memories = lookup.memories_with_uids(project, [_as_uid(source) for source in listed])
    memory_ids = dict(memories.values_list("uid", "pk"))
    found = []
    for source in listed:
        resource = okf.resource_of(source)
        text = str(source.get("title") or plain.plain_concept(resource))
        memory_id = memory_ids.get(_as_uid(source))
        if memory_id:
            found.append(Link(text, reverse("memory", args=[memory_id])))
        else:
            found.append(Link(text, _resource_address(here, resource)))
    return found


def _as_uid(source: dict[str, Any]) -> str:
    """The uid that a source names, if it is a memory."""
    return okf.resource_of(source).removeprefix(concepts.MEMORY_RESOURCE)


def entry(here: Place, key: str, value: Any) -> Entry:
    if isinstance(value, list) and value:
        value = {str(number): item for number, item in enumerate(value, 1)}
    if isinstance(value, dict) and value:
        below = [entry(here, name, item) for name, item in value.items()]
        return Entry(key, below=below)
    if not isinstance(value, str):
        return Entry(key, Link(json.dumps(value)))
    if key in PATH_KEYS or marks.WEB_ADDRESS.match(value):
        return Entry(key, Link(value, _resource_address(here, value)))
    return Entry(key, Link(value))


def _resource_address(here: Place, resource: str) -> str | None:
    target = okf.target_of(resource)
    if marks.WEB_ADDRESS.match(target):
        return target
    place = links.follow(here.bundle, okf.readings(target, here.path))
    if place is None:
        return None
    return address(place) + rendering.url_fragment(target)
