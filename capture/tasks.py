import math

from django.utils import timezone
from huey.contrib.djhuey import db_task

from capture.hints import handoff
from capture.ingest import transcript_cursors
from capture.models import Provider
from capture.providers import calls
from capture.synthesis import pipeline
from capture.traps import learner
from memories.lib import jobs

LOOK_AGAIN_SECONDS = 1.5  # Claude writes its final answer shortly after Stop
SWEEP_SECONDS = 60
REST_MARGIN_SECONDS = 0.1


@db_task()
def read_transcripts() -> None:
    had_notes = transcript_cursors.read_new_evidence()
    handoff.save_handoffs()
    jobs.queue_task(learn_traps)
    if had_notes:
        jobs.queue_task(read_transcripts, delay=LOOK_AGAIN_SECONDS)
    else:
        jobs.queue_task(synthesize)


@db_task()
def learn_traps() -> None:
    learner.learn_from_new_evidence(timeout=0)


@db_task()
def probe_providers(even_if_fresh: bool = False) -> None:
    if calls.probe_default_accounts(even_if_fresh):
        jobs.queue_task(synthesize)


@db_task()
def synthesize() -> None:
    outcome = pipeline.distil_due_batches(timeout=0)
    if not outcome.stopped_because:
        return
    seconds = _shortest_rest()
    if seconds < SWEEP_SECONDS:  # otherwise the sweep comes in time
        jobs.queue_task(synthesize, delay=seconds + REST_MARGIN_SECONDS)


def _shortest_rest() -> float:
    """The seconds until a resting provider may be tried again. Infinite if none is resting."""
    shortest = math.inf
    for provider in Provider.objects.all():
        if provider.retry_at and provider.is_resting:
            left = provider.retry_at - timezone.now()
            shortest = min(shortest, left.total_seconds())
    return shortest
