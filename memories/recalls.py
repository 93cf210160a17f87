"""The recall log: what Pilot gave to agents in hints, searches and opened ids. It holds ids, never a query or a text.

An entry is first a line in a file, so that no search waits for the database and so that the hook can confirm a hint.
`store_logged_entries` later moves the lines to the `Recall` table.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db import OperationalError, connection
from django.db.models import Count, QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError
from typing_extensions import TypedDict

from memories.lib import jobs
from memories.models import Project, Recall, new_uid

KEPT_DAYS = 90
MAX_ROWS = 100_000
MAX_NAMES = 10  # of a search's results
MAX_FILE_BYTES = 8 << 20
WEEK = timedelta(days=7)
LOG_FILE = "receipts.jsonl"  # `capture.client.hook` appends to it too
MOVING_FILE = "receipts.taken"  # the same file, while its lines move to the table
PRIVATE_MODE = 0o600
NO_NAME = ""  # the name in the one row of an entry that named nothing
HINT_KINDS = (Recall.Kind.OPENING, Recall.Kind.PROMPT, Recall.Kind.FILE, Recall.Kind.ERROR)

Id = int | str


@dataclass
class Hint:
    """What Pilot tells an agent unasked. One with no text is not sent."""

    text: str = ""
    ids: list[Id] = field(default_factory=list)  # what the text names
    also: list[str] = field(default_factory=list)  # names that are not shown, but count as hinted too
    notice: str = ""  # a line for the user alone
    is_urgent: bool = False  # it may use the last part of the recipient's budget

    @property
    def size(self) -> int:
        return len(self.text.encode())


class Hinted(NamedTuple):
    """One name in a hint that was given, as both the file and the table have it."""

    uid: str  # of the hint
    kind: str
    at: datetime
    size: int
    name: str


@dataclass(frozen=True)
class Recipient:
    """Who a hint is for. A subagent hears nothing of what its parent was told."""

    agent: str
    session: str
    subagent: str = ""

    def __str__(self) -> str:
        return f"{self.session} {self.subagent}".strip()

    def already_hinted(self, project_id: int, *kinds: str) -> set[str]:
        """Return the names that this recipient has had in hints of these kinds, since it was last compacted."""
        return {hinted.name for hinted in self._in_context(project_id) if hinted.kind in kinds}

    def hinted_bytes(self, project_id: int) -> int:
        sizes = {hinted.uid: hinted.size for hinted in self._in_context(project_id)}
        return sum(sizes.values())

    def forget_hints(self, project_id: int, at: datetime) -> None:
        """Log that the recipient's context began anew at that time, so that its hints may come again."""
        if self._in_context(project_id):
            append_entry(LogEntry(project_id=project_id, kind=Recall.Kind.RESET, names=[], listener=str(self), at=at))

    def _in_context(self, project_id: int) -> list[Hinted]:
        recipient = str(self)
        rows = []
        # The files are read first, so that an entry which moves to the table meanwhile is not missed.
        for file_name in (LOG_FILE, MOVING_FILE):
            for entry in _read_entries(file_name, containing=self.session):
                if entry.listener == recipient and entry.project_id == project_id:
                    names = entry.names + entry.also or [NO_NAME]
                    rows += [Hinted(entry.uid, entry.kind, entry.at, entry.size, name) for name in names]
        query = "SELECT receipt, kind, at, size, name FROM memories_recall WHERE listener = %s AND +project_id = %s"
        with connection.cursor() as cursor:  # a hook is waiting, and the ORM takes ten times as long
            for uid, kind, at, size, name in cursor.execute(query, [recipient, project_id]).fetchall():
                rows.append(Hinted(uid, kind, at.replace(tzinfo=UTC), size, name))
        reset_at = max((row.at for row in rows if row.kind == Recall.Kind.RESET), default=None)
        return [row for row in rows if not reset_at or row.at > reset_at]


class LogEntry(BaseModel):
    """One hint, search or opened id, as a line of the file. It becomes a `Recall` for each name."""

    project_id: int | None
    kind: str
    names: list[str]  # the ids that were shown
    also: list[str] = []  # as in `Hint`
    listener: str = ""  # the recipient of a hint
    size: int = 0  # of a hint's text
    uid: str = Field(default_factory=new_uid)  # stored as `Recall.receipt`, so that an entry is never stored twice
    at: datetime = Field(default_factory=timezone.now)


class Week(TypedDict):
    hints: int
    error_hints: int  # those of them that came at an error
    searches: int
    opened: int


def log_recall(project_id: int | None, kind: str, ids: Sequence[Id]) -> None:
    """Log what a search found, or what was opened."""
    append_entry(LogEntry(project_id=project_id, kind=kind, names=[str(id) for id in ids[:MAX_NAMES]]))


def hint_entry(project_id: int, kind: str, recipient: Recipient, hint: Hint) -> LogEntry:
    """Return the entry for a hint. It is logged only once the hint has been delivered."""
    names = [str(id) for id in hint.ids]
    return LogEntry(
        project_id=project_id, kind=kind, names=names, also=hint.also, listener=str(recipient), size=hint.size
    )


def append_entry(entry: LogEntry) -> None:
    line = entry.model_dump_json() + "\n"
    with suppress(OSError):  # a full disk need not cost the answer
        with open(_path(LOG_FILE), "ab", opener=partial(os.open, mode=PRIVATE_MODE)) as file:
            if file.tell() < MAX_FILE_BYTES:
                file.write(line.encode())


def store_logged_entries() -> None:
    """Move the file's entries to the table."""
    with jobs.hold_lock("receipts"):
        _store_entries(_read_entries(MOVING_FILE))  # what a killed process left
        with suppress(FileNotFoundError):
            _path(LOG_FILE).replace(_path(MOVING_FILE))
            _store_entries(_read_entries(MOVING_FILE))
        _path(MOVING_FILE).unlink(missing_ok=True)


def _path(file_name: str) -> Path:
    return Path(settings.DATA_DIR, file_name)


def _read_entries(file_name: str, containing: str = "") -> list[LogEntry]:
    """Return a file's entries. Only the lines that have the text `containing` are parsed."""
    try:
        content = _path(file_name).read_bytes()
    except FileNotFoundError:
        return []
    as_json = json.dumps(containing.strip(), ensure_ascii=False)
    needle = as_json[1:-1].encode()  # without the quotes
    if needle not in content:
        return []
    entries = []
    for line in content.splitlines():
        if needle in line:
            with suppress(ValidationError):  # a torn line
                entries.append(LogEntry.model_validate_json(line))
    return entries


def _store_entries(entries: list[LogEntry]) -> None:
    if not entries:
        return
    project_ids = {None, *Project.objects.values_list("pk", flat=True)}
    recalls = []
    for entry in entries:
        if entry.project_id not in project_ids:  # it has been erased, or joined to another
            continue
        shown = entry.names or [NO_NAME]
        for name in dict.fromkeys(entry.also + shown):
            recall = Recall(
                project_id=entry.project_id,
                receipt=entry.uid,
                kind=entry.kind,
                at=entry.at,
                listener=entry.listener,
                name=name,
                is_shown=name in shown,
                size=entry.size,
            )
            recalls.append(recall)
    Recall.objects.bulk_create(recalls, ignore_conflicts=True)


def prune_recalls() -> None:
    """Delete the recalls that are too old, and the oldest of any beyond `MAX_ROWS`."""
    Recall.objects.filter(at__lt=timezone.now() - timedelta(days=KEPT_DAYS)).delete()
    newest_first = Recall.objects.order_by("-pk").values_list("pk", flat=True)
    if newest_surplus := newest_first[MAX_ROWS:].first():
        Recall.objects.filter(pk__lte=newest_surplus).delete()


def counts_this_week() -> Week:
    with suppress(OperationalError):  # Status must be able to say that the disk is full
        store_logged_entries()
    by_kind = Recall.objects.filter(at__gt=timezone.now() - WEEK).values_list("kind")
    counts = Counter(dict(by_kind.annotate(count=Count("receipt", distinct=True))))
    return Week(
        hints=sum(counts[kind] for kind in HINT_KINDS),
        error_hints=counts[Recall.Kind.ERROR],
        searches=counts[Recall.Kind.SEARCH],
        opened=counts[Recall.Kind.OPEN],
    )


def given_this_week(project: Project) -> QuerySet[Recall]:
    """Return what reached a project's agents in the last week. A search that found nothing is left out."""
    shown = Recall.objects.filter(at__gt=timezone.now() - WEEK, project=project, is_shown=True)
    return shown.exclude(name=NO_NAME)


def times_given(ids: Iterable[Id]) -> dict[str, int]:
    """Return how often each id was given. Entries that are still in the file do not count."""
    given = Recall.objects.filter(name__in=[str(id) for id in ids], is_shown=True)
    return dict(given.values_list("name").annotate(count=Count("pk")))


def recalls_of(id: Id) -> QuerySet[Recall]:
    """Return the times when an id was given, the latest first."""
    store_logged_entries()
    return Recall.objects.filter(name=str(id), is_shown=True).order_by("-at")
