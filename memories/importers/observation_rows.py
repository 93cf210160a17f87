"""Reads the rows of another tool's observations database. Its versions differ, so any column may be missing."""

import hashlib
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from django.utils import timezone

from memories.archives import serializers
from memories.models import Memory
from memories.text import jsonl
from memories.text.strings import printable
from memories.text.timestamps import parse_time

SUMMARIES = "session_summaries"
PERSONAL_TYPES = ("security_alert", "security_note", "sensitive")
SUMMARY_PARTS = ("request", "investigated", "learned", "completed", "next_steps", "notes")
FILE_COLUMNS = {"files_read": "filesRead", "files_modified": "filesModified"}  # columns whose key in a line differs
UNNAMED = "unnamed"
MAX_NAME_CHARS = 255
MAX_SUMMARY_TITLE_CHARS = 200

Row = dict[str, Any]


def column_text(value: bytes) -> str:
    return value.decode(errors="replace")


def table_columns(db: sqlite3.Connection, table: str) -> set[str]:
    """Return a table's column names in lower case, or none if there is no such table."""
    return {row["name"].lower() for row in db.execute(f"PRAGMA table_info({table})")}


def read_rows(db: sqlite3.Connection, table: str) -> Iterator[Row]:
    """Yield a table's rows, highest id first, so that a collision is never given the id of a later row."""
    if not table_columns(db, table):
        return
    for stored in db.execute(f"SELECT * FROM {table} ORDER BY rowid DESC"):
        row = {column.lower(): value for column, value in dict(stored).items()}
        for column, value in row.items():
            if isinstance(value, bytes):
                row[column] = column_text(value)
        yield row


def _first_value(row: Row, *names: str) -> Any:
    """Return the value of the first of these columns that has one, or else the last one's empty value."""
    for name in names:
        value = row.get(name)
        if value:
            break
    return value


def project_name(row: Row) -> str:
    """Return the folder name that a row is filed under. `parent/worktree` counts as the parent."""
    written = _first_value(row, "merged_into_project", "project") or UNNAMED
    name = printable(str(written))
    if name.startswith("/"):
        name = Path(name).name
    else:
        name, _, _ = name.partition("/")
    return name[:MAX_NAME_CHARS] or UNNAMED


def session_key(row: Row) -> str:
    written = _first_value(row, "memory_session_id", "sdk_session_id") or ""
    return printable(str(written))[:MAX_NAME_CHARS]


def row_time(row: Row, column: str) -> datetime | None:
    return parse_time(row.get(f"{column}_epoch")) or parse_time(row.get(column))


def row_files(row: Row) -> list[str]:
    """Return the paths that a row cites, read as `to_memory` will read them."""
    record = {key: row.get(column) for column, key in FILE_COLUMNS.items()}
    record["title"] = "Only its files"
    try:
        return serializers.memory_from_record(record, timezone.now()).files
    except ValueError:  # it is reported when the row is read in full
        return []


def to_memory(table: str, row: Row, agent: object) -> Memory:
    """Return a row as an unsaved memory. Raises ValueError if it has no text, or is past a limit."""
    is_summary = table == SUMMARIES
    record = {FILE_COLUMNS.get(column, column): value for column, value in row.items()}
    record["uid"] = _uid(table, row)
    record["agent"] = agent
    if is_summary:
        record |= _summary_record(row)
    created = row_time(row, "created_at") or timezone.now()
    memory = serializers.memory_from_record(record, created)
    if not is_summary:
        memory.pk = serializers.parse_id(row.get("id"))
    memory.session = session_key(row)
    memory.personal = is_summary or memory.type in PERSONAL_TYPES
    return memory


def _uid(table: str, row: Row) -> str:
    """Derive a row's uid. This must never change, or a repeated import would store each row twice."""
    identity = [
        table,
        row.get("id"),
        session_key(row),
        _first_value(row, "created_at_epoch", "created_at"),
        _first_value(row, "title", "text", "request"),
    ]
    return hashlib.sha256(ascii(identity).encode()).hexdigest()


def _summary_record(row: Row) -> jsonl.Record:
    paragraphs = []
    for part in SUMMARY_PARTS:
        if row.get(part):
            label = part.replace("_", " ").capitalize()
            paragraphs.append(f"{label}: {row[part]}")
    request = str(row.get("request") or "")
    return {
        "type": "summary",
        "title": request[:MAX_SUMMARY_TITLE_CHARS],
        "narrative": "\n\n".join(paragraphs),
    }
