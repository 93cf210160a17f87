"""Choosing and scoring documents, by words and by meaning."""

import math
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from memories.search import embedding, index, vectors, words

POOLS = (50, 300, 1200)  # candidates from each of words and meaning; more only when those give too few rows
TITLE_WEIGHT = 3.0
MEANING_WEIGHT = 0.7
CENTRING = 0.5
MIN_SPREAD = 0.1  # so that a trifling difference between two candidates is not scaled up to decide
LITERAL_BONUS = 0.15
DECISIVE_BONUS = 2
FEW = 5
MAX_POSTINGS = 3000  # BM25 is computed for about this many documents; the rarest terms choose which
MIN_COSINE = 0.2  # for a document that shares no word with the query
MIN_COSINE_ALONE = 0.3  # when no document does
PRIOR_SIZE = 100  # added to a project's size, or a word in one of two memories would count as common
CACHED_COUNTS = 50_000


@dataclass(frozen=True)
class Filters:
    type: str = ""
    author: str = ""
    agent: str = ""
    file: str = ""
    since: datetime | None = None
    until: datetime | None = None
    include_inactive: bool = False
    branch: str = ""


@dataclass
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


@dataclass(frozen=True)
class Where:
    """A condition on `documents AS d`."""

    sql: str
    values: list[object]
    is_narrow: bool
    lowest: int = 0  # no document before this one meets it, which lets FTS5 skip them


def where(kinds: list[str], checkout: int, filters: Filters) -> Where:
    conditions = {
        "d.type = ?": filters.type.lower(),
        "instr(d.author, ?)": filters.author.lower(),
        "d.agent = ?": filters.agent,
        "d.branch = ?": filters.branch,
        "instr(d.files, ?)": f"/{filters.file.strip('/')}/" if filters.file else "",
        "d.created >= ?": filters.since.timestamp() if filters.since else "",
        "d.created <= ?": filters.until.timestamp() if filters.until else "",
    }
    given = {sql: value for sql, value in conditions.items() if value != ""}
    always = [f"d.kind IN ({','.join('?' * len(kinds))})", "d.checkout IN (0, ?)", "d.active >= ?"]
    values: list[object] = [*kinds, checkout, not filters.include_inactive, *given.values()]
    return Where(" AND ".join([*always, *given]), values, bool(given))


@dataclass
class Candidates:
    hits: list[Hit]
    literals: list[set[int]]  # the documents that have each
    query_vector: embedding.Vector | None = None
    vectors: dict[int, embedding.Vector] = field(default_factory=dict)
    floor: float = math.inf  # the cosine that it takes without a word in common

    def matches(self) -> list[Hit]:
        exact = set().union(*self.literals)
        return [hit for hit in self.hits if hit.bm25 or hit.document in exact or (hit.cosine or 0) >= self.floor]


def candidates(part: index.Part, query: words.Query, allowed: Where, pool: int, by_meaning: bool) -> Candidates:
    """The best by words, the nearest in meaning, and those that have a literal."""
    model = embedding.model() if by_meaning and query.is_latin and part.model else None
    model = model if model and model.name == part.model else None
    vector = model.embed(query.text) if model else None
    near = _nearest(part, vector, allowed, pool) if vector is not None else []
    literals = [holding(part, one, allowed, pool, thorough=query.is_exact) for one in query.literals]
    exact = set().union(*literals)
    scores = _bm25(part, query, allowed, pool, [*near, *exact])

    also = {*near, *exact}
    hits = filled(part, [Hit(document, bm25=scores.get(document, 0)) for document in {*near, *exact, *scores}])
    hits.sort(key=lambda hit: hit.bm25 * hit.weight, reverse=True)
    beyond_the_pool = [hit for hit in hits[pool:] if hit.document in also]
    found = Candidates(hits[:pool] + beyond_the_pool, literals, vector)
    if model and vector is not None:
        found.vectors = vectors.stored(part, [hit.document for hit in found.hits])
        for hit in found.hits:
            hit.cosine = float(found.vectors[hit.document] @ vector) if hit.document in found.vectors else None
        if scores:
            found.floor = MIN_COSINE
        elif model.knows(query.text):
            found.floor = MIN_COSINE_ALONE
    return found


def rank(part: index.Part, query: words.Query, allowed: Where, pool: int, by_meaning: bool) -> list[Hit]:
    """The candidates, best first."""
    found = candidates(part, query, allowed, pool, by_meaning)
    fuse(found, MEANING_WEIGHT, CENTRING)
    add_literals(found, query)
    return sorted(found.matches(), key=lambda hit: (hit.score, hit.document), reverse=True)


def fuse(found: Candidates, meaning_weight: float, centring: float) -> None:
    closeness = {} if found.query_vector is None else _closeness(found.query_vector, found.vectors, centring)
    best = max((hit.bm25 for hit in found.hits), default=0) or 1
    for hit in found.hits:
        by_words = hit.bm25 / best
        # Without a vector, a document is taken to be as close in meaning as it is in words.
        by_meaning = closeness.get(hit.document, by_words)
        hit.score = meaning_weight * by_meaning + (1 - meaning_weight) * by_words


def add_literals(found: Candidates, query: words.Query) -> None:
    """In a long query a literal counts for more the rarer it is. In a short one it decides."""
    for hit in found.hits:
        for documents in found.literals:
            if hit.document in documents:
                hit.score += DECISIVE_BONUS if query.is_exact else LITERAL_BONUS / len(documents) ** 0.5


def newest(part: index.Part, allowed: Where, count: int) -> list[Hit]:
    query = f"SELECT d.id FROM documents d WHERE d.project = ? AND {allowed.sql} ORDER BY created DESC, id DESC LIMIT ?"
    return filled(part, [Hit(row[0]) for row in part.db.execute(query, [part.id, *allowed.values, count])])


def _closeness(query: embedding.Vector, candidates: dict[int, embedding.Vector], centring: float) -> dict[int, float]:
    """From 0 to 1. What all the candidates have in common cannot tell them apart, so part of it is taken out first."""
    if not candidates:
        return {}
    values = np.array(list(candidates.values()))
    common = values.mean(axis=0) * centring
    cosines = (values - common) @ (query - common) / np.linalg.norm(values - common, axis=1)
    scaled = 1 - (cosines.max() - cosines) / max(np.ptp(cosines), MIN_SPREAD)
    return dict(zip(candidates, scaled.tolist(), strict=True))


def _nearest(part: index.Part, vector: embedding.Vector, allowed: Where, pool: int) -> list[int]:
    matrix = vectors.matrix(part)
    select = f"SELECT d.id FROM documents d WHERE {allowed.sql}"
    if not allowed.is_narrow:
        near = matrix.nearest(vector, pool * 3)
        kept = {row[0] for row in part.db.execute(f"{select} AND d.id IN ({_list(near)})", allowed.values)}
        if len(kept) >= pool or len(near) < pool * 3:
            return [document for document in near if document in kept][:pool]
    among = [row[0] for row in part.db.execute(f"{select} AND d.project = ?", [*allowed.values, part.id])]
    return matrix.nearest(vector, pool, among)


def _matching(part: index.Part, columns: str, allowed: Where, extra: str = "1") -> str:
    # CROSS JOIN keeps the word table as the outer loop.
    return (
        f"SELECT {columns} FROM {part.table} w CROSS JOIN documents d ON d.id = w.rowid "
        f"WHERE {part.table} MATCH ? AND w.rowid >= {allowed.lowest} AND {extra} AND {allowed.sql}"
    )


def holding(part: index.Part, literal: str, allowed: Where, pool: int, thorough: bool = False) -> set[int]:
    """The newest documents that have a literal letter for letter."""
    phrase = words.phrase(literal[:7] if words.HASH.fullmatch(literal) else literal)

    def look(condition: str, *values: str) -> tuple[set[int], bool]:
        query = _matching(part, "w.rowid, w.raw", allowed, condition) + " ORDER BY w.rowid DESC LIMIT ?"
        rows = part.db.execute(query, [phrase, *values, *allowed.values, pool * 4]).fetchall()
        found = [document for document, raw in rows if words.holds(words.flatten(raw), literal)]
        return set(found[:pool]), len(rows) == pool * 4

    found, there_are_more = look("1")
    if thorough and there_are_more and len(found) < FEW:  # the word is common and its spelling is not, as in --force
        found |= look("instr(lower(w.raw), ?)", literal)[0]
    return found


def citing(part: index.Part, path: str, allowed: Where, count: int) -> list[int]:
    """The newest rows that cite a file. Its words are in their text, which spares a pass over every document."""
    query = _matching(part, "d.ref", allowed, "instr(d.files, ?)") + " ORDER BY w.rowid DESC LIMIT ?"
    values = [words.phrase(path), f"/{path.strip('/')}/\n", *allowed.values, count]
    return [ref for (ref,) in part.db.execute(query, values)]


def _bm25(part: index.Part, query: words.Query, allowed: Where, pool: int, also: list[int]) -> dict[int, float]:
    if not query.terms:
        return {}
    counts = {term: _count(part, term) for term in query.terms}
    columns = f"w.rowid, -bm25({part.table}, {TITLE_WEIGHT}, 1.0) AS score"
    everything = " OR ".join(query.terms)

    chosen = "1"
    if sum(counts.values()) > MAX_POSTINGS and not allowed.is_narrow:
        rare: list[str] = []
        for term in sorted(counts, key=counts.__getitem__):
            if (budget := sum(counts[one] for one in rare)) and budget + counts[term] > MAX_POSTINGS:
                break
            rare.append(term)
        select = _matching(part, "w.rowid", allowed) + f" ORDER BY w.rowid DESC LIMIT {MAX_POSTINGS}"
        selected = [row[0] for row in part.db.execute(select, [" OR ".join(rare), *allowed.values])]
        if len(selected) >= min(pool, part.size) or also:
            chosen = f"+w.rowid IN ({_list([*selected, *also])})"  # + stops FTS5 from running the query once per id
    order = f" ORDER BY w.rowid IN ({_list(also)}) DESC, score * d.weight DESC LIMIT {pool + len(also)}"
    rows = part.db.execute(_matching(part, columns, allowed, chosen) + order, [everything, *allowed.values])
    return dict(rows.fetchall())


def coverage(part: index.Part, query: words.Query, documents: list[int]) -> list[float]:
    """The share of the query's words that each document has, with rare words counting for more."""
    weights = {term: math.log((part.size + PRIOR_SIZE) / (_count(part, term) + 1)) for term in query.terms if documents}
    found = dict.fromkeys(documents, 0.0)
    select = f"SELECT rowid FROM {part.table} WHERE {part.table} MATCH ? AND rowid IN ({_list(documents)})"
    for term, weight in weights.items():
        for (document,) in part.db.execute(select, [term]):
            found[document] += weight
    return [found[document] / (sum(weights.values()) or 1) for document in documents]


_counts: dict[tuple[str, int, str], int] = {}


def _count(part: index.Part, term: str) -> int:
    """How many documents have a term. In a large project it may be a few hundred documents out of date."""
    key = (part.build, part.cursor if part.size < 2000 else -(part.size // 500), term)
    if (count := _counts.get(key)) is None:
        if len(_counts) > CACHED_COUNTS:
            _counts.clear()
        query = f"SELECT count(*) FROM {part.table} WHERE {part.table} MATCH ?"
        count = _counts[key] = part.db.execute(query, [term]).fetchone()[0]
    return int(count)


def filled(part: index.Part, hits: list[Hit]) -> list[Hit]:
    query = (
        f"SELECT id, kind, ref, session, weight FROM documents WHERE id IN ({_list([hit.document for hit in hits])})"
    )
    rows = {row[0]: row[1:] for row in part.db.execute(query)}
    for hit in hits:
        hit.kind, hit.ref, hit.session, hit.weight = rows.get(hit.document, ("", 0, 0, 0))
    return [hit for hit in hits if hit.kind]


def with_text(part: index.Part, hits: list[Hit]) -> list[Hit]:
    query = f"SELECT rowid, raw FROM {part.table} WHERE rowid IN ({_list([hit.document for hit in hits])})"
    texts = dict(part.db.execute(query).fetchall())
    for hit in hits:
        hit.raw = texts.get(hit.document, "")
    return hits


def _list(documents: list[int]) -> str:
    return ",".join(map(str, documents))
