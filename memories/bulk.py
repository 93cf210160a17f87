"""Many rows at once. The ORM prepares each value by itself, which costs several times what SQLite does with it."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import DateTimeField, Field, JSONField, Model
from django.db.models.base import ModelState
from django.db.models.expressions import RawSQL

M = TypeVar("M", bound=Model)
MAX_VALUES = 4000  # in one statement
AMONG = "IN (SELECT value FROM json_each(%s))"  # for a list, as JSON
PLAIN_TYPES = {str, int, type(None)}  # SQLite takes these as they are
# For what Django's connection does not give back as it was.
CONVERTERS: dict[type, Callable[[Any], Any]] = {
    JSONField: lambda text: [] if text == "[]" else json.loads(text),
    DateTimeField: lambda moment: moment.replace(tzinfo=UTC),
}


def among(values: Iterable[str | int]) -> RawSQL:
    """For an `__in` lookup, with any number of values in one parameter."""
    return RawSQL("SELECT value FROM json_each(%s)", [json.dumps(list(values))])


def select(model: type[M], fields: tuple[str, ...], condition: str, *values: object) -> list[M]:
    """As `only(*fields)` with a condition in SQL, for a search's path: the ORM would spend most of it on the query.

    With no fields, it has them all.
    """
    reader = _reader(model, fields)
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        rows = cursor.execute(f"{reader.select} WHERE {condition}", values).fetchall()  # type: ignore[arg-type]
    found = [_instance(model, reader.converted(row)) for row in rows]
    for one in found:
        one._state.adding, one._state.db = False, DEFAULT_DB_ALIAS
    return found


@dataclass(frozen=True)
class _Reader:
    select: str
    names: list[str]
    converters: dict[str, Callable[[Any], Any]]

    def converted(self, row: Sequence[Any]) -> dict[str, Any]:
        values = dict(zip(self.names, row, strict=True))
        for name, convert in self.converters.items():
            if values[name] is not None:
                values[name] = convert(values[name])
        return values


@cache
def _reader(model: type[Model], names: tuple[str, ...]) -> _Reader:
    fields = [field for field in model._meta.concrete_fields if field.primary_key or not names or field.name in names]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    converters = {field.attname: CONVERTERS[type(field)] for field in fields if type(field) in CONVERTERS}
    return _Reader(f"SELECT {columns} FROM {model._meta.db_table}", [field.attname for field in fields], converters)


def build(model: type[M], **values: Any) -> M:
    """As `model(**values)`, by the columns' names."""
    constants, factories = _defaults(model)
    made = {name: factory() for name, factory in factories.items() if name not in values}
    return _instance(model, constants | made | values)


def _instance(model: type[M], values: dict[str, Any]) -> M:
    """Made as unpickling makes it, which is several times quicker than the constructor."""
    row = model.__new__(model)
    row.__dict__ = values
    row._state = ModelState()
    return row


@cache
def _defaults(model: type[Model]) -> tuple[dict[str, Any], dict[str, Callable[[], Any]]]:
    """Every field's default, and what makes it for those that need a new one for each row."""
    fields = model._meta.concrete_fields
    constants = {field.attname: field.get_default() for field in fields}
    factories = {field.attname: field.default for field in fields if field.has_default() and callable(field.default)}
    return constants, factories


def create(rows: Sequence[M]) -> None:
    """As `bulk_create`: the rows that have an id keep it, and the others are given the next ones."""
    if not rows:
        return
    numbered = [row for row in rows if row.pk is not None]
    unnumbered = [row for row in rows if row.pk is None]
    with transaction.atomic(savepoint=False):
        if numbered:
            _insert(numbered)
        if unnumbered:
            last_id = _insert(unnumbered)
            # SQLite has one writer at a time, so the new ids follow each other.
            for pk, row in enumerate(unnumbered, last_id - len(unnumbered) + 1):
                row.pk = pk
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def _insert(rows: Sequence[Model]) -> int:
    """Returns the id of the last row."""
    meta = rows[0]._meta
    fields = meta.concrete_fields
    names = ", ".join(f'"{field.column}"' for field in fields)
    columns = [_prepared(field, list(map(attrgetter(field.attname), rows))) for field in fields]
    connection = connections[DEFAULT_DB_ALIAS]
    connection.ensure_connection()
    with connection.wrap_database_errors:
        return insert(connection.connection, f"INSERT INTO {meta.db_table} ({names})", list(zip(*columns, strict=True)))


def insert(db: sqlite3.Connection, head: str, rows: Sequence[Sequence[object]]) -> int:
    """In few statements, and not one for each row, so that other threads run meanwhile. Returns the last row's id."""
    if not rows:
        return 0
    width = len(rows[0])
    slots = f"({','.join('?' * width)})"
    at_once = min(db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER), MAX_VALUES) // width
    for start in range(0, len(rows), at_once):
        some = rows[start : start + at_once]
        cursor = db.execute(f"{head} VALUES {','.join([slots] * len(some))}", list(chain.from_iterable(some)))
    return cursor.lastrowid or 0


def _prepared(field: "Field[Any, Any]", values: list[Any]) -> list[Any]:
    if isinstance(field, JSONField):
        return [_as_json(value) for value in values]
    types = set(map(type, values))
    if types == {bool}:
        return list(map(int, values))  # the driver would look for an adapter for each
    if types <= PLAIN_TYPES:
        return values
    connection = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(value, connection) for value in values]


def _as_json(value: object) -> str | None:
    if value is None:
        return None
    if value in ([], {}):  # most are, and the encoder is slow to start
        return str(value)
    return json.dumps(value)
