"""Following transcripts from their cursors."""

import logging
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from capture import intake, spool
from capture.events import Event
from capture.models import Evidence, Session, Transcript
from capture.transcripts import READERS, stream
from memories import files, work

WATCH_HOURS = 24  # a turn that ends in an error fires no hook, so files are looked at for this long after one
STEP_EVENTS = 200

logger = logging.getLogger(__name__)


def catch_up() -> bool:
    """Read what hooks have pointed to. Returns whether there was a new note."""
    with work.lock("reading"):
        closing = spool.take()
        watched = Transcript.objects.filter(watched_at__gt=timezone.now() - timedelta(hours=WATCH_HOURS))
        # One that was never read to its end is not let go of, however long the machine was off.
        unread = Transcript.objects.filter(watched_at__isnull=False, signature="")
        for transcript in (watched | unread).select_related("session__checkout").order_by("pk"):
            for rows in steps(transcript):
                save(transcript, rows)
        Session.objects.filter(pk__in=closing or [], evidence__state=Evidence.State.PENDING).update(closed=True)
    return closing is not None


def steps(transcript: Transcript) -> Iterator[list[Evidence]]:
    """The evidence after a cursor, a little at a time. The cursor moves in memory with each step; `save` stores it."""
    kind = READERS[transcript.session.agent]
    path = kind.locate(Path(transcript.path))
    signature = files.stamp(path) or "missing"
    if signature == transcript.signature:
        return
    events: list[Event] = []
    try:
        head = stream.head(path)
        if head != transcript.head or (path.suffix != ".zst" and path.stat().st_size < transcript.offset):
            # Another file, or one cut short. What was captured from it already is known by its digest.
            transcript.offset, transcript.state, transcript.unreadable_lines = 0, {}, 0
        transcript.path, transcript.head, transcript.signature = str(path), head, ""
        reader = kind(transcript.state)
        for entry, transcript.offset in stream.entries(path, transcript.offset):  # noqa: B020
            if entry is None:
                transcript.unreadable_lines += 1
            else:
                try:
                    events += reader.read(entry)
                except Exception:  # one line in a new shape must not hold up every session behind it
                    logger.exception("Could not read a transcript line")
                    transcript.unreadable_lines += 1
            if len(events) >= STEP_EVENTS:
                yield intake.as_evidence(transcript.session, events)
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
    yield intake.as_evidence(transcript.session, events)


def save(transcript: Transcript, rows: list[Evidence]) -> int:
    """The cursor moves in the transaction that stores what it passed."""
    with transaction.atomic():
        fields = ["path", "offset", "head", "signature", "state", "unreadable_lines", "unrecognised"]
        transcript.save(update_fields=fields)
        return intake.store(transcript.session, rows)
