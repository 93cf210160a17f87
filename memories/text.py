"""Making outside text fit to store and show."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import islice
from typing import Any

from dateutil import parser

from memories.redaction.redactor import redact

ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|\][^\x07\x1b]{0,500}(?:\x07|\x1b\\))")
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
PRIVATE_SPAN = re.compile(r"(?<!`)<private>.*?(</private>|\Z)", re.DOTALL | re.IGNORECASE)
GAP = "\n[…]\n"
WHITESPACE_ALLOWANCE = 8  # a line is made from this many times its length, so a huge text is not split whole
HEADLINE_CHARS = 100
MAX_DESCRIBED_ERRORS = 10

TIMESTAMP = re.compile(r"\d{9,16}(\.\d+)?")
MAX_SECONDS = 1e11  # a larger timestamp is in milliseconds
MAX_TIME_CHARS = 100
YEARS = range(1970, 9000)


def printable(text: str) -> str:
    """Without colour codes, control characters, and the lone surrogates that SQLite rejects."""
    if text.isprintable():
        return text
    return CONTROLS.sub("", ESCAPES.sub("", text))


def redact_text(text: str) -> str:
    """What may be stored of a text: no secrets, no private spans and no control characters."""
    if not text.isprintable():
        text = ESCAPES.sub("", text)
        if CONTROLS.search(text):  # one may be all that parts a secret from the word before it
            text = CONTROLS.sub("", redact(_without_private_spans(text)))
    return redact(_without_private_spans(text))


def _without_private_spans(text: str) -> str:
    if "</" not in text:
        return text
    return PRIVATE_SPAN.sub(_drop_if_closed, text)


def _drop_if_closed(span: re.Match[str]) -> str:
    closing_tag = span[1]
    if closing_tag:
        return ""
    return span[0]


def redact_and_strip(text: str) -> str:
    return redact_text(text).strip()


def clip_middle(text: str, limit: int) -> str:
    """The head and the tail, where a command's purpose and its outcome are."""
    if len(text) <= limit:
        return text
    half = (limit - len(GAP)) // 2
    return text[:half] + GAP + text[-half:]


def one_line(text: str, limit: int) -> str:
    head = text[: limit * WHITESPACE_ALLOWANCE]
    flat = " ".join(head.split())
    if len(flat) <= limit:
        return flat
    return flat[: limit - 1].rstrip() + "…"


def chars_within_bytes(text: str, size: int) -> int:
    """How many of a text's first letters fit in `size` bytes."""
    head = text.encode()[:size]
    return len(head.decode(errors="ignore"))


def quote_as_data(text: str, limit: int) -> str:
    """Someone's words as data in a sentence: on one line, in about `limit` bytes, with no way out of the quotes."""
    flat = one_line(printable(text), limit)
    short = one_line(flat, chars_within_bytes(flat, limit))
    literal = json.dumps(short, ensure_ascii=False)
    return literal.replace("</", "<\\/")


def title_from_text(text: str) -> str:
    """A title for a text that came without one."""
    first_line, _, _ = text.strip().partition("\n")
    return one_line(first_line, HEADLINE_CHARS)


def plural(count: int, noun: str, nouns: str = "") -> str:
    if count == 1:
        return f"1 {noun}"
    nouns = nouns or f"{noun}s"
    return f"{count:,} {nouns}"


def describe_errors(errors: Iterable[Mapping[str, Any]], skip: int = 0) -> str:
    """Pydantic's errors as one message that names each field, without the first `skip` steps to it."""
    descriptions = []
    for error in islice(errors, MAX_DESCRIBED_ERRORS):
        location = error["loc"]
        steps = location[skip:] or location[-1:]
        field = ".".join(map(str, steps))
        problem = error["msg"].removeprefix("Value error, ")  # pydantic puts that before our own words
        descriptions.append(f"{field}: {problem}")
    return "; ".join(descriptions)


def iso(moment: datetime) -> str:
    spelled = moment.astimezone(UTC).isoformat(timespec="milliseconds")
    return spelled.replace("+00:00", "Z")


def parse_time(value: object, zone: tzinfo = UTC) -> datetime | None:
    """A time in any common spelling, in `zone` unless it names one. None if it is impossible or ambiguous."""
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
            return _parse_spelled(text)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        return _from_timestamp(value)
    raise ValueError("not a time")


def _from_timestamp(number: float) -> datetime:
    if number > MAX_SECONDS:
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def _parse_spelled(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # Two readings that must agree: they differ if a part is missing, or if day and month could be swapped.
    is_year_first = bool(re.match(r"\d{4}", text))
    first = parser.parse(text, default=datetime(2001, 1, 1))
    second = parser.parse(text, default=datetime(2002, 2, 2), dayfirst=not is_year_first)
    if first != second:
        raise ValueError("ambiguous date")
    return first
