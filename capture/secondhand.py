"""Prompts from another tool's store, kept until a transcript has them. The two share no id, so the words tell."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from capture import bounds
from capture.models import Evidence, Seen, Session
from memories import work

POSITION = -1  # they have no place in a transcript
COMPARED_CHARS = 1000  # a store may have cut a long prompt short


def mark(session: Session, rows: Sequence[Evidence]) -> None:
    """Mark all of a session's unsaved prompts, oldest first, as second-hand. They wait for no provider."""
    times_said: Counter[str] = Counter()
    for row in rows:
        row.digest = _digest(session, row, times_said[_words(row)])
        row.position, row.state = POSITION, Evidence.State.KEPT
        times_said[_words(row)] += 1


def give_way(session: Session, rows: Sequence[Evidence]) -> None:
    """Before these rows are stored: remove their second-hand copies, and bar those whose copy was erased."""
    prompts = [row for row in rows if row.kind == Evidence.Kind.PROMPT and row.position != POSITION]
    for batch in work.batched(prompts):
        twins = [_digest(session, row) for row in batch]  # erasing one takes its repeats, so the first speaks for all
        is_erased = dict(
            Seen.objects.filter(project=session.project_id, digest__in=twins).values_list("digest", "erased")
        )
        if not is_erased:
            continue
        barred = [row.digest for row, twin in zip(batch, twins, strict=True) if is_erased.get(twin)]
        Seen.record(session.project_id, barred, erased=True)
        doubles = [one.pk for one in session.evidence.filter(position=POSITION) if _digest(session, one) in is_erased]
        bounds.remove(Evidence.objects.filter(pk__in=doubles))


def _words(prompt: Evidence) -> str:
    return " ".join(prompt.text.split())[:COMPARED_CHARS]


def _digest(session: Session, prompt: Evidence, repeat: int = 0) -> int:
    identity = ascii(["second-hand", session.agent, session.key, repeat, _words(prompt)])
    return int.from_bytes(hashlib.sha256(identity.encode()).digest()[:8], signed=True)
