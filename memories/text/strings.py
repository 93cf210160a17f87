"""Cleaning and shortening outside text, so that it is fit to store and show."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from memories.redaction.redactor import redact
from memories.text import letters

SNIPPET_CHARS = 200
WINDOW_CHARS = 150  # the snippet goes where this many characters hold the most terms
LEAD_IN_CHARS = 40  # shown before the first of those terms, at most
NEAR_START_CHARS = 60  # for a term this early, the snippet starts with the text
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


def cut_snippet(text: str, terms: Sequence[str] = ()) -> str:
    """Return the part of a text that has the most search terms, or else its beginning.

    The terms must be in lower case and without accents.
    """
    flat = " ".join(text.split())
    if len(flat) <= SNIPPET_CHARS:
        return flat
    start = _densest_place(flat, terms) if terms else 0
    if start <= NEAR_START_CHARS:
        start = 0
    elif (space := flat.find(" ", start - LEAD_IN_CHARS, start)) >= 0:
        start = space + 1
    end = start + SNIPPET_CHARS
    snippet = flat[start:end]
    if start:
        snippet = ELLIPSIS + snippet
    if end < len(flat):
        snippet += ELLIPSIS
    return snippet


def _densest_place(text: str, terms: Sequence[str]) -> int:
    """Return the position of the term that has the most other terms shortly after it."""
    normalized = letters.strip_accents(text).casefold()
    first_places = [normalized.find(term) for term in terms]
    places = sorted(place for place in first_places if place >= 0)

    def terms_in_window(start: int) -> int:
        return bisect_left(places, start + WINDOW_CHARS) - bisect_left(places, start)

    best = max(places, key=terms_in_window, default=0)
    if len(normalized) == len(text):
        return best

    def normalized_length(end: int) -> int:
        return len(letters.strip_accents(text[:end]).casefold())

    # Normalizing changed the text's length, as when ß becomes ss, so find the same place in the original.
    return bisect_left(range(len(text)), best, key=normalized_length)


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
