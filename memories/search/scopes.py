"""Reading documents from the index, as far as a search is allowed to see them."""

import json
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from memories import exclusions, kinds
from memories.index import analyzer, bm25, index_file, indexer, vectors
from memories.index.bm25 import Ids
from memories.lib import jobs
from memories.models import Checkout, Memory, Project
from memories.projects import related_checkouts
from memories.search.parameters import NO_FILTERS, Filters
from memories.store import actions
from memories.text import letters

# JOINED: Which documents a search may return.

ANY_CHECKOUT = 0  # in a document's `checkout`: it can be found from the whole project


@dataclass(frozen=True)
class Condition:
    """A condition on `documents AS d`."""

    sql: str
    values: list[object]
    is_narrow: bool  # it may leave out most documents
    lowest: int = 0  # no document before this one meets it

    def also(self, sql: str, *values: object) -> "Condition":
        all_values = [*self.values, *values]
        return replace(self, sql=f"{self.sql} AND {sql}", values=all_values)


def filter_condition(kinds: list[str], checkout: int, filters: Filters) -> Condition:
    placeholders = ",".join("?" * len(kinds))
    conditions = [f"d.kind IN ({placeholders})", f"d.checkout IN ({ANY_CHECKOUT}, ?)"]
    values: list[object] = [*kinds, checkout]
    if not filters.include_inactive:
        conditions.append("d.active = 1")
    asked = _asked_conditions(filters)
    conditions.extend(asked.keys())
    values.extend(asked.values())
    return Condition(" AND ".join(conditions), values, is_narrow=bool(asked))


def _asked_conditions(filters: Filters) -> dict[str, object]:
    """Each condition's SQL, with its one value."""
    asked: dict[str, object] = {}
    if filters.type:
        asked["d.type = ?"] = filters.type.lower()
    if filters.author:
        asked["instr(d.author, ?)"] = filters.author.lower()
    if filters.exact_author:
        asked["d.author = ?"] = filters.exact_author.lower()
    if filters.agent:
        asked["d.agent = ?"] = filters.agent
    if filters.branch:
        asked["d.branch = ?"] = filters.branch
    if filters.file:
        path = filters.file.strip("/")
        asked["instr(d.files, ?)"] = f"/{path}/"
    if filters.since:
        asked["d.created >= ?"] = filters.since.timestamp()
    if filters.until:
        asked["d.created <= ?"] = filters.until.timestamp()
    return asked


IN_LIST = "IN (SELECT value FROM json_each(?))"
NO_DOCUMENT = 0  # for a hit that the index did not rank
NO_PROJECT = 0
SPARE_SHARE = 0.2  # of a pool, asked for beyond it since some will be retired or deleted
TRIES_BEFORE_A_SCAN = 2
RETRY_FACTOR = 4  # each further try asks for this many times as many
CHECKED_FOR_EACH = 4  # documents with a literal's words, for each that is wanted with the literal itself
FEW = 5  # with fewer documents that have a literal, a thorough search reads on

Viewpoint = tuple[int, Path | None]  # a project's id, and the root of the checkout that it is seen from
Chooser = Callable[[int, Ids | None], list[int]]  # gives that many best documents, of all or of these


@dataclass(slots=True)
class Hit:
    document: int
    kind: str = ""
    ref: int = 0
    raw: str = ""
    bm25: float = 0
    cosine: float | None = None
    score: float = 0
    session: int = 0
    weight: float = 1
    share: float = 0  # of the query's words, with rare ones counting for more
    is_foreign: bool = False  # the model cannot read all of it
    checkout: Checkout | None = None  # the one to compare it with

    @classmethod
    def of_memory(cls, memory_id: int, checkout: Checkout | None) -> "Hit":
        """For a memory that was looked up, and not ranked."""
        return cls(NO_DOCUMENT, "memory", memory_id, checkout=checkout)

    @property
    def viewpoint(self) -> Viewpoint:
        checkout = self.checkout
        if not checkout:
            return NO_PROJECT, None
        if not checkout.pk:  # a stand-in, for a project with no checkout on this machine
            return checkout.project_id, None
        return checkout.project_id, checkout.root


@dataclass(frozen=True)
class Area:
    """What a search may see of one part of the index."""

    part: index_file.Part
    allowed: Condition
    checkout: Checkout | None = None

    def hits(self, documents: Sequence[int]) -> list[Hit]:
        """For those that are allowed, in the same order."""
        if not documents:
            return []
        query = (
            "SELECT d.id, kind, ref, session, weight, is_foreign FROM json_each(?) wanted "
            f"CROSS JOIN documents d ON d.id = wanted.value WHERE {self.allowed.sql}"
        )
        values = [json.dumps(documents), *self.allowed.values]
        rows = self.part.db.execute(query, values).fetchall()
        return [
            Hit(document, kind, ref, session=session, weight=weight, is_foreign=is_foreign, checkout=self.checkout)
            for document, kind, ref, session, weight, is_foreign in rows
        ]

    @cached_property
    def documents(self) -> Ids:
        """All that are allowed. This scans the part."""
        query = f"SELECT group_concat(d.id) FROM documents d WHERE d.project = ? AND {self.allowed.sql}"
        values = [self.part.id, *self.allowed.values]
        [listed] = self.part.db.execute(query, values).fetchone()
        return bm25.parse_numbers(listed)

    def best(self, choose: Chooser, count: int) -> list[Hit]:
        """The best that are allowed. Usually most are, so ranking first and filtering afterwards spares a scan."""
        if not self.allowed.is_narrow:
            asked = count + math.ceil(count * SPARE_SHARE)
            for _ in range(TRIES_BEFORE_A_SCAN):
                chosen = choose(asked, None)
                found = self.hits(chosen)
                is_exhausted = len(chosen) < asked
                if is_exhausted or len(found) >= count:
                    return found[:count]
                asked *= RETRY_FACTOR
        return self.hits(choose(count, self.documents))

    def holding(self, literal: str, count: int, thorough: bool = False) -> set[int]:
        """The newest documents that have a literal letter for letter."""
        phrase = analyzer.fts_phrase(analyzer.indexed_form(literal))
        limit = count * CHECKED_FOR_EACH
        texts = self._newest_with(phrase, "d.id, t.raw", self.allowed, limit)
        found = _with_literal(texts, literal, count)
        may_be_more = len(texts) == limit
        if thorough and may_be_more and len(found) < FEW:
            # The word is common and this spelling of it is not, as with --force.
            spelled_so = self.allowed.also("instr(lower(t.raw), ?)", literal)
            texts = self._newest_with(phrase, "d.id, t.raw", spelled_so, limit)
            found |= _with_literal(texts, literal, count)
        return found

    def citing(self, path: str, count: int) -> list[Hit]:
        """The newest memories that cite a file. Their text has its words, so the word table spares a scan."""
        stored_path = path.strip("/")
        cites = self.allowed.also("instr(d.files, ?)", f"/{stored_path}/\n")
        rows = self._newest_with(analyzer.fts_phrase(path), "d.ref, d.kind", cites, count)
        return [Hit.of_memory(ref, self.checkout) for ref, _ in rows]

    def _newest_with(self, phrase: str, columns: str, allowed: Condition, count: int) -> list[tuple[int, str]]:
        table = self.part.table
        # CROSS JOIN keeps the word table as the outer loop.
        query = (
            f"SELECT {columns} FROM {table} w CROSS JOIN documents d ON d.id = w.rowid "
            "CROSS JOIN texts t ON t.document = d.id "
            f"WHERE {table} MATCH ? AND w.rowid >= ? AND {allowed.sql} ORDER BY w.rowid DESC LIMIT ?"
        )
        values = [phrase, allowed.lowest, *allowed.values, count]
        return self.part.db.execute(query, values).fetchall()

    def newest_times(self, count: int) -> dict[int, float]:
        """When each of the newest documents was created."""
        query = (
            f"SELECT id, created FROM documents d WHERE d.project = ? AND {self.allowed.sql} "
            "ORDER BY created DESC, id DESC LIMIT ?"
        )
        values = [self.part.id, *self.allowed.values, count]
        return dict(self.part.db.execute(query, values))


def _with_literal(texts: list[tuple[int, str]], literal: str, count: int) -> set[int]:
    found = []
    for document, raw in texts:
        if analyzer.has_literal(letters.normalize_text(raw), literal):
            found.append(document)
    return set(found[:count])


def newest_hits(areas: Sequence[Area], count: int) -> list[Hit]:
    created: dict[int, float] = {}
    hits = []
    for area in areas:
        times = area.newest_times(count)
        created |= times
        hits += area.hits(list(times))

    def by_time(hit: Hit) -> tuple[float, int]:
        return created[hit.document], hit.document

    hits.sort(key=by_time, reverse=True)
    return hits[:count]


def read_texts(hits: Collection[Hit]) -> None:
    """Fill in each hit's `raw`."""
    if not hits:
        return
    documents = [hit.document for hit in hits]
    query = f"SELECT document, raw FROM texts WHERE document {IN_LIST}"
    rows = index_file.connect_to_index().execute(query, [json.dumps(documents)])
    texts = dict(rows)
    for hit in hits:
        hit.raw = texts.get(hit.document, "")


# JOINED: What a search can see: from one checkout, or across all of the user's projects.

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
