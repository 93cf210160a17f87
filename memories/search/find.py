"""Searching."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain, islice

from memories import freshness, lessons, placing, recall, work
from memories.errors import Refused
from memories.homes import Homes
from memories.kinds import KINDS, Kind
from memories.merging import outlook
from memories.models import Checkout, Memory
from memories.rows import AnyRow
from memories.search import embedding, history_ranking, index, matching, ordering, paging, ranking, reach, words
from memories.search.filters import Filters as Filters
from memories.search.matching import Hit
from memories.search.ordering import GONE_FACTOR as GONE_FACTOR
from memories.search.ordering import RETIRED_FACTOR as RETIRED_FACTOR
from memories.search.ordering import RETIRED_MEMORIES as RETIRED_MEMORIES
from memories.search.ordering import UNMERGED_FACTOR as UNMERGED_FACTOR
from memories.search.ordering import Match, Ordered
from memories.search.paging import PENDING_SHARE as PENDING_SHARE
from memories.search.reach import Reach
from memories.text import printable

MAX_QUERY_CHARS = 50_000
MAX_LIMIT = 100
MAX_OFFSET = 1000
NO_FILTERS = Filters()
QUOTED_UID = re.compile(r"#?([0-9a-f]{8,64})")
MAX_QUOTED = 10
LOADED_AT_ONCE = 10
UNKNOWN_PROJECT = "Pilot knows no project in {folder}. Search from a repository, or from where its sessions ran."
CUT_SHORT = "There are more matches than Pilot looks through. Narrow the query, or add a filter."

Item = Match | Hit  # of the history, only what reaches the page is read


@dataclass
class Results:
    results: list[AnyRow] = field(default_factory=list)
    has_more: bool = False
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    text: str
    scope: str = "all"
    limit: int = 10
    offset: int = 0
    filters: Filters = NO_FILTERS
    freshness: str = ""  # only the memories in this state
    compares_at_home: bool = False  # each memory with the checkout that has its work, and not with the asking one

    def __post_init__(self) -> None:
        if len(self.text) > MAX_QUERY_CHARS:
            raise Refused(f"query: at most {MAX_QUERY_CHARS:,} characters.")
        if not (1 <= self.limit <= MAX_LIMIT and 0 <= self.offset <= MAX_OFFSET):
            raise Refused(f"limit must be from 1 to {MAX_LIMIT}, and offset from 0 to {MAX_OFFSET}.")
        if self.freshness not in ("", *freshness.STATES):
            raise Refused(f"freshness must be one of {', '.join(freshness.STATES)}.")

    @cached_property
    def query(self) -> words.Query:
        return words.parse(printable(self.text))

    def begin(self) -> None:
        """Embedding is a search's longest step, and needs only the text. The sooner it starts, the better."""
        if model := matching.model_for(self.query):
            embedding.begin(model, self.query.text)

    @property
    def kinds(self) -> list[Kind]:
        """Other than the history."""
        return [kind for kind in KINDS.values() if self.scope in ("all", kind.scope) and not kind.secondary]

    @property
    def wants_history(self) -> bool:
        is_asking = bool(self.text.strip()) or replace(self.filters, include_inactive=False) != NO_FILTERS
        return self.scope == "history" or (self.scope == "all" and is_asking)


def search(
    checkout: Checkout,
    text: str,
    *,
    scope: str = "all",
    limit: int = 10,
    offset: int = 0,
    filters: Filters = NO_FILTERS,
) -> Results:
    return answer(Request(text, scope, limit, offset, filters), checkout)


def answer(request: Request, checkout: Checkout | None) -> Results:
    """From a checkout or, with none, across all projects."""
    request.begin()
    seen = reach.of(checkout) if checkout else reach.all_projects()
    if checkout and request.filters.file:
        [path] = placing.spellings([printable(request.filters.file)], checkout)
        request = replace(request, filters=replace(request.filters, file=path))
    notices = _refresh(seen, request.kinds)
    if checkout and not (seen.checkouts or seen.neighbours):
        notices.append(UNKNOWN_PROJECT.format(folder=checkout.path))
    found = _page(request, seen, asker=checkout)
    return replace(found, notices=[*notices, *found.notices])


def _refresh(seen: Reach, kinds: list[Kind]) -> list[str]:
    present = [checkout for checkout in seen.checkouts if checkout.pk]
    notices = [kind.refresh(checkout) for checkout in present for kind in kinds if kind.refresh]
    memory = KINDS["memory"]
    if memory in kinds and memory.refresh:
        notices += [memory.refresh(neighbour.checkout) for neighbour in seen.neighbours]
    return [str(notice) for notice in dict.fromkeys(notices) if notice]


@index.recovering
def _page(request: Request, seen: Reach, asker: Checkout | None) -> Results:
    query = request.query
    names = [kind.name for kind in request.kinds]
    areas = seen.primary(names, request.filters)
    ordered = Ordered(areas, query, request.filters.include_inactive, expected=request.offset + request.limit + 1)
    matches = iter(ordered)
    if "memory" in names and request.filters == NO_FILTERS:
        matches = _with_quoted_first(seen, request.text, matches)
    if request.compares_at_home or not asker:
        matches = _compared_at_home(matches)
    if request.freshness:
        matches = (match for match in matches if match.row["freshness"] == request.freshness)

    leading: Iterator[Item]
    if request.wants_history and not request.freshness:
        past = history_ranking.Ranked(seen.history(request.filters), query)
        leading = paging.interleaved(matches, past.leading(), paging.is_for_history)
    else:  # what is not distilled yet stands in for the memories that it may become
        wants_pending = "memory" in names and not request.freshness
        past = history_ranking.Ranked(seen.pending(request.filters) if wants_pending else [], query, by_meaning=False)
        leading = paging.interleaved(matches, past.rest(), paging.is_for_pending)
    page = paging.stretch(leading, past.rest, request.limit, request.offset)

    is_out_of_reach = page.has_more and request.offset + request.limit > MAX_OFFSET
    is_cut_short = not page.has_more and (ordered.is_cut_short or past.is_cut_short)
    notices = [CUT_SHORT] if is_out_of_reach or is_cut_short else []
    return Results(_rows(page.items, query, asker), page.has_more, notices)


def _with_quoted_first(seen: Reach, text: str, matches: Iterator[Match]) -> Iterator[Match]:
    """A query that is a short uid finds its memory."""
    if not (quoted := QUOTED_UID.fullmatch(text.strip().lower())):
        return matches
    checkouts = {checkout.project_id: checkout for checkout in seen.checkouts}
    named = Memory.objects.filter(uid__range=(quoted[1], f"{quoted[1]}g"))
    hits = []
    for memory in named.order_by("pk")[:MAX_QUOTED]:
        showing = (one.checkout for one in seen.neighbours if one.shows(memory))
        checkout = checkouts.get(memory.project_id) or next(showing, None)
        if not memory.purged and (checkout or memory.everywhere):
            hits.append(Hit(0, "memory", memory.pk, checkout=checkout))
    refs = {hit.ref for hit in hits}
    others = (match for match in matches if match.hit.kind != "memory" or match.hit.ref not in refs)
    return chain(_loaded(hits), others)


def _compared_at_home(matches: Iterator[Match]) -> Iterator[Match]:
    homes_of = cache(Homes)
    for match in matches:
        row, checkout = match.row, match.hit.checkout
        if row["kind"] == "memory" and row["freshness"] and checkout:
            homes = homes_of(checkout.project)
            if len(homes.all) > 1 and (memory := recall.for_rows([row["id"]]).get(row["id"])):
                recall.compare_at_home(row, memory, homes)
        yield match


def _loaded(hits: list[Hit]) -> list[Match]:
    return [Match(hit, row) for hit, row in zip(hits, ordering.load(hits), strict=True) if row]


def _rows(page: list[Item], query: words.Query, asker: Checkout | None) -> list[AnyRow]:
    """On a page, memories and concepts come first."""
    matches = [item for item in page if isinstance(item, Match)]
    matches += _loaded([item for item in page if isinstance(item, Hit)])
    for match in matches:
        home = match.hit.checkout
        if home and not (asker and asker.project_id == home.project_id):
            match.row["from_project"] = home.project.name
            match.row["from_project_id"] = home.project_id
    return ordering.finished(matches, query)


@index.recovering
def hits(
    checkout: Checkout,
    query: words.Query,
    kinds: Collection[str],
    count: int,
    filters: Filters = NO_FILTERS,
) -> list[Hit]:
    """The best document of each of the best rows in a checkout's own project."""
    if kinds and all(KINDS[name].secondary for name in kinds):
        found = history_ranking.pending(checkout, query, count, filters)
    else:
        tiers = ranking.tiers(reach.own(checkout).primary(kinds, filters), query)
        found = list(islice((hit for tier in tiers for hit in tier.hits), count))
    matching.read_texts(found)
    return found


@index.recovering
def ranked_rows(
    checkout: Checkout, text: str, kinds: list[str], count: int, filters: Filters = NO_FILTERS
) -> list[AnyRow]:
    """Of a checkout's own project. With no text, the newest first."""
    query = words.parse(printable(text))
    if kinds and all(KINDS[name].secondary for name in kinds):
        return ordering.finished(_loaded(history_ranking.pending(checkout, query, count, filters)), query)
    ordered = Ordered(reach.own(checkout).primary(kinds, filters), query, filters.include_inactive)
    return ordering.finished(list(islice(ordered, count)), query)


def distinct_memories(checkout: Checkout, query: words.Query, count: int) -> list[Hit]:
    """The best that are current in a checkout's own project, with one for each lesson."""
    return [hit for hit, _ in best_memories(reach.own(checkout), query, count)]


@index.recovering
def best_memories(seen: Reach, query: words.Query, count: int) -> list[tuple[Hit, Memory]]:
    """The best that are current, with one for each lesson. Their files are not looked at."""
    best: list[tuple[Hit, Memory]] = []
    areas = seen.primary(["memory"], NO_FILTERS)
    for tier in ranking.tiers(areas, query) if areas else ():
        for hit, memory in current_memories(tier.hits):
            if not any(lessons.is_same(earlier, memory) for _, earlier in best):
                best.append((hit, memory))
            if len(best) == count:
                return best
    return best


def current_memories(found: list[Hit]) -> Iterator[tuple[Hit, Memory]]:
    """Those that their checkouts have not retired. They are loaded as far as they are asked for."""
    for some in work.batched(found, LOADED_AT_ONCE):
        memories = recall.for_rows([hit.ref for hit in some])
        places = {(ordering.project_of(hit), ordering.root_of(hit)) for hit in some}
        outlooks = {place: outlook.of(*place) for place in places}
        for hit in some:
            seen_from = outlooks[ordering.project_of(hit), ordering.root_of(hit)]
            memory = memories.get(hit.ref)
            if memory and seen_from.status(memory) == Memory.Status.ACTIVE:
                yield hit, memory


# For programs that were written against these names. Pilot itself reads an `Ordered`.

HITS_AT_ONCE, MAX_DEPTH, SPARE = 45, ranking.POOLS[-1], 10
Scored = tuple[float, Hit, AnyRow]


@dataclass
class Candidates:
    checkout: Checkout
    query: words.Query
    kinds: list[str]
    filters: Filters

    def best(self, count: int) -> list[Scored]:
        areas = reach.own(self.checkout).primary(self.kinds, self.filters)
        ordered = Ordered(areas, self.query, self.filters.include_inactive)
        return [(match.hit.score, match.hit, match.row) for match in islice(ordered, count)]
