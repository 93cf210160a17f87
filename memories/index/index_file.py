"""The index's SQLite file: opening it, checking it, and replacing it when it is damaged."""

import functools
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ParamSpec, TypeVar

from django.conf import settings

from memories.lib import jobs
from memories.models import new_uid

VERSION = 3  # raise this when the tables or `analyzer.index_terms` change
EMPTY_FILE_VERSION = 0
BUSY_SECONDS = 30
SCHEMA = [
    # `build` differs each time a project's part is made anew, which tells other processes to drop what they cached.
    "CREATE TABLE projects (id INTEGER PRIMARY KEY AUTOINCREMENT, uid UNIQUE, build, cursor, size, model, length)",
    """CREATE TABLE documents (id INTEGER PRIMARY KEY AUTOINCREMENT, project, kind, ref, digest, length, is_foreign,
        active, checkout, type, author, agent, created, files, branch, clone, session, weight)""",
    "CREATE INDEX documents_by_ref ON documents (project, kind, ref)",
    "CREATE INDEX documents_active ON documents (project, active)",
    "CREATE TABLE texts (document INTEGER PRIMARY KEY, raw)",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY AUTOINCREMENT, project, document UNIQUE, vector)",
    "CREATE INDEX vectors_by_project ON vectors (project)",
    "CREATE TABLE unembedded (document INTEGER PRIMARY KEY, project)",
    "CREATE INDEX unembedded_by_project ON unembedded (project)",
    "CREATE TABLE followed AS SELECT 0 AS change",  # every part has all changes up to this one
    f"PRAGMA user_version = {VERSION}",
]
DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
TEMPORARY_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN)
PRIMARY_CODE_MASK = 0xFF  # of an extended result code
RAISED_BY_PYTHON = 0  # in place of a result code

P = ParamSpec("P")
T = TypeVar("T")
logger = logging.getLogger(__name__)


class OtherVersion(sqlite3.DatabaseError):
    """The file was made by another release."""


class _Opened(threading.local):
    """Each thread's connection, and the file that it was opened on."""

    db: sqlite3.Connection | None = None
    inode: int | None = None


_opened = _Opened()


def words_table(part_id: int) -> str:
    """A part's FTS5 table."""
    return f"words_{part_id}"


def terms_table(part_id: int) -> str:
    """The view of a part's FTS5 table that has a row for each occurrence of each term."""
    return f"terms_{part_id}"


def connect_to_index() -> sqlite3.Connection:
    """This thread's connection, opened anew if the file was deleted or replaced."""
    path = settings.INDEX_FILE
    inode = _inode(path)
    if _opened.db and _opened.inode == inode:
        return _opened.db
    close_index()
    # A rollback journal on every SQLite version: deleting a WAL database under a live connection is not safe.
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
    _opened.db = db
    _opened.inode = path.stat().st_ino
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA secure_delete = ON")
    db.execute(settings.KEEP_DIRTY_PAGES)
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


def close_index() -> None:
    if _opened.db:
        _opened.db.close()
    _opened.db = None


@contextmanager
def write_transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _delete_file() -> None:
    close_index()
    path = settings.INDEX_FILE
    path.unlink(missing_ok=True)
    journal = path.with_name(f"{path.name}-journal")
    journal.unlink(missing_ok=True)


def delete_index() -> None:
    with jobs.hold_lock("index"):
        _delete_file()


def retry_if_damaged(function: Callable[P, T]) -> Callable[P, T]:
    """After a failure, run once more: on a new index if this one is damaged. A second failure is raised."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except sqlite3.DatabaseError as error:  # the history's errors are Django's, and pass through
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
    """A temporary error, such as a busy file, is raised, since it does not show damage."""
    try:
        db = connect_to_index()
        _read_every_table(db)
        return db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        close_index()
        if _is_temporary(error):
            raise
        return False


def _read_every_table(db: sqlite3.Connection) -> None:
    for table in ("documents", "texts", "vectors", "unembedded", "followed"):
        db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall()
    parts = db.execute("SELECT * FROM projects").fetchall()
    for part_id, *_ in parts:
        db.execute(f"SELECT 1 FROM {terms_table(part_id)} LIMIT 1").fetchall()
        words = words_table(part_id)
        db.execute(f"INSERT INTO {words} ({words}) VALUES ('integrity-check')")


TOKENIZER = "porter ascii"  # `letters` has found the words, and this leaves those of other scripts whole
# `+` removes the id's type affinity, which would keep SQLite from using the index on `project`.
HAS_UNEMBEDDED = "EXISTS (SELECT 1 FROM unembedded WHERE project = +projects.id)"
SELECT_PARTS = f"SELECT id, build, cursor, size, model, length, {HAS_UNEMBEDDED} FROM projects"


class Part:
    """A project's memories and concepts, or its history. Each has its own tables, so a large one slows no other."""

    id: int
    build: str  # changes when what other processes have cached of it no longer holds
    cursor: int  # the last change that it has applied
    size: int  # in documents
    model: str  # the name of the one that made its vectors
    length: int  # of all its documents, in terms
    has_unembedded: bool

    def __init__(self, db: sqlite3.Connection, row: tuple[int, str, int, int, str, int, bool]) -> None:
        self.db = db
        self.id, self.build, self.cursor, self.size, self.model, self.length, self.has_unembedded = row
        self.table = words_table(self.id)
        self.terms_table = terms_table(self.id)

    def has(self, kind: str) -> bool:
        query = "SELECT 1 FROM documents WHERE project = ? AND kind = ? LIMIT 1"
        rows = self.db.execute(query, [self.id, kind]).fetchall()
        return bool(rows)

    def first_active(self) -> int | None:
        query = "SELECT min(id) FROM documents WHERE project = ? AND active = 1"
        row = self.db.execute(query, [self.id]).fetchone()
        first: int | None = row[0]
        return first


def get_or_create_part(name: str) -> Part:
    db = connect_to_index()
    select = f"{SELECT_PARTS} WHERE uid = ?"
    row = db.execute(select, [name]).fetchone()
    if row:
        return Part(db, row)
    with write_transaction(db):
        db.execute("INSERT OR IGNORE INTO projects VALUES (NULL, ?, ?, 0, 0, '', 0)", [name, new_uid()])
        row = db.execute(select, [name]).fetchone()
        new = Part(db, row)
        create = "CREATE VIRTUAL TABLE IF NOT EXISTS"
        db.execute(f"{create} {new.table} USING fts5(title, text, tokenize = '{TOKENIZER}', columnsize = 0)")
        db.execute(f"{create} {new.terms_table} USING fts5vocab({new.table}, instance)")
    return new


def parts_where(condition: str, *values: object) -> list[Part]:
    db = connect_to_index()
    rows = db.execute(f"{SELECT_PARTS} WHERE {condition}", values).fetchall()
    return [Part(db, row) for row in rows]


def part_by_id(part_id: int) -> Part | None:
    found = parts_where("id = ?", part_id)
    if not found:
        return None
    return found[0]


def drop_part(old: Part) -> None:
    db = old.db
    with write_transaction(db):
        db.execute(f"DROP TABLE IF EXISTS {old.terms_table}")
        db.execute(f"DROP TABLE IF EXISTS {old.table}")
        db.execute("DELETE FROM projects WHERE id = ?", [old.id])
        db.execute("DELETE FROM texts WHERE document IN (SELECT id FROM documents WHERE project = ?)", [old.id])
        for table in ("documents", "vectors", "unembedded"):
            db.execute(f"DELETE FROM {table} WHERE project = ?", [old.id])
