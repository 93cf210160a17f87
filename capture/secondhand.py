"""Prompts from another tool's store, kept until a transcript has them. The two share no id, so the words tell."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from capture.models import Evidence, Session

POSITION = -1  # they have no place in a transcript
COMPARED_CHARS = 1000  # a store may have cut a long prompt short


def mark(session: Session, rows: Sequence[Evidence]) -> None:
    """Mark all of a session's unsaved prompts, oldest first, as second-hand. They wait for no provider."""
    times_said: Counter[str] = Counter()
    for row in rows:
        row.digest = _digest(session, row, times_said[_words(row)])
        row.position, row.state = POSITION, Evidence.State.KEPT
        times_said[_words(row)] += 1


def _words(prompt: Evidence) -> str:
    return " ".join(prompt.text.split())[:COMPARED_CHARS]


def _digest(session: Session, prompt: Evidence, repeat: int = 0) -> int:
    identity = ascii(["second-hand", session.agent, session.key, repeat, _words(prompt)])
    return int.from_bytes(hashlib.sha256(identity.encode()).digest()[:8], signed=True)
