"""What Pilot gave back: hints, searches and what was opened. Only ids are noted, and never a query or an output.

A receipt is first a line in a file, so that no search waits for the database, and a hook can confirm a hint.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db import OperationalError, connection
from django.db.models import Count, QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError
from typing_extensions import TypedDict

from memories.lib import bulk, jobs
from memories.models import Project, Recall, new_uid

KEPT_DAYS = 90
MAX_ROWS = 100_000
MAX_NAMES = 10  # of a search's results
MAX_FILE_BYTES = 8 << 20
WEEK = timedelta(days=7)
LOG_FILE = "receipts.jsonl"  # `capture.client.hook` appends to it too
MOVING_FILE = "receipts.taken"  # the same file, while its lines move to the table
PRIVATE_MODE = 0o600
NO_NAME = ""  # the name in the one row of a receipt that named nothing
HINT_KINDS = (Recall.Kind.OPENING, Recall.Kind.PROMPT, Recall.Kind.ERROR)

Id = int | str


@dataclass
class Hint:
    text: str = ""
    ids: list[Id] = field(default_factory=list)  # what the text names
    also: list[str] = field(default_factory=list)  # what else need not be hinted again


@dataclass(frozen=True)
class Recipient:
    """Who a hint is for. A subagent hears nothing of what its parent was told."""

    agent: str
    session: str
    subagent: str = ""

    def __str__(self) -> str:
        return f"{self.session} {self.subagent}".strip()

    def given(self, project_id: int, kind: str, *other_kinds: str) -> set[str]:
        """The names that this listener has had in hints of these kinds."""
        kinds = [kind, *other_kinds]
        # The files are read first, so that a receipt which moves to the table meanwhile is not missed.
        names = self._given_in_files(project_id, kinds)
        return names | self._given_in_table(project_id, kinds)

    def _given_in_files(self, project_id: int, kinds: list[str]) -> set[str]:
        listener = str(self)
        names: set[str] = set()
        for file_name in (LOG_FILE, MOVING_FILE):
            for receipt in _read(file_name, containing=self.session):
                is_mine = receipt.listener == listener and receipt.project_id == project_id
                if is_mine and receipt.kind in kinds:
                    names.update(receipt.names, receipt.also)
        return names

    def _given_in_table(self, project_id: int, kinds: list[str]) -> set[str]:
        query = f"SELECT name FROM memories_recall WHERE listener = %s AND +project_id = %s AND +kind {bulk.IN_LIST}"
        with connection.cursor() as cursor:  # a hook is waiting, and the ORM takes ten times as long
            cursor.execute(query, [str(self), project_id, json.dumps(kinds)])
            return {name for (name,) in cursor.fetchall()}


class LogEntry(BaseModel):
    project_id: int | None
    kind: str
    names: list[str]
    also: list[str] = []
    listener: str = ""
    uid: str = Field(default_factory=new_uid)
    at: datetime = Field(default_factory=timezone.now)


class Week(TypedDict):
    hints: int
    error_hints: int  # those of them that came at an error
    searches: int
    opened: int


def hint_entry(project_id: int, kind: str, listener: Recipient, hint: Hint) -> LogEntry:
    return LogEntry(
        project_id=project_id,
        kind=kind,
        names=_as_names(hint.ids),
        also=hint.also,
        listener=str(listener),
    )


def log_recall(project_id: int | None, kind: str, ids: Iterable[Id]) -> None:
    names = _as_names(ids)[:MAX_NAMES]
    append_entry(LogEntry(project_id=project_id, kind=kind, names=names))


def _as_names(ids: Iterable[Id]) -> list[str]:
    return [str(one) for one in ids]


def append_entry(receipt: LogEntry) -> None:
    """Append it to the file."""
    line = receipt.model_dump_json() + "\n"
    with suppress(OSError):  # a full disk need not cost the answer
        with open(_path(LOG_FILE), "ab", opener=_open_privately) as file:
            if file.tell() < MAX_FILE_BYTES:
                file.write(line.encode())


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, PRIVATE_MODE)


def store_logged_entries() -> None:
    """Move the receipts to the table."""
    with jobs.hold_lock("receipts"):
        _store(_read(MOVING_FILE))  # what a killed process left
        with suppress(FileNotFoundError):
            _path(LOG_FILE).replace(_path(MOVING_FILE))
            _store(_read(MOVING_FILE))
        _path(MOVING_FILE).unlink(missing_ok=True)


def _path(name: str) -> Path:
    return Path(settings.DATA_DIR, name)


def _read(name: str, containing: str = "") -> list[LogEntry]:
    try:
        content = _path(name).read_bytes()
    except FileNotFoundError:
        return []
    as_json = json.dumps(containing.strip(), ensure_ascii=False)
    needle = as_json[1:-1].encode()  # without the quotes
    if needle not in content:
        return []
    receipts = []
    for line in content.splitlines():
        if needle in line:
            with suppress(ValidationError):  # a torn line
                receipts.append(LogEntry.model_validate_json(line))
    return receipts


def _store(receipts: list[LogEntry]) -> None:
    if not receipts:
        return
    project_ids = set(Project.objects.values_list("pk", flat=True))
    rows: list[Recall] = []
    for receipt in receipts:
        if receipt.project_id is None or receipt.project_id in project_ids:
            rows += _rows(receipt)
    Recall.objects.bulk_create(rows, ignore_conflicts=True)


def _rows(receipt: LogEntry) -> Iterator[Recall]:
    shown = receipt.names or [NO_NAME]
    for name in dict.fromkeys(receipt.also + shown):
        yield Recall(
            project_id=receipt.project_id,
            receipt=receipt.uid,
            kind=receipt.kind,
            at=receipt.at,
            listener=receipt.listener,
            name=name,
            is_shown=name in shown,
        )


def prune_recalls() -> None:
    oldest_kept = timezone.now() - timedelta(days=KEPT_DAYS)
    Recall.objects.filter(at__lt=oldest_kept).delete()
    newest_first = Recall.objects.order_by("-pk").values_list("pk", flat=True)
    newest_surplus = newest_first[MAX_ROWS:].first()
    if newest_surplus:
        Recall.objects.filter(pk__lte=newest_surplus).delete()


def counts_this_week() -> Week:
    with suppress(OperationalError):  # Status must be able to say that the disk is full
        store_logged_entries()
    by_kind = _of_this_week().values_list("kind")
    counts = Counter(dict(by_kind.annotate(count=Count("receipt", distinct=True))))
    return Week(
        hints=sum(counts[kind] for kind in HINT_KINDS),
        error_hints=counts[Recall.Kind.ERROR],
        searches=counts[Recall.Kind.SEARCH],
        opened=counts[Recall.Kind.OPEN],
    )


def _of_this_week() -> QuerySet[Recall]:
    return Recall.objects.filter(at__gt=timezone.now() - WEEK)


def given_this_week(project: Project) -> QuerySet[Recall]:
    """What reached the project's agents. A search that found nothing gave nothing back."""
    lately = _of_this_week().filter(project=project, is_shown=True)
    return lately.exclude(name=NO_NAME)


def times_given(names: Iterable[Id]) -> dict[str, int]:
    """How often each was given, of the receipts that have been taken."""
    given = Recall.objects.filter(name__in=_as_names(names), is_shown=True)
    return dict(given.values_list("name").annotate(count=Count("pk")))


def recalls_of(name: Id) -> QuerySet[Recall]:
    """The times when something was given, the latest first."""
    store_logged_entries()
    return Recall.objects.filter(name=str(name), is_shown=True).order_by("-at")
