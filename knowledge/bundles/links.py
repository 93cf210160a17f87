"""Follows links between concepts, forwards and backwards, across a project's two bundles."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from django.db.models import Q

from knowledge.bundles import layout
from knowledge.bundles.layout import Bundle
from knowledge.models import Concept
from knowledge.okf import spec
from memories.lib.errors import Refused
from memories.text.frontmatter import Document


@dataclass(frozen=True)
class BundlePath:
    """A file or folder of a bundle."""

    bundle: Bundle
    path: str

    @property
    def name(self) -> str:
        return spec.path_to_id(self.path)

    def on_disk(self) -> Path | None:
        """Return the absolute path, or None if it is missing, hidden, or reached through a symbolic link."""
        relative = "" if self.path == spec.ROOT else self.path
        if any(part.startswith(".") for part in relative.split("/")):
            return None
        try:
            file = self.bundle.file(relative)
            if file.exists():
                return file
        except (Refused, OSError, ValueError):
            pass
        return None


def follow_link(bundle: Bundle, paths: Sequence[str]) -> BundlePath | None:
    """Return the first of these paths that exists. A link stays in its bundle unless only the other has its target."""
    for candidate in [bundle, *layout.other_bundles(bundle)]:
        for path in paths:
            place = BundlePath(candidate, path)
            if place.on_disk():
                return place
    return None


def outgoing_links(bundle: Bundle, document: Document, path: str) -> list[str]:
    """Return the ids of the concepts that the body links to or the sources name, whether or not they exist."""
    ids = spec.linked_ids(document, path)
    for candidates in spec.cited_paths(document, path):
        target = follow_link(bundle, candidates) or BundlePath(bundle, candidates[0])
        ids.append(target.name)
    return list(dict.fromkeys(ids))


def incoming_links(target: BundlePath) -> list[BundlePath]:
    """Return the concepts that link to this one or name it as a source, as of the last sync."""
    may_link = Q(links__icontains=json.dumps(target.name))
    may_cite = Q(cited__icontains=json.dumps(target.path))
    places = []
    for bundle in layout.available_bundles(target.bundle.checkout):
        candidates = bundle.rows().filter(may_link | may_cite)
        for row in candidates.only("path", "links", "cited"):
            place = BundlePath(bundle, row.path)
            if place != target and _links_to(target, bundle, row):
                places.append(place)
    return sorted(places, key=lambda place: place.name)


def _links_to(target: BundlePath, bundle: Bundle, row: Concept) -> bool:
    if target.name in row.links:
        if bundle == target.bundle or follow_link(bundle, [target.path]) == target:
            return True
    citations = [paths for paths in row.cited if target.path in paths]
    return any(follow_link(bundle, paths) == target for paths in citations)
