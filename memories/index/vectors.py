"""The documents' vectors: built in the background, stored as int8, and scanned in memory.

In a large project, the vectors' sign bits first choose which of them are compared in full.
"""

import threading
from collections.abc import Collection

import numpy as np
from huey.contrib.djhuey import db_task
from numpy.typing import NDArray

from memories.index import embedding, index_file, indexer
from memories.index.embedding import DIMENSIONS, Vector
from memories.index.index_file import Part
from memories.kinds import KINDS
from memories.lib import caches, jobs
from memories.models import new_uid

DOCUMENTS_PER_BATCH = 32
INT8_MAX = 127
SCALE = 300  # hardly a component of a unit vector from this model passes 127 / 300
VECTORS_PER_READ = 1024
SCANNED_AT_ONCE = 256
EXACT_SCAN = 4000  # beyond this many vectors, their sign bits choose which to compare in full
SHORTLIST = 1500
CLOSE_SHORTLIST = 200  # enough when only near-duplicates are wanted
SIGN_WORDS = DIMENSIONS // 64  # the 64-bit words that hold a vector's sign bits
SPARE_ROOM = 0.25  # of a matrix, to grow into; it takes no memory until it is written to
CACHED_PROJECTS = 8
PARTS_PER_PROJECT = 2

Rows = NDArray[np.intp]


class Matrix:
    """A part's vectors, in the order they were stored. Deleted documents stay, and a search filters them out."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.last_id = 0  # of the vectors that have been read
        self.size = 0  # the arrays have room for more
        self.documents = np.empty(0, np.int64)
        self.values = np.empty((0, DIMENSIONS), np.int8)
        self.signs = np.empty((SIGN_WORDS, 0), np.uint64)

    def read_new(self, part: Part) -> None:
        """Read the vectors that have been stored since the last call."""
        unread = "FROM vectors WHERE project = ? AND id > ?"
        with self.lock:
            [waiting] = part.db.execute(f"SELECT count(*) {unread}", [part.id, self.last_id]).fetchone()
            while waiting > 0:
                query = f"SELECT id, document, vector {unread} ORDER BY id LIMIT {VECTORS_PER_READ}"
                rows = part.db.execute(query, [part.id, self.last_id]).fetchall()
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
        self.last_id = ids[-1]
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

    def nearest_documents(self, query: Vector, count: int, among: Collection[int] | None) -> list[int]:
        """Return the documents that are closest to the query, the closest first."""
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

    def documents_within(self, query: Vector, min_cosine: float, count: int) -> list[int]:
        """Return the few documents that are very close to the query, the closest first. Their sign bits find them."""
        size = self.size
        rows = self._shortlist(query, np.arange(size), size, max(count, CLOSE_SHORTLIST))
        cosines = self._closeness(query, rows) / SCALE
        closest_first = np.argsort(-cosines)[:count]
        close = closest_first[cosines[closest_first] >= min_cosine]
        return list(self.documents[rows[close]].tolist())

    def unit_vectors(self, documents: Collection[int]) -> dict[int, Vector]:
        """Return the vector of each of these documents that has one, scaled to a length of 1."""
        wanted = np.fromiter(documents, np.int64)
        is_wanted = np.isin(self.documents[: self.size], wanted, kind="table")
        rows = np.flatnonzero(is_wanted)
        values = self.values.take(rows, axis=0).astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
        values /= lengths[:, None]
        return dict(zip(self.documents[rows].tolist(), values, strict=True))

    def _shortlist(self, query: Vector, rows: Rows, size: int, count: int) -> Rows:
        """Return about `count` rows: those whose sign bits differ least from the query's."""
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
        """Return each row's dot product with the query. A few go at a time, to stay in the processor's cache."""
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


def load_matrix(part: Part) -> Matrix:
    """Return a part's cached matrix, with the vectors that have been stored since the last call."""
    matrix = _matrix_for(part.build)
    matrix.read_new(part)
    return matrix


def stored_vector(part: Part, document: int) -> Vector | None:
    row = part.db.execute("SELECT vector FROM vectors WHERE document = ?", [document]).fetchone()
    if not row:
        return None
    values = np.frombuffer(row[0], np.int8).astype(np.float32)
    vector: Vector = values / np.linalg.norm(values)
    return vector


def with_newest_embedded(part: Part) -> Part:
    """Start to embed the documents that lack a vector from the present model, and return the part as it then is.

    A command embeds one batch at once. The server only queues that, and searches with the vectors that it has.
    """
    is_behind = part.size and (part.has_unembedded or part.model != embedding.model_name())
    if is_behind and jobs.queue_or_run(embed_newest, part.id):
        return index_file.part_by_id(part.id) or part
    return part


@db_task()
def embed_newest(part_id: int) -> None:
    """Embed one batch of a part that a search found behind. A server then goes on with the rest."""
    with jobs.hold_lock("vectors", timeout=0) as has_lock:
        if not has_lock:  # whoever has it is embedding already
            return
        if part := index_file.part_by_id(part_id):
            _embed_batch(part, is_urgent=True)
    jobs.queue_task(update_index)


@db_task()
def update_index() -> None:
    """Index and embed everything that has changed, unless another thread or process is doing so."""
    with jobs.hold_lock("vectors", timeout=0) as has_lock:
        if has_lock:
            embed_all()


def embed_all(progress: jobs.Progress = jobs.ignore_progress) -> None:
    """Index and embed everything. It takes a batch from each part in turn, so a new memory waits for no import."""
    done = 0
    total = 0
    if progress is not jobs.ignore_progress:
        done, total = vector_counts()
    while not jobs.stopping.is_set():
        indexer.index_all_changes()
        count = _embed_batch_of_each_part()
        done += count
        progress(done, total)
        if not count:
            return


@index_file.retry_if_damaged
def vector_counts() -> tuple[int, int]:
    """Return how many documents have a vector, and how many should."""
    db = index_file.connect_to_index()
    [done] = db.execute("SELECT count(*) FROM vectors").fetchone()
    [waiting] = db.execute("SELECT count(*) FROM unembedded").fetchone()
    return done, done + waiting


@index_file.retry_if_damaged
def _embed_batch_of_each_part() -> int:
    model = embedding.load_model()
    if not model:
        return 0
    parts = index_file.parts_where(f"model != ? OR {index_file.HAS_UNEMBEDDED}", model.name)
    return sum(_embed_batch(part) for part in parts)


def _embed_batch(part: Part, is_urgent: bool = False) -> int:
    """Give a vector to the newest documents that lack one, and return how many there were."""
    model = embedding.load_model()
    if not model:
        return 0
    embed = model.embed if is_urgent else model.embed_at_low_priority
    if part.model != model.name:
        _switch_model(part, model.name)
    db = part.db
    query = (
        "SELECT document, kind, type, unpack_text(packed) FROM unembedded u JOIN texts USING (document) "
        "JOIN documents d ON d.id = document WHERE u.project = ? ORDER BY u.created DESC, document DESC LIMIT ?"
    )
    packed = {}
    for document, kind, type_name, text in db.execute(query, [part.id, DOCUMENTS_PER_BATCH]).fetchall():
        if abridge := KINDS[kind].abridge:
            text = abridge(text, type_name)
        scaled = (embed(text) * SCALE).round()
        packed[document] = scaled.clip(-INT8_MAX, INT8_MAX).astype(np.int8).tobytes()
    if not packed:
        return 0
    with index_file.write_transaction(db):
        for document, vector in packed.items():
            deleted = db.execute("DELETE FROM unembedded WHERE document = ?", [document])
            if deleted.rowcount:  # or it has been removed or embedded meanwhile
                db.execute("INSERT INTO vectors VALUES (NULL, ?, ?, ?)", [part.id, document, vector])
    return len(packed)


def _switch_model(part: Part, model_name: str) -> None:
    """Drop the vectors that another model made, and list their documents to be embedded again."""
    db = part.db
    with index_file.write_transaction(db):
        update = "UPDATE projects SET model = ?1, build = ?2 WHERE id = ?3 AND model != ?1"
        updated = db.execute(update, [model_name, new_uid(), part.id])
        if updated.rowcount:  # or another process has just done so
            embedded = "SELECT d.id, d.project, created FROM vectors v JOIN documents d ON d.id = v.document"
            db.execute(f"INSERT INTO unembedded {embedded} WHERE v.project = ?", [part.id])
            db.execute("DELETE FROM vectors WHERE project = ?", [part.id])
        part.model, part.build = db.execute("SELECT model, build FROM projects WHERE id = ?", [part.id]).fetchone()
