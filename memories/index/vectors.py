"""Vectors: built in the background, stored as int8, and scanned in memory."""

import threading
from collections.abc import Collection

import numpy as np
from huey.contrib.djhuey import db_task
from numpy.typing import NDArray

from memories.index import embedding, index_file, indexer
from memories.index.embedding import DIMENSIONS, Vector
from memories.lib import caches, jobs
from memories.models import Project, new_uid

DOCUMENTS_PER_BATCH = 32
INT8_MAX = 127
SCALE = 300  # hardly a component of a unit vector from this model passes 127 / 300
BLOCK = 1024  # vectors read in one query
SCANNED_AT_ONCE = 256
EXACT_SCAN = 4000  # beyond this many vectors, their sign bits choose which to compare in full
SHORTLIST = 1500
SIGN_WORDS = DIMENSIONS // 64  # the 64-bit words that hold a vector's sign bits
SPARE_ROOM = 0.25  # it takes no memory until it is written to
CACHED_PROJECTS = 8
PARTS_PER_PROJECT = 2

Rows = NDArray[np.intp]


class Matrix:
    """A part's vectors, in the order they were stored. Deleted documents stay, and a search filters them out."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.last = 0  # the id of the last vector that was read
        self.size = 0  # the arrays have room for more
        self.documents = np.empty(0, np.int64)
        self.values = np.empty((0, DIMENSIONS), np.int8)
        self.signs = np.empty((SIGN_WORDS, 0), np.uint64)

    def follow(self, part: index_file.Part) -> None:
        """Read the vectors that have been stored since the last call."""
        unread = "FROM vectors WHERE project = ? AND id > ?"
        with self.lock:
            [waiting] = part.db.execute(f"SELECT count(*) {unread}", [part.id, self.last]).fetchone()
            while waiting > 0:
                query = f"SELECT id, document, vector {unread} ORDER BY id LIMIT {BLOCK}"
                rows = part.db.execute(query, [part.id, self.last]).fetchall()
                if not rows:
                    break
                self._reserve(self.size + max(waiting, len(rows)))
                self._append(rows)
                waiting -= len(rows)

    def _append(self, rows: list[tuple[int, int, bytes]]) -> None:
        ids, documents, stored = zip(*rows, strict=True)
        values = np.frombuffer(b"".join(stored), np.int8).reshape(-1, DIMENSIONS)
        signs = np.packbits(values > 0, axis=1).view(np.uint64)
        span = slice(self.size, self.size + len(rows))
        self.documents[span] = documents
        self.values[span] = values
        self.signs[:, span] = signs.T
        self.last = ids[-1]
        self.size = span.stop  # last, since searches read without the lock

    def _reserve(self, size: int) -> None:
        if size <= len(self.documents):
            return
        room = size + int(size * SPARE_ROOM)
        documents = np.empty(room, np.int64)
        values = np.empty((room, DIMENSIONS), np.int8)
        signs = np.empty((SIGN_WORDS, room), np.uint64)
        used = slice(self.size)
        documents[used] = self.documents[used]
        values[used] = self.values[used]
        signs[:, used] = self.signs[:, used]
        self.documents = documents
        self.values = values
        self.signs = signs

    def nearest(self, query: Vector, count: int, among: Collection[int] | None = None) -> list[int]:
        """The documents that are closest to the query, the closest first."""
        size = self.size
        rows: Rows = np.arange(size)
        if among is not None:
            allowed = np.fromiter(among, np.int64)
            rows = rows[np.isin(self.documents[:size], allowed)]
        if len(rows) > EXACT_SCAN:
            rows = self._shortlist(query, rows, size, max(count, SHORTLIST))
        closeness = self._closeness(query, rows)
        if len(rows) > count:
            kept = np.argpartition(closeness, -count)[-count:]
            rows = rows[kept]
            closeness = closeness[kept]
        closest_first = rows[np.argsort(-closeness)]
        return list(self.documents[closest_first].tolist())

    def of(self, documents: Collection[int]) -> dict[int, Vector]:
        """These documents' unit vectors, where they have one."""
        wanted = np.fromiter(documents, np.int64)
        is_wanted = np.isin(self.documents[: self.size], wanted, kind="table")
        rows = np.flatnonzero(is_wanted)
        values = self.values.take(rows, axis=0).astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
        values /= lengths[:, None]
        found = self.documents[rows].tolist()
        return dict(zip(found, values, strict=True))

    def _shortlist(self, query: Vector, rows: Rows, size: int, count: int) -> Rows:
        """The rows whose signs differ least from the query's."""
        if len(rows) <= count:
            return rows
        query_signs = np.packbits(query > 0).view(np.uint64)
        distances = np.zeros(size, np.uint16)
        for words, query_word in zip(self.signs, query_signs, strict=True):
            distances += np.bitwise_count(words[:size] ^ query_word)
        if len(rows) < size:
            distances = distances[rows]
        # Counting the rows at each distance is quicker than a partition.
        rows_within = np.bincount(distances).cumsum()
        greatest = np.searchsorted(rows_within, count)
        return rows[distances <= greatest]

    def _closeness(self, query: Vector, rows: Rows) -> Vector:
        """A few at a time, so that their floats stay in the processor's cache."""
        count = len(rows)
        values = self.values[:count]
        if count != self.size:  # with all rows, no copy is needed
            values = self.values.take(rows, axis=0)
        closeness = np.empty(count, np.float32)
        for start in range(0, count, SCANNED_AT_ONCE):
            span = slice(start, start + SCANNED_AT_ONCE)
            closeness[span] = values[span].astype(np.float32) @ query
        return closeness


@caches.memoize(CACHED_PROJECTS * PARTS_PER_PROJECT)
def _matrix_for(build: str) -> Matrix:
    return Matrix()


def load_matrix(part: index_file.Part) -> Matrix:
    found = _matrix_for(part.build)
    found.follow(part)
    return found


def stored(part: index_file.Part, documents: Collection[int]) -> dict[int, Vector]:
    return load_matrix(part).of(documents)


def needs_embedding(part: index_file.Part) -> bool:
    """Whether some of its documents have no vector from the present model."""
    if not part.size:
        return False
    return bool(part.has_unembedded) or part.model != embedding.model_name()


@index_file.retry_if_damaged
def build_some(project: Project, limit: int = DOCUMENTS_PER_BATCH, history: bool = False) -> int:
    part = indexer.updated_part(project, history=history)
    return embed_batch(part, limit)


def embed_batch(part: index_file.Part, limit: int = DOCUMENTS_PER_BATCH) -> int:
    """Give a vector to the newest documents that lack one. Returns how many."""
    model = embedding.load_model()
    if not model:
        return 0
    if part.model != model.name:
        _start_over(part, model.name)
    query = (
        "SELECT document, raw FROM unembedded JOIN texts USING (document) "
        "WHERE project = ? ORDER BY document DESC LIMIT ?"
    )
    waiting = part.db.execute(query, [part.id, limit]).fetchall()
    built = {}
    for document, raw in waiting:
        built[document] = _packed(model.embed(raw))
    if built:
        _store(part, built)
    return len(built)


def _packed(vector: Vector) -> bytes:
    scaled = (vector * SCALE).round()
    return scaled.clip(-INT8_MAX, INT8_MAX).astype(np.int8).tobytes()


def _store(part: index_file.Part, built: dict[int, bytes]) -> None:
    db = part.db
    with index_file.write_transaction(db):
        for document, vector in built.items():
            deleted = db.execute("DELETE FROM unembedded WHERE document = ?", [document])
            if deleted.rowcount:  # or it has been removed or embedded meanwhile
                db.execute("INSERT INTO vectors VALUES (NULL, ?, ?, ?)", [part.id, document, vector])


def _start_over(part: index_file.Part, model: str) -> None:
    """Drop the vectors of another model."""
    db = part.db
    with index_file.write_transaction(db):
        update = "UPDATE projects SET model = ?1, build = ?2 WHERE id = ?3 AND model != ?1"
        updated = db.execute(update, [model, new_uid(), part.id])
        if updated.rowcount:  # or another process has just done so
            db.execute("INSERT INTO unembedded SELECT document, project FROM vectors WHERE project = ?", [part.id])
            db.execute("DELETE FROM vectors WHERE project = ?", [part.id])
        row = db.execute("SELECT model, build FROM projects WHERE id = ?", [part.id]).fetchone()
        part.model, part.build = row


@index_file.retry_if_damaged
def vector_counts() -> tuple[int, int]:
    """How many documents have a vector, and how many should."""
    db = index_file.connect_to_index()
    [done] = db.execute("SELECT count(*) FROM vectors").fetchone()
    [waiting] = db.execute("SELECT count(*) FROM unembedded").fetchone()
    return done, done + waiting


def embed_all(progress: jobs.Progress = jobs.ignore_progress) -> None:
    """A batch from each part in turn, so that a new memory never waits for a large import."""
    done = 0
    total = 0
    if progress is not jobs.ignore_progress:
        done, total = vector_counts()
    while not jobs.stopping.is_set():
        indexer.index_all_changes()
        built = _build_round()
        done += built
        progress(done, total)
        if not built:
            return


@index_file.retry_if_damaged
def _build_round() -> int:
    model = embedding.load_model()
    if not model:
        return 0
    behind = index_file.parts_where(f"model != ? OR {index_file.HAS_UNEMBEDDED}", model.name)
    return sum(embed_batch(part) for part in behind)


# JOINED: The index's background work.


@db_task()
def update_index() -> None:
    with jobs.hold_lock("vectors", timeout=0) as mine:
        if mine:
            embed_all()


@db_task()
def embed_newest(part_id: int) -> None:
    """Embed one batch of a part that a search found behind. A server then goes on with the rest."""
    with jobs.hold_lock("vectors", timeout=0) as mine:
        if not mine:  # whoever has the lock is embedding already
            return
        part = index_file.part_by_id(part_id)
        if part:
            embed_batch(part)
    jobs.queue_task(update_index)
