"""Cutting a long prompt or reply into passages, so that one sentence deep in it can be found."""

import re
from collections.abc import Iterator

PASSAGE_CHARS = 700
OVERLAP_CHARS = 120  # so that a command or an error is whole in at least one passage

# Where a passage may end, best first.
LINE_BREAKS = (re.compile(r"\n\s*\n"), re.compile(r"\n"))
BREAKS_IN_A_LINE = (re.compile(r"[.!?]\s|[。！？]"), re.compile(r"\s"))


def split_into_passages(text: str) -> Iterator[str]:
    """Passages overlap only where a line had to be cut."""
    start = 0
    while len(text) - start > PASSAGE_CHARS + OVERLAP_CHARS:
        end = _last_break(text, start, LINE_BREAKS)
        if end is not None:
            yield text[start:end]
            start = end
            continue
        end = _last_break(text, start, BREAKS_IN_A_LINE)
        if end is None:
            end = start + PASSAGE_CHARS
        yield text[start:end]
        start = _start_of_overlap(text, end)
    yield text[start:]


def _last_break(text: str, start: int, breaks: tuple[re.Pattern[str], ...]) -> int | None:
    """In the second half of the passage that begins at `start`."""
    middle = start + PASSAGE_CHARS // 2
    for pattern in breaks:
        matches = list(pattern.finditer(text, middle, start + PASSAGE_CHARS))
        if matches:
            return matches[-1].end()
    return None


def _start_of_overlap(text: str, end: int) -> int:
    """At the start of a word, if there is one."""
    earliest = end - OVERLAP_CHARS
    space = text.find(" ", earliest, end)
    if space < 0:
        return earliest
    return space + 1
