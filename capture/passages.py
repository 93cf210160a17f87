"""Cutting a long prompt or reply into passages, so that one sentence deep in it can be found."""

import re
from collections.abc import Iterator

PASSAGE_CHARS = 700
OVERLAP_CHARS = 120  # so that a command or an error is whole in at least one passage
BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"\n", r"[.!?]\s|[。！？]", r"\s")]  # best first
LINE_BREAKS = 2  # of those, how many leave every line whole


def of(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > PASSAGE_CHARS + OVERLAP_CHARS:
        end, is_between_lines = _cut(text, start)
        yield text[start:end]
        start = end if is_between_lines else _overlapping(text, end)
    yield text[start:]


def _cut(text: str, start: int) -> tuple[int, bool]:
    for rank, pattern in enumerate(BREAKS):
        if places := list(pattern.finditer(text, start + PASSAGE_CHARS // 2, start + PASSAGE_CHARS)):
            return places[-1].end(), rank < LINE_BREAKS
    return start + PASSAGE_CHARS, False


def _overlapping(text: str, end: int) -> int:
    space = text.find(" ", end - OVERLAP_CHARS, end)
    return space + 1 if space >= 0 else end - OVERLAP_CHARS
