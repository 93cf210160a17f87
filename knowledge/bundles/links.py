"""Where a bundle's links lead, and which lead to a concept."""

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
        """None if it is missing, hidden, or reached through a symbolic link."""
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
    """The first of these that exists. A link stays in its own bundle, unless only the other one has its target."""
    for candidate in [bundle, *layout.other_bundles(bundle)]:
        for path in paths:
            place = BundlePath(candidate, path)
            if place.on_disk():
                return place
    return None


def outgoing_links(bundle: Bundle, document: Document, path: str) -> list[str]:
    """The ids of the concepts that the body links to or the sources name, whether or not they exist."""
    names = spec.linked_ids(document, path)
    for readings in spec.cited_paths(document, path):
        place = follow_link(bundle, readings)
        if place is None:
            place = BundlePath(bundle, readings[0])
        names.append(place.name)
    return list(dict.fromkeys(names))


def incoming_links(target: BundlePath) -> list[BundlePath]:
    """The concepts that link to this one, or name it as a source."""
    may_link = Q(links__icontains=json.dumps(target.name))
    may_cite = Q(cited__icontains=json.dumps(target.path))
    places = []
    for bundle in layout.available_bundles(target.bundle.checkout):
        candidates = bundle.rows().filter(may_link | may_cite)
        for row in candidates.only("path", "links", "cited"):
            place = BundlePath(bundle, row.path)
            if place != target and _leads_to(target, bundle, row):
                places.append(place)
    return sorted(places, key=lambda place: place.name)


def _leads_to(target: BundlePath, bundle: Bundle, row: Concept) -> bool:
    if target.name in row.links:
        if bundle == target.bundle or follow_link(bundle, [target.path]) == target:
            return True
    citations = [readings for readings in row.cited if target.path in readings]
    return any(follow_link(bundle, readings) == target for readings in citations)
