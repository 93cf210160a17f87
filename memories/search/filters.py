"""Which documents a search may return."""

from dataclasses import dataclass, replace
from datetime import datetime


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


@dataclass(frozen=True)
class Where:
    """A condition on `documents AS d`."""

    sql: str
    values: list[object]
    is_narrow: bool
    lowest: int = 0  # no document before this one meets it

    def also(self, sql: str, *values: object) -> "Where":
        return replace(self, sql=f"{self.sql} AND {sql}", values=[*self.values, *values])


def where(kinds: list[str], checkout: int, filters: Filters) -> Where:
    conditions = {
        "d.type = ?": filters.type.lower(),
        "instr(d.author, ?)": filters.author.lower(),
        "d.author = ?": filters.exact_author.lower(),
        "d.agent = ?": filters.agent,
        "d.branch = ?": filters.branch,
        "instr(d.files, ?)": f"/{filters.file.strip('/')}/" if filters.file else "",
        "d.created >= ?": filters.since.timestamp() if filters.since else "",
        "d.created <= ?": filters.until.timestamp() if filters.until else "",
    }
    given = {sql: value for sql, value in conditions.items() if value != ""}
    always = [f"d.kind IN ({','.join('?' * len(kinds))})", "d.checkout IN (0, ?)"]
    if not filters.include_inactive:
        always.append("d.active = 1")
    return Where(" AND ".join([*always, *given]), [*kinds, checkout, *given.values()], bool(given))
