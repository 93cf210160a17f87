"""Finding the value that goes with a secret's name: in code, settings, records, markup, options and labels."""

import re
from collections.abc import Iterator

from memories.redaction.forms import Assignment
from memories.redaction.links import LINK, VALUE_FIRST, WRAPPER
from memories.redaction.names import Name, look_needed
from memories.redaction.spans import Span, Value, line_before, value_at, whole_span
from memories.redaction.values import Look, look_of

MAX_NAME_CHARS = 80
CONTEXT_CHARS = 80
MAX_LABEL_CHARS = 14
VALUE_FIRST_CHARS = 300

# In lower-case text: a word that a secret's name may hold, and the rest of that name.
# The commonest words that only start like one are left out, for speed.
SECRET_NAME = re.compile(
    r"(?:pass(?!e[sd]|ing)|pw|psk|pepper|secret|salt|token|cred|auth(?!en|or(?!iz))|key(?!word))[a-z0-9_-]*+"
)
NAME_BEFORE = re.compile(r"(?<![\w.-])(?:(?<=\\)[nrt])?(?P<name>[\w.-]*+)\Z", re.ASCII)
FIRST_WORD_OF_LABEL = re.compile(r"\b[A-Za-z]{2,12} \Z")  # as in "API key"


def secrets(text: str, lower: str) -> Iterator[Span]:
    done = 0
    for word in SECRET_NAME.finditer(lower):
        if word.start() < done or not (name := _name_ending_at(text, word.end())):
            continue
        if value := _secret_after(text, name) or _secret_before(text, name):
            span = whole_span(text, value)
            done = span.end
            yield span


def _name_ending_at(text: str, end: int) -> Name | None:
    """The whole name, if it may be a secret's."""
    found = NAME_BEFORE.search(text, max(end - MAX_NAME_CHARS, 0), end)
    if not found:
        return None
    start = found.start("name")
    if found["name"].lower() in ("key", "token"):
        first_word = FIRST_WORD_OF_LABEL.search(text, max(start - MAX_LABEL_CHARS, 0), start)
        start = first_word.start() if first_word else start
    needed = look_needed(text[start:end])
    if needed is None:
        return None
    return Name(text[start:end], start, line_before(text, start, CONTEXT_CHARS), needed)


def _secret_after(text: str, name: Name) -> Value | None:
    link = LINK.match(text, name.end)
    if not link:
        return None
    wrapper = WRAPPER.match(text, link.end())
    if link["element"]:
        value: Value | None = Value(link["content"].rstrip(), link.end(), is_quoted=True)
    else:
        value = value_at(text, (wrapper or link).end())
    if not value:
        return None
    may_be_lookup = wrapper and not wrapper["conversion"]
    look = look_of(value.text)
    if look < (Look.RANDOM if may_be_lookup else name.needed):
        return None
    return value if Assignment(text, name, link, value).gives_secret(look) else None


def _secret_before(text: str, name: Name) -> Value | None:
    if not name.before.endswith('"'):
        return None
    link = VALUE_FIRST.search(text, max(name.start - VALUE_FIRST_CHARS, 0), name.start)
    value = value_at(text, link.end()) if link else None
    return value if value and look_of(value.text) >= max(name.needed, Look.MIXED) else None
