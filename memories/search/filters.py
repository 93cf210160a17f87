"""Which documents a search may return."""

from dataclasses import dataclass, replace
from datetime import datetime

ANY_CHECKOUT = 0  # in a document's `checkout`: it can be found from the whole project


@dataclass(frozen=True)
class Filters:
    type: str = ""
    author: str = ""  # any part of the address
    agent: str = ""
    file: str = ""
    since: datetime | None = None
    until: datetime | None = None
    include_inactive: bool = False
    branch: str = ""
    exact_author: str = ""


NO_FILTERS = Filters()


@dataclass(frozen=True)
class Condition:
    """A condition on `documents AS d`."""

    sql: str
    values: list[object]
    is_narrow: bool  # it may leave out most documents
    lowest: int = 0  # no document before this one meets it

    def also(self, sql: str, *values: object) -> "Condition":
        all_values = [*self.values, *values]
        return replace(self, sql=f"{self.sql} AND {sql}", values=all_values)


def filter_condition(kinds: list[str], checkout: int, filters: Filters) -> Condition:
    placeholders = ",".join("?" * len(kinds))
    conditions = [f"d.kind IN ({placeholders})", f"d.checkout IN ({ANY_CHECKOUT}, ?)"]
    values: list[object] = [*kinds, checkout]
    if not filters.include_inactive:
        conditions.append("d.active = 1")
    asked = _asked_conditions(filters)
    conditions.extend(asked.keys())
    values.extend(asked.values())
    return Condition(" AND ".join(conditions), values, is_narrow=bool(asked))


def _asked_conditions(filters: Filters) -> dict[str, object]:
    """Each condition's SQL, with its one value."""
    asked: dict[str, object] = {}
    if filters.type:
        asked["d.type = ?"] = filters.type.lower()
    if filters.author:
        asked["instr(d.author, ?)"] = filters.author.lower()
    if filters.exact_author:
        asked["d.author = ?"] = filters.exact_author.lower()
    if filters.agent:
        asked["d.agent = ?"] = filters.agent
    if filters.branch:
        asked["d.branch = ?"] = filters.branch
    if filters.file:
        path = filters.file.strip("/")
        asked["instr(d.files, ?)"] = f"/{path}/"
    if filters.since:
        asked["d.created >= ?"] = filters.since.timestamp()
    if filters.until:
        asked["d.created <= ?"] = filters.until.timestamp()
    return asked
