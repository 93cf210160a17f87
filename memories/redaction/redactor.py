"""A text as it would be if it were typed plainly, so that no odd space, quote or invisible character hides a secret."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from memories.redaction import assignments, places, tables, token_formats
from memories.redaction.values import Span, lower_same_length, replace_with_marks

# Each group's name is a key of REPLACEMENTS, or else it is a wide form of ASCII.
ODD_CHARACTER = re.compile(
    r"""
    (?=[^!-\[\]-~\n ]|[ ][\s\\])  # a quick way past ordinary characters
    (?: (?P<invisible> \x1b\[[0-?]{0,40}[@-~]  # a colour
          | [\x00-\x08\x0e-\x1b\x7f\ud800-\udfff\ufffd]  # a control character, or what a stray byte became
          | [\xad\u034f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff] )
      | (?P<line_end> \r\n? | [\x85\u2028\u2029] )
      | (?P<gap> (?<=\S)(?:[^\S\r\n\x85\u2028\u2029]|\\\r?\n)++ | [^\S \t\n] )
      | (?P<double_quote> [“”„«»] )
      | (?P<single_quote> [‘’‚] )
      | (?P<dash> [\u2010\u2011\u2212] | (?<=\s)[–—](?=[A-Za-z]) )
      | [\uff01-\uff5e]
    )
    """,
    re.VERBOSE,
)
REPLACEMENTS = {"invisible": "", "line_end": "\n", "gap": " ", "double_quote": '"', "single_quote": "'", "dash": "-"}


class _Substitution(NamedTuple):
    plain: Span
    original: Span


def _plain_form(text: str) -> str:
    return ODD_CHARACTER.sub(_replacement, text)


def _spans_in_original(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Where these stretches of a text's plain form lie in the text itself."""
    changes = None
    for span in spans:
        changes = changes or _substitutions(text)
        first = _original_character(changes, span.start)
        last = _original_character(changes, span.end - 1)
        yield Span(first.start, last.end)


def _replacement(odd: re.Match[str]) -> str:
    if odd.lastgroup:
        return REPLACEMENTS[odd.lastgroup]
    return unicodedata.normalize("NFKC", odd[0])


def _substitutions(text: str) -> list[_Substitution]:
    changes = [_Substitution(Span(0, 0), Span(0, 0))]
    for odd in ODD_CHARACTER.finditer(text):
        previous = changes[-1]
        start = previous.plain.end + odd.start() - previous.original.end
        plain = Span(start, start + len(_replacement(odd)))
        changes.append(_Substitution(plain, Span(*odd.span())))
    return changes


def _original_character(changes: list[_Substitution], position: int) -> Span:
    index = bisect_right(changes, position, key=lambda change: change.plain.start)
    change = changes[index - 1]
    if position < change.plain.end:
        return change.original
    start = change.original.end + position - change.plain.end
    return Span(start, start + 1)


# JOINED: Best-effort removal of secrets.  A secret is recognised by its own format (`shapes`), by where it stands
# JOINED: (`places`, `commands`, `tables`), or by the name that it is assigned to (`assignments`). `values` rates how
# JOINED: much a value looks like a secret, as a `Look`. Each place, name (`names`) and form of assignment (`forms`)
# JOINED: sets the lowest rating at which its value is removed.  Every pattern starts at a literal or a word boundary
# JOINED: and either consumes what it scans or scans a bounded stretch, so the time is linear in the text.

MAX_PASSES = 8


def redact(text: str) -> str:
    """The text with a mark in place of each secret. Redacting the result changes nothing."""
    # A mark can bring a second secret within a pattern's reach, so a text that changed is read again.
    for _ in range(MAX_PASSES):
        redacted = _redact_once(text)
        if redacted == text:
            break
        text = redacted
    return text


def _redact_once(text: str) -> str:
    plain = _plain_form(text)
    rest = _remove_secrets(token_formats.find_tokens, text, plain)
    if rest != text:
        plain = _plain_form(rest)
    return _remove_secrets(_secrets_by_context, rest, plain)


def _remove_secrets(find_secrets: Callable[[str], Iterable[Span]], text: str, plain: str) -> str:
    """An odd character may stand for a space, or for nothing, so the text is read both as it is and in plain form."""
    secrets = list(find_secrets(text))
    if plain != text:
        secrets += _spans_in_original(text, find_secrets(plain))
    if not secrets:
        return text
    return replace_with_marks(text, secrets)


def _secrets_by_context(text: str) -> list[Span]:
    lower = lower_same_length(text)
    return [
        *assignments.find_assigned(text, lower),
        *places.find_in_places(text, lower),
        *places.find_after_options(text),
        *tables.find_in_tables(text, lower),
    ]
