"""The index: a disposable SQLite file that follows `Change`, with word tables for each project."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

from django.db.models import Max, QuerySet

from memories import kinds
from memories.index import analyzer, index_file
from memories.index.index_file import Part, connect_to_index, retry_if_damaged, write_transaction
from memories.kinds import KINDS, Document
from memories.lib import bulk, jobs
from memories.models import Change, Memory, Project
from memories.text import letters

# JOINED: Writing documents into a part of the index.

MAX_FOREIGN_SHARE_FOR_MEANING = 0.3  # the model can still follow an English text that quotes this much
DIGEST_BYTES = 8
INSERT = """INSERT OR REPLACE INTO documents (
    id, project, kind, ref, digest, length, is_foreign,
    active, checkout, type, author, agent, created, files, branch, clone, session, weight
)"""

Key = tuple[int, bytes]  # a document's ref, and the digest of its text


@dataclass(frozen=True, slots=True)
class StoredText:
    """What is noted of a document's text, which never changes."""

    document: int
    length: int  # in terms
    is_foreign: bool


@dataclass
class Growth:
    """How much a part has grown. It is negative if more was removed."""

    documents: int = 0
    length: int = 0


class PartWriter:
    """For one transaction."""

    def __init__(self, db: sqlite3.Connection, part_id: int) -> None:
        self.db = db
        self.part_id = part_id
        self.table = index_file.words_table(part_id)
        self.growth = Growth()
        self.last_id = _last_document_id(db)

    def put(self, kind: str, wanted: Mapping[int, list[Document]]) -> None:
        """Make the part hold exactly these documents for these rows. Text that has not changed keeps its vector."""
        documents: dict[Key, Document] = {}
        for document in chain.from_iterable(wanted.values()):
            documents[document.ref, _digest(document)] = document

        texts = self._stored(kind, list(wanted))
        outdated = [text for key, text in texts.items() if key not in documents]
        self._remove(outdated)
        new = {key: document for key, document in documents.items() if key not in texts}
        texts |= self._add(new)

        rows = []
        for key, document in documents.items():
            ref, digest = key
            text = texts[key]
            identity = (text.document, self.part_id, kind, ref, digest, text.length, text.is_foreign)
            rows.append(identity + _facets(document))
        bulk.insert_tuples(self.db, INSERT, rows)

    def _stored(self, kind: str, refs: list[int]) -> dict[Key, StoredText]:
        rows = self.db.execute(
            "SELECT ref, digest, id, length, is_foreign FROM documents "
            "WHERE project = ? AND kind = ? AND ref IN (SELECT value FROM json_each(?))",
            [self.part_id, kind, json.dumps(refs)],
        )
        texts = {}
        for ref, digest, document, length, is_foreign in rows:
            texts[ref, digest] = StoredText(document, length, is_foreign)
        return texts

    def _add(self, documents: dict[Key, Document]) -> dict[Key, StoredText]:
        texts = {}
        word_rows = []
        raw_rows = []
        unembedded_rows = []
        for key, document in documents.items():
            self.last_id += 1
            raw = _raw(document)
            title = analyzer.index_terms(document.title)
            body = analyzer.index_terms(document.text)
            length = len(title.split()) + len(body.split())
            foreign_share = letters.non_latin_share(raw)
            is_foreign = foreign_share > analyzer.MAX_FOREIGN_SHARE

            texts[key] = StoredText(self.last_id, length, is_foreign)
            word_rows.append((self.last_id, title, body))
            raw_rows.append((self.last_id, raw))
            if document.by_meaning and foreign_share <= MAX_FOREIGN_SHARE_FOR_MEANING:
                unembedded_rows.append((self.last_id, self.part_id))
        bulk.insert_tuples(self.db, f"INSERT INTO {self.table} (rowid, title, text)", word_rows)
        bulk.insert_tuples(self.db, "INSERT INTO texts", raw_rows)
        bulk.insert_tuples(self.db, "INSERT INTO unembedded", unembedded_rows)
        self.growth.documents += len(texts)
        self.growth.length += sum(text.length for text in texts.values())
        return texts

    def _remove(self, texts: list[StoredText]) -> None:
        ids = [(text.document,) for text in texts]
        self.db.executemany(f"DELETE FROM {self.table} WHERE rowid = ?", ids)
        self.db.executemany("DELETE FROM documents WHERE id = ?", ids)
        for table in ("texts", "vectors", "unembedded"):
            self.db.executemany(f"DELETE FROM {table} WHERE document = ?", ids)
        self.growth.documents -= len(texts)
        self.growth.length -= sum(text.length for text in texts)


def _last_document_id(db: sqlite3.Connection) -> int:
    """The highest ever given. An id is never given twice, since other processes cache what they know of it."""
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'documents'").fetchone()
    if not row:
        return 0
    return int(row[0])


def _raw(document: Document) -> str:
    return f"{document.title}\n{document.text}"


def _digest(document: Document) -> bytes:
    content = _raw(document).encode()
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def _facets(document: Document) -> tuple[object, ...]:
    """The columns that can change while the text stays, in the order of `INSERT`."""
    return (
        document.active,
        document.checkout,
        document.type.lower(),
        document.author.lower(),
        document.agent,
        document.created_at.timestamp(),
        "".join(f"/{path}/\n" for path in document.files),
        document.branch,
        document.clone,
        document.session,
        document.weight,
    )


CHANGES_PER_BATCH = 1000
HISTORY_SUFFIX = "-history"  # after a project's uid, in the name of its second part
EVERYWHERE_PART = "everywhere"  # the name of the part with the memories that hold in all projects

ChangeRow = tuple[int, str, int]  # its id, kind and ref


def project_part(project: Project, history: bool = False) -> Part:
    return index_file.get_or_create_part(_name(project, history))


def _name(project: Project, history: bool) -> str:
    if history:
        return project.uid + HISTORY_SUFFIX
    return project.uid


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
    current = index_file.get_or_create_part(EVERYWHERE_PART)
    if current.cursor == latest:
        return current
    memory_ids = Memory.objects.filter(everywhere=True).values("pk")
    changes = Change.objects.filter(kind="memory", ref__in=memory_ids)
    return _follow(EVERYWHERE_PART, changes, latest, jobs.ignore_progress)


def _follow(name: str, changes: QuerySet[Change], latest: int, progress: jobs.Progress) -> Part:
    """Apply changes to a part, up to `latest`."""
    current = index_file.get_or_create_part(name)
    if current.cursor > latest:  # the history was put back to an earlier state
        index_file.drop_part(current)
        current = index_file.get_or_create_part(name)
    done = 0
    total = 0
    if progress is not jobs.ignore_progress:
        total = changes.filter(pk__gt=current.cursor).count()
    while current.cursor < latest:
        with jobs.hold_lock(f"index-{name}"):  # held for one batch, so that callers share the work
            current = index_file.get_or_create_part(name)
            due = changes.filter(pk__gt=current.cursor).order_by("pk")
            batch = list(due.values_list("pk", "kind", "ref")[:CHANGES_PER_BATCH])
            if not batch:
                break
            _apply(current, batch)
        current = index_file.get_or_create_part(name)
        done += len(batch)
        progress(done, total)
    return current


def _apply(current: Part, changes: list[ChangeRow]) -> None:
    wanted = _present_documents(changes)
    cursor, _, _ = changes[-1]
    with write_transaction(current.db):
        writer = PartWriter(current.db, current.id)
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
            index_file.drop_part(index_file.get_or_create_part(name))
