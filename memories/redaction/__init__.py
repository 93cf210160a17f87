"""Best-effort removal of secrets.

A secret is recognised by its own format (`shapes`), by where it stands (`places`, `commands`, `tables`), or by the name
that it is assigned to (`assignments`). `values` rates how much a value looks like a secret, as a `Look`. Each place,
name (`names`) and form of assignment (`forms`) sets the lowest rating at which its value is removed.

Every pattern starts at a literal or a word boundary and either consumes what it scans or scans a bounded stretch,
so the time is linear in the text.
"""

from collections.abc import Callable, Iterable

from memories.redaction import assignments, commands, places, shapes, tables
from memories.redaction.plain_form import _plain_form, _spans_in_original
from memories.redaction.spans import Span, lower_same_length, replace_with_marks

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
    rest = _remove_secrets(shapes.find_tokens, text, plain)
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
        *commands.find_after_options(text),
        *tables.find_in_tables(text, lower),
    ]
