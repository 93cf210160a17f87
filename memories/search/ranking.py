"""Choosing and scoring documents, by words and by meaning."""

from dataclasses import dataclass
from datetime import datetime
from math import log

import numpy as np

from memories.search import embedding, index, vectors, words

POOLS = (50, 300, 1200)  # candidates from each of words and meaning; more only when those give too few rows
TITLE_WEIGHT = 3.0
MEANING_WEIGHT = 0.7
CENTRING = 0.5
MIN_SPREAD = 0.1  # so that a trifling difference between two candidates is not scaled up to decide
LITERAL_BONUS = 0.15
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


@dataclass
class Hit:
    document: int
    kind: str = ""
    ref: int = 0
    raw: str = ""
    bm25: float = 0
    cosine: float | None = None
    score: float = 0


@dataclass(frozen=True)
class Where:
    """A condition on `documents AS d`."""

    sql: str
    values: list[object]
    is_narrow: bool


def where(kinds: list[str], checkout: int, filters: Filters) -> Where:
    conditions = {
        "d.type = ?": filters.type.lower(),
        "instr(d.author, ?)": filters.author.lower(),
        "d.agent = ?": filters.agent,
        "instr(d.files, ?)": f"/{filters.file.strip('/')}/" if filters.file else "",
        "d.created >= ?": filters.since.timestamp() if filters.since else "",
        "d.created <= ?": filters.until.timestamp() if filters.until else "",
    }
    given = {sql: value for sql, value in conditions.items() if value != ""}
    always = [f"d.kind IN ({','.join('?' * len(kinds))})", "d.checkout IN (0, ?)", "d.active >= ?"]
    values: list[object] = [*kinds, checkout, not filters.include_inactive, *given.values()]
    return Where(" AND ".join([*always, *given]), values, bool(given))


def rank(part: index.Part, query: words.Query, allowed: Where, pool: int, by_meaning: bool) -> list[Hit]:
    """The candidates, best first."""
    model = embedding.model() if by_meaning and query.is_latin and part.model else None
    model = model if model and model.name == part.model else None
    vector = model.embed(query.text) if model else None
    near = _nearest(part, vector, allowed, pool) if vector is not None else []
    literal = {one: _holding(part, one, allowed, pool) for one in query.literals}
    exact = {document for found in literal.values() for document in found}
    scores = _bm25(part, query, allowed, pool, [*near, *exact])
    by_words = sorted(scores, key=scores.__getitem__, reverse=True)[:pool]

    hits = [Hit(document, bm25=scores.get(document, 0)) for document in {*near, *exact, *by_words}]
    if model and vector is not None:
        known = vectors.stored(part, [hit.document for hit in hits])
        for hit in hits:
            hit.cosine = float(known[hit.document] @ vector) if hit.document in known else None
        floor = MIN_COSINE if scores else MIN_COSINE_ALONE if model.knows(query.text) else 2
        _fuse(hits, _closeness(vector, known))
        hits = [hit for hit in hits if hit.bm25 or hit.document in exact or (hit.cosine or 0) >= floor]
    else:
        _fuse(hits, {})

    for hit in hits:
        for found in literal.values():
            if hit.document in found:
                # In a long query a literal counts for more the rarer it is. In a short one it decides.
                hit.score += 2 if query.is_exact else LITERAL_BONUS / len(found) ** 0.5
    hits.sort(key=lambda hit: (hit.score, hit.document), reverse=True)
    return _filled(part, hits)


def newest(part: index.Part, allowed: Where, count: int) -> list[Hit]:
    query = f"SELECT d.id FROM documents d WHERE d.project = ? AND {allowed.sql} ORDER BY created DESC, id DESC LIMIT ?"
    return _filled(part, [Hit(row[0]) for row in part.db.execute(query, [part.id, *allowed.values, count])])


def _closeness(query: embedding.Vector, candidates: dict[int, embedding.Vector]) -> dict[int, float]:
    """From 0 to 1. What all the candidates have in common cannot tell them apart, so part of it is taken out first."""
    if not candidates:
        return {}
    values = np.array(list(candidates.values()))
    common = values.mean(axis=0) * CENTRING
    cosines = (values - common) @ (query - common) / np.linalg.norm(values - common, axis=1)
    scaled = 1 - (cosines.max() - cosines) / max(np.ptp(cosines), MIN_SPREAD)
    return dict(zip(candidates, scaled.tolist(), strict=True))


def _fuse(hits: list[Hit], closeness: dict[int, float]) -> None:
    best = max((hit.bm25 for hit in hits), default=0) or 1
    for hit in hits:
        by_words = hit.bm25 / best
        # Until its vector is built, a document is taken to be as close in meaning as it is in words.
        by_meaning = closeness.get(hit.document, by_words)
        hit.score = MEANING_WEIGHT * by_meaning + (1 - MEANING_WEIGHT) * by_words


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
        f"WHERE {part.table} MATCH ? AND {extra} AND {allowed.sql}"
    )


def _holding(part: index.Part, literal: str, allowed: Where, pool: int) -> set[int]:
    """The newest documents that have a literal letter for letter."""
    phrase = words.phrase(literal[:7] if words.HASH.fullmatch(literal) else literal)
    query = _matching(part, "w.rowid, w.raw", allowed) + " ORDER BY w.rowid DESC LIMIT ?"
    found: set[int] = set()
    for document, raw in part.db.execute(query, [phrase, *allowed.values, pool * 4]).fetchall():
        if len(found) < pool and words.holds(words.flatten(raw), literal):
            found.add(document)
    return found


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
    order = f" ORDER BY w.rowid IN ({_list(also)}) DESC, score DESC LIMIT {pool + len(also)}"
    rows = part.db.execute(_matching(part, columns, allowed, chosen) + order, [everything, *allowed.values])
    return dict(rows.fetchall())


def coverage(part: index.Part, query: words.Query, documents: list[int]) -> list[float]:
    """The share of the query's words that each document has, with rare words counting for more."""
    weights = {term: log((part.size + PRIOR_SIZE) / (_count(part, term) + 1)) for term in query.terms if documents}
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


def _filled(part: index.Part, hits: list[Hit]) -> list[Hit]:
    query = f"SELECT id, kind, ref FROM documents WHERE id IN ({_list([hit.document for hit in hits])})"
    rows = {row[0]: row[1:] for row in part.db.execute(query)}
    for hit in hits:
        hit.kind, hit.ref = rows.get(hit.document, ("", 0))
    return [hit for hit in hits if hit.kind]


def with_text(part: index.Part, hits: list[Hit]) -> list[Hit]:
    query = f"SELECT rowid, raw FROM {part.table} WHERE rowid IN ({_list([hit.document for hit in hits])})"
    texts = dict(part.db.execute(query).fetchall())
    for hit in hits:
        hit.raw = texts.get(hit.document, "")
    return hits


def _list(documents: list[int]) -> str:
    return ",".join(map(str, documents))
