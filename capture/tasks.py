"""The server's background work on sessions. Each task only looks for due work, so it is safe to lose or repeat.

`capture.synthesis.pipeline.capture_and_distil` shows the same steps in order.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from django.core.cache import cache
from django.db.models import Count, Max
from django.utils import timezone
from huey.contrib.djhuey import db_task

from capture.hints import file_marks, handoff
from capture.ingest import spool, transcript_cursors
from capture.models import Evidence, Provider, Session
from capture.providers import calls
from capture.sessions import open_sessions, records, turn_words
from capture.synthesis import pipeline
from capture.traps import learner
from memories.lib import jobs

LOOK_AGAIN_SECONDS = 1.5  # Claude writes its final answer shortly after Stop
WATCH_SECONDS = 2
LAST_RETRY = "last-retry"  # in the cache
HANDOFFS_SAVED_AT = "handoffs-saved-at"  # in the cache
WATCHING = "watching-turns"  # in the cache, while the next look is scheduled
CRASHED = "It failed, and `logs/pilot.log` in the data folder says why."
SWEEP_SECONDS = 60
COOLDOWN_MARGIN_SECONDS = 0.1


@db_task()
def read_transcripts() -> None:
    """Store new evidence. After a hook's note, look once more before asking for synthesis."""
    had_notes = transcript_cursors.read_new_evidence()
    _save_handoffs_if_due(had_notes)
    file_marks.mark_edited_files()
    _watch_soon()
    jobs.queue_task(learn_traps)
    if had_notes:
        jobs.queue_task(read_transcripts, delay=LOOK_AGAIN_SECONDS)
    else:
        jobs.queue_task(synthesize)


def _save_handoffs_if_due(had_notes: bool) -> None:
    """Without a note, a handoff changes only while a session may yet turn out to have been cut short."""
    saved_at = cache.get(HANDOFFS_SAVED_AT)
    if had_notes or not saved_at or Session.objects.filter(ended_at__gt=saved_at - records.MAX_SILENCE).exists():
        now = timezone.now()
        handoff.save_handoffs()
        cache.set(HANDOFFS_SAVED_AT, now, timeout=None)


@db_task()
def watch_running_turns() -> None:
    """Follow the turns that are running, so that other sessions hear of their edits. No hook fires at an edit."""
    cache.delete(WATCHING)
    with jobs.hold_lock("reading", timeout=0) as is_locked:
        if is_locked:
            running = open_sessions.transcripts_in_a_turn()
            spool.watch_new_subagents(running)
            transcript_cursors.read_transcripts(running)  # the query runs now, so it has those subagents too
    file_marks.mark_edited_files()
    _watch_soon()


def _watch_soon() -> None:
    if open_sessions.transcripts_in_a_turn().exists() and cache.add(WATCHING, True, SWEEP_SECONDS):
        jobs.queue_task(watch_running_turns, delay=WATCH_SECONDS)


@db_task()
def load_turn_words(project_id: int) -> None:
    """Have the project's latest turns ready before the next prompt."""
    turn_words.latest_sessions(project_id)


@db_task()
def learn_traps() -> None:
    learner.learn_from_new_evidence(timeout=0)


@db_task()
def probe_providers() -> None:
    if calls.probe_default_accounts():
        jobs.queue_task(synthesize)


@db_task()
def synthesize() -> None:
    """Distil what is due. If work is left, come back when the first cooldown ends, unless the sweep comes sooner."""
    outcome = pipeline.distil_due_batches(timeout=0)
    if not outcome.stopped_because:
        return
    retry_times = [provider.retry_at for provider in Provider.objects.all() if provider.is_cooling_down]
    first_retry = min(filter(None, retry_times), default=None)
    if first_retry:
        seconds = (first_retry - timezone.now()).total_seconds()
        if seconds < SWEEP_SECONDS:
            jobs.queue_task(synthesize, delay=seconds + COOLDOWN_MARGIN_SECONDS)


@dataclass(frozen=True)
class Retry:
    """What became of the user's last "Retry now". It counts evidence, since any task may be the one to distil it."""

    started_at: datetime
    last_evidence_id: int  # what came later is not counted
    waited: int
    is_running: bool = True
    stopped_because: str = ""

    def still_waiting(self) -> int:
        return Evidence.objects.filter(state__in=Evidence.WAITING, pk__lte=self.last_evidence_id).count()


def last_retry() -> Retry | None:
    retry: Retry | None = cache.get(LAST_RETRY)
    return retry


def start_retry() -> None:
    pipeline.make_all_due()
    pending = pipeline.pending_evidence().aggregate(last=Max("pk", default=0), count=Count("pk"))
    cache.set(LAST_RETRY, Retry(timezone.now(), pending["last"], pending["count"]), timeout=None)
    jobs.queue_task(retry_now)


@db_task()
def retry_now() -> None:
    """Probe the providers, and distil all that waits. Unlike `synthesize`, it waits for a batch that is under way."""
    stopped_because = CRASHED
    try:
        calls.probe_default_accounts(even_if_fresh=True)
        stopped_because = pipeline.distil_due_batches().stopped_because
    finally:
        if retry := last_retry():
            cache.set(LAST_RETRY, replace(retry, is_running=False, stopped_because=stopped_because), timeout=None)
    jobs.queue_task(synthesize)  # which comes back when a cooldown ends
