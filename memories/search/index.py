"""The index: a disposable SQLite file that follows `Change`, with word tables for each project."""

import functools
import hashlib
import logging
import os
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from django.conf import settings

from memories import work
from memories.models import Change, Project, new_uid
from memories.search import kinds, words
from memories.search.kinds import KINDS, Document

VERSION = 2  # raise this when the tables or `words.for_index` change
BATCH = 500
HISTORY = "-history"  # after a project's uid, in the name of its second part
SCHEMA = [
    # `build` differs each time a project's part is made anew, which tells other processes to drop what they cached.
    "CREATE TABLE projects (id INTEGER PRIMARY KEY AUTOINCREMENT, uid UNIQUE, build, cursor, size, model)",
    """CREATE TABLE documents (id INTEGER PRIMARY KEY AUTOINCREMENT, project, kind, ref, digest, active, checkout,
        type, author, agent, created, files, branch, session, weight)""",
    "CREATE INDEX documents_by_ref ON documents (project, kind, ref)",
    "CREATE INDEX documents_active ON documents (project, active)",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY AUTOINCREMENT, project, document UNIQUE, vector)",
    "CREATE INDEX vectors_by_project ON vectors (project)",
    "CREATE TABLE unembedded (document INTEGER PRIMARY KEY, project)",
    "CREATE INDEX unembedded_by_project ON unembedded (project)",
    f"PRAGMA user_version = {VERSION}",
]

P = ParamSpec("P")
T = TypeVar("T")
logger = logging.getLogger(__name__)
_local = threading.local()


class Part:
    """A project's memories and concepts, or its history. Apart, a small one stays quick beside a large one."""

    def __init__(self, db: sqlite3.Connection, row: tuple[int, str, int, int, str]) -> None:
        self.db = db
        self.id, self.build, self.cursor, self.size, self.model = row
        self.table = f"words_{self.id}"

    def has(self, kind: str) -> bool:
        query = "SELECT 1 FROM documents WHERE project = ? AND kind = ? LIMIT 1"
        return bool(self.db.execute(query, [self.id, kind]).fetchall())

    def first_active(self) -> int | None:
        query = "SELECT min(id) FROM documents WHERE project = ? AND active = 1"
        first: int | None = self.db.execute(query, [self.id]).fetchone()[0]
        return first


def connect() -> sqlite3.Connection:
    """This thread's connection, opened anew if the file was deleted or replaced."""
    path = settings.INDEX_FILE
    try:
        inode = path.stat().st_ino
    except FileNotFoundError:
        inode = None
    db: sqlite3.Connection | None = getattr(_local, "db", None)
    if db and _local.inode == inode:
        return db
    close()
    # A rollback journal on every SQLite version: deleting a WAL database under a live connection is not safe.
    db = _local.db = sqlite3.connect(path, timeout=30, isolation_level=None)
    _local.inode = path.stat().st_ino
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA secure_delete = ON")
    if db.execute("PRAGMA user_version").fetchone()[0] != VERSION:
        with writing(db):
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version not in (0, VERSION):
                raise sqlite3.DatabaseError("the index is of another version")
            for statement in SCHEMA if version == 0 else ():
                db.execute(statement)
    return db


def close() -> None:
    if db := getattr(_local, "db", None):
        db.close()
    _local.db = None


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def discard() -> None:
    close()
    for suffix in ("", "-journal"):
        settings.INDEX_FILE.with_name(settings.INDEX_FILE.name + suffix).unlink(missing_ok=True)


def clear() -> None:
    with work.lock("index"):
        discard()


def recovering(function: Callable[P, T]) -> Callable[P, T]:
    """If the index turns out to be damaged, throw it away and run once more. A second failure is raised."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except sqlite3.DatabaseError as error:  # the history's errors are Django's, and pass through
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN):
                raise
            logger.warning("Rebuilding the index: %s", getattr(error, "sqlite_errorname", "unreadable"))
            with work.lock("index"):
                # Another thread may have replaced it already.
                if os.path.exists(settings.INDEX_FILE) and settings.INDEX_FILE.stat().st_ino == _local.inode:
                    discard()
            close()
            return function(*args, **kwargs)

    return wrapper


def part(project: Project, history: bool = False) -> Part:
    db, name = connect(), project.uid + (HISTORY if history else "")
    select = "SELECT id, build, cursor, size, model FROM projects WHERE uid = ?"
    if not (row := db.execute(select, [name]).fetchone()):
        with writing(db):
            db.execute("INSERT OR IGNORE INTO projects VALUES (NULL, ?, ?, 0, 0, '')", [name, new_uid()])
            row = db.execute(select, [name]).fetchone()
            db.execute(
                f"CREATE VIRTUAL TABLE IF NOT EXISTS words_{row[0]} "
                "USING fts5(title, text, raw UNINDEXED, tokenize = 'porter unicode61 remove_diacritics 2')"
            )
    return Part(db, row)


def drop(old: Part) -> None:
    with writing(old.db):
        old.db.execute(f"DROP TABLE IF EXISTS {old.table}")
        old.db.execute("DELETE FROM projects WHERE id = ?", [old.id])
        for table in ("documents", "vectors", "unembedded"):
            old.db.execute(f"DELETE FROM {table} WHERE project = ?", [old.id])


def caught_up(project: Project, progress: work.Progress = work.silent, history: bool = False) -> Part:
    """One of the project's parts, with the words of everything that was stored before this call."""
    current = part(project, history)
    latest = Change.latest(project.pk, kinds.names(secondary=history))
    if current.cursor > latest:  # the history was put back to an earlier state
        drop(current)
        current = part(project, history)
    if current.cursor == latest:
        return current
    changes = Change.objects.filter(project=project).exclude(kind__in=kinds.names(secondary=not history)).order_by("pk")
    total, done = changes.filter(pk__gt=current.cursor).count() if progress is not work.silent else 0, 0
    while current.cursor < latest:
        with work.lock(f"index-{project.uid}{HISTORY if history else ''}"):  # so that callers share the work
            current = part(project, history)
            batch = list(changes.filter(pk__gt=current.cursor).values_list("pk", "kind", "ref")[:BATCH])
            if not batch:
                break
            _apply(current, batch)
        current = part(project, history)
        progress(done := done + len(batch), total)
    return current


def _apply(current: Part, changes: list[tuple[int, str, int]]) -> None:
    wanted: dict[tuple[str, int], list[Document]] = {(kind, ref): [] for _, kind, ref in changes}
    refs = defaultdict(list)
    for kind, ref in wanted:
        refs[kind].append(ref)
    for kind in refs:
        for document in KINDS[kind].documents(refs[kind]):
            wanted[kind, document.ref].append(document)
    with writing(current.db):
        growth = sum(_put(current, kind, ref, documents) for (kind, ref), documents in wanted.items())
        update = "UPDATE projects SET cursor = ?, size = size + ? WHERE id = ?"
        current.db.execute(update, [changes[-1][0], growth, current.id])


def _put(current: Part, kind: str, ref: int, documents: list[Document]) -> int:
    """Make the index hold exactly these documents for a row. Text that has not changed keeps its vector."""
    db, key = current.db, [current.id, kind, ref]
    old = dict(db.execute("SELECT digest, id FROM documents WHERE project = ? AND kind = ? AND ref = ?", key))
    before = len(old)
    new = {hashlib.sha256(f"{one.title}\n{one.text}".encode()).digest()[:8]: one for one in documents}
    for digest, one in new.items():
        known = old.pop(digest, None)
        paths = "".join(f"/{path}/\n" for path in one.files)
        facets = [one.active, one.checkout, one.type.lower(), one.author.lower(), one.agent, one.created_at.timestamp()]
        values = [known, *key, digest, *facets, paths, one.branch, one.session, one.weight]
        insert = f"INSERT OR REPLACE INTO documents VALUES ({', '.join('?' * len(values))})"
        document = db.execute(insert, values).lastrowid
        if not known:
            texts = [words.for_index(one.title), words.for_index(one.text), f"{one.title}\n{one.text}"]
            db.execute(f"INSERT INTO {current.table} (rowid, title, text, raw) VALUES (?, ?, ?, ?)", [document, *texts])
            if one.by_meaning:
                db.execute("INSERT INTO unembedded VALUES (?, ?)", [document, current.id])
    for document in old.values():
        db.execute(f"DELETE FROM {current.table} WHERE rowid = ?", [document])
        db.execute("DELETE FROM documents WHERE id = ?", [document])
        db.execute("DELETE FROM vectors WHERE document = ?", [document])
        db.execute("DELETE FROM unembedded WHERE document = ?", [document])
    return len(new) - before


@recovering
def update(project: Project, progress: work.Progress = work.silent) -> None:
    caught_up(project, progress)


@recovering
def update_history(project: Project, progress: work.Progress = work.silent) -> None:
    caught_up(project, progress, history=True)


@recovering
def compact(project: Project) -> None:
    """Merge away the words of deleted documents, which FTS5 otherwise keeps in its older segments."""
    for history in (False, True):
        current = caught_up(project, history=history)
        current.db.execute(f"INSERT INTO {current.table} ({current.table}) VALUES ('optimize')")


@recovering
def drop_strays() -> None:
    """The parts of projects that the history does not have, as after a recovery."""
    db = connect()
    parts = db.execute("SELECT uid, id, build, cursor, size, model FROM projects").fetchall()
    known = set(Project.objects.values_list("uid", flat=True))
    for row in parts:
        if row[0].removesuffix(HISTORY) not in known:
            drop(Part(db, row[1:]))


def is_sound() -> bool:
    try:
        db = connect()
        for (number,) in db.execute("SELECT id FROM projects").fetchall():
            db.execute(f"INSERT INTO words_{number} (words_{number}) VALUES ('integrity-check')")
        return db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        close()
        return False
