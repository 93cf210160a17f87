"""What a search can see: from one checkout, or across all of the user's projects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from memories import history, kept_out, nesting, tasks, work
from memories.models import Checkout, Project
from memories.search import index, kinds, vectors
from memories.search.filters import Filters, Where, where
from memories.search.matching import Area

# `files` has a line for each path, with a slash at both ends.
CITES_FOLDER = "instr(char(10) || d.files, char(10) || '/' || ? || '/')"
CITES_ITS_REPOSITORY = "char(10) || d.files GLOB '*' || char(10) || '/[^/~]*'"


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
            areas += self._guests(where(["memory"], 0, filters))
        return [area for area in areas if area.part.size]

    def _guests(self, allowed: Where) -> list[Area]:
        areas = [_neighbouring(neighbour, allowed) for neighbour in self.neighbours]
        if self.has_everywhere and (part := index.everywhere()):
            areas.append(Area(_with_vectors(part), allowed))
        return areas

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
    return Reach(checkouts)


def _neighbouring(neighbour: nesting.Neighbour, allowed: Where) -> Area:
    """The index's form of `Neighbour.shows`."""
    allowed = allowed.also(CITES_ITS_REPOSITORY)
    if neighbour.folder:
        allowed = allowed.also(CITES_FOLDER, neighbour.folder)
    if neighbour.clone:
        allowed = allowed.also("d.clone = ?", neighbour.clone)
    return Area(_part(neighbour.checkout.project), allowed, neighbour.checkout)


def _part(project: Project) -> index.Part:
    return _with_vectors(index.caught_up(project))


def _with_vectors(part: index.Part) -> index.Part:
    if not work.serving.is_set():  # no server may have seen the latest ones
        vectors.build_in(part)
    elif part.size and not part.model:  # a new index
        work.soon(tasks.update_index)
    return part
