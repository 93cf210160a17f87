"""Where a bundle's links lead, and which lead to a concept."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from django.db.models import Q

from knowledge import bundles, okf
from knowledge.bundles import Bundle
from knowledge.frontmatter import Document
from knowledge.models import Concept
from memories.errors import Refused


@dataclass(frozen=True)
class Place:
    """A file or folder of a bundle."""

    bundle: Bundle
    path: str

    @property
    def name(self) -> str:
        return okf.id_of(self.path)

    def on_disk(self) -> Path | None:
        """None if it is missing, hidden, or reached through a symbolic link."""
        relative = "" if self.path == okf.ROOT else self.path
        if any(part.startswith(".") for part in relative.split("/")):
            return None
        try:
            file = self.bundle.file(relative)
            if file.exists():
                return file
        except (Refused, OSError, ValueError):
            pass
        return None


def follow(bundle: Bundle, paths: Sequence[str]) -> Place | None:
    """The first of these that exists. A link stays in its own bundle, unless only the other one has its target."""
    for candidate in [bundle, *bundles.besides(bundle)]:
        for path in paths:
            place = Place(candidate, path)
            if place.on_disk():
                return place
    return None


def outgoing(bundle: Bundle, document: Document, path: str) -> list[str]:
    """The ids of the concepts that the body links to or the sources name, whether or not they exist."""
    names = okf.links(document, path)
    for readings in okf.cited(document, path):
        place = follow(bundle, readings)
        if place is None:
            place = Place(bundle, readings[0])
        names.append(place.name)
    return list(dict.fromkeys(names))


def incoming(target: Place) -> list[Place]:
    """The concepts that link to this one, or name it as a source."""
    may_link = Q(links__icontains=json.dumps(target.name))
    may_cite = Q(cited__icontains=json.dumps(target.path))
    places = []
    for bundle in bundles.of(target.bundle.checkout):
        candidates = bundle.rows().filter(may_link | may_cite)
        for row in candidates.only("path", "links", "cited"):
            place = Place(bundle, row.path)
            if place != target and _leads_to(target, bundle, row):
                places.append(place)
    return sorted(places, key=lambda place: place.name)


def _leads_to(target: Place, bundle: Bundle, row: Concept) -> bool:
    if target.name in row.links:
        if bundle == target.bundle or follow(bundle, [target.path]) == target:
            return True
    citations = [readings for readings in row.cited if target.path in readings]
    return any(follow(bundle, readings) == target for readings in citations)
