"""Searching a project."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from math import ceil, prod
from pathlib import Path

from memories import freshness, lessons, recall, tasks, work
from memories.errors import Refused
from memories.merging import outlook
from memories.models import Checkout, Memory
from memories.projects import relative_path
from memories.search import folding, history_ranking, index, ranking, vectors, words
from memories.search.kinds import KINDS
from memories.search.ranking import Filters, Hit
from memories.search.rows import AnyRow
from memories.text import printable

MAX_QUERY_CHARS = 50_000
MAX_LIMIT = 100
MAX_OFFSET = 1000
NO_FILTERS = Filters()
PENDING_SHARE = 4  # a full first page gives about one row in this many to the history
GONE_FACTOR = 0.6
RETIRED_FACTOR = 0.8  # for what is superseded, retracted, deprecated or stale
UNMERGED_FACTOR = 0.8
RETIRED_MEMORIES = (
    Memory.Status.SUPERSEDED,
    Memory.Status.RETRACTED,
)  # a checkout can retire more than the index knows
QUOTED_UID = re.compile(r"#?([0-9a-f]{8,64})")
HITS_AT_ONCE = 45  # the first pool has these at no further cost, in case there are repeats
MAX_DEPTH = 1200
SPARE = 10  # rows beyond the page, to take the place of those that rank lower once they are looked at

Scored = tuple[float, Hit, AnyRow]


@dataclass
class Results:
    results: list[AnyRow] = field(default_factory=list)
    has_more: bool = False
    notices: list[str] = field(default_factory=list)


def search(
    checkout: Checkout,
    text: str,
    *,
    scope: str = "all",
    limit: int = 10,
    offset: int = 0,
    filters: Filters = NO_FILTERS,
) -> Results:
    if len(text) > MAX_QUERY_CHARS:
        raise Refused(f"query: at most {MAX_QUERY_CHARS:,} characters.")
    if not (1 <= limit <= MAX_LIMIT and 0 <= offset <= MAX_OFFSET):
        raise Refused(f"limit must be from 1 to {MAX_LIMIT}, and offset from 0 to {MAX_OFFSET}.")
    if filters.file:
        filters = replace(filters, file=relative_path(printable(filters.file), checkout.root))
    kinds = [kind for kind in KINDS.values() if scope in ("all", kind.scope) and not kind.secondary]
    notices = [str(notice) for kind in kinds if kind.refresh and checkout.pk and (notice := kind.refresh(checkout))]

    end = offset + limit
    rows = ranked_rows(checkout, text, [kind.name for kind in kinds], end + 1, filters)
    if "memory" in [kind.name for kind in kinds] and filters == NO_FILTERS:
        rows = _with_quoted_first(checkout, text, rows)
    query = words.parse(printable(text))
    is_asking = bool(text.strip()) or replace(filters, include_inactive=False) != NO_FILTERS
    first: list[Hit] = []
    later: list[Hit] = []
    room = limit // PENDING_SHARE
    if scope == "history" or (scope == "all" and is_asking):
        found = history_ranking.everything(checkout, query, end + 1, filters, limit)
        first, later = history_ranking.spread(found)
        room = min(ceil(limit / PENDING_SHARE), limit - 1)
    elif scope != "knowledge":  # what is not distilled yet stands in for the memories that it may become
        first = history_ranking.pending(checkout, query, end + 1, filters)

    # Meaning fills a page for almost any query, so the first page keeps its last rows for the history.
    leading = rows[: limit - min(room, len(first))]
    shown = first[: limit - len(leading)]
    rest = sorted([*first[len(shown) :], *later], key=lambda hit: hit.score, reverse=True)
    first_page: list[AnyRow | Hit] = [*leading, *shown]
    following: list[AnyRow | Hit] = [*rows[len(leading) :], *rest]
    page = first_page[offset:] + following[max(offset - limit, 0) : offset]
    return Results(_loaded(checkout, query, page), len(following) > offset, notices)


def _with_quoted_first(checkout: Checkout, text: str, rows: list[AnyRow]) -> list[AnyRow]:
    """A query that is a short uid finds its memory."""
    if not (quoted := QUOTED_UID.fullmatch(text.strip().lower())):
        return rows
    matches = Memory.objects.filter(project=checkout.project.pk, uid__range=(quoted[1], f"{quoted[1]}g"))
    first = recall.short_rows([memory for memory in matches[:SPARE] if not memory.purged], checkout.root)
    return [*first, *(row for row in rows if all(row["id"] != one["id"] for one in first))]


def _loaded(checkout: Checkout, query: words.Query, page: list[AnyRow | Hit]) -> list[AnyRow]:
    """Of the history, only what reached the page is read."""
    found = history_ranking.with_text(checkout, [one for one in page if isinstance(one, Hit)])
    rows = {hit.document: _with_snippet(row, hit, query) for _, hit, row in _scored(found, None)}
    filled = (rows.get(one.document) if isinstance(one, Hit) else one for one in page)
    return [row for row in filled if row]


@index.recovering
def hits(
    checkout: Checkout,
    query: words.Query,
    kinds: Collection[str],
    count: int,
    filters: Filters = NO_FILTERS,
) -> list[Hit]:
    """The best document of each of the best rows."""
    if not (kinds and checkout.project.pk):
        return []
    if all(KINDS[name].secondary for name in kinds):
        return history_ranking.with_text(checkout, history_ranking.pending(checkout, query, count, filters))
    if not work.serving.is_set():
        vectors.build_some(checkout.project)  # no server may have seen the latest ones
    part = index.caught_up(checkout.project)
    if not part.model:  # a new index
        work.soon(tasks.update_index)
    names = [name for name in kinds if part.has(name)]
    if not names:
        return []
    allowed = ranking.where(names, checkout.pk or 0, filters)
    if not query.text.strip():
        return ranking.with_text(part, ranking.newest(part, allowed, count))
    best: dict[tuple[str, int], Hit] = {}
    # Scores depend on the pool, so a deeper one only adds to the end. That keeps pages from overlapping.
    for depth, pool in enumerate(ranking.POOLS):
        ranked = ranking.rank(part, query, allowed, pool, by_meaning=True)
        for hit in ranked:
            hit.score = (hit.score + 0.01) / 1000**depth
            best.setdefault((hit.kind, hit.ref), hit)
        if len(best) >= count or len(ranked) < pool:
            break
    return ranking.with_text(part, list(best.values())[:count])


def ranked_rows(
    checkout: Checkout, text: str, kinds: list[str], count: int, filters: Filters = NO_FILTERS
) -> list[AnyRow]:
    """With no text, the newest first."""
    query = words.parse(printable(text))
    candidates, depth = Candidates(checkout, query, kinds, filters), count
    while True:
        scored = candidates.best(depth)
        current = [row for _, _, row in scored if filters.include_inactive or row["status"] not in RETIRED_MEMORIES]
        rows = folding.fold(current)
        if len(rows) >= count or len(scored) < depth or depth >= MAX_DEPTH:
            break
        depth = _deeper(depth, found=len(rows), wanted=count)
    folding.name_others(rows[:count], checkout.project_id, checkout.root)
    hit_of = {id(row): hit for _, hit, row in scored}
    return [_with_snippet(row, hit_of[id(row)], query) for row in rows[:count]]


def _deeper(depth: int, found: int, wanted: int) -> int:
    """Repeats have taken places, and will go on doing so at about this rate."""
    return depth * wanted // max(found, 1) + SPARE


@dataclass
class Candidates:
    """A query's rows, loaded as far as they are asked for."""

    checkout: Checkout
    query: words.Query
    kinds: list[str]
    filters: Filters
    found: list[Hit] = field(default_factory=list)
    asked: int = 0  # how many hits
    scored: list[Scored] = field(default_factory=list)
    loaded: int = 0

    def best(self, count: int) -> list[Scored]:
        if count + SPARE > self.asked:
            self.asked = max(count + SPARE, HITS_AT_ONCE)
            self.found = hits(self.checkout, self.query, self.kinds, self.asked, self.filters)
        self._load(count)
        if len(self.scored) < count or any(score < hit.score for score, hit, _ in self.scored):
            self._load(count + SPARE)
        ranked = sorted(self.scored, key=lambda entry: entry[0], reverse=True)
        return (_unmerged_after_rivals(ranked) if self.query.text.strip() else ranked)[:count]

    def _load(self, count: int) -> None:
        root = self.checkout.root if self.checkout.pk else None
        self.scored += _scored(self.found[self.loaded : count], root)
        self.loaded = max(self.loaded, count)


def _unmerged_after_rivals(ranked: list[Scored]) -> list[Scored]:
    """A decision from work that this checkout lacks comes just after the one that it would replace."""
    places = {row["id"]: place for place, (_, _, row) in enumerate(ranked)}

    def place_of(entry: Scored) -> tuple[int, bool]:
        row = entry[2]
        rivals = row["disagrees_with"] if row["kind"] == "memory" and row["unmerged"] else []
        return max(places.get(one, 0) for one in [row["id"], *rivals]), bool(rivals)

    return sorted(ranked, key=place_of)


def distinct_memories(checkout: Checkout, query: words.Query, count: int) -> list[Hit]:
    """The best that are current in this checkout, with one for each lesson."""
    seen_from, depth = outlook.of(checkout.project.pk, checkout.root), count
    while True:
        found = {hit.ref: hit for hit in hits(checkout, query, ["memory"], depth)}
        memories = Memory.objects.only(*recall.ROW_FIELDS).in_bulk(found)
        leaders = lessons.distinct(seen_from.current(memories[ref] for ref in found if ref in memories))
        if len(leaders) >= count or len(found) < depth or depth >= MAX_DEPTH:
            return [found[memory.pk] for memory in leaders[:count]]
        depth = _deeper(depth, found=len(leaders), wanted=count)


def _with_snippet(row: AnyRow, hit: Hit, query: words.Query) -> AnyRow:
    row["snippet"] = words.snippet(row["snippet"] or hit.raw.partition("\n")[2], query)
    return row


def _scored(found: list[Hit], root: Path | None) -> list[Scored]:
    kinds = {hit.kind for hit in found}
    loaded = {kind: KINDS[kind].rows([hit.ref for hit in found if hit.kind == kind], root) for kind in kinds}
    return [(hit.score * _factor(row), hit, row) for hit in found if (row := loaded[hit.kind].get(hit.ref))]


def _factor(row: AnyRow) -> float:
    retired = row["status"] in ("superseded", "retracted", "deprecated") or row.get("stale")
    factors = [
        GONE_FACTOR if row["freshness"] == freshness.GONE else 1,
        RETIRED_FACTOR if retired else 1,
        UNMERGED_FACTOR if row.get("unmerged") else 1,
    ]
    return prod(factors)
