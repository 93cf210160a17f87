"""Matching memories that are still current, as models. Hints and synthesis need these, and no rows."""

from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import NamedTuple

from memories.branches import visibility
from memories.branches.visibility import Visibility
from memories.index import analyzer, index_file
from memories.kinds import KINDS
from memories.lib import jobs
from memories.models import Checkout, Memory
from memories.results import memory_rows
from memories.schemas import AnyRow
from memories.search import history_ranking, pagination, ranking, scopes
from memories.search.pagination import OrderedMatches
from memories.search.parameters import NO_FILTERS, Filters
from memories.search.scopes import Hit, SearchScope, Viewpoint, read_texts
from memories.text.strings import printable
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


@index_file.retry_if_damaged
def best_hits(
    checkout: Checkout,
    query: analyzer.Query,
    kinds: Collection[str],
    count: int,
    filters: Filters = NO_FILTERS,
) -> list[Hit]:
    """The best document of each of the best rows in a checkout's own project."""
    if _is_only_history(kinds):
        found = history_ranking.best_pending_evidence(checkout, query, count, filters)
    else:
        areas = scopes.project_scope(checkout).primary(kinds, filters)
        ranked = chain.from_iterable(tier.hits for tier in ranking.ranked_tiers(areas, query))
        found = list(islice(ranked, count))
    read_texts(found)
    return found


@index_file.retry_if_damaged
def best_rows(
    checkout: Checkout, text: str, kinds: list[str], count: int, filters: Filters = NO_FILTERS
) -> list[AnyRow]:
    """The best rows in a checkout's own project. With no text, the newest."""
    query = analyzer.parse_query(printable(text))
    if _is_only_history(kinds):
        pending = history_ranking.best_pending_evidence(checkout, query, count, filters)
        matches = pagination.load_matches(pending)
    else:
        areas = scopes.project_scope(checkout).primary(kinds, filters)
        ordered = OrderedMatches(areas, query, filters.include_inactive)
        matches = list(islice(ordered, count))
    return pagination.finish_rows(matches, query)


def _is_only_history(kinds: Collection[str]) -> bool:
    if not kinds:
        return False
    return all(KINDS[name].secondary for name in kinds)


def distinct_memories(checkout: Checkout, query: analyzer.Query, count: int) -> list[Hit]:
    """The best that are current in a checkout's own project, with one for each lesson."""
    best = best_current_memories(scopes.project_scope(checkout), query, count)
    return [found.hit for found in best]
