"""Vectors: built in the background, stored as int8, and scanned in memory."""

import threading
from collections.abc import Collection
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from memories import work
from memories.models import Project, new_uid
from memories.search import embedding, index
from memories.search.embedding import DIMENSIONS, Vector

BATCH = 32
SCALE = 300  # hardly a component of a unit vector from this model passes 127 / 300
BLOCK = 1024
SCANNED_AT_ONCE = 256
EXACT_SCAN = 4000  # beyond this many vectors, their sign bits choose which to compare in full
SHORTLIST = 1500
CACHED_PROJECTS = 8  # each has two parts


class Matrix:
    """A project's vectors, in the order they were stored. Deleted documents stay until a query filters them out."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.last = self.size = 0
        self.documents = np.empty(0, np.int64)
        self.values = np.empty((0, DIMENSIONS), np.int8)
        self.signs = np.empty((DIMENSIONS // 64, 0), np.uint64)

    def follow(self, part: index.Part) -> None:
        select = "FROM vectors WHERE project = ? AND id > ?"
        with self.lock:
            waiting = part.db.execute(f"SELECT count(*) {select}", [part.id, self.last]).fetchone()[0]
            while waiting > 0:
                query = f"SELECT id, document, vector {select} ORDER BY id LIMIT {BLOCK}"
                if not (rows := part.db.execute(query, [part.id, self.last]).fetchall()):
                    break
                self._reserve(self.size + max(waiting, len(rows)))
                values = np.frombuffer(b"".join(row[2] for row in rows), np.int8).reshape(-1, DIMENSIONS)
                span = slice(self.size, self.size + len(rows))
                self.documents[span], self.values[span] = [row[1] for row in rows], values
                self.signs[:, span] = np.packbits(values > 0, axis=1).view(np.uint64).T
                self.last, self.size, waiting = rows[-1][0], span.stop, waiting - len(rows)

    def _reserve(self, size: int) -> None:
        if size > len(self.documents):
            room = size + size // 4  # it takes no memory until it is written to
            documents, values = np.empty(room, np.int64), np.empty((room, DIMENSIONS), np.int8)
            signs = np.empty((len(self.signs), room), np.uint64)
            used = slice(self.size)
            documents[used], values[used], signs[:, used] = self.documents[used], self.values[used], self.signs[:, used]
            self.documents, self.values, self.signs = documents, values, signs

    def nearest(self, query: Vector, count: int, among: Collection[int] | None = None) -> list[int]:
        size = self.size
        rows: NDArray[np.intp] = np.arange(size)
        if among is not None:
            rows = rows[np.isin(self.documents[:size], np.fromiter(among, np.int64))]
        if len(rows) > EXACT_SCAN:
            rows = self._shortlist(query, rows, size, max(count, SHORTLIST))
        closeness = self._closeness(query, rows)
        if len(rows) > count:
            kept = np.argpartition(closeness, -count)[-count:]
            rows, closeness = rows[kept], closeness[kept]
        return list(self.documents[rows[np.argsort(-closeness)]].tolist())

    def of(self, documents: Collection[int]) -> dict[int, Vector]:
        """These documents' unit vectors, where they have one."""
        wanted = np.fromiter(documents, np.int64)
        rows = np.flatnonzero(np.isin(self.documents[: self.size], wanted, kind="table"))
        values = self.values.take(rows, axis=0).astype(np.float32)
        values /= np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]
        return dict(zip(self.documents[rows].tolist(), values, strict=True))

    def _shortlist(self, query: Vector, rows: NDArray[np.intp], size: int, count: int) -> NDArray[np.intp]:
        """Those whose signs differ least from the query's."""
        if len(rows) <= count:
            return rows
        distance = np.zeros(size, np.uint16)
        for signs, own in zip(self.signs, np.packbits(query > 0).view(np.uint64), strict=True):
            distance += np.bitwise_count(signs[:size] ^ own)
        if len(rows) < size:
            distance = distance[rows]
        greatest = np.searchsorted(np.bincount(distance).cumsum(), count)  # quicker than a partition
        return rows[distance <= greatest]

    def _closeness(self, query: Vector, rows: NDArray[np.intp]) -> Vector:
        """A few at a time, so that their floats stay in the processor's cache."""
        is_all = len(rows) == self.size
        values = self.values[: len(rows)] if is_all else self.values.take(rows, axis=0)
        closeness = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), SCANNED_AT_ONCE):
            span = slice(start, start + SCANNED_AT_ONCE)
            closeness[span] = values[span].astype(np.float32) @ query
        return closeness


@lru_cache(maxsize=2 * CACHED_PROJECTS)
def _matrix(build: str) -> Matrix:
    return Matrix()


def matrix(part: index.Part) -> Matrix:
    found = _matrix(part.build)
    found.follow(part)
    return found


def stored(part: index.Part, documents: Collection[int]) -> dict[int, Vector]:
    return matrix(part).of(documents)


def is_behind(part: index.Part) -> bool:
    """Whether some of its documents have no vector from the present model."""
    if not part.size:
        return False
    return part.has_unembedded or part.model != embedding.model_name()


@index.recovering
def build_some(project: Project, limit: int = BATCH, history: bool = False) -> int:
    """Give the newest documents that lack a vector one. Returns how many."""
    return build_in(index.caught_up(project, history=history), limit)


def build_in(part: index.Part, limit: int = BATCH) -> int:
    if not (model := embedding.model()):
        return 0
    if part.model != model.name:
        _start_over(part, model.name)
    waiting = part.db.execute(
        "SELECT document, raw FROM unembedded JOIN texts USING (document) "
        "WHERE project = ? ORDER BY document DESC LIMIT ?",
        [part.id, limit],
    ).fetchall()
    built = [
        (document, (model.embed(raw) * SCALE).round().clip(-127, 127).astype(np.int8)) for document, raw in waiting
    ]
    if built:
        with index.writing(part.db):
            for document, vector in built:
                if part.db.execute("DELETE FROM unembedded WHERE document = ?", [document]).rowcount:
                    part.db.execute("INSERT INTO vectors VALUES (NULL, ?, ?, ?)", [part.id, document, vector.tobytes()])
    return len(built)


def _start_over(part: index.Part, model: str) -> None:
    with index.writing(part.db):
        update = "UPDATE projects SET model = ?1, build = ?2 WHERE id = ?3 AND model != ?1"
        if part.db.execute(update, [model, new_uid(), part.id]).rowcount:
            part.db.execute("INSERT INTO unembedded SELECT document, project FROM vectors WHERE project = ?", [part.id])
            part.db.execute("DELETE FROM vectors WHERE project = ?", [part.id])
        part.model, part.build = part.db.execute("SELECT model, build FROM projects WHERE id = ?", [part.id]).fetchone()


@index.recovering
def counts() -> tuple[int, int]:
    """How many documents have a vector, and how many should."""
    done, waiting = (
        index.connect().execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("vectors", "unembedded")
    )
    return done, done + waiting


def build_all(progress: work.Progress = work.silent) -> None:
    """A batch from each part in turn, so that a new memory never waits for a large import."""
    done, total = counts() if progress is not work.silent else (0, 0)
    while not work.stopping.is_set():
        index.update_all()
        built = _build_round()
        done += built
        progress(done, total)
        if not built:
            return


@index.recovering
def _build_round() -> int:
    if not (model := embedding.model()):
        return 0
    is_due = "model != ? OR EXISTS (SELECT 1 FROM unembedded WHERE project = +projects.id)"
    return sum(build_in(part) for part in index.parts_where(is_due, model.name))
