"""Making outside text fit to store and show."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from memories.redaction.redactor import redact
from memories.text import letters

# JOINED: Cutting a text down to the part that a result shows.

SNIPPET_CHARS = 200
WINDOW_CHARS = 150  # the snippet goes where this many characters hold the most terms
LEAD_IN_CHARS = 40  # shown before the first of those terms, at most
NEAR_START_CHARS = 60  # for a term this early, the snippet starts with the text
ELLIPSIS = "…"


def cut_snippet(text: str, terms: Sequence[str] = ()) -> str:
    """The part of a text with the most of these terms, or else its beginning. The terms are already folded."""
    flat = " ".join(text.split())
    if len(flat) <= SNIPPET_CHARS:
        return flat
    start = _snippet_start(flat, terms)
    end = start + SNIPPET_CHARS
    snippet = flat[start:end]
    if start:
        snippet = ELLIPSIS + snippet
    if end < len(flat):
        snippet += ELLIPSIS
    return snippet


def _snippet_start(text: str, terms: Sequence[str]) -> int:
    if not terms:
        return 0
    best = _densest_place(text, terms)
    if best <= NEAR_START_CHARS:
        return 0
    space = text.find(" ", best - LEAD_IN_CHARS, best)
    if space < 0:
        return best
    return space + 1


def _densest_place(text: str, terms: Sequence[str]) -> int:
    folded = letters.strip_accents(text).casefold()
    first_places = [folded.find(term) for term in terms]
    places = sorted(place for place in first_places if place >= 0)

    def terms_in_window(start: int) -> int:
        return bisect_left(places, start + WINDOW_CHARS) - bisect_left(places, start)

    best = max(places, key=terms_in_window, default=0)
    if len(folded) == len(text):
        return best
    return _place_before_folding(text, best)


def _place_before_folding(text: str, folded_place: int) -> int:
    """Folding can change a text's length: ß becomes ss."""

    def folded_length(end: int) -> int:
        return len(letters.strip_accents(text[:end]).casefold())

    return bisect_left(range(len(text)), folded_place, key=folded_length)


ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|\][^\x07\x1b]{0,500}(?:\x07|\x1b\\))")
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
PRIVATE_SPAN = re.compile(r"(?<!`)<private>.*?(</private>|\Z)", re.DOTALL | re.IGNORECASE)
GAP = "\n[…]\n"
WHITESPACE_ALLOWANCE = 8  # a line is made from this many times its length, so a huge text is not split whole
HEADLINE_CHARS = 100
MAX_DESCRIBED_ERRORS = 10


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
