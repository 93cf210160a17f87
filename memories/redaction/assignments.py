"""Finding the value that goes with a secret's name: in code, settings, records, markup, options and labels."""

import re
from collections.abc import Iterator

from memories.redaction.forms import Assignment
from memories.redaction.links import SEPARATOR, VALUE_FIRST, WRAPPER
from memories.redaction.names import Name, threshold_for_name
from memories.redaction.spans import Span, Value, line_before, value_at, whole_span
from memories.redaction.values import Rating, rate_value

MAX_NAME_CHARS = 80
CONTEXT_CHARS = 80
MAX_LABEL_CHARS = 14
VALUE_FIRST_CHARS = 300

# Matches lower-case text, from a word such as "token" to the end of the name that contains it.
# Common words with the same start ("passed", "author", "keyword") are excluded, for speed.
SECRET_NAME = re.compile(
    r"(?:pass(?!e[sd]|ing)|pw|psk|pepper|secret|salt|token|cred|auth(?!en|or(?!iz))|key(?!word))[a-z0-9_-]*+"
)
NAME_BEFORE = re.compile(r"(?<![\w.-])(?:(?<=\\)[nrt])?(?P<name>[\w.-]*+)\Z", re.ASCII)
FIRST_WORD_OF_LABEL = re.compile(r"\b[A-Za-z]{2,12} \Z")  # as in "API key"


def find_assigned(text: str, lower: str) -> Iterator[Span]:
    done = 0
    for word in SECRET_NAME.finditer(lower):
        if word.start() < done:
            continue
        name = _name_ending_at(text, word.end())
        if not name:
            continue
        value = _secret_after(text, name) or _secret_before(text, name)
        if value:
            span = whole_span(text, value)
            done = span.end
            yield span


def _name_ending_at(text: str, end: int) -> Name | None:
    """The whole name, if it may be a secret's."""
    earliest = max(end - MAX_NAME_CHARS, 0)
    found = NAME_BEFORE.search(text, earliest, end)
    if not found:
        return None
    start = found.start("name")
    if found["name"].lower() in ("key", "token"):
        start = _start_of_label(text, start)
    name = text[start:end]
    needed = threshold_for_name(name)
    if needed is None:
        return None
    before = line_before(text, start, CONTEXT_CHARS)
    return Name(name, start, before, needed)


def _start_of_label(text: str, last_word_start: int) -> int:
    earliest = max(last_word_start - MAX_LABEL_CHARS, 0)
    first_word = FIRST_WORD_OF_LABEL.search(text, earliest, last_word_start)
    if first_word:
        return first_word.start()
    return last_word_start


def _secret_after(text: str, name: Name) -> Value | None:
    link = SEPARATOR.match(text, name.end)
    if not link:
        return None
    wrapper = WRAPPER.match(text, link.end())
    value = _linked_value(text, link, wrapper)
    if not value:
        return None
    needed = name.needed
    if wrapper and not wrapper["conversion"]:  # the string may only be the key that a call looks up
        needed = Rating.RANDOM
    look = rate_value(value.text)
    if look < needed:
        return None
    assignment = Assignment(text, name, link, value)
    if assignment.gives_secret(look):
        return value
    return None


def _linked_value(text: str, link: re.Match[str], wrapper: re.Match[str] | None) -> Value | None:
    if link["element"]:
        content = link["content"].rstrip()
        return Value(content, link.end(), is_quoted=True)
    if wrapper:
        return value_at(text, wrapper.end())
    return value_at(text, link.end())


def _secret_before(text: str, name: Name) -> Value | None:
    """As in {"value": "…", "name": "DB_PASSWORD"}."""
    if not name.before.endswith('"'):
        return None
    earliest = max(name.start - VALUE_FIRST_CHARS, 0)
    link = VALUE_FIRST.search(text, earliest, name.start)
    if not link:
        return None
    value = value_at(text, link.end())
    needed = max(name.needed, Rating.MIXED)
    if value and rate_value(value.text) >= needed:
        return value
    return None
