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
            distance = np.zeros(size, np.uint16)
            for signs, own in zip(self.signs, np.packbits(query > 0).view(np.uint64), strict=True):
                distance += np.bitwise_count(signs[:size] ^ own)
            rows = rows[np.argpartition(distance[rows].astype(np.int32), SHORTLIST)[:SHORTLIST]]
        best = rows[np.argsort(-(self.values[rows] @ query))[:count]]
        return list(self.documents[best].tolist())


@lru_cache(maxsize=2 * CACHED_PROJECTS)
def _matrix(build: str) -> Matrix:
    return Matrix()


def matrix(part: index.Part) -> Matrix:
    found = _matrix(part.build)
    found.follow(part)
    return found


def stored(part: index.Part, documents: Collection[int]) -> dict[int, Vector]:
    """These documents' unit vectors, where they have one."""
    query = f"SELECT document, vector FROM vectors WHERE document IN ({','.join(map(str, documents))})"
    rows = part.db.execute(query).fetchall()
    values = np.frombuffer(b"".join(row[1] for row in rows), np.int8).reshape(-1, DIMENSIONS).astype(np.float32)
    return dict(zip((row[0] for row in rows), values / np.linalg.norm(values, axis=1, keepdims=True), strict=True))


@index.recovering
def build_some(project: Project, limit: int = BATCH, history: bool = False) -> int:
    """Give the newest documents that lack a vector one. Returns how many."""
    part = index.caught_up(project, history=history)
    if not (model := embedding.model()):
        return 0
    if part.model != model.name:
        _start_over(part, model.name)
    waiting = part.db.execute(
        f"SELECT document, raw FROM unembedded JOIN {part.table} ON {part.table}.rowid = document "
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


@index.recovering
def counts() -> tuple[int, int]:
    """How many documents have a vector, and how many should."""
    done, waiting = (
        index.connect().execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("vectors", "unembedded")
    )
    return done, done + waiting


def build_all(progress: work.Progress = work.silent) -> None:
    """A batch from each project in turn, so that a new memory never waits for a large import."""
    done, total = counts() if progress is not work.silent else (0, 0)
    busy: list[Project] = []
    rounds = 0
    while not work.stopping.is_set():
        looking_everywhere = not busy or rounds % 20 == 0
        projects = Project.objects.all() if looking_everywhere else busy
        built = {project: build_some(project) + build_some(project, history=True) for project in projects}
        busy = [project for project, count in built.items() if count]
        progress(done := done + sum(built.values()), total)
        rounds += 1
        if looking_everywhere and not busy:
            return
