"""What Pilot gave back: hints, searches and what was opened. Only ids are noted, and never a query or an output.

A receipt is first a line in a file, so that no search waits for a write, and a hook can sign for a hint that arrived.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.models import Count, QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError
from typing_extensions import TypedDict

from memories import bulk, work
from memories.models import Project, Recall, new_uid

KEPT_DAYS = 90
MAX_ROWS = 100_000
MAX_NAMES = 10  # of a search's results
MAX_FILE_BYTES = 8 << 20
WEEK = timedelta(days=7)
FILE, TAKEN = "receipts.jsonl", "receipts.taken"  # `pilot_site.client.hook` appends to the first

Id = int | str


@dataclass
class Hint:
    text: str = ""
    ids: list[Id] = field(default_factory=list)  # what the text names
    also: list[str] = field(default_factory=list)  # what else need not be hinted again


@dataclass(frozen=True)
class Listener:
    """Who a hint is for. A subagent hears nothing of what its parent was told."""

    agent: str
    session: str
    subagent: str = ""

    def __str__(self) -> str:
        return f"{self.session} {self.subagent}".strip()

    def given(self, project_id: int, kind: str, *other_kinds: str) -> set[str]:
        """The files are read first, so that a receipt which moves to the table meanwhile is not missed."""
        kinds = [kind, *other_kinds]
        waiting = [one for name in (FILE, TAKEN) for one in _read(name, containing=self.session)]
        here = [one for one in waiting if one.listener == str(self) and one.project_id == project_id]
        mine = [one for one in here if one.kind in kinds]
        query = f"SELECT name FROM memories_recall WHERE listener = %s AND +project_id = %s AND +kind {bulk.AMONG}"
        with connection.cursor() as cursor:  # a hook is waiting, and the ORM takes ten times as long
            cursor.execute(query, [str(self), project_id, json.dumps(kinds)])
            names = {name for (name,) in cursor.fetchall()}
        return names.union(*([*one.names, *one.also] for one in mine))


class Receipt(BaseModel):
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


def for_hint(project_id: int, kind: str, listener: Listener, hint: Hint) -> Receipt:
    names = list(map(str, hint.ids))
    return Receipt(project_id=project_id, kind=kind, names=names, also=hint.also, listener=str(listener))


def note(project_id: int | None, kind: str, ids: Iterable[Id]) -> None:
    sign(Receipt(project_id=project_id, kind=kind, names=list(map(str, ids))[:MAX_NAMES]))


def sign(receipt: Receipt) -> None:
    # A full disk need not cost the answer.
    with suppress(OSError), open(_path(FILE), "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if file.tell() < MAX_FILE_BYTES:
            file.write(f"{receipt.model_dump_json()}\n".encode())


def take() -> None:
    """Move the receipts to the table."""
    with work.lock("receipts"):
        _store(_read(TAKEN))  # what a killed process left
        with suppress(FileNotFoundError):
            _path(FILE).replace(_path(TAKEN))
            _store(_read(TAKEN))
        _path(TAKEN).unlink(missing_ok=True)


def _path(name: str) -> Path:
    return Path(settings.DATA_DIR, name)


def _read(name: str, containing: str = "") -> list[Receipt]:
    try:
        content = _path(name).read_bytes()
    except FileNotFoundError:
        return []
    needle = json.dumps(containing.strip(), ensure_ascii=False)[1:-1].encode()
    receipts = []
    for line in content.splitlines() if needle in content else ():
        if needle in line:
            with suppress(ValidationError):  # a torn line
                receipts.append(Receipt.model_validate_json(line))
    return receipts


def _store(receipts: list[Receipt]) -> None:
    projects = set(Project.objects.values_list("pk", flat=True)) if receipts else set()
    rows = []
    for one in receipts:
        common = {"project_id": one.project_id, "receipt": one.uid, "kind": one.kind, "at": one.at}
        shown = dict.fromkeys(one.also, False) | dict.fromkeys(one.names or [""], True)
        if one.project_id in {None, *projects}:
            rows += [
                Recall(listener=one.listener, name=name, is_shown=is_shown, **common)
                for name, is_shown in shown.items()
            ]
    Recall.objects.bulk_create(rows, ignore_conflicts=True)


def prune() -> None:
    Recall.objects.filter(at__lt=timezone.now() - timedelta(days=KEPT_DAYS)).delete()
    if oldest := Recall.objects.order_by("-pk").values_list("pk", flat=True)[MAX_ROWS : MAX_ROWS + 1]:
        Recall.objects.filter(pk__lte=oldest[0]).delete()


def this_week() -> Week:
    take()
    lately = Recall.objects.filter(at__gt=timezone.now() - WEEK)
    counts = dict(lately.values_list("kind").annotate(count=Count("receipt", distinct=True)))
    return Week(
        hints=sum(counts.get(kind, 0) for kind in (Recall.Kind.OPENING, Recall.Kind.PROMPT, Recall.Kind.ERROR)),
        error_hints=counts.get(Recall.Kind.ERROR, 0),
        searches=counts.get(Recall.Kind.SEARCH, 0),
        opened=counts.get(Recall.Kind.OPEN, 0),
    )


def given_this_week(project: Project) -> QuerySet[Recall]:
    """What reached the project's agents. A search that found nothing gave nothing back."""
    lately = Recall.objects.filter(project=project, at__gt=timezone.now() - WEEK, is_shown=True)
    return lately.exclude(name="")


def counts(names: Iterable[Id]) -> dict[str, int]:
    """How often each was given, of the receipts that have been taken."""
    given = Recall.objects.filter(name__in=[str(name) for name in names], is_shown=True)
    return dict(given.values_list("name").annotate(count=Count("pk")))


def of(name: Id) -> QuerySet[Recall]:
    """The times when something was given, the latest first."""
    take()
    return Recall.objects.filter(name=str(name), is_shown=True).order_by("-at")
