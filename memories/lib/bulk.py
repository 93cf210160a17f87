"""Shortcuts past the ORM, for searches, hints, archives, evidence and the index. Everywhere else, use the ORM.

The ORM spends several times as long as SQLite does: on building a search's small queries, and on preparing each value
of a large insert. `benchmarks.search_speed` and `benchmarks.archives` measure those two.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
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
Converters = dict[str, Callable[[Any], Any]]  # by attribute name
MAX_VALUES = 4000  # in one statement
IN_LIST = "IN (SELECT value FROM json_each(%s))"  # its parameter is a list, as JSON
PLAIN_TYPES = {str, int, type(None)}  # SQLite takes these as they are
CACHED_LAYOUTS = 128  # more than there are models and selections of their fields


def in_list(values: Iterable[str | int]) -> RawSQL:
    """Return the right side of an `__in` lookup as one parameter, which keeps it within SQLite's limit on them."""
    return RawSQL("SELECT value FROM json_each(%s)", [json.dumps(list(values))])


def select_rows(model: type[M], fields: tuple[str, ...], condition: str, *values: object) -> list[M]:
    """Return the rows that meet an SQL condition, as `only(*fields)` would load them. No fields means all of them."""
    select, names, converters = _select_plan(model, fields)
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        tuples = cursor.execute(f"{select} WHERE {condition}", values).fetchall()  # type: ignore[arg-type]
    rows = []
    for stored in tuples:
        attributes = dict(zip(names, stored, strict=True))
        for name, convert in converters.items():
            if attributes[name] is not None:
                attributes[name] = convert(attributes[name])
        rows.append(_instance(model, attributes))
    _mark_as_stored(rows)
    return rows


def has_row(model: type[Model], condition: str, *values: object) -> bool:
    return bool(select_rows(model, ("id",), f"{condition} LIMIT 1", *values))


@caches.memoize(CACHED_LAYOUTS)
def _select_plan(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[str], Converters]:
    """Return the SELECT for these fields, each column's attribute name, and how to convert those that need it."""
    fields = list(model._meta.concrete_fields)
    if names:
        fields = [field for field in fields if field.primary_key or field.name in names]
    converters: Converters = {}
    for field in fields:
        if isinstance(field, JSONField):
            converters[field.attname] = _from_json
        elif isinstance(field, DateTimeField):
            converters[field.attname] = lambda moment: moment.replace(tzinfo=UTC)
    select = f"SELECT {_column_list(fields)} FROM {model._meta.db_table}"
    return select, [field.attname for field in fields], converters


def build_row(model: type[M], **values: Any) -> M:
    """Return what `model(**values)` would. Foreign keys are given by column, as in `project_id`."""
    constants, factories = _defaults(model)
    fresh_defaults = {name: factory() for name, factory in factories.items() if name not in values}
    return _instance(model, constants | fresh_defaults | values)


@caches.memoize(CACHED_LAYOUTS)
def _defaults(model: type[Model]) -> tuple[dict[str, Any], dict[str, Callable[[], Any]]]:
    """Return every field's default, and the factories of the fields that need a new one for each row."""
    constants = {}
    factories = {}
    for field in model._meta.concrete_fields:
        constants[field.attname] = field.get_default()
        if field.has_default() and callable(field.default):
            factories[field.attname] = field.default
    return constants, factories


def create_rows(rows: Sequence[M]) -> None:
    """Insert rows as `bulk_create` would. Those that have an id keep it, and the others get the next free ones."""
    if not rows:
        return
    with_id = [row for row in rows if row.pk is not None]
    without_id = [row for row in rows if row.pk is None]
    with transaction.atomic(savepoint=False):
        if with_id:
            _insert(with_id)
        if without_id:
            last_id = _insert(without_id)
            # SQLite has one writer at a time, so the new ids follow each other.
            first_id = last_id - len(without_id) + 1
            for pk, row in enumerate(without_id, first_id):
                row.pk = pk
    _mark_as_stored(rows)


def _insert(rows: Sequence[Model]) -> int:
    """Insert rows of one model, and return the id of the last."""
    meta = rows[0]._meta
    columns = []
    for field in meta.concrete_fields:
        values = list(map(attrgetter(field.attname), rows))
        columns.append(_database_values(field, values))
    prepared_rows = list(zip(*columns, strict=True))
    head = f"INSERT INTO {meta.db_table} ({_column_list(meta.concrete_fields)})"
    connection = connections[DEFAULT_DB_ALIAS]
    connection.ensure_connection()
    with connection.wrap_database_errors:
        return insert_tuples(connection.connection, head, prepared_rows)


def insert_tuples(db: sqlite3.Connection, head: str, rows: Sequence[Sequence[object]]) -> int:
    """Run `head VALUES ...` for all rows, and return the id of the last.

    It uses a few large statements, and not `executemany`, so that other threads can run meanwhile.
    """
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


def _instance(model: type[M], values: dict[str, Any]) -> M:
    """Make a model instance the way unpickling does, which is several times quicker than its constructor."""
    row = model.__new__(model)
    row.__dict__ = values
    row._state = ModelState()
    return row


def _mark_as_stored(rows: Sequence[Model]) -> None:
    for row in rows:
        row._state.adding = False
        row._state.db = DEFAULT_DB_ALIAS


def _column_list(fields: Iterable["Field[Any, Any]"]) -> str:
    return ", ".join(f'"{field.column}"' for field in fields)


def _database_values(field: "Field[Any, Any]", values: list[Any]) -> list[Any]:
    if isinstance(field, JSONField):
        return [_to_json(value) for value in values]
    types = set(map(type, values))
    if types == {bool}:
        return list(map(int, values))  # the driver would look for an adapter for each
    if types <= PLAIN_TYPES:
        return values
    connection = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(value, connection) for value in values]


def _from_json(text: str) -> Any:
    if text == "[]":  # most are, and the decoder is slow to start
        return []
    return json.loads(text)


def _to_json(value: object) -> str | None:
    if value is None:
        return None
    if value in ([], {}):  # most are, and the encoder is slow to start
        return str(value)
    return json.dumps(value)
