"""A prompt that is wholly private keeps its turn out. The turn's subagents and later posts must hear of that."""

from datetime import datetime

from capture.models import Session


def note(session: Session, is_private: bool, at: datetime) -> None:
    """A private turn has begun or ended. The caller saves the session."""
    spans = session.private_spans
    if is_private and not is_open(session) and all(start != at.timestamp() for start, _ in spans):
        spans.append([at.timestamp(), None])
    elif not is_private and is_open(session) and at.timestamp() >= spans[-1][0]:
        spans[-1][1] = at.timestamp()


def is_open(session: Session) -> bool:
    return bool(session.private_spans) and session.private_spans[-1][1] is None


def covers(session: Session, at: datetime) -> bool:
    moment = at.timestamp()
    return any(start <= moment and (end is None or moment < end) for start, end in session.private_spans)
