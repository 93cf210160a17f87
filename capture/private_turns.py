"""A prompt that is wholly private keeps its whole turn out, including the turn's subagents and later posts.

`Session.private_spans` has a pair of Unix times for each such turn. While the turn goes on, its end is None.
"""

import logging
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from django.dispatch import Signal

from capture.evidence import erasure_log
from capture.evidence.erasure_log import Erasure
from capture.models import Evidence, Session, Transcript
from capture.registry import READERS
from capture.transcripts import stream
from memories.models import Source
from memories.text.timestamps import parse_time

NEVER = datetime(9000, 1, 1, tzinfo=UTC)  # the end of a turn that goes on

logger = logging.getLogger(__name__)
private_evidence_erased = Signal()  # evidence of a private turn had been stored, and is gone now


def set_turn_privacy(session: Session, is_private: bool, at: datetime) -> None:
    """A private turn has begun or ended. The caller saves the session."""
    if is_private:
        _begin(session, at.timestamp())
    else:
        _end(session, at.timestamp())


def _begin(session: Session, moment: float) -> None:
    starts = [start for start, _ in session.private_spans]
    is_known = moment in starts  # as when a transcript is read again
    if not is_known and not is_in_private_turn(session):
        session.private_spans.append([moment, None])


def _end(session: Session, moment: float) -> None:
    if not is_in_private_turn(session):
        return
    start, _ = session.private_spans[-1]
    if moment >= start:
        session.private_spans[-1] = [start, moment]


def is_in_private_turn(session: Session) -> bool:
    if not session.private_spans:
        return False
    _, end = session.private_spans[-1]
    return end is None


def was_private_at(session: Session, at: datetime) -> bool:
    moment = at.timestamp()
    for start, end in session.private_spans:
        has_ended = end is not None and end <= moment
        if start <= moment and not has_ended:
            return True
    return False


def end_of_turn(rows: Iterable[Evidence], at: datetime) -> datetime:
    """When the user next spoke."""
    prompts = [row.at for row in rows if row.kind == Evidence.Kind.PROMPT and row.at > at]
    return min(prompts, default=NEVER)


def erase_rest_of_turn(session: Session, at: datetime) -> None:
    """A subagent has touched a kept-out folder. Its parent is read first, and will have repeated what it reported."""
    end = end_of_turn(session.evidence.filter(at__gt=at).only("kind", "at", "session"), at)
    _make_private(session, at, end)
    if end == NEVER:
        for transcript in session.transcripts.all():
            transcript.state["private"] = True
            transcript.save(update_fields=["state"])


def review_private_turns(transcript: Transcript) -> None:
    """Erase what an earlier release kept of this transcript's private turns, and note the provider that it shows."""
    reader = READERS[transcript.session.agent](transcript.state)
    path = reader.locate(Path(transcript.path))
    for entry in stream.read_last_entries(path):
        reader.note_provider(entry)
    try:
        turns = _private_turns_in(transcript, path)
    except OSError:  # it is gone
        turns = []
    except Exception:  # one transcript in a new shape must not hold up every session behind it
        logger.exception("Could not review a transcript")
        turns = []
    transcript.session.refresh_from_db(fields=["private_spans"])
    for start, end in turns:
        _make_private(transcript.session, start, end)
        if end == NEVER:
            transcript.state["private"] = True
    transcript.needs_review = False
    transcript.save(update_fields=["state", "needs_review"])


def _private_turns_in(transcript: Transcript, path: Path) -> list[tuple[datetime, datetime]]:
    """As far as it has been read."""
    if not stream.has_private_tag(path):
        return []
    reader = READERS[transcript.session.agent]({})
    turns = []
    start = None
    latest = None
    for entry, offset in stream.read_entries(path):
        if offset > transcript.offset:
            break
        if isinstance(entry, stream.UnreadableLine):
            continue
        reader.read(entry, offset)
        latest = parse_time(entry.get("timestamp")) or latest
        if reader.state.get("private"):
            start = start or latest
        elif start and latest:
            turns.append((start, latest))
            start = None
    if start:  # the session may have gone on in another transcript
        turns.append((start, end_of_turn(transcript.session.evidence.all(), latest or start)))
    return turns


def _make_private(session: Session, start: datetime, end: datetime) -> None:
    """Note the turn, and erase what is stored of it."""
    if not was_private_at(session, start):
        span = [start.timestamp(), None if end == NEVER else end.timestamp()]
        session.private_spans = sorted([*session.private_spans, span], key=lambda one: one[0])
        session.save(update_fields=["private_spans"])

    excerpts = Source.objects.filter(memory__project=session.project_id, agent=session.agent, session=session.key)
    digests: set[int] = set()
    for rows in (session.evidence.all(), excerpts.exclude(excerpt=Source.ERASED)):
        of_the_turn = rows.filter(at__gte=start, at__lt=end).exclude(kind=Evidence.Kind.PROMPT, at=start)
        digests.update(of_the_turn.values_list("digest", flat=True))
    if digests:
        erasure = Erasure(digests=digests)
        erasure_log.erase_dependent_memories(session.project, erasure)
        erasure_log.record_erasure(session.project, erasure)
        private_evidence_erased.send(Session)
