"""The index: a disposable SQLite file that follows `Change`, with word tables for each project."""

import sqlite3
from collections import defaultdict

from django.db.models import Max, QuerySet

from memories import kinds
from memories.kinds import KINDS, Document
from memories.lib import jobs
from memories.models import Change, Memory, Project, new_uid
from memories.search import index_file, storing
from memories.search.index_file import connect_to_index, retry_if_damaged, write_transaction

CHANGES_PER_BATCH = 1000
HISTORY_SUFFIX = "-history"  # after a project's uid, in the name of its second part
EVERYWHERE_PART = "everywhere"  # the name of the part with the memories that hold in all projects
TOKENIZER = "porter ascii"  # `letters` has found the words, and this leaves those of other scripts whole
# `+` removes the id's type affinity, which would keep SQLite from using the index on `project`.
HAS_UNEMBEDDED = "EXISTS (SELECT 1 FROM unembedded WHERE project = +projects.id)"
SELECT_PARTS = f"SELECT id, build, cursor, size, model, length, {HAS_UNEMBEDDED} FROM projects"

ChangeRow = tuple[int, str, int]  # its id, kind and ref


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
        self.table = index_file.words_table(self.id)
        self.terms_table = index_file.terms_table(self.id)

    def has(self, kind: str) -> bool:
        query = "SELECT 1 FROM documents WHERE project = ? AND kind = ? LIMIT 1"
        rows = self.db.execute(query, [self.id, kind]).fetchall()
        return bool(rows)

    def first_active(self) -> int | None:
        query = "SELECT min(id) FROM documents WHERE project = ? AND active = 1"
        row = self.db.execute(query, [self.id]).fetchone()
        first: int | None = row[0]
        return first


def project_part(project: Project, history: bool = False) -> Part:
    return _get_or_create(_name(project, history))


def _name(project: Project, history: bool) -> str:
    if history:
        return project.uid + HISTORY_SUFFIX
    return project.uid


def _get_or_create(name: str) -> Part:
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


def by_id(part_id: int) -> Part | None:
    found = parts_where("id = ?", part_id)
    if not found:
        return None
    return found[0]


def drop(old: Part) -> None:
    db = old.db
    with write_transaction(db):
        db.execute(f"DROP TABLE IF EXISTS {old.terms_table}")
        db.execute(f"DROP TABLE IF EXISTS {old.table}")
        db.execute("DELETE FROM projects WHERE id = ?", [old.id])
        db.execute("DELETE FROM texts WHERE document IN (SELECT id FROM documents WHERE project = ?)", [old.id])
        for table in ("documents", "vectors", "unembedded"):
            db.execute(f"DELETE FROM {table} WHERE project = ?", [old.id])


def updated_part(project: Project, progress: jobs.Progress = jobs.ignore_progress, history: bool = False) -> Part:
    """One of the project's parts, with the words of everything that was stored before this call."""
    current = project_part(project, history)
    latest = Change.latest(project.pk, kinds.kind_names(secondary=history))
    if current.cursor == latest:
        return current
    kinds_of_other_part = kinds.kind_names(secondary=not history)
    changes = Change.objects.filter(project=project).exclude(kind__in=kinds_of_other_part)
    return _follow(_name(project, history), changes, latest, progress)


def updated_everywhere_part() -> Part | None:
    """The memories that are valid in all projects, if there are any. Each is also in its own project's part."""
    latest = Change.latest_everywhere()
    if not latest:
        return None
    current = _get_or_create(EVERYWHERE_PART)
    if current.cursor == latest:
        return current
    memory_ids = Memory.objects.filter(everywhere=True).values("pk")
    changes = Change.objects.filter(kind="memory", ref__in=memory_ids)
    return _follow(EVERYWHERE_PART, changes, latest, jobs.ignore_progress)


def _follow(name: str, changes: QuerySet[Change], latest: int, progress: jobs.Progress) -> Part:
    """Apply changes to a part, up to `latest`."""
    current = _get_or_create(name)
    if current.cursor > latest:  # the history was put back to an earlier state
        drop(current)
        current = _get_or_create(name)
    done = 0
    total = 0
    if progress is not jobs.ignore_progress:
        total = changes.filter(pk__gt=current.cursor).count()
    while current.cursor < latest:
        with jobs.hold_lock(f"index-{name}"):  # held for one batch, so that callers share the work
            current = _get_or_create(name)
            due = changes.filter(pk__gt=current.cursor).order_by("pk")
            batch = list(due.values_list("pk", "kind", "ref")[:CHANGES_PER_BATCH])
            if not batch:
                break
            _apply(current, batch)
        current = _get_or_create(name)
        done += len(batch)
        progress(done, total)
    return current


def _apply(current: Part, changes: list[ChangeRow]) -> None:
    wanted = _present_documents(changes)
    cursor, _, _ = changes[-1]
    with write_transaction(current.db):
        writer = storing.PartWriter(current.db, current.id)
        for kind, by_ref in wanted.items():
            writer.put(kind, by_ref)
        growth = writer.growth
        current.db.execute(
            "UPDATE projects SET cursor = ?, size = size + ?, length = length + ? WHERE id = ?",
            [cursor, growth.documents, growth.length, current.id],
        )


def _present_documents(changes: list[ChangeRow]) -> dict[str, dict[int, list[Document]]]:
    """By kind and ref. A row that has been deleted has an empty list."""
    by_kind: dict[str, dict[int, list[Document]]] = defaultdict(dict)
    for _, kind, ref in changes:
        by_kind[kind][ref] = []
    for kind, by_ref in by_kind.items():
        for document in KINDS[kind].documents(list(by_ref)):
            by_ref[document.ref].append(document)
    return by_kind


@retry_if_damaged
def index_all_changes() -> None:
    """Only the projects that have changed are looked at, however many there are."""
    db = connect_to_index()
    [followed] = db.execute("SELECT change FROM followed").fetchone()
    latest = Change.objects.aggregate(latest=Max("pk", default=0))["latest"]
    if latest == followed:
        return
    if latest < followed:  # the history was put back to an earlier state
        followed = 0
    changes = Change.objects.filter(pk__gt=followed)
    changed = set(changes.values_list("project", "kind"))
    projects = Project.objects.in_bulk({project_id for project_id, _ in changed})
    for project_id, kind in changed:
        if jobs.stopping.is_set():
            return
        if project_id in projects:  # or it has just been joined to another
            updated_part(projects[project_id], history=KINDS[kind].secondary)
    updated_everywhere_part()
    db.execute("UPDATE followed SET change = ?", [latest])


@retry_if_damaged
def index_project(project: Project, progress: jobs.Progress = jobs.ignore_progress) -> None:
    updated_part(project, progress)


@retry_if_damaged
def index_history(project: Project, progress: jobs.Progress = jobs.ignore_progress) -> None:
    updated_part(project, progress, history=True)


@retry_if_damaged
def compact_index(project: Project) -> None:
    """Merge away the words of deleted documents, which FTS5 otherwise keeps in its older segments."""
    parts = [updated_part(project), updated_part(project, history=True), updated_everywhere_part()]
    for current in parts:
        if current:
            current.db.execute(f"INSERT INTO {current.table} ({current.table}) VALUES ('optimize')")


@retry_if_damaged
def drop_orphaned_parts() -> None:
    """Drop the parts of projects that the history does not have, as after a recovery."""
    names = connect_to_index().execute("SELECT uid FROM projects").fetchall()
    known = set(Project.objects.values_list("uid", flat=True))
    if Change.latest_everywhere():
        known.add(EVERYWHERE_PART)
    for (name,) in names:
        if name.removesuffix(HISTORY_SUFFIX) not in known:
            drop(_get_or_create(name))
