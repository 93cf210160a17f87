"""What a search may see, and reading that from the index.

A `SearchScope` names the projects. It gives a list of areas: parts of the index, each with a condition on its
documents. Every document that a search finds is read through an `Area`, as a `Hit`.
"""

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
from memories.index.index_file import IN_LIST
from memories.lib import jobs
from memories.models import Checkout, Memory
from memories.projects import listing, related_checkouts
from memories.projects.related_checkouts import NestedCheckout
from memories.search.parameters import NO_FILTERS, Condition, Filters, filter_condition
from memories.store import actions
from memories.text import letters

NO_DOCUMENT = 0  # for a hit that the index did not rank
NO_PROJECT = 0
SPARE_SHARE = 0.2  # ask for this share more documents than are wanted, since some will be retired or deleted
TRIES_BEFORE_A_SCAN = 2
RETRY_FACTOR = 4  # each further try asks for this many times as many
CHECKED_PER_LITERAL_MATCH = 4  # documents with a literal's words that are read, for each match that is wanted
FEW_LITERAL_MATCHES = 5  # with fewer, a thorough search reads on

ID_AND_TEXT = "d.id, unpack_text(t.packed)"
# `files` has a line for each path, with a slash at both ends.
CITES_FOLDER = "instr(char(10) || d.files, char(10) || '/' || ? || '/')"
CITES_ITS_REPOSITORY = "char(10) || d.files GLOB '*' || char(10) || '/[^/~]*'"
IN_NONE_OF_THESE_PARTS = (
    "NOT EXISTS (SELECT 1 FROM documents twin "
    f"WHERE twin.project {IN_LIST} AND twin.kind = d.kind AND twin.ref = d.ref)"
)

Viewpoint = tuple[int, Path | None]  # a project's id, and the root of the checkout that it is seen from
Chooser = Callable[[int, Ids | None], list[int]]  # returns that many best documents, of all or of the given ones


@dataclass(slots=True)
class Hit:
    """A document that a search found, with the scores that ranking gives it."""

    document: int
    kind: str = ""
    ref: int = 0  # the id of its row
    session: int = 0
    weight: float = 1
    is_foreign: bool = False  # it has text in a script that the model cannot read
    checkout: Checkout | None = None  # the checkout through which it is seen
    bm25: float = 0
    word_share: float = 0  # how much of the query's words it has, with rare ones counting for more
    cosine: float | None = None
    score: float = 0

    @classmethod
    def for_memory(cls, memory_id: int, checkout: Checkout | None) -> "Hit":
        """Make a hit for a memory that was looked up, and not ranked."""
        return cls(NO_DOCUMENT, "memory", memory_id, checkout=checkout)

    @property
    def viewpoint(self) -> Viewpoint:
        checkout = self.checkout
        if not checkout:
            return NO_PROJECT, None
        if not checkout.pk:  # a placeholder, for a project with no checkout on this machine
            return checkout.project_id, None
        return checkout.project_id, checkout.root


@dataclass(frozen=True)
class Area:
    """The documents of one part of the index that a search is allowed to see."""

    part: index_file.Part
    allowed: Condition
    checkout: Checkout | None = None

    def hits_for(self, documents: Sequence[int]) -> list[Hit]:
        """Return a hit for each of these documents that is allowed, in the same order."""
        if not documents:
            return []
        query = (
            "SELECT d.id, kind, ref, session, weight, is_foreign FROM json_each(?) wanted "
            f"CROSS JOIN documents d ON d.id = wanted.value WHERE {self.allowed.sql}"
        )
        rows = self.part.db.execute(query, [json.dumps(documents), *self.allowed.values]).fetchall()
        return [
            Hit(document, kind, ref, session, weight, is_foreign, self.checkout)
            for document, kind, ref, session, weight, is_foreign in rows
        ]

    def best_hits(self, choose: Chooser, count: int) -> list[Hit]:
        """Return the best allowed documents. Usually most are allowed, so filtering after ranking spares a scan."""
        if not self.allowed.is_narrow:
            asked_count = count + math.ceil(count * SPARE_SHARE)
            for _ in range(TRIES_BEFORE_A_SCAN):
                documents = choose(asked_count, None)
                hits = self.hits_for(documents)
                is_exhausted = len(documents) < asked_count
                if is_exhausted or len(hits) >= count:
                    return hits[:count]
                asked_count *= RETRY_FACTOR
        return self.hits_for(choose(count, self._allowed_documents))

    @cached_property
    def _allowed_documents(self) -> Ids:
        query = f"SELECT group_concat(d.id) FROM documents d WHERE d.project = ? AND {self.allowed.sql}"
        [listed] = self.part.db.execute(query, [self.part.id, *self.allowed.values]).fetchone()
        return bm25.parse_numbers(listed)

    def documents_with_literal(self, literal: str, count: int, thorough: bool = False) -> set[int]:
        """Return the newest documents that have a literal letter for letter."""
        phrase = analyzer.fts_phrase(analyzer.indexed_form(literal))
        limit = count * CHECKED_PER_LITERAL_MATCH

        def matching(texts: list[tuple[int, str]]) -> list[int]:
            return [document for document, raw in texts if analyzer.has_literal(letters.normalize_text(raw), literal)]

        texts = self._newest_with_phrase(phrase, ID_AND_TEXT, self.allowed, limit)
        documents = set(matching(texts)[:count])
        may_be_more = len(texts) == limit
        if thorough and may_be_more and len(documents) < FEW_LITERAL_MATCHES:
            # The word is common and this spelling of it is not, as with --force.
            has_spelling = self.allowed.also("instr(lower(unpack_text(t.packed)), ?)", literal)
            texts = self._newest_with_phrase(phrase, ID_AND_TEXT, has_spelling, limit)
            documents.update(matching(texts)[:count])
        return documents

    def refs_with_words(self, query: analyzer.Query, count: int) -> list[int]:
        """Return the ids of the newest rows that have every word of a query. Similar meaning does not count."""
        terms = []
        for word in query.words:
            forms = [analyzer.fts_phrase(word)]
            if word in query.starts:
                forms += [f"{forms[0]}*", *map(analyzer.fts_phrase, bm25.terms_shorter_than(word))]
            terms.append(f"({' OR '.join(forms)})")
        terms += map(analyzer.fts_phrase, query.literals if not query.starts else ())
        rows = self._newest_with_phrase(" AND ".join(terms), "d.ref, d.kind", self.allowed, count) if terms else []
        return [ref for ref, _ in rows]

    def memories_citing(self, path: str, count: int, is_whole: bool) -> list[Hit]:
        return [Hit.for_memory(ref, self.checkout) for ref in self.refs_citing(path, count, is_whole)]

    def refs_citing(self, path: str, count: int, is_whole: bool) -> list[int]:
        """Return the ids of the newest rows that cite a file. Their text has its words, which spares a scan."""
        line = f"\n/{path}/\n" if is_whole else f"/{path.strip('/')}/\n"
        cites_file = self.allowed.also("instr(char(10) || d.files, ?)", line)
        rows = self._newest_with_phrase(analyzer.fts_phrase(path), "d.ref, d.kind", cites_file, count)
        return [ref for ref, _ in rows]

    def _newest_with_phrase(self, phrase: str, columns: str, allowed: Condition, count: int) -> list[tuple[int, str]]:
        table = self.part.words_table
        # CROSS JOIN keeps the word table as the outer loop.
        query = (
            f"SELECT {columns} FROM {table} w CROSS JOIN documents d ON d.id = w.rowid "
            "CROSS JOIN texts t ON t.document = d.id "
            f"WHERE {table} MATCH ? AND w.rowid >= ? AND {allowed.sql} ORDER BY w.rowid DESC LIMIT ?"
        )
        return self.part.db.execute(query, [phrase, allowed.first_document, *allowed.values, count]).fetchall()


@dataclass(frozen=True)
class SearchScope:
    """The projects that a search may see."""

    checkouts: Sequence[Checkout]  # one for each project that is seen whole
    nested: Sequence[NestedCheckout] = ()  # projects inside or around the asking one; only some memories are seen
    has_everywhere: bool = False  # it includes the memories that are valid in all projects

    @property
    def has_projects(self) -> bool:
        return bool(self.checkouts or self.nested)

    def updated_areas(self, kind_names: Collection[str], filters: Filters) -> list[Area]:
        """Index the changed memories and concepts, and return their areas. Nested projects give only memories."""
        if not kind_names:
            return []
        areas = []
        for checkout in self.checkouts:
            allowed = filter_condition(list(kind_names), filters, checkout.pk or kinds.ANY_CHECKOUT)
            part = vectors.with_newest_embedded(indexer.updated_part(checkout.project))
            areas.append(Area(part, allowed, checkout))
        own_part_ids = [area.part.id for area in areas]

        if "memory" in kind_names:
            areas += [_nested_area(nested, filters) for nested in self.nested]
            if self.has_everywhere and (everywhere := indexer.updated_everywhere_part()):
                # In the project that it was said in, such a memory is found as one of its own, with its freshness.
                allowed = filter_condition(["memory"], filters).also(IN_NONE_OF_THESE_PARTS, json.dumps(own_part_ids))
                areas.append(Area(vectors.with_newest_embedded(everywhere), allowed))
        return [area for area in areas if area.part.size]

    def updated_history_areas(self, filters: Filters) -> list[Area]:
        """Index the changed evidence, and return the areas with all of it."""
        allowed = filter_condition(kinds.kind_names(history=True), replace(filters, include_inactive=True))
        areas = []
        for checkout in self.checkouts:
            part = indexer.updated_part(checkout.project, history=True)
            if part.size:
                areas.append(Area(part, allowed, checkout))
        if not all(area.part.model for area in areas):  # a new index, which has no vectors yet
            jobs.queue_task(vectors.update_index)
        return areas

    def updated_pending_areas(self, filters: Filters) -> list[Area]:
        """Index the changed evidence, and return the areas with what waits to be distilled, which is marked active."""
        allowed = filter_condition(kinds.kind_names(history=True), replace(filters, include_inactive=False))
        areas = []
        for checkout in self.checkouts:
            part = indexer.updated_part(checkout.project, history=True)
            if first_document := part.first_active_document():
                areas.append(Area(part, replace(allowed, first_document=first_document, is_narrow=True), checkout))
        return areas

    def memories_citing(self, path: str, count: int, is_whole: bool = False) -> list[Hit]:
        """Return the newest memories of each project that cite a file of the asking checkout.

        Unless the path `is_whole`, it may be only the end of one, as people name files.
        """
        if not path:
            return []
        hits = []
        for area in SearchScope(self.checkouts).updated_areas(["memory"], NO_FILTERS):
            hits += area.memories_citing(path, count, is_whole)
        for nested in self.nested:
            nested_path = nested.translate_path(path)
            is_outside_it = is_whole and nested.path_in_asker and nested_path == path
            if nested_path and not is_outside_it:
                hits += _nested_area(nested, NO_FILTERS).memories_citing(nested_path, count, is_whole)
        return hits

    def checkout_showing(self, memory: Memory) -> Checkout | None:
        """Return the checkout through which a memory is seen, if there is one."""
        for checkout in self.checkouts:
            if checkout.project_id == memory.project_id:
                return checkout
        for nested in self.nested:
            if nested.shows(memory):
                return nested.checkout
        return None


def project_scope(checkout: Checkout) -> SearchScope:
    """Return the scope with only the checkout's own project. It is empty for a folder that is no project."""
    return SearchScope([checkout] if checkout.project.pk else [])


def checkout_scope(checkout: Checkout) -> SearchScope:
    """Return what an agent in a checkout sees: its project, nested ones, and what is valid everywhere."""
    nested = related_checkouts.nested_checkouts(checkout)
    return SearchScope(project_scope(checkout).checkouts, nested, has_everywhere=True)


def all_projects_scope() -> SearchScope:
    """Return the scope with every project that is not excluded. It is for the user, and never for an agent."""
    checkouts = []
    for project in listing.listed_projects().prefetch_related("checkouts").order_by("pk"):
        stored = sorted(project.checkouts.all(), key=attrgetter("pk"))
        first_present = next((checkout for checkout in stored if checkout.is_present()), None)
        if first_present:
            checkouts.append(first_present)
        elif not any(exclusions.exclusion_for(checkout.root) for checkout in stored):
            checkouts.append(actions.placeholder_checkout(project))
    return SearchScope(checkouts, has_everywhere=True)


def _nested_area(nested: NestedCheckout, filters: Filters) -> Area:
    """Return the area with a nested project's visible memories. Its condition must match `NestedCheckout.shows`."""
    filters = replace(filters, file=nested.translate_path(filters.file))
    allowed = filter_condition(["memory"], filters).also(CITES_ITS_REPOSITORY)
    if nested.folder:
        allowed = allowed.also(CITES_FOLDER, nested.folder)
    if nested.clone:
        allowed = allowed.also("d.clone = ?", nested.clone)
    part = vectors.with_newest_embedded(indexer.updated_part(nested.checkout.project))
    return Area(part, allowed, nested.checkout)


def newest_hits(areas: Sequence[Area], count: int) -> list[Hit]:
    """Return the newest documents over all areas, the newest first."""
    created: dict[int, float] = {}
    hits = []
    for area in areas:
        query = (
            f"SELECT id, created FROM documents d WHERE d.project = ? AND {area.allowed.sql} "
            "ORDER BY created DESC, id DESC LIMIT ?"
        )
        times = dict(area.part.db.execute(query, [area.part.id, *area.allowed.values, count]))
        created |= times
        hits += area.hits_for(list(times))
    hits.sort(key=lambda hit: (created[hit.document], hit.document), reverse=True)
    return hits[:count]
