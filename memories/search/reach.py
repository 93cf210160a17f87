"""What a search can see: from one checkout, or across all of the user's projects."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from memories import exclusions, kinds
from memories.index import index_file, indexer, vectors
from memories.lib import jobs
from memories.models import Checkout, Memory, Project
from memories.projects import related_checkouts
from memories.search.areas import IN_LIST, Area, Hit
from memories.search.filters import ANY_CHECKOUT, NO_FILTERS, Filters, filter_condition
from memories.store import actions

# `files` has a line for each path, with a slash at both ends.
CITES_FOLDER = "instr(char(10) || d.files, char(10) || '/' || ? || '/')"
CITES_ITS_REPOSITORY = "char(10) || d.files GLOB '*' || char(10) || '/[^/~]*'"
IN_NONE_OF_THESE_PARTS = (
    "NOT EXISTS (SELECT 1 FROM documents twin "
    f"WHERE twin.project {IN_LIST} AND twin.kind = d.kind AND twin.ref = d.ref)"
)


@dataclass(frozen=True)
class SearchScope:
    checkouts: Sequence[Checkout]  # one for each project that is seen whole
    neighbours: Sequence[related_checkouts.NestedCheckout] = ()
    has_everywhere: bool = False

    @property
    def has_projects(self) -> bool:
        return bool(self.checkouts or self.neighbours)

    def primary(self, names: Collection[str], filters: Filters) -> list[Area]:
        """The areas with memories and concepts."""
        if not names:
            return []
        areas = []
        for checkout in self.checkouts:
            allowed = filter_condition(list(names), checkout.pk or ANY_CHECKOUT, filters)
            areas.append(Area(_primary_part(checkout.project), allowed, checkout))
        if "memory" in names:
            areas += self._of_other_projects(filters, own_areas=areas)
        return [area for area in areas if area.part.size]

    def _of_other_projects(self, filters: Filters, own_areas: list[Area]) -> list[Area]:
        areas = [_neighbouring(neighbour, filters) for neighbour in self.neighbours]
        if not self.has_everywhere:
            return areas
        part = indexer.updated_everywhere_part()
        if part:
            # In the project that it was said in, such a memory is found as one of its own, with its freshness.
            own_parts = [area.part.id for area in own_areas]
            allowed = filter_condition(["memory"], ANY_CHECKOUT, filters)
            allowed = allowed.also(IN_NONE_OF_THESE_PARTS, json.dumps(own_parts))
            areas.append(Area(_with_vectors(part), allowed))
        return areas

    def citing(self, path: str, count: int) -> list[Hit]:
        """The newest memories of each project that cite a file of the asking checkout."""
        if not path:
            return []
        hits = []
        for area in SearchScope(self.checkouts).primary(["memory"], NO_FILTERS):
            hits += area.citing(path, count)
        for neighbour in self.neighbours:
            their_path = neighbour.spelling(path)
            if their_path:
                hits += _neighbouring(neighbour, NO_FILTERS).citing(their_path, count)
        return hits

    def checkout_showing(self, memory: Memory) -> Checkout | None:
        """The checkout through which a memory is seen, if any is."""
        for checkout in self.checkouts:
            if checkout.project_id == memory.project_id:
                return checkout
        for neighbour in self.neighbours:
            if neighbour.shows(memory):
                return neighbour.checkout
        return None

    def history(self, filters: Filters) -> list[Area]:
        """The areas with all evidence."""
        filters = replace(filters, include_inactive=True)
        allowed = filter_condition(kinds.kind_names(secondary=True), ANY_CHECKOUT, filters)
        areas = []
        for checkout in self.checkouts:
            part = indexer.updated_part(checkout.project, history=True)
            if part.size:
                areas.append(Area(part, allowed, checkout))
        if not all(area.part.model for area in areas):  # a new index
            jobs.queue_task(vectors.update_index)
        return areas

    def pending(self, filters: Filters) -> list[Area]:
        """The areas with the evidence that waits for a provider."""
        filters = replace(filters, include_inactive=False)
        allowed = filter_condition(kinds.kind_names(secondary=True), ANY_CHECKOUT, filters)
        areas = []
        for checkout in self.checkouts:
            part = indexer.updated_part(checkout.project, history=True)
            first = part.first_active()
            if first:
                from_first = replace(allowed, lowest=first, is_narrow=True)
                areas.append(Area(part, from_first, checkout))
        return areas


def project_scope(checkout: Checkout) -> SearchScope:
    """Its project alone."""
    if not checkout.project.pk:  # a folder that is no project
        return SearchScope([])
    return SearchScope([checkout])


def checkout_scope(checkout: Checkout) -> SearchScope:
    """What an agent in this checkout sees."""
    return SearchScope(
        project_scope(checkout).checkouts, related_checkouts.nested_checkouts(checkout), has_everywhere=True
    )


def all_projects_scope() -> SearchScope:
    """For the user only. A project that is kept out stays out."""
    checkouts = []
    for project in Project.objects.prefetch_related("checkouts").order_by("pk"):
        checkout = _checkout_to_search(project)
        if checkout:
            checkouts.append(checkout)
    return SearchScope(checkouts, has_everywhere=True)


def _checkout_to_search(project: Project) -> Checkout | None:
    known = sorted(project.checkouts.all(), key=attrgetter("pk"))
    for checkout in known:
        if checkout.is_present():
            return checkout
    if any(exclusions.exclusion_for(checkout.root) for checkout in known):
        return None
    return actions.placeholder_checkout(project)


def _neighbouring(neighbour: related_checkouts.NestedCheckout, filters: Filters) -> Area:
    """The memories that `Neighbour.shows`, as a condition on the index."""
    filters = replace(filters, file=neighbour.spelling(filters.file))
    allowed = filter_condition(["memory"], ANY_CHECKOUT, filters).also(CITES_ITS_REPOSITORY)
    if neighbour.folder:
        allowed = allowed.also(CITES_FOLDER, neighbour.folder)
    if neighbour.clone:
        allowed = allowed.also("d.clone = ?", neighbour.clone)
    checkout = neighbour.checkout
    return Area(_primary_part(checkout.project), allowed, checkout)


def _primary_part(project: Project) -> index_file.Part:
    return _with_vectors(indexer.updated_part(project))


def _with_vectors(part: index_file.Part) -> index_file.Part:
    if not vectors.needs_embedding(part):
        return part
    is_done = jobs.queue_or_run(vectors.embed_newest, part.id)
    if is_done:
        return index_file.part_by_id(part.id) or part
    return part
