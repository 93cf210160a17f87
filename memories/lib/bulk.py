"""Many rows at once. The ORM prepares each value by itself, which costs several times what SQLite does with it."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import DateTimeField, Field, JSONField, Model
from django.db.models.base import ModelState
from django.db.models.expressions import RawSQL

from memories.lib import caches

M = TypeVar("M", bound=Model)
MAX_VALUES = 4000  # in one statement
IN_LIST = "IN (SELECT value FROM json_each(%s))"  # for a list, as JSON
PLAIN_TYPES = {str, int, type(None)}  # SQLite takes these as they are
CACHED_LAYOUTS = 128  # more than there are models and selections of their fields


def _from_json(text: str) -> Any:
    if text == "[]":  # most are, and the decoder is slow to start
        return []
    return json.loads(text)


# For the fields whose values Django's connection does not give back as they were stored.
CONVERTERS: dict[type, Callable[[Any], Any]] = {
    JSONField: _from_json,
    DateTimeField: lambda moment: moment.replace(tzinfo=UTC),
}


def in_list(values: Iterable[str | int]) -> RawSQL:
    """For an `__in` lookup, with any number of values in one parameter."""
    return RawSQL("SELECT value FROM json_each(%s)", [json.dumps(list(values))])


def select_rows(model: type[M], fields: tuple[str, ...], condition: str, *values: object) -> list[M]:
    """As `only(*fields)` with a condition in SQL, for a search's path: the ORM would spend most of it on the query.

    With no fields, it loads them all.
    """
    reader = _reader(model, fields)
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        rows = cursor.execute(f"{reader.select} WHERE {condition}", values).fetchall()  # type: ignore[arg-type]
    found = [_instance(model, reader.converted(row)) for row in rows]
    for one in found:
        one._state.adding = False
        one._state.db = DEFAULT_DB_ALIAS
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


@caches.memoize(CACHED_LAYOUTS)
def _reader(model: type[Model], names: tuple[str, ...]) -> _Reader:
    fields = list(model._meta.concrete_fields)
    if names:
        fields = [field for field in fields if field.primary_key or field.name in names]
    converters = {}
    for field in fields:
        if type(field) in CONVERTERS:
            converters[field.attname] = CONVERTERS[type(field)]
    return _Reader(
        select=f"SELECT {_column_list(fields)} FROM {model._meta.db_table}",
        names=[field.attname for field in fields],
        converters=converters,
    )


def _column_list(fields: Iterable["Field[Any, Any]"]) -> str:
    return ", ".join(f'"{field.column}"' for field in fields)


def build_row(model: type[M], **values: Any) -> M:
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


@caches.memoize(CACHED_LAYOUTS)
def _defaults(model: type[Model]) -> tuple[dict[str, Any], dict[str, Callable[[], Any]]]:
    """Every field's default, and the factories of those that need a new one for each row."""
    constants = {}
    factories = {}
    for field in model._meta.concrete_fields:
        constants[field.attname] = field.get_default()
        if field.has_default() and callable(field.default):
            factories[field.attname] = field.default
    return constants, factories


def create_rows(rows: Sequence[M]) -> None:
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
            first_id = last_id - len(unnumbered) + 1
            for pk, row in enumerate(unnumbered, first_id):
                row.pk = pk
    for row in rows:
        row._state.adding = False
        row._state.db = DEFAULT_DB_ALIAS


def _insert(rows: Sequence[Model]) -> int:
    """Returns the id of the last row."""
    meta = rows[0]._meta
    columns = []
    for field in meta.concrete_fields:
        values = list(map(attrgetter(field.attname), rows))
        columns.append(_prepared(field, values))
    prepared_rows = list(zip(*columns, strict=True))
    head = f"INSERT INTO {meta.db_table} ({_column_list(meta.concrete_fields)})"
    connection = connections[DEFAULT_DB_ALIAS]
    connection.ensure_connection()
    with connection.wrap_database_errors:
        return insert_tuples(connection.connection, head, prepared_rows)


def insert_tuples(db: sqlite3.Connection, head: str, rows: Sequence[Sequence[object]]) -> int:
    """In few statements, and not one for each row, so that other threads run meanwhile. Returns the last row's id."""
    if not rows:
        return 0
    width = len(rows[0])
    row_slots = "(" + ",".join("?" * width) + ")"
    max_values = min(db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER), MAX_VALUES)
    rows_at_once = max_values // width
    for start in range(0, len(rows), rows_at_once):
        batch = rows[start : start + rows_at_once]
        slots = ",".join([row_slots] * len(batch))
        values = list(chain.from_iterable(batch))
        cursor = db.execute(f"{head} VALUES {slots}", values)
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
