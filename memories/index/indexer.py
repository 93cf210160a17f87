"""Keeps the index's words up to date, by following the `Change` table.

Each part has a cursor: the last change that it has applied. A search calls `updated_part` before it reads, so words
are never behind. New documents are only listed in `unembedded`, and `vectors` embeds them in the background.
"""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

from django.db.models import Max, QuerySet

from memories import kinds
from memories.index import analyzer, index_file
from memories.index.index_file import IN_LIST, Part, connect_to_index, retry_if_damaged, write_transaction
from memories.kinds import KINDS, Document
from memories.lib import bulk, jobs
from memories.models import Change, Memory, Project
from memories.text import letters

CHANGES_PER_BATCH = 1000
HISTORY_SUFFIX = "-history"  # after a project's uid, in the name of its second part
EVERYWHERE_PART = "everywhere"  # the name of the part with the memories that are valid in all projects
MAX_FOREIGN_SHARE_FOR_MEANING = 0.3  # the model can still follow an English text that quotes this much
DIGEST_BYTES = 8
INSERT_DOCUMENTS = """INSERT OR REPLACE INTO documents (
    id, project, kind, ref, digest, length, is_foreign,
    active, checkout, type, author, agent, created, files, branch, clone, session, weight
)"""

TextKey = tuple[int, bytes]  # a document's ref, and the digest of its text


@dataclass(frozen=True, slots=True)
class StoredText:
    """What the index knows of a document's text. That never changes: an edited text is a new document."""

    document: int
    length: int  # in terms
    is_foreign: bool


def project_part(project: Project, history: bool = False) -> Part:
    """Return the part with a project's memories and concepts, or with its history, without updating it."""
    return index_file.get_or_create_part(project.uid + HISTORY_SUFFIX if history else project.uid)


def updated_part(project: Project, progress: jobs.Progress = jobs.ignore_progress, history: bool = False) -> Part:
    """Return one of a project's two parts, with the words of everything that was stored before this call."""
    part = project_part(project, history)
    latest = Change.latest(project.pk, kinds.kind_names(history=history))
    if part.cursor == latest:
        return part
    kinds_of_other_part = kinds.kind_names(history=not history)
    changes = Change.objects.filter(project=project).exclude(kind__in=kinds_of_other_part)
    return _follow_changes(part.name, changes, latest, progress)


def updated_everywhere_part() -> Part | None:
    """Return the part with the memories that are valid in all projects, if any are. Each is also in its project's."""
    latest = Change.latest_everywhere()
    if not latest:
        return None
    part = index_file.get_or_create_part(EVERYWHERE_PART)
    if part.cursor == latest:
        return part
    memory_ids = Memory.objects.filter(everywhere=True).values("pk")
    changes = Change.objects.filter(kind="memory", ref__in=memory_ids)
    return _follow_changes(EVERYWHERE_PART, changes, latest, jobs.ignore_progress)


@retry_if_damaged
def index_project(project: Project, progress: jobs.Progress = jobs.ignore_progress) -> None:
    """Index the words of a project's memories and concepts, but not of its history."""
    updated_part(project, progress)


@retry_if_damaged
def index_history(project: Project, progress: jobs.Progress = jobs.ignore_progress) -> None:
    updated_part(project, progress, history=True)


@retry_if_damaged
def index_all_changes() -> None:
    """Bring every part up to date. Only the projects that have changed are looked at, however many there are."""
    db = connect_to_index()
    [followed] = db.execute("SELECT change FROM followed").fetchone()
    latest = Change.objects.aggregate(latest=Max("pk", default=0))["latest"]
    if latest == followed:
        return
    if latest < followed:  # the database was put back to an earlier state
        followed = 0
    changed = set(Change.objects.filter(pk__gt=followed).values_list("project", "kind"))
    projects = Project.objects.in_bulk({project_id for project_id, _ in changed})
    for project_id, kind in changed:
        if jobs.stopping.is_set():
            return
        if project_id in projects:  # or it has just been joined to another
            updated_part(projects[project_id], history=KINDS[kind].is_history)
    updated_everywhere_part()
    db.execute("UPDATE followed SET change = ?", [latest])


@retry_if_damaged
def compact_index(project: Project) -> None:
    """Merge away the words of deleted documents, which FTS5 otherwise keeps in its older segments."""
    for part in (updated_part(project), updated_part(project, history=True), updated_everywhere_part()):
        if part:
            part.db.execute(f"INSERT INTO {part.words_table} ({part.words_table}) VALUES ('optimize')")


@retry_if_damaged
def drop_orphaned_parts() -> None:
    """Drop the parts of projects that the database no longer has, as after a recovery."""
    names = connect_to_index().execute("SELECT uid FROM projects").fetchall()
    valid_names = set(Project.objects.values_list("uid", flat=True))
    if Change.latest_everywhere():
        valid_names.add(EVERYWHERE_PART)
    for (name,) in names:
        if name.removesuffix(HISTORY_SUFFIX) not in valid_names:
            index_file.drop_part(index_file.get_or_create_part(name))


def _follow_changes(name: str, changes: QuerySet[Change], latest: int, progress: jobs.Progress) -> Part:
    """Apply changes to a part, a batch at a time, until its cursor reaches `latest`."""
    part = index_file.get_or_create_part(name)
    if part.cursor > latest:  # the database was put back to an earlier state
        index_file.drop_part(part)
        part = index_file.get_or_create_part(name)
    done = 0
    total = 0
    if progress is not jobs.ignore_progress:
        total = changes.filter(pk__gt=part.cursor).count()
    while part.cursor < latest:
        with jobs.hold_lock(f"index-{name}"):  # held for one batch, so that callers share the work
            part = index_file.get_or_create_part(name)
            due = changes.filter(pk__gt=part.cursor).order_by("pk")
            batch = list(due.values_list("pk", "kind", "ref")[:CHANGES_PER_BATCH])
            if not batch:
                break
            _apply_batch(part, batch)
        part = index_file.get_or_create_part(name)
        done += len(batch)
        progress(done, total)
    return part


def _apply_batch(part: Part, changes: list[tuple[int, str, int]]) -> None:
    """Index the changed rows as they are now, and move the part's cursor past them, in one transaction."""
    by_kind: dict[str, dict[int, list[Document]]] = defaultdict(dict)
    for _, kind, ref in changes:
        by_kind[kind][ref] = []  # it stays empty for a row that has been deleted
    for kind, by_ref in by_kind.items():
        for document in KINDS[kind].documents(list(by_ref)):
            by_ref[document.ref].append(document)
    cursor, _, _ = changes[-1]
    with write_transaction(part.db):
        for kind, by_ref in by_kind.items():
            _replace_documents(part, kind, by_ref)
        part.db.execute("UPDATE projects SET cursor = ? WHERE id = ?", [cursor, part.id])


def _replace_documents(part: Part, kind: str, by_ref: dict[int, list[Document]]) -> None:
    """Make the part hold exactly these documents for these rows. Text that has not changed keeps its vector."""
    documents: dict[TextKey, Document] = {}
    for document in chain.from_iterable(by_ref.values()):
        digest = hashlib.sha256(_raw_text(document).encode()).digest()[:DIGEST_BYTES]
        documents[document.ref, digest] = document

    query = (
        f"SELECT ref, digest, id, length, is_foreign FROM documents WHERE project = ? AND kind = ? AND ref {IN_LIST}"
    )
    stored_rows = part.db.execute(query, [part.id, kind, json.dumps(list(by_ref))])
    texts = {(ref, digest): StoredText(*columns) for ref, digest, *columns in stored_rows}
    removed = [text for key, text in texts.items() if key not in documents]
    _remove_texts(part, removed)
    added = _add_texts(part, {key: document for key, document in documents.items() if key not in texts})
    texts |= added

    rows = []
    for (ref, digest), document in documents.items():
        text = texts[ref, digest]
        identity = (text.document, part.id, kind, ref, digest, text.length, text.is_foreign)
        rows.append(identity + _filter_columns(document))
    bulk.insert_tuples(part.db, INSERT_DOCUMENTS, rows)

    size_change = len(added) - len(removed)
    length_change = sum(text.length for text in added.values()) - sum(text.length for text in removed)
    update = "UPDATE projects SET size = size + ?, length = length + ? WHERE id = ?"
    part.db.execute(update, [size_change, length_change, part.id])


def _remove_texts(part: Part, texts: list[StoredText]) -> None:
    ids = [(text.document,) for text in texts]
    stored = index_file.read_texts([text.document for text in texts])
    table = part.words_table
    part.db.executemany(
        f"INSERT INTO {table} ({table}, rowid, title, text) VALUES ('delete', ?, ?, ?)",
        [(document, *_title_and_body_terms(raw)) for document, raw in sorted(stored.items())],
    )
    part.db.executemany("DELETE FROM documents WHERE id = ?", ids)
    for table in ("texts", "vectors", "unembedded"):
        part.db.executemany(f"DELETE FROM {table} WHERE document = ?", ids)


def _add_texts(part: Part, documents: dict[TextKey, Document]) -> dict[TextKey, StoredText]:
    """Give each document an id, and store its words and its text. The caller then inserts its row in `documents`."""
    # An id is never given twice, since other processes cache what they know of it.
    [last_id] = part.db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'documents'").fetchone()
    texts = {}
    word_rows = []
    text_rows = []
    unembedded_rows = []
    for document_id, (key, document) in enumerate(documents.items(), last_id + 1):
        raw = _raw_text(document)
        title, body = _title_and_body_terms(raw)
        length = len(title.split()) + len(body.split())
        foreign_share = letters.non_latin_share(raw)

        texts[key] = StoredText(document_id, length, is_foreign=foreign_share > analyzer.MAX_FOREIGN_SHARE)
        word_rows.append((document_id, title, body))
        text_rows.append((document_id, index_file.pack_text(raw)))
        if document.by_meaning and foreign_share <= MAX_FOREIGN_SHARE_FOR_MEANING:
            unembedded_rows.append((document_id, part.id, document.created_at.timestamp()))
    bulk.insert_tuples(part.db, f"INSERT INTO {part.words_table} (rowid, title, text)", word_rows)
    bulk.insert_tuples(part.db, "INSERT INTO texts", text_rows)
    bulk.insert_tuples(part.db, "INSERT INTO unembedded", unembedded_rows)
    return texts


def _raw_text(document: Document) -> str:
    title = document.title.replace("\n", " ")
    return f"{title}\n{document.text}"


def _title_and_body_terms(raw: str) -> tuple[str, str]:
    title, _, body = raw.partition("\n")
    return analyzer.index_terms(title), analyzer.index_terms(body)


def _filter_columns(document: Document) -> tuple[object, ...]:
    """Return the columns that can change while the text stays, in the order of `INSERT_DOCUMENTS`."""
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
