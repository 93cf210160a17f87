"""The server's background work on sessions. Each task only looks for due work, so it is safe to lose or repeat.

`capture.synthesis.pipeline.capture_and_distil` shows the same steps in order.
"""

from django.core.cache import cache
from django.utils import timezone
from huey.contrib.djhuey import db_task

from capture.hints import file_marks, handoff
from capture.ingest import spool, transcript_cursors
from capture.models import Provider
from capture.providers import calls
from capture.sessions import open_sessions, turn_words
from capture.synthesis import pipeline
from capture.traps import learner
from memories.lib import jobs

LOOK_AGAIN_SECONDS = 1.5  # Claude writes its final answer shortly after Stop
WATCH_SECONDS = 2
WATCHING = "watching-turns"  # in the cache, while the next look is scheduled
SWEEP_SECONDS = 60
COOLDOWN_MARGIN_SECONDS = 0.1


@db_task()
def read_transcripts() -> None:
    """Store new evidence. After a hook's note, look once more before asking for synthesis."""
    had_notes = transcript_cursors.read_new_evidence()
    handoff.save_handoffs()
    file_marks.mark_edited_files()
    _watch_soon()
    jobs.queue_task(learn_traps)
    if had_notes:
        jobs.queue_task(read_transcripts, delay=LOOK_AGAIN_SECONDS)
    else:
        jobs.queue_task(synthesize)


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
def probe_providers(even_if_fresh: bool = False) -> None:
    if calls.probe_default_accounts(even_if_fresh):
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
