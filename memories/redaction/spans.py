"""Stretches of a text: reading a value at a place, and putting marks over secrets."""

import re
import string
from collections.abc import Iterable
from typing import NamedTuple

MARK = "[REDACTED]"
ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

# How much of a bare value is read before it is judged, so that a long one is not scanned once for each name in it.
PEEK_CHARS = 200
REST_OF_BARE_VALUE = re.compile(r"[\w.~+/=%-]*+")
VALUE = re.compile(
    rf"""
    (?:[bBrRuULN@]|br|rb)?  # a string's prefix, as in b"…"
    (?: \\" (?P<escaped>[^"\\\n]*+) \\"  # JSON inside a JSON string
      | (?:\"\"\"|") (?P<double>(?:[^"\\\n]|\\.)*+) "
      | (?:'''|') (?P<single>[^'\n]*+) '
      | ` (?P<ticked>[^`\n]*+) `
    )
    | ["']? (?P<bare>[^\s"'`\\]{{1,{PEEK_CHARS}}}+)  # output that was cut short may leave a quote open
    """,
    re.VERBOSE,
)
# A bare value may hold any symbol, so it ends early only where something else plainly starts.
NEXT_FIELD = re.compile(
    r"""
      </ | &amp;
    | \)(?=\.[a-z_]{3,40}+\()  # the next call of a chain
    | &(?=[A-Za-z_][\w.\[\]-]{0,40}+=[\w.~%+/=&;:,\[\]-]*+\)?\Z)  # the rest of a query
    | [;,](?=[A-Za-z_][\w.-]{2,40}+=)  # the next field of a connection string or a list
    | ;(?=[A-Z][a-z]{3,12}\Z)  # or the first word of one, as in "User Id"
    """,
    re.VERBOSE,
)
CLOSING_PUNCTUATION = ",;:&|)}]."


class Span(NamedTuple):
    start: int
    end: int


class Value(NamedTuple):
    text: str
    start: int
    is_quoted: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def value_at(text: str, position: int) -> Value | None:
    """The string or bare word that starts here, without its quotes or the punctuation after it."""
    found = VALUE.match(text, position)
    if not found or not found.lastgroup:
        return None
    quoting = found.lastgroup
    start = found.start(quoting)
    if quoting != "bare":
        return Value(found[quoting], start, is_quoted=True)
    field = NEXT_FIELD.split(found["bare"], maxsplit=1)[0]
    if len(field) < PEEK_CHARS:
        field = field.rstrip(CLOSING_PUNCTUATION)
    return Value(field, start, is_quoted=False)


def whole_span(text: str, value: Value) -> Span:
    """Where a value lies, including the rest of a long one, which `value_at` did not read."""
    if len(value.text) == PEEK_CHARS:
        rest = REST_OF_BARE_VALUE.match(text, value.end)
        if rest:
            return Span(value.start, rest.end())
    return Span(value.start, value.end)


def line_before(text: str, position: int, limit: int) -> str:
    """At most `limit` characters of what leads up to a place on its line."""
    earliest = max(position - limit, 0)
    _, _, line = text[earliest:position].rpartition("\n")
    return line


def lower_same_length(text: str) -> str:
    """Lower case of the same length, so that positions carry over. It is much quicker to search than IGNORECASE."""
    lower = text.lower()
    if len(lower) != len(text):  # a few letters grow when lowered
        return text.translate(ASCII_LOWER)
    return lower


def replace_with_marks(text: str, secrets: Iterable[Span]) -> str:
    """The text with one mark for each secret, or for each run of secrets that overlap."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(secrets):
        if start >= done:
            pieces += [text[done:start], MARK]
        done = max(done, end)
    pieces.append(text[done:])
    return "".join(pieces)
