"""What the parts of a restore share."""

from dataclasses import dataclass, field
from typing import TypeVar

from django.db.models import Model, QuerySet

from pilot_site.backups import verifying

M = TypeVar("M", bound=Model)


@dataclass
class Report:
    memories: int = 0
    already_here: int = 0
    evidence: int = 0  # that is pending
    concepts: int = 0
    collisions: dict[int, int] = field(default_factory=dict)  # the id in the backup, and the id here
    put_aside: list[str] = field(default_factory=list)
    history: int = 0  # all other evidence


def backup_rows(model: type[M]) -> QuerySet[M]:
    """The backup's rows."""
    return model._default_manager.using(verifying.DATABASE_ALIAS)


def copy_row(row: M, keep_id: bool = False, **values: object) -> M:
    """A row of the backup as a new, unsaved row here."""
    fields = {}
    for column in row._meta.concrete_fields:
        if keep_id or not column.primary_key:
            fields[column.attname] = getattr(row, column.attname)
    fields.update(values)
    return type(row)(**fields)
