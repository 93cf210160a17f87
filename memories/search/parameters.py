"""A search as the API and the commands ask for it: plain parameters in, a page of rows out."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import cached_property
from typing import Literal

from dateutil import tz
from ninja import Schema
from pydantic import Field

from memories.index import analyzer, embedding
from memories.kinds import KINDS, Kind
from memories.lib.errors import Refused
from memories.projects import freshness
from memories.projects.resolver import MAX_PATH_CHARS
from memories.text.strings import printable
from memories.text.timestamps import parse_time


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

MAX_QUERY_CHARS = 50_000
DEFAULT_LIMIT = 10
MAX_LIMIT = 100
MAX_OFFSET = 1000


@dataclass(frozen=True)
class SearchRequest:
    text: str
    scope: str = "all"
    limit: int = DEFAULT_LIMIT
    offset: int = 0
    filters: Filters = NO_FILTERS
    freshness: str = ""  # only the memories in this state
    compares_at_home: bool = False  # judge freshness in the checkout that has a memory's work, not the asking one

    def __post_init__(self) -> None:
        if len(self.text) > MAX_QUERY_CHARS:
            raise Refused(f"query: at most {MAX_QUERY_CHARS:,} characters.")
        is_limit_valid = 1 <= self.limit <= MAX_LIMIT
        is_offset_valid = 0 <= self.offset <= MAX_OFFSET
        if not (is_limit_valid and is_offset_valid):
            raise Refused(f"limit must be from 1 to {MAX_LIMIT}, and offset from 0 to {MAX_OFFSET}.")
        if self.freshness and self.freshness not in freshness.STATES:
            raise Refused(f"freshness must be one of {', '.join(freshness.STATES)}.")

    @cached_property
    def query(self) -> analyzer.Query:
        return analyzer.parse_query(printable(self.text))

    def begin(self) -> None:
        """Start to embed the query. That is a search's longest step, and needs only the text."""
        model = embedding.model_for_query(self.query)
        if model:
            embedding.start_embedding(model, self.query.text)

    @property
    def end(self) -> int:
        return self.offset + self.limit

    @property
    def kinds(self) -> list[Kind]:
        """Those in its scope, other than the history."""
        primary = [kind for kind in KINDS.values() if not kind.secondary]
        if self.scope == "all":
            return primary
        return [kind for kind in primary if kind.scope == self.scope]

    @property
    def wants_history(self) -> bool:
        if self.freshness:  # only memories have one
            return False
        if self.scope != "all":
            return self.scope == "history"
        if self.text.strip():
            return True
        return replace(self.filters, include_inactive=False) != NO_FILTERS


MAX_QUOTED_CHARS = 40  # of a bad value, in an error


class SearchIn(Schema):
    cwd: str
    query: str = Field(default="", max_length=MAX_QUERY_CHARS)
    limit: int = Field(default=DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET)
    scope: Literal["all", "memories", "knowledge", "history"] = "all"
    type: str = Field(default="", max_length=100)
    author: str = Field(default="", max_length=320)
    agent: str = Field(default="", max_length=100)
    file: str = Field(default="", max_length=MAX_PATH_CHARS)
    branch: str = Field(default="", max_length=255)
    since: str = Field(default="", description="A day or a time, in this machine's zone unless it names one")
    until: str = Field(default="", description="A day is included whole")
    include_inactive: bool = False
    freshness: Literal["", "unchanged", "changed", "gone"] = Field(
        default="", description="Only memories in this state"
    )


def build_request(params: SearchIn) -> SearchRequest:
    filters = Filters(
        type=printable(params.type),
        author=printable(params.author),
        agent=printable(params.agent),
        file=printable(params.file),
        branch=printable(params.branch),
        since=_parse_bound("since", params.since, time.min),
        until=_parse_bound("until", params.until, time.max),
        include_inactive=params.include_inactive,
    )
    return SearchRequest(
        text=params.query,
        scope=params.scope,
        limit=params.limit,
        offset=params.offset,
        filters=filters,
        freshness=params.freshness,
    )


def _parse_bound(name: str, value: str, time_of_day: time) -> datetime | None:
    """A day without a time is taken at `time_of_day`."""
    if not value:
        return None
    with suppress(ValueError):
        day = date.fromisoformat(value)
        return datetime.combine(day, time_of_day, tz.tzlocal())
    moment = parse_time(value, tz.tzlocal())
    if not moment:
        raise Refused(f"{name}: {value[:MAX_QUOTED_CHARS]!r} is not a date such as 2026-03-14.")
    return moment
