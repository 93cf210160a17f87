"""The index's SQLite file: its tables, its parts, and replacing it when it is damaged.

Each project has two parts, one for its memories and concepts and one for its history. One more part has the memories
that are valid in all projects. The table `projects` has a row for each part, and every `project` column is a part's id.
"""

import functools
import json
import logging
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec, TypeVar

from django.conf import settings

from memories.lib import jobs
from memories.models import new_uid

VERSION = 4  # raise this when the tables or `analyzer.index_terms` change
EMPTY_FILE_VERSION = 0
BUSY_SECONDS = 30
RAW_DEFLATE = -zlib.MAX_WBITS  # without a header and a checksum, which weigh on short texts
SCHEMA = [
    # `build` differs each time a project's part is made anew, which tells other processes to drop what they cached.
    "CREATE TABLE projects (id INTEGER PRIMARY KEY AUTOINCREMENT, uid UNIQUE, build, cursor, size, model, length)",
    """CREATE TABLE documents (id INTEGER PRIMARY KEY AUTOINCREMENT, project, kind, ref, digest, length, is_foreign,
        active, checkout, type, author, agent, created, files, branch, clone, session, weight)""",
    "CREATE INDEX documents_by_ref ON documents (project, ref)",
    "CREATE INDEX documents_active ON documents (project, active)",
    "CREATE TABLE texts (document INTEGER PRIMARY KEY, packed)",  # see `pack_text`
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY AUTOINCREMENT, project, document UNIQUE, vector)",
    "CREATE INDEX vectors_by_project ON vectors (project)",
    "CREATE TABLE unembedded (document INTEGER PRIMARY KEY, project, created)",
    "CREATE INDEX unembedded_by_project ON unembedded (project, created)",
    "CREATE TABLE followed AS SELECT 0 AS change",  # every part has all changes up to this one
    f"PRAGMA user_version = {VERSION}",
]
TOKENIZER = "porter ascii"  # `letters` has found the words, and this leaves those of other scripts whole
# A word table keeps no copy of its texts, so it must be given a document's terms again to delete them.
WORDS_TABLE = f"fts5(title, text, tokenize = '{TOKENIZER}', content = '', columnsize = 0)"
IN_LIST = "IN (SELECT value FROM json_each(?))"  # for a list, passed as JSON
# `+` removes the id's type affinity, which would keep SQLite from using the index on `project`.
HAS_UNEMBEDDED = "EXISTS (SELECT 1 FROM unembedded WHERE project = +projects.id)"
SELECT_PARTS = f"SELECT id, uid, build, cursor, size, model, length, {HAS_UNEMBEDDED} FROM projects"

DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
TEMPORARY_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN)
PRIMARY_CODE_MASK = 0xFF  # of an extended result code
RAISED_BY_PYTHON = 0  # in place of a result code

P = ParamSpec("P")
T = TypeVar("T")
logger = logging.getLogger(__name__)


@dataclass
class Part:
    """One part of the index, as it was when it was read. Each has its own word table, so a large one slows no other."""

    db: sqlite3.Connection
    id: int
    name: str
    build: str  # changes when what other processes have cached of it no longer holds
    cursor: int  # the last change that it has applied
    size: int  # in documents
    model: str  # the name of the model that made its vectors
    length: int  # of all its documents, in terms
    has_unembedded: bool

    @property
    def words_table(self) -> str:
        return f"words_{self.id}"

    @property
    def terms_table(self) -> str:
        """The name of a view of its FTS5 words table, with a row for each occurrence of each term."""
        return f"terms_{self.id}"

    def first_active_document(self) -> int | None:
        query = "SELECT min(id) FROM documents WHERE project = ? AND active = 1"
        document: int | None = self.db.execute(query, [self.id]).fetchone()[0]
        return document


class OtherVersion(sqlite3.DatabaseError):
    """The file was made by another release."""


class _Opened(threading.local):
    """Each thread's connection, and the file that it was opened on."""

    db: sqlite3.Connection | None = None
    inode: int | None = None


_opened = _Opened()


def connect_to_index() -> sqlite3.Connection:
    """Return this thread's connection, which is opened anew if the file was deleted or replaced."""
    path = settings.INDEX_FILE
    inode = _inode(path)
    if _opened.db and _opened.inode == inode:
        return _opened.db
    close_index()
    # A rollback journal on every SQLite version: deleting a WAL database under a live connection is not safe.
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
    _opened.db = db
    _opened.inode = path.stat().st_ino
    db.create_function("unpack_text", 1, _unpack_text)
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA secure_delete = ON")
    db.execute(settings.KEEP_DIRTY_PAGES)
    db.execute(settings.SMALL_CACHE)
    if _version(db) != VERSION:
        _create_tables(db)
    return db


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _version(db: sqlite3.Connection) -> int:
    [version] = db.execute("PRAGMA user_version").fetchone()
    return int(version)


def _create_tables(db: sqlite3.Connection) -> None:
    with write_transaction(db):
        version = _version(db)
        if version == VERSION:  # another connection has just made them
            return
        if version != EMPTY_FILE_VERSION:
            raise OtherVersion
        for statement in SCHEMA:
            db.execute(statement)


def rows_written() -> int:
    """Return how many rows this thread's connection has changed since it was opened."""
    return _opened.db.total_changes if _opened.db else 0


def close_index() -> None:
    if _opened.db:
        _opened.db.close()
    _opened.db = None


@contextmanager
def write_transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def get_or_create_part(name: str) -> Part:
    if parts := parts_where("uid = ?", name):
        return parts[0]
    db = connect_to_index()
    with write_transaction(db):
        db.execute("INSERT OR IGNORE INTO projects VALUES (NULL, ?, ?, 0, 0, '', 0)", [name, new_uid()])
        part = Part(db, *db.execute(f"{SELECT_PARTS} WHERE uid = ?", [name]).fetchone())
        create = "CREATE VIRTUAL TABLE IF NOT EXISTS"
        db.execute(f"{create} {part.words_table} USING {WORDS_TABLE}")
        db.execute(f"{create} {part.terms_table} USING fts5vocab({part.words_table}, instance)")
    return part


def parts_where(condition: str, *values: object) -> list[Part]:
    db = connect_to_index()
    rows = db.execute(f"{SELECT_PARTS} WHERE {condition}", values).fetchall()
    return [Part(db, *row) for row in rows]


def part_by_id(part_id: int) -> Part | None:
    parts = parts_where("id = ?", part_id)
    return parts[0] if parts else None


def drop_part(part: Part) -> None:
    db = part.db
    with write_transaction(db):
        db.execute(f"DROP TABLE IF EXISTS {part.terms_table}")
        db.execute(f"DROP TABLE IF EXISTS {part.words_table}")
        db.execute("DELETE FROM projects WHERE id = ?", [part.id])
        db.execute("DELETE FROM texts WHERE document IN (SELECT id FROM documents WHERE project = ?)", [part.id])
        for table in ("documents", "vectors", "unembedded"):
            db.execute(f"DELETE FROM {table} WHERE project = ?", [part.id])


def pack_text(raw: str) -> bytes:
    """Return a document's text as it is stored. In SQL, `unpack_text` gives it back."""
    return zlib.compress(raw.encode(), wbits=RAW_DEFLATE)


def _unpack_text(packed: bytes) -> str:
    return zlib.decompress(packed, wbits=RAW_DEFLATE).decode()


def read_texts(documents: list[int]) -> dict[int, str]:
    """Return the stored text of each document. Its first line is the title."""
    if not documents:
        return {}
    query = f"SELECT document, unpack_text(packed) FROM texts WHERE document {IN_LIST}"
    return dict(connect_to_index().execute(query, [json.dumps(documents)]))


def read_passages(documents: list[int]) -> dict[int, str]:
    """Return the text of each document without its title."""
    return {document: text.partition("\n")[2] for document, text in read_texts(documents).items()}


def delete_index() -> None:
    with jobs.hold_lock("index"):
        _delete_file()


def _delete_file() -> None:
    close_index()
    path = settings.INDEX_FILE
    path.unlink(missing_ok=True)
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


def retry_if_damaged(function: Callable[P, T]) -> Callable[P, T]:
    """Run a function once more after an error from the index. A second error is raised.

    Only damage deletes the index in between. After any other error it is checked, and kept.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except sqlite3.DatabaseError as error:  # the main database's errors are Django's, and pass through
            if _is_temporary(error):
                raise
            _recover_from(error)
            return function(*args, **kwargs)

    return wrapper


def _recover_from(error: sqlite3.DatabaseError) -> None:
    failed_inode = _opened.inode
    close_index()
    if not _is_damage(error):
        return
    name = getattr(error, "sqlite_errorname", type(error).__name__)
    logger.warning("Rebuilding the index: %s", name)
    with jobs.hold_lock("index"):
        close_index()
        if _inode(settings.INDEX_FILE) == failed_inode:  # or another thread has replaced it already
            _delete_file()


def _result_code(error: sqlite3.DatabaseError) -> int:
    return getattr(error, "sqlite_errorcode", RAISED_BY_PYTHON) & PRIMARY_CODE_MASK


def _is_temporary(error: sqlite3.DatabaseError) -> bool:
    return _result_code(error) in TEMPORARY_CODES


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    code = _result_code(error)
    if isinstance(error, OtherVersion) or code in DAMAGE_CODES:
        return True
    if not isinstance(error, sqlite3.OperationalError):
        return False
    if code == RAISED_BY_PYTHON:  # stored text that cannot be decoded
        return True
    return not _passes_checks()  # "no such table" may be the query's fault, or the file's


def is_index_valid() -> bool:
    try:
        return _passes_checks()
    except sqlite3.DatabaseError:
        return False


def _passes_checks() -> bool:
    """Whether every table can be read and is consistent. A temporary error, such as a busy file, is raised."""
    try:
        db = connect_to_index()
        for table in ("documents", "vectors", "unembedded", "followed"):
            db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall()
        db.execute("SELECT count(unpack_text(packed)) FROM texts").fetchall()
        for part in parts_where("TRUE"):
            db.execute(f"SELECT 1 FROM {part.terms_table} LIMIT 1").fetchall()
            db.execute(f"INSERT INTO {part.words_table} ({part.words_table}) VALUES ('integrity-check')")
        return db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        close_index()
        if _is_temporary(error):
            raise
        return False
