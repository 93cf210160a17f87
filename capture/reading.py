"""Following transcripts from their cursors."""

import logging
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from capture import intake, private_turns, rewinds, spool, trespass
from capture.events import Event
from capture.models import Evidence, Session, Transcript
from capture.transcripts import READERS, stream
from capture.transcripts.reader import Reader, Rewind
from memories import files, kept_out, work
from memories.text import parse_time

WATCH_HOURS = 24  # a turn that ends in an error fires no hook, so files are looked at for this long after one
STEP_EVENTS = 200
EDITION = 2  # of the readers; an import reads again what an earlier one has read

logger = logging.getLogger(__name__)


def catch_up() -> bool:
    """Read what hooks have pointed to. Returns whether there was a new note."""
    with work.lock("reading"):
        had_notes = take_notes()
        watched = Transcript.objects.filter(watched_at__gt=timezone.now() - timedelta(hours=WATCH_HOURS))
        # One that was never read to its end is not let go of, however long the machine was off.
        unread = Transcript.objects.filter(watched_at__isnull=False, signature="")
        read(watched | unread)
    return had_notes


def take_notes() -> bool:
    """The caller holds the reading lock. Returns whether there was a new note."""
    closing = spool.take()
    if closing:
        read(Transcript.objects.filter(session__in=closing, watched_at__isnull=False))
        Session.objects.filter(pk__in=closing, evidence__state=Evidence.State.PENDING).update(closed=True)
    return closing is not None


def read(transcripts: QuerySet[Transcript]) -> None:
    """The caller holds the reading lock. A parent is older than its subagents, and tells them of private turns."""
    sessions: dict[int, Session] = {}
    for transcript in transcripts.filter(session__erased=False).select_related("session__checkout").order_by("pk"):
        transcript.session = sessions.setdefault(transcript.session_id, transcript.session)
        for rows in steps(transcript):
            save(transcript, rows)


def steps(transcript: Transcript) -> Iterator[list[Evidence]]:
    """The evidence after a cursor, a little at a time. The cursor moves in memory with each step; `save` stores it."""
    if kept_out.covers(transcript.session.checkout.root):
        return
    kind = READERS[transcript.session.agent]
    path = kind.locate(Path(transcript.path))
    signature = files.stamp(path) or "missing"
    if signature == transcript.signature:
        return
    events: list[Event] = []
    try:
        head = stream.head(path)
        if head != transcript.head or (path.suffix != ".zst" and path.stat().st_size < transcript.offset):
            _start_over(transcript)
        transcript.path, transcript.head, transcript.signature = str(path), head, ""
        reader = kind(transcript.state)
        for entry, transcript.offset in stream.entries(path, transcript.offset):  # noqa: B020
            events += _events(transcript, reader, entry)
            if len(events) >= STEP_EVENTS or transcript.offset == transcript.state.get("read_before"):
                yield _evidence(transcript, events)
                events = []
                if work.stopping.is_set():
                    return
    except OSError as error:
        if signature != "missing":
            logger.warning("Could not read a transcript: %s", error)
            transcript.unreadable_lines += 1
    transcript.signature = signature
    strange = transcript.state.get("strange") or transcript.unreadable_lines
    transcript.unrecognised = bool(strange) and not transcript.state.get("recognised")
    yield _evidence(transcript, events)


def _start_over(transcript: Transcript) -> None:
    """Another file, one cut short, or one to be read again. What was captured from it is known by its digest."""
    state = {"edition": EDITION}
    if transcript.state.get("recognised") and not transcript.head:
        state["read_before"] = transcript.offset
    transcript.offset, transcript.state, transcript.unreadable_lines = 0, state, 0


def _events(transcript: Transcript, reader: Reader, entry: stream.Entry | None) -> list[Event]:
    if entry is None:
        transcript.unreadable_lines += 1
        return []
    session, state = transcript.session, transcript.state
    was_private = bool(state.get("private"))
    try:
        events = reader.read(entry, transcript.offset)
    except Exception:  # one line in a new shape must not hold up every session behind it
        logger.exception("Could not read a transcript line")
        transcript.unreadable_lines += 1
        return []
    if trespass.is_in(reader.folder(entry), events, state.get("cwd", "")) or _was_kept_out(session, events):
        state["private"], events = True, []  # for the rest of the turn, since the agent repeats what it saw
    is_private = bool(state.get("private"))
    if not state.get("subagent"):
        if is_private != was_private:
            private_turns.note(session, is_private, parse_time(entry.get("timestamp")) or timezone.now())
    elif session.private_spans and not is_private:
        if private_turns.covers(session, parse_time(entry.get("timestamp")) or timezone.now()):
            reader.disown()
            return []
    return events


def _was_kept_out(session: Session, events: list[Event]) -> bool:
    """A session can be resumed after its folder has been let in again. An import is asked for, and takes it all."""
    at = events[0].at if events and not session.imported else None
    return bool(at and kept_out.covered_at(session.checkout.root, at))


def _evidence(transcript: Transcript, events: list[Event]) -> list[Evidence]:
    rows = intake.as_evidence(transcript.session, events)
    if _is_rereading(transcript):  # this stretch has had its turn with a provider
        for row in rows:
            row.state = Evidence.State.DONE
    return rows


def _is_rereading(transcript: Transcript) -> bool:
    return bool(transcript.offset <= transcript.state.get("read_before", -1))


def take_rewinds(transcript: Transcript) -> tuple[list[Rewind], list[Rewind]]:
    """Those that the reader has met since the last call: in earlier transcripts, and in this one."""
    found = [Rewind(*span) for span in transcript.state.pop("rewinds", [])]
    earlier = [rewind for rewind in found if rewind.end is None and not _is_rereading(transcript)]
    return earlier, [rewind for rewind in found if rewind.end is not None]


def save(transcript: Transcript, rows: list[Evidence], bring_back: bool = False) -> int:
    """The cursor moves in the transaction that stores what it passed."""
    session, state = transcript.session, transcript.state
    earlier, own = take_rewinds(transcript)
    record = {"private_spans": session.private_spans}
    if state.pop("phase_is_new", False):
        record |= {"phase": state["phase"], "failure": state["failure"]}
    with transaction.atomic():
        if not Session.objects.filter(pk=session.pk, erased=False).update(**record):
            return 0
        fields = ["path", "offset", "head", "signature", "state", "unreadable_lines", "unrecognised"]
        transcript.save(update_fields=fields)
        for rewind in earlier:
            rewinds.apply(session, rewind)
        added = intake.store(session, rows, bring_back)
        for rewind in own:
            rewinds.apply(session, rewind)
    if earlier or own:
        rewinds.retract_findings(session)
    return added
