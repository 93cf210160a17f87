"""Where a bundle's links lead, and which lead to a concept."""

import json
from collections.abc import Iterable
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
        return self.path.removesuffix(".md")

    def on_disk(self) -> Path | None:
        """None if it is missing, hidden, or reached through a symbolic link."""
        if self.path != okf.ROOT and any(part.startswith(".") for part in self.path.split("/")):
            return None
        try:
            file = self.bundle.file("" if self.path == okf.ROOT else self.path)
            return file if file.exists() else None
        except (Refused, OSError, ValueError):
            return None


def follow(bundle: Bundle, paths: Iterable[str]) -> Place | None:
    """The first of these that exists. A link stays in its own bundle, unless only the other one has its target."""
    paths = list(paths)
    others = [other for other in bundles.of(bundle.checkout) if other != bundle]
    places = (Place(one, path) for one in (bundle, *others) for path in paths)
    return next((place for place in places if place.on_disk()), None)


def outgoing(bundle: Bundle, document: Document, path: str) -> list[str]:
    """The ids of the concepts that the body links to or the sources name, whether or not they exist."""
    names = okf.links(document, path)
    for readings in okf.cited(document, path):
        place = follow(bundle, readings) or Place(bundle, readings[0])
        names.append(place.name)
    return list(dict.fromkeys(names))


def incoming(target: Place) -> list[Place]:
    """The concepts that link to this one, or name it as a source."""
    mentions = Q(links__icontains=json.dumps(target.name)) | Q(cited__icontains=json.dumps(target.path))
    places = [
        Place(bundle, row.path)
        for bundle in bundles.of(target.bundle.checkout)
        for row in bundle.rows().filter(mentions).only("path", "links", "cited")
        if _leads_to(target, bundle, row)
    ]
    return sorted((place for place in places if place != target), key=lambda place: place.name)


def _leads_to(target: Place, bundle: Bundle, row: Concept) -> bool:
    if target.name in row.links and (bundle == target.bundle or follow(bundle, [target.path]) == target):
        return True
    return any(follow(bundle, readings) == target for readings in row.cited if target.path in readings)
