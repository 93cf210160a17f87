"""Matching memories that are still current, as models. Hints and synthesis need these, and no rows."""

from collections.abc import Iterator
from typing import NamedTuple

from memories.branches import visibility
from memories.branches.visibility import Visibility
from memories.index import analyzer, index_file
from memories.lib import jobs
from memories.models import Memory
from memories.results import memory_rows
from memories.search import ranking
from memories.search.areas import Hit, Viewpoint
from memories.search.filters import NO_FILTERS
from memories.search.reach import SearchScope
from memories.versions import duplicates

LOADED_AT_ONCE = 10


class MemoryHit(NamedTuple):
    hit: Hit
    memory: Memory


@index_file.retry_if_damaged
def best_current_memories(seen: SearchScope, query: analyzer.Query, count: int) -> list[MemoryHit]:
    """One for each lesson. Their freshness is not checked."""
    areas = seen.primary(["memory"], NO_FILTERS)
    if not areas:
        return []
    chosen: list[MemoryHit] = []
    for tier in ranking.ranked_tiers(areas, query):
        for found in current_among(tier.hits):
            if not _repeats_any(found.memory, chosen):
                chosen.append(found)
            if len(chosen) == count:
                return chosen
    return chosen


def _repeats_any(memory: Memory, chosen: list[MemoryHit]) -> bool:
    return any(duplicates.is_copy(earlier.memory, memory) for earlier in chosen)


def current_among(hits: list[Hit]) -> Iterator[MemoryHit]:
    """Those that their checkouts have not retired. They are loaded a few at a time, as they are read."""
    for batch in jobs.batched(hits, LOADED_AT_ONCE):
        memories = memory_rows.load_for_rows([hit.ref for hit in batch])
        outlooks: dict[Viewpoint, Visibility] = {}
        for hit in batch:
            viewpoint = hit.viewpoint
            if viewpoint not in outlooks:
                outlooks[viewpoint] = visibility.visibility_in(*viewpoint)
            memory = memories.get(hit.ref)
            if memory and outlooks[viewpoint].status(memory) == Memory.Status.ACTIVE:
                yield MemoryHit(hit, memory)
