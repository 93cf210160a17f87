"""Cutting a text down to the part that a result shows."""

from bisect import bisect_left
from collections.abc import Sequence

from memories import letters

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
