"""Reading times in whatever form other programs wrote them, and writing them in one form."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from dateutil import parser

TIMESTAMP = re.compile(r"\d{9,16}(\.\d+)?")
MAX_SECONDS = 1e11  # a larger timestamp is in milliseconds
MAX_TIME_CHARS = 100
YEARS = range(1970, 9000)


def iso_utc(moment: datetime) -> str:
    """Return a time as in 2026-01-31T12:00:00.000Z."""
    text = moment.astimezone(UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def parse_time(value: object, zone: tzinfo = UTC) -> datetime | None:
    """Return a written time or a Unix timestamp in UTC, or None if it is impossible or ambiguous.

    A time that names no zone is taken to be in `zone`.
    """
    try:
        moment = _parse(value)
        if not moment.tzinfo:
            moment = moment.replace(tzinfo=zone)
        moment = moment.astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return None
    if moment.year not in YEARS:
        return None
    return moment


def _parse(value: object) -> datetime:
    if isinstance(value, str):
        text = value.strip()
        if TIMESTAMP.fullmatch(text):
            return _from_timestamp(float(text))
        if len(value) < MAX_TIME_CHARS:
            return _parse_written(text)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        return _from_timestamp(value)
    raise ValueError("not a time")


def _from_timestamp(number: float) -> datetime:
    if number > MAX_SECONDS:
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def _parse_written(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # Two readings that must agree: they differ if a part is missing, or if day and month could be swapped.
    is_year_first = bool(re.match(r"\d{4}", text))
    first = parser.parse(text, default=datetime(2001, 1, 1))
    second = parser.parse(text, default=datetime(2002, 2, 2), dayfirst=not is_year_first)
    if first != second:
        raise ValueError("ambiguous date")
    return first
