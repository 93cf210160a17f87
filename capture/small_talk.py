"""Prompts and replies that carry no information."""

import re

from capture.models import Evidence
from memories.index import analyzer
from memories.text import letters

SMALL_TALK_CHARS = 200
NARRATION = re.compile(
    r"(?:(?:ok(?:ay)?|good|great|perfect|excellent)[!.,]\s+)?(?:now,?\s+)?(?:let me|let's|i'll|i’ll)\s+(?:also |now )?"
    r"(?:check|look|read|run|see|search|find|list|verify|examine|explore|update|create|start|test)\b"
    r"(?:(?! because |[.:] ).){0,120}",
    re.IGNORECASE,
)


def is_small_talk(row: Evidence) -> bool:
    """Such as "thanks" or "go on"."""
    if row.kind not in Evidence.SAID or len(row.text) > SMALL_TALK_CHARS:
        return False
    for word in letters.split_words(row.text):
        lower = word.lower()
        if lower not in analyzer.SMALL_TALK and lower not in letters.STOP_WORDS:
            return False
    return True


def is_narration(row: Evidence) -> bool:
    """A reply that only announces the next step, such as "Let me run the tests"."""
    return row.kind == Evidence.Kind.REPLY and bool(NARRATION.fullmatch(row.text))
