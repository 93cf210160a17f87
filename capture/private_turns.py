"""A prompt that is wholly private keeps its whole turn out, including the turn's subagents and later posts.

`Session.private_spans` has a pair of Unix times for each such turn. While the turn goes on, its end is None.
"""

from datetime import datetime

from capture.models import Session


def note(session: Session, is_private: bool, at: datetime) -> None:
    """A private turn has begun or ended. The caller saves the session."""
    if is_private:
        _begin(session, at.timestamp())
    else:
        _end(session, at.timestamp())


def _begin(session: Session, moment: float) -> None:
    starts = [start for start, _ in session.private_spans]
    is_known = moment in starts  # as when a transcript is read again
    if not is_known and not is_open(session):
        session.private_spans.append([moment, None])


def _end(session: Session, moment: float) -> None:
    if not is_open(session):
        return
    start, _ = session.private_spans[-1]
    if moment >= start:
        session.private_spans[-1] = [start, moment]


def is_open(session: Session) -> bool:
    if not session.private_spans:
        return False
    _, end = session.private_spans[-1]
    return end is None


def covers(session: Session, at: datetime) -> bool:
    moment = at.timestamp()
    for start, end in session.private_spans:
        has_ended = end is not None and end <= moment
        if start <= moment and not has_ended:
            return True
    return False
