"""Searches that Pilot makes for itself. Hints and synthesis need memories, and no rows or pages."""

from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import NamedTuple

from memories.branches import visibility
from memories.branches.visibility import Visibility
from memories.index import analyzer, index_file
from memories.lib import jobs
from memories.models import Checkout, Memory
from memories.results import memory_rows
from memories.search import ranking, scopes
from memories.search.parameters import NO_FILTERS, Filters
from memories.search.scopes import Hit, SearchScope, Viewpoint
from memories.versions import duplicates

LOADED_AT_ONCE = 10


class MemoryHit(NamedTuple):
    hit: Hit
    memory: Memory


@index_file.retry_if_damaged
def best_hits(
    checkout: Checkout, query: analyzer.Query, kinds: Collection[str], count: int, filters: Filters
) -> list[Hit]:
    """Return the best memories or concepts in a checkout's own project as the index has them, duplicates included."""
    areas = scopes.project_scope(checkout).updated_areas(kinds, filters)
    hits = chain.from_iterable(tier.hits for tier in ranking.ranked_tiers(areas, query))
    return list(islice(hits, count))


@index_file.retry_if_damaged
def best_current_memories(scope: SearchScope, query: analyzer.Query, count: int) -> list[MemoryHit]:
    """Return the best current memories in a scope, without duplicates. Their freshness is not checked."""
    areas = scope.updated_areas(["memory"], NO_FILTERS)
    if not areas:
        return []
    chosen: dict[duplicates.Wording | int, MemoryHit] = {}
    for tier in ranking.ranked_tiers(areas, query):
        for candidate in current_among(tier.hits):
            memory = candidate.memory
            wording = duplicates.normalize_wording(memory.title, memory.body) if memory.title else memory.pk
            chosen.setdefault(wording, candidate)
            if len(chosen) == count:
                return list(chosen.values())
    return list(chosen.values())


def current_among(hits: list[Hit]) -> Iterator[MemoryHit]:
    """Yield the hits whose memories are current in their checkouts. They are loaded a few at a time, as needed."""
    for batch in jobs.batched(hits, LOADED_AT_ONCE):
        memories = memory_rows.load_for_rows([hit.ref for hit in batch])
        visibilities: dict[Viewpoint, Visibility] = {}
        for hit in batch:
            viewpoint = hit.viewpoint
            if viewpoint not in visibilities:
                visibilities[viewpoint] = visibility.visibility_in(*viewpoint)
            memory = memories.get(hit.ref)
            if memory and visibilities[viewpoint].status(memory) == Memory.Status.ACTIVE:
                yield MemoryHit(hit, memory)
