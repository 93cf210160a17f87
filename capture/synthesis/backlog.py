"""Imported history that is still to be distilled. It joins the queue a little at a time, so live work goes first."""

from django.db import transaction
from django.db.models import QuerySet

from capture.evidence import bounds
from capture.ingest import privacy, transcript_cursors
from capture.models import Evidence, Session, Transcript
from capture.providers import routes
from capture.synthesis import batches
from memories.lib import jobs
from memories.models import Change, Counter

WINDOW_BYTES = 2 << 20  # of imported evidence that waits for a provider at one time


def queue_more(blocked: set[int]) -> None:
    """Make more of the imported history pending, until the window is full.

    `blocked` has the ids of the sessions that no provider can take now, and any more that are found are added to it.
    Their evidence does not count toward the window, or it would keep out imports that can go.
    """
    if not transcripts_remaining() or not routes.is_any_provider_installed():
        return
    with jobs.hold_lock("reading"):
        while not jobs.stopping.is_set():
            window = bounds.waiting_evidence().filter(state=Evidence.State.PENDING, session__imported=True)
            room = WINDOW_BYTES - bounds.total_bytes(window.exclude(session__in=blocked))
            if room <= 0:
                return
            transcripts = Transcript.objects.filter(importing=True).exclude(session__in=blocked)
            transcript = transcripts.select_related("session__checkout").order_by("pk").first()
            if not transcript:
                return
            if routes.can_distil(transcript.session):
                _queue_session(transcript.session, room)
            else:
                blocked.add(transcript.session_id)


def _queue_session(session: Session, room: int) -> None:
    unread = session.transcripts.filter(importing=True, signature="")
    for transcript in unread.order_by("pk"):
        read_as_history(transcript)
    with transaction.atomic():
        is_all_queued = _queue_evidence(session, room)
        if is_all_queued and not jobs.stopping.is_set():
            session.transcripts.update(importing=False)
            Session.objects.filter(pk=session.pk).update(closed=True)


def _queue_evidence(session: Session, room: int) -> bool:
    """Queue at least `room` bytes of a session's backlog, and a batch beyond. Return whether that was all of it."""
    backlog = list(session_backlog(session).values_list("pk", "size"))
    room += batches.BATCH_BYTES  # or a window with less than a batch in it would never fall due
    chosen = []
    for pk, size in backlog:
        if room < 0:
            break
        chosen.append(pk)
        room -= size

    minute = Counter.read(bounds.MINUTES_AWAKE)
    for pks in jobs.batched(chosen):
        rows = Evidence.objects.filter(pk__in=pks)
        rows.update(state=Evidence.State.PENDING, part="", minute=minute)
        Change.record(session.project_id, "evidence", pks)
    return len(chosen) == len(backlog)


def read_as_history(transcript: Transcript) -> int:
    """Store a transcript's evidence without queueing it, and return how much was added.

    The evidence of a transcript that is being watched is the exception, and waits for a provider as usual.
    """
    added = 0
    if transcript.needs_review:
        privacy.review_private_turns(transcript)
    is_live = transcript.watched_at is not None
    for rows in transcript_cursors.read_in_steps(transcript):
        for row in rows:
            if not is_live and row.state == Evidence.State.PENDING:
                row.state = Evidence.State.KEPT
        added += transcript_cursors.save_step(transcript, rows, bring_back=True)
    return added


def undistilled_evidence() -> QuerySet[Evidence]:
    return Evidence.objects.filter(state=Evidence.State.KEPT, taken_back=False)


def session_backlog(session: Session) -> QuerySet[Evidence]:
    return undistilled_evidence().filter(session=session).order_by("pk")


def transcripts_remaining() -> int:
    """Return how many imported transcripts still have evidence to queue."""
    return Transcript.objects.filter(importing=True).count()
