"""The index: a disposable SQLite file that follows `Change`, with word tables for each project."""

import functools
import logging
import os
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.db.models import QuerySet

from memories import kinds, work
from memories.kinds import KINDS, Document
from memories.models import Change, Memory, Project, new_uid
from memories.search import storing

VERSION = 3  # raise this when the tables or `words.for_index` change
BATCH = 1000
HISTORY = "-history"  # after a project's uid, in the name of its second part
EVERYWHERE = "everywhere"  # the name of the part with the memories that hold in all projects
TOKENIZER = "porter ascii"  # `letters` has found the words, and this leaves those of other scripts whole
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
HAS_UNEMBEDDED = "EXISTS (SELECT 1 FROM unembedded WHERE project = +projects.id)"
PART_COLUMNS = f"id, build, cursor, size, model, length, {HAS_UNEMBEDDED}"
DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
PASSING_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN)

P = ParamSpec("P")
T = TypeVar("T")
logger = logging.getLogger(__name__)
_local = threading.local()


class OtherVersion(sqlite3.DatabaseError):
    """The file was made by another release."""


class Part:
    """A project's memories and concepts, or its history. Apart, a small one stays quick beside a large one."""

    def __init__(self, db: sqlite3.Connection, row: tuple[int, str, int, int, str, int, bool]) -> None:
        self.db = db
        self.id, self.build, self.cursor, self.size, self.model, self.length, self.has_unembedded = row
        self.table = f"words_{self.id}"
        self.terms_table = f"terms_{self.id}"  # each place of each term in `table`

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
    db.execute(settings.KEEP_DIRTY_PAGES)
    if db.execute("PRAGMA user_version").fetchone()[0] != VERSION:
        with writing(db):
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version not in (0, VERSION):
                raise OtherVersion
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
    """After a failure, run once more: on a new index if this one is damaged. A second failure is raised."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except sqlite3.DatabaseError as error:  # the history's errors are Django's, and pass through
            if _code(error) in PASSING_CODES:
                raise
            failed_file = _local.inode
            close()
            if _is_damage(error):
                logger.warning("Rebuilding the index: %s", getattr(error, "sqlite_errorname", type(error).__name__))
                _discard_if_still(failed_file)
            return function(*args, **kwargs)

    return wrapper


def _code(error: sqlite3.DatabaseError) -> int:
    """SQLite's primary result code, or 0 for an error that Python raised."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    if isinstance(error, OtherVersion) or _code(error) in DAMAGE_CODES:
        return True
    if not isinstance(error, sqlite3.OperationalError):
        return False
    is_undecodable = not _code(error)
    return is_undecodable or not _passes_checks()  # "no such table" may be the query's fault, or the file's


def _discard_if_still(inode: int) -> None:
    """Another thread may have replaced the file already."""
    with work.lock("index"):
        close()
        if os.path.exists(settings.INDEX_FILE) and settings.INDEX_FILE.stat().st_ino == inode:
            discard()


def part(project: Project, history: bool = False) -> Part:
    return _named(_name(project, history))


def _name(project: Project, history: bool) -> str:
    return project.uid + HISTORY if history else project.uid


def _named(name: str) -> Part:
    db = connect()
    select = f"SELECT {PART_COLUMNS} FROM projects WHERE uid = ?"
    if row := db.execute(select, [name]).fetchone():
        return Part(db, row)
    with writing(db):
        db.execute("INSERT OR IGNORE INTO projects VALUES (NULL, ?, ?, 0, 0, '', 0)", [name, new_uid()])
        new = Part(db, db.execute(select, [name]).fetchone())
        create = "CREATE VIRTUAL TABLE IF NOT EXISTS"
        db.execute(f"{create} {new.table} USING fts5(title, text, tokenize = '{TOKENIZER}', columnsize = 0)")
        db.execute(f"{create} {new.terms_table} USING fts5vocab({new.table}, instance)")
    return new


def parts_where(condition: str, *values: object) -> list[Part]:
    db = connect()
    rows = db.execute(f"SELECT {PART_COLUMNS} FROM projects WHERE {condition}", values).fetchall()
    return [Part(db, row) for row in rows]


def by_id(part_id: int) -> Part | None:
    found = parts_where("id = ?", part_id)
    return next(iter(found), None)


def drop(old: Part) -> None:
    with writing(old.db):
        old.db.execute(f"DROP TABLE IF EXISTS {old.terms_table}")
        old.db.execute(f"DROP TABLE IF EXISTS {old.table}")
        old.db.execute("DELETE FROM projects WHERE id = ?", [old.id])
        old.db.execute("DELETE FROM texts WHERE document IN (SELECT id FROM documents WHERE project = ?)", [old.id])
        for table in ("documents", "vectors", "unembedded"):
            old.db.execute(f"DELETE FROM {table} WHERE project = ?", [old.id])


def caught_up(project: Project, progress: work.Progress = work.silent, history: bool = False) -> Part:
    """One of the project's parts, with the words of everything that was stored before this call."""
    current = part(project, history)
    latest = Change.latest(project.pk, kinds.names(secondary=history))
    if current.cursor == latest:
        return current
    changes = Change.objects.filter(project=project).exclude(kind__in=kinds.names(secondary=not history))
    return _follow(_name(project, history), changes, latest, progress)


def everywhere() -> Part | None:
    """The memories that are valid in all projects, if there are any. Each is also in its own project's part."""
    if not (latest := Change.latest_everywhere()):
        return None
    current = _named(EVERYWHERE)
    if current.cursor == latest:
        return current
    changes = Change.objects.filter(kind="memory", ref__in=Memory.objects.filter(everywhere=True).values("pk"))
    return _follow(EVERYWHERE, changes, latest, work.silent)


def _follow(name: str, changes: QuerySet[Change], latest: int, progress: work.Progress) -> Part:
    current = _named(name)
    if current.cursor > latest:  # the history was put back to an earlier state
        drop(current)
        current = _named(name)
    total = changes.filter(pk__gt=current.cursor).count() if progress is not work.silent else 0
    done = 0
    while current.cursor < latest:
        with work.lock(f"index-{name}"):  # so that callers share the work
            current = _named(name)
            due = changes.filter(pk__gt=current.cursor).order_by("pk")
            batch = list(due.values_list("pk", "kind", "ref")[:BATCH])
            if not batch:
                break
            _apply(current, batch)
        current = _named(name)
        done += len(batch)
        progress(done, total)
    return current


def _apply(current: Part, changes: list[tuple[int, str, int]]) -> None:
    wanted: dict[str, dict[int, list[Document]]] = defaultdict(dict)
    for _, kind, ref in changes:
        wanted[kind][ref] = []
    for kind, by_ref in wanted.items():
        for document in KINDS[kind].documents(list(by_ref)):
            by_ref[document.ref].append(document)
    cursor = changes[-1][0]
    with writing(current.db):
        writer = storing.Writer(current.db, current.id)
        for kind, by_ref in wanted.items():
            writer.put(kind, by_ref)
        update = "UPDATE projects SET cursor = ?, size = size + ?, length = length + ? WHERE id = ?"
        current.db.execute(update, [cursor, writer.growth.documents, writer.growth.length, current.id])


@recovering
def update_all() -> None:
    """Only the projects that have changed are looked at, however many there are."""
    db = connect()
    [followed] = db.execute("SELECT change FROM followed").fetchone()
    latest = Change.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
    if latest == followed:
        return
    if latest < followed:  # the history was put back to an earlier state
        followed = 0
    changed = set(Change.objects.filter(pk__gt=followed).values_list("project", "kind"))
    projects = Project.objects.in_bulk({project_id for project_id, _ in changed})
    for project_id, kind in changed:
        if work.stopping.is_set():
            return
        if project_id in projects:  # or it has just been joined to another
            caught_up(projects[project_id], history=KINDS[kind].secondary)
    everywhere()
    db.execute("UPDATE followed SET change = ?", [latest])


@recovering
def update(project: Project, progress: work.Progress = work.silent) -> None:
    caught_up(project, progress)


@recovering
def update_history(project: Project, progress: work.Progress = work.silent) -> None:
    caught_up(project, progress, history=True)


@recovering
def compact(project: Project) -> None:
    """Merge away the words of deleted documents, which FTS5 otherwise keeps in its older segments."""
    for current in (caught_up(project), caught_up(project, history=True), everywhere()):
        if current:
            current.db.execute(f"INSERT INTO {current.table} ({current.table}) VALUES ('optimize')")


@recovering
def drop_strays() -> None:
    """The parts of projects that the history does not have, as after a recovery."""
    names = [name for (name,) in connect().execute("SELECT uid FROM projects")]
    known = set(Project.objects.values_list("uid", flat=True))
    if Change.latest_everywhere():
        known.add(EVERYWHERE)
    for name in names:
        if name.removesuffix(HISTORY) not in known:
            drop(_named(name))


def is_sound() -> bool:
    try:
        return _passes_checks()
    except sqlite3.DatabaseError:
        return False


def _passes_checks() -> bool:
    """Raises an error that says nothing of the file, such as that it is busy."""
    try:
        db = connect()
        for table in ("documents", "texts", "vectors", "unembedded", "followed"):
            db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall()
        for one in parts_where("1"):
            db.execute(f"SELECT 1 FROM {one.terms_table} LIMIT 1").fetchall()
            db.execute(f"INSERT INTO {one.table} ({one.table}) VALUES ('integrity-check')")
        return db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        close()
        if _code(error) in PASSING_CODES:
            raise
        return False
