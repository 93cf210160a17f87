"""A search as the API and the commands ask for it: plain parameters in, a page of rows out."""

from contextlib import suppress
from datetime import date, datetime, time
from typing import Literal

from dateutil import tz
from ninja import Schema
from pydantic import Field

from memories.lib.errors import Refused
from memories.models import Checkout
from memories.projects import plain_folders
from memories.projects.resolver import MAX_PATH_CHARS, checkout_to_read
from memories.schemas import Page
from memories.search import find
from memories.search.filters import Filters
from memories.text.strings import printable
from memories.text.timestamps import parse_time

MAX_QUOTED_CHARS = 40  # of a bad value, in an error


class SearchIn(Schema):
    cwd: str
    query: str = Field(default="", max_length=find.MAX_QUERY_CHARS)
    limit: int = Field(default=find.DEFAULT_LIMIT, ge=1, le=find.MAX_LIMIT)
    offset: int = Field(default=0, ge=0, le=find.MAX_OFFSET)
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


def run_search(params: SearchIn, checkout: Checkout | None = None) -> Page:
    request = build_request(params)
    return page_for(request, checkout or checkout_to_read(params.cwd), params.cwd)


def search_all_projects(params: SearchIn) -> Page:
    """For the user's own command. No route leads here, since agents use the routes."""
    return page_for(build_request(params), checkout=None, cwd="")


def build_request(params: SearchIn) -> find.Request:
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
    return find.Request(
        text=params.query,
        scope=params.scope,
        limit=params.limit,
        offset=params.offset,
        filters=filters,
        freshness=params.freshness,
    )


def page_for(request: find.Request, checkout: Checkout | None, cwd: str) -> Page:
    found = find.run_search(request, checkout)
    if checkout:
        found.notices += plain_folders.join_advice_at(checkout, cwd)
    return Page(results=found.results, has_more=found.has_more, notices=found.notices)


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
