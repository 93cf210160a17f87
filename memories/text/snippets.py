"""Cutting a text down to the part that matches a search."""

import re
from collections.abc import Sequence

from memories.text import letters
from memories.text.strings import ELLIPSIS

SNIPPET_CHARS = 200
# A snippet starts where one of these does: a short sentence or line, a few words, or letters of an unspaced script.
PIECE = re.compile(r".{1,40}?(?:[.!?]\s|[。！？\n])|.{1,40}(?:\s|\Z)|.{1,40}", re.DOTALL)
SENTENCE_ENDS = (". ", "! ", "? ", "。", "！", "？", "\n")
MID_SENTENCE_FACTOR = 0.85  # on the score of a snippet that starts within a sentence
LATE_TERM_LOSS = 0.3  # a term at a snippet's very end counts this much less, since what follows it is cut off


def cut_snippet(text: str, terms: Sequence[str] = (), length: int = SNIPPET_CHARS) -> str:
    """Return, on one line of at most `length`, the part of a text that has the most terms, or else its beginning.

    The terms must be in lower case and without accents.
    """
    lines = [" ".join(line.split()) for line in text.splitlines()]
    compact = "\n".join(filter(None, lines))
    if len(compact) > length:
        start = _best_start(compact, terms, length) if terms else 0
        compact = ELLIPSIS + compact[start:] if start else compact
    if len(compact) > length:
        compact = compact[: length - len(ELLIPSIS)] + ELLIPSIS
    return compact.replace("\n", " ")


def _best_start(text: str, terms: Sequence[str], length: int) -> int:
    pieces = PIECE.findall(text)
    # Normalizing may change a length, as when ß becomes ss, so places are counted in both forms.
    normalized_pieces = [letters.strip_accents(piece).casefold() for piece in pieces]
    normalized = "".join(normalized_pieces)
    present = [term for term in terms if term in normalized]
    room = length - 2 * len(ELLIPSIS)

    best_start = 0
    best_score = 0.0
    start = 0
    normalized_start = 0
    for piece, normalized_piece in zip(pieces, normalized_pieces, strict=True):
        window = normalized[normalized_start : normalized_start + room]
        score = sum(1 - LATE_TERM_LOSS * window.find(term) / room for term in present if term in window)
        if start and not text.endswith(SENTENCE_ENDS, 0, start):
            score *= MID_SENTENCE_FACTOR
        if score > best_score:
            best_start = start
            best_score = score
        if len(text) - start <= room:  # a later start would only show less
            break
        start += len(piece)
        normalized_start += len(normalized_piece)
    return best_start
