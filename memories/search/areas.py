"""Reading documents from the index, as far as a search is allowed to see them."""

import json
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from memories.index import analyzer, bm25, index_file
from memories.index.bm25 import Ids
from memories.models import Checkout
from memories.search.filters import Condition
from memories.text import letters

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
