"""What a search can see: from one checkout, or across all of the user's projects."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from memories import history, kept_out, kinds, nesting, work
from memories.models import Checkout, Project
from memories.search import index, matching, tasks, vectors
from memories.search.filters import Filters, where
from memories.search.matching import Area, Hit

# `files` has a line for each path, with a slash at both ends.
CITES_FOLDER = "instr(char(10) || d.files, char(10) || '/' || ? || '/')"
CITES_ITS_REPOSITORY = "char(10) || d.files GLOB '*' || char(10) || '/[^/~]*'"
IN_NONE_OF_THESE_PARTS = (
    "NOT EXISTS (SELECT 1 FROM documents twin "
    f"WHERE twin.project {matching.IN_LIST} AND twin.kind = d.kind AND twin.ref = d.ref)"
)


@dataclass(frozen=True)
class Reach:
    checkouts: Sequence[Checkout]  # one for each project that is seen whole
    neighbours: Sequence[nesting.Neighbour] = ()
    has_everywhere: bool = False

    def primary(self, names: Collection[str], filters: Filters) -> list[Area]:
        """For memories and concepts."""
        if not names:
            return []
        areas = [Area(_part(one.project), where(list(names), one.pk or 0, filters), one) for one in self.checkouts]
        if "memory" in names:
            areas += self._guests(filters, own_areas=areas)
        return [area for area in areas if area.part.size]

    def _guests(self, filters: Filters, own_areas: list[Area]) -> list[Area]:
        areas = [_neighbouring(neighbour, filters) for neighbour in self.neighbours]
        if self.has_everywhere and (part := index.everywhere()):
            # In the project that it was said in, it is found as one of its own, with its freshness.
            own_parts = json.dumps([area.part.id for area in own_areas])
            allowed = where(["memory"], 0, filters).also(IN_NONE_OF_THESE_PARTS, own_parts)
            areas.append(Area(_with_vectors(part), allowed))
        return areas

    def citing(self, path: str, count: int) -> list[Hit]:
        """The newest memories of each project that cite a file of the asking checkout."""
        asked = [(area, path) for area in Reach(self.checkouts).primary(["memory"], Filters())]
        asked += [(_neighbouring(one, Filters()), one.spelling(path)) for one in self.neighbours]
        return [
            Hit(0, "memory", ref, checkout=area.checkout)
            for area, spelled in asked
            if spelled
            for ref in matching.citing(area.part, spelled, area.allowed, count)
        ]

    def history(self, filters: Filters) -> list[Area]:
        allowed = where(kinds.names(secondary=True), 0, replace(filters, include_inactive=True))
        areas = [Area(index.caught_up(one.project, history=True), allowed, one) for one in self.checkouts]
        areas = [area for area in areas if area.part.size]
        if not all(area.part.model for area in areas):  # a new index
            work.soon(tasks.update_index)
        return areas

    def pending(self, filters: Filters) -> list[Area]:
        """For the evidence that waits for a provider."""
        allowed = where(kinds.names(secondary=True), 0, replace(filters, include_inactive=False))
        areas = []
        for checkout in self.checkouts:
            part = index.caught_up(checkout.project, history=True)
            if first := part.first_active():
                areas.append(Area(part, replace(allowed, lowest=first, is_narrow=True), checkout))
        return areas


def own(checkout: Checkout) -> Reach:
    """Its project alone."""
    return Reach([checkout] if checkout.project.pk else [])


def of(checkout: Checkout) -> Reach:
    """What an agent in this checkout sees."""
    return Reach(own(checkout).checkouts, nesting.neighbours(checkout), has_everywhere=True)


def all_projects() -> Reach:
    """For the user only. A project that is kept out stays out."""
    checkouts = []
    for project in Project.objects.prefetch_related("checkouts").order_by("pk"):
        known = sorted(project.checkouts.all(), key=lambda checkout: checkout.pk)
        present = [checkout for checkout in known if checkout.is_present()]
        if present:
            checkouts.append(present[0])
        elif not any(kept_out.covers(checkout.root) for checkout in known):
            checkouts.append(history.nowhere(project))
    return Reach(checkouts, has_everywhere=True)


def _neighbouring(neighbour: nesting.Neighbour, filters: Filters) -> Area:
    """The index's form of `Neighbour.shows`."""
    filters = replace(filters, file=neighbour.spelling(filters.file))
    allowed = where(["memory"], 0, filters).also(CITES_ITS_REPOSITORY)
    if neighbour.folder:
        allowed = allowed.also(CITES_FOLDER, neighbour.folder)
    if neighbour.clone:
        allowed = allowed.also("d.clone = ?", neighbour.clone)
    return Area(_part(neighbour.checkout.project), allowed, neighbour.checkout)


def _part(project: Project) -> index.Part:
    return _with_vectors(index.caught_up(project))


def _with_vectors(part: index.Part) -> index.Part:
    if not vectors.is_behind(part):
        return part
    is_done = work.soon_or_now(tasks.embed_newest, part.id)
    if is_done:
        return index.by_id(part.id) or part
    return part
