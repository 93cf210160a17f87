"""Cleaning and shortening outside text, so that it is fit to store and show."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from memories.redaction.redactor import redact

ELLIPSIS = "…"

ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|\][^\x07\x1b]{0,500}(?:\x07|\x1b\\))")
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
PRIVATE_SPAN = re.compile(r"(?<!`)<private>.*?(</private>|\Z)", re.DOTALL | re.IGNORECASE)
GAP = "\n[…]\n"
WHITESPACE_ALLOWANCE = 8  # `one_line` reads this many times its limit, so that it never splits all of a huge text
TITLE_CHARS = 100
MAX_DESCRIBED_ERRORS = 10


def redact_text(text: str) -> str:
    """Return what may be stored of a text: no secrets, no `<private>` spans and no control characters."""
    if not text.isprintable():
        text = ESCAPES.sub("", text)
        if CONTROLS.search(text):  # redact first: one may be all that separates a secret from the word before it
            text = CONTROLS.sub("", redact(_without_private_spans(text)))
    return redact(_without_private_spans(text))


def redact_and_strip(text: str) -> str:
    return redact_text(text).strip()


def _without_private_spans(text: str) -> str:
    if "</" not in text:
        return text
    # A span with no closing tag stays. The pattern still consumes it, so that the rest is scanned only once.
    return PRIVATE_SPAN.sub(lambda span: "" if span[1] else span[0], text)


def printable(text: str) -> str:
    """Remove colour codes, control characters, and the lone surrogates that SQLite rejects."""
    if text.isprintable():
        return text
    return CONTROLS.sub("", ESCAPES.sub("", text))


def one_line(text: str, limit: int) -> str:
    """Return the text on one line of at most `limit` characters, ending in an ellipsis if it was cut."""
    head = text[: limit * WHITESPACE_ALLOWANCE]
    flat = " ".join(head.split())
    if len(flat) <= limit:
        return flat
    return flat[: limit - 1].rstrip() + "…"


def clip_middle(text: str, limit: int) -> str:
    """Shorten a text by cutting out its middle. A command's purpose is at the start, and its outcome at the end."""
    if len(text) <= limit:
        return text
    half = (limit - len(GAP)) // 2
    return text[:half] + GAP + text[-half:]


def title_from_text(text: str) -> str:
    """Return a text's first line, shortened to serve as its title."""
    first_line, _, _ = text.strip().partition("\n")
    return one_line(first_line, TITLE_CHARS)


def quote_as_data(text: str, limit: int) -> str:
    """Quote stored text for use in a hint: on one line, in about `limit` bytes, with no way out of the quotes."""
    flat = one_line(printable(text), limit)
    short = one_line(flat, chars_within_bytes(flat, limit))
    literal = json.dumps(short, ensure_ascii=False)
    return literal.replace("</", "<\\/")


def chars_within_bytes(text: str, size: int) -> int:
    """Return how many of a text's first characters fit in `size` bytes of UTF-8."""
    head = text.encode()[:size]
    return len(head.decode(errors="ignore"))


def plural(count: int, noun: str, nouns: str = "") -> str:
    """Return a count with its noun, as in "1 file" or "1,200 files". Give `nouns` for an irregular plural."""
    if count == 1:
        return f"1 {noun}"
    nouns = nouns or f"{noun}s"
    return f"{count:,} {nouns}"


def describe_errors(errors: Iterable[Mapping[str, Any]], skip: int = 0) -> str:
    """Return Pydantic's errors as one message. Each names its field, without the first `skip` parts of its path."""
    descriptions = []
    for error in islice(errors, MAX_DESCRIBED_ERRORS):
        location = error["loc"]
        steps = location[skip:] or location[-1:]
        field = ".".join(map(str, steps))
        problem = error["msg"].removeprefix("Value error, ")  # pydantic puts that before our own words
        descriptions.append(f"{field}: {problem}")
    return "; ".join(descriptions)
