"""`import_memories` from another tool's observations database, recognised by its columns."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils import timezone

from memories import kept_out, work
from memories.errors import Refused
from memories.importers.report import Report
from memories.models import Alias, Checkout, Memory, Project
from memories.projects import relative_path
from memories.sharing import lines
from memories.text import parse_time, printable

PERSONAL_TYPES = ("security_alert", "security_note", "sensitive")
SUMMARY_PARTS = ("request", "investigated", "learned", "completed", "next_steps", "notes")
KEYS = {"files_read": "filesRead", "files_modified": "filesModified"}  # columns whose key in a line differs

Row = dict[str, Any]


def is_database(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def load(path: Path, chosen: Checkout | None, progress: work.Progress = work.silent) -> Report:
    """Rows go to the checkouts of their names. A store with only one name goes to the chosen checkout."""
    try:
        # A private copy is consistent, and does not hold the other tool's lock while the import runs.
        with closing(sqlite3.connect("")) as db:
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=30)) as source:
                source.backup(db)
            db.row_factory = sqlite3.Row
            db.text_factory = lambda data: data.decode(errors="replace")
            columns = _columns(db, "observations")
            if not ({"id", "project", "type"} <= columns and columns & {"text", "title", "narrative"}):
                raise Refused(f"{path} has no observations table with the columns id, project, type and text or title.")
            return _load(db, chosen, progress)
    except sqlite3.Error as error:
        raise Refused(f"{path} cannot be read: {error}.") from error


def _load(db: sqlite3.Connection, chosen: Checkout | None, progress: work.Progress) -> Report:
    report, done = Report(), 0
    agents = {_session(row): row.get("platform_source") for row in _rows(db, "sdk_sessions")}
    tables = ("observations", "session_summaries")
    names = [_name(row) for table in tables for row in _rows(db, table)]
    report.kept_out = sorted(set(names) & _names_kept_out())
    places = {name: _place(name, chosen, len(set(names)) == 1) for name in set(names) - set(report.kept_out)}
    report.unplaced = sorted(name for name, (_, root) in places.items() if root is None)

    for table in tables:
        for batch in work.batched(_rows(db, table)):
            by_name = defaultdict(list)
            for row in batch:
                if _name(row) not in places:
                    continue
                try:
                    by_name[_name(row)].append(_memory(table, row, agents, places[_name(row)][1]))
                except ValueError as error:
                    report.problems.append(f"{table} row {row.get('id')}: {error}")
            for name, found in by_name.items():
                # By uid alone: the name may have been matched to another project since the last import.
                known = set(Memory.objects.filter(uid__in=[one.uid for one in found]).values_list("uid", flat=True))
                report.already_here += len(known)
                report.take(*places[name], [one for one in found if one.uid not in known])
            progress(done := done + len(batch), len(names))
    return report


def _names_kept_out() -> set[str]:
    """Such a store knows a project only by its folder's name."""
    folders = [Path(folder) for entry in kept_out.entries() for folder in entry.folders]
    below = [marker.parent for folder in folders for depth in ("*", "*/*") for marker in folder.glob(f"{depth}/.git")]
    known = [one.root for one in Checkout.objects.all() if kept_out.covers(one.root)]
    return {folder.name for folder in [*folders, *below, *known]}


def _columns(db: sqlite3.Connection, table: str) -> set[str]:
    return {row["name"] for row in db.execute(f"PRAGMA table_info({table})")}


def _rows(db: sqlite3.Connection, table: str) -> Iterator[Row]:
    # Highest ids first, so that the new id given to a collision is never one that a later row wants.
    for row in db.execute(f"SELECT * FROM {table} ORDER BY rowid DESC") if _columns(db, table) else ():
        yield {
            key: value.decode(errors="replace") if isinstance(value, bytes) else value
            for key, value in dict(row).items()
        }


def _name(row: Row) -> str:
    """`parent/worktree` belongs to the parent."""
    name = printable(str(row.get("merged_into_project") or row.get("project") or "unnamed"))
    return (Path(name).name if name.startswith("/") else name.partition("/")[0])[:255] or "unnamed"


def _session(row: Row) -> str:
    return printable(str(row.get("memory_session_id") or row.get("sdk_session_id") or ""))[:255]


def _place(name: str, chosen: Checkout | None, is_only: bool) -> tuple[Project, Path | None]:
    if chosen and (is_only or name in (chosen.project.name, chosen.root.name)):
        candidates = [chosen.project]
    else:
        candidates = list(Project.objects.filter(aliases__kind=Alias.Kind.NAME, aliases__value=name))[:1]
        candidates = candidates or list(
            {
                one.project
                for one in Checkout.objects.select_related("project")
                if name in (one.project.name, one.root.name)
            }
        )
    with transaction.atomic():
        # Two repositories of that name: guessing would show one's history in the other.
        project = candidates[0] if len(candidates) == 1 else Project.objects.create(name=name)
        Alias.objects.get_or_create(project=project, kind=Alias.Kind.NAME, value=name)
    return project, next((checkout.root for checkout in project.present_checkouts()), None)


def _memory(table: str, row: Row, agents: dict[str, Any], root: Path | None) -> Memory:
    identity = [table, row.get("id"), _session(row), row.get("created_at_epoch") or row.get("created_at")]
    identity.append(row.get("title") or row.get("text") or row.get("request"))
    record = {KEYS.get(column, column): value for column, value in row.items()}
    record |= {"uid": hashlib.sha256(ascii(identity).encode()).hexdigest(), "agent": agents.get(_session(row))}
    if is_summary := table == "session_summaries":
        parts = [f"{part.replace('_', ' ').capitalize()}: {row[part]}" for part in SUMMARY_PARTS if row.get(part)]
        record |= {"type": "summary", "title": str(row.get("request") or "")[:200], "narrative": "\n\n".join(parts)}
    created = parse_time(row.get("created_at_epoch")) or parse_time(row.get("created_at")) or timezone.now()
    memory = lines.memory_from(record, created)
    memory.pk = None if is_summary else lines.whole_number(row.get("id"))
    memory.session = _session(row)
    memory.personal = is_summary or memory.type in PERSONAL_TYPES
    if root:
        memory.files_read = [relative_path(path, root) for path in memory.files_read]
        memory.files_modified = [relative_path(path, root) for path in memory.files_modified]
    return memory
