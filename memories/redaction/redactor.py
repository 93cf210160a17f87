"""Running every finder of secrets over a text, and replacing what they find.

Each finder also reads the text's plain form: the text as if typed in ASCII, with no odd spaces, curly quotes or
invisible characters.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from memories.redaction import assignments, places, tables, token_formats
from memories.redaction.values import Span, lower_same_length, replace_with_marks

MAX_PASSES = 8

# What could hide a secret from the patterns. A named group is replaced from REPLACEMENTS; the rest is wide ASCII.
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
    """Where one odd character, or a run of them, lies in the plain form and in the original text."""

    plain: Span
    original: Span


def redact(text: str) -> str:
    """Return the text with `[REDACTED]` in place of each secret. Redacting the result changes nothing."""
    # Removing one secret can let a pattern match a second, so a text that changed is read again.
    for _ in range(MAX_PASSES):
        before = text
        plain = ODD_CHARACTER.sub(_plain_character, text)
        text = _remove_secrets(token_formats.find_tokens, text, plain)
        if text != before:
            plain = ODD_CHARACTER.sub(_plain_character, text)
        text = _remove_secrets(_secrets_by_context, text, plain)
        if text == before:
            break
    return text


def _secrets_by_context(text: str) -> list[Span]:
    lower = lower_same_length(text)
    return [
        *assignments.find_assigned(text, lower),
        *places.find_in_places(text, lower),
        *places.find_after_options(text),
        *tables.find_in_tables(text, lower),
    ]


def _remove_secrets(find_secrets: Callable[[str], Iterable[Span]], text: str, plain: str) -> str:
    """Replace what a finder sees in the text or in its plain form.

    Both are read, since an invisible character may split a secret, or be all that separates it from a word.
    """
    secrets = list(find_secrets(text))
    if plain != text:
        secrets += _spans_in_original(text, find_secrets(plain))
    if not secrets:
        return text
    return replace_with_marks(text, secrets)


def _plain_character(odd: re.Match[str]) -> str:
    if odd.lastgroup:
        return REPLACEMENTS[odd.lastgroup]
    return unicodedata.normalize("NFKC", odd[0])


def _spans_in_original(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Translate spans of a text's plain form into spans of the text itself."""
    substitutions = None
    for span in spans:
        substitutions = substitutions or _substitutions(text)
        first = _original_character(substitutions, span.start)
        last = _original_character(substitutions, span.end - 1)
        yield Span(first.start, last.end)


def _substitutions(text: str) -> list[_Substitution]:
    substitutions = [_Substitution(Span(0, 0), Span(0, 0))]
    for odd in ODD_CHARACTER.finditer(text):
        previous = substitutions[-1]
        start = previous.plain.end + odd.start() - previous.original.end
        plain = Span(start, start + len(_plain_character(odd)))
        substitutions.append(_Substitution(plain, Span(*odd.span())))
    return substitutions


def _original_character(substitutions: list[_Substitution], position: int) -> Span:
    """Return the span of the original text that became one character of its plain form."""
    index = bisect_right(substitutions, position, key=lambda substitution: substitution.plain.start)
    substitution = substitutions[index - 1]
    if position < substitution.plain.end:
        return substitution.original
    start = substitution.original.end + position - substitution.plain.end
    return Span(start, start + 1)
