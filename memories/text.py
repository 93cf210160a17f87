"""Making outside text fit to store and show."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from dateutil import parser

from memories.redaction import redact

ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|\][^\x07\x1b]{0,500}(?:\x07|\x1b\\))")
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
PRIVATE = re.compile(r"(?<!`)<private>.*?(</private>|\Z)", re.DOTALL | re.IGNORECASE)


def printable(text: str) -> str:
    """Without colour codes, control characters, and the lone surrogates that SQLite rejects."""
    if text.isprintable():
        return text
    return CONTROLS.sub("", ESCAPES.sub("", text))


def redact_text(text: str) -> str:
    """What may be stored of a text: no secrets, no private spans and no control characters."""
    text = printable(text)
    if "</" in text:
        text = PRIVATE.sub(lambda span: "" if span[1] else span[0], text)
    return redact(text)


def redact_and_strip(text: str) -> str:
    return redact_text(text).strip()


# The names in 0.1.0.
scrub = redact_text
clean = redact_and_strip


def clip(text: str, limit: int) -> str:
    """The head and the tail, where a command's purpose and its outcome are."""
    if len(text) <= limit:
        return text
    half = (limit - 5) // 2
    return f"{text[:half]}\n[…]\n{text[-half:]}"


def one_line(text: str, limit: int) -> str:
    flat = " ".join(text[: limit * 8].split())
    return flat if len(flat) <= limit else flat[: limit - 1].rstrip() + "…"


def quoted(text: str, limit: int) -> str:
    """Someone's words as data in a sentence: on one line, in about `limit` bytes, with no way out of the quotes."""
    flat = one_line(printable(text), limit)
    fitting = len(flat.encode()[:limit].decode(errors="ignore"))
    return json.dumps(one_line(flat, fitting), ensure_ascii=False).replace("</", "<\\/")


def headline(text: str) -> str:
    """A title for a text that came without one."""
    return one_line(text.strip().partition("\n")[0], 100)


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def describe_errors(errors: Iterable[Mapping[str, Any]], skip: int = 0) -> str:
    """Pydantic's errors as one message that names each field, without the first `skip` steps to it."""
    places = [(error["loc"][skip:] or error["loc"][-1:], error["msg"]) for error in errors]
    return "; ".join(f"{'.'.join(map(str, place))}: {message}" for place, message in places[:10])


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(value: object) -> datetime | None:
    """A time in any common spelling, as UTC unless it names a zone. None if it is impossible or ambiguous."""
    if isinstance(value, str) and re.fullmatch(r"\d{9,16}(\.\d+)?", value.strip()):
        value = float(value)
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
            moment = datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
        elif isinstance(value, str) and len(value) < 100:
            moment = _parse_spelled(value.strip())
        else:
            return None
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return moment if 1970 <= moment.year < 9000 else None
    return None


def _parse_spelled(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # Two readings that must agree: they differ if a part is missing, or if day and month could be swapped.
    first = parser.parse(text, default=datetime(2001, 1, 1))
    second = parser.parse(text, default=datetime(2002, 2, 2), dayfirst=not re.match(r"\d{4}", text))
    if first != second:
        raise ValueError("ambiguous date")
    return first
