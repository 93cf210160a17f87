"""The limits on how much evidence waits for a provider and for how long, and on the size of the history.

Evidence that waits too long, or does not fit in the queue, stays as history only. What passes a limit is counted.
"""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.db.models import F, QuerySet, Sum
from django.utils import timezone

from capture.models import Evidence, Session, Transcript
from memories.lib import jobs
from memories.models import Change, Counter

HISTORY_BYTES = 1024 << 20
HISTORY_HEADROOM = 0.05  # freed beyond the bound, so that the next session does not pass it again
QUEUE_BYTES = 32 << 20  # of evidence that waits for a provider
TOOL_MINUTES = 14 * 24 * 60  # how long a tool's output waits
MESSAGE_MINUTES = 30 * 24 * 60  # how long a prompt or a reply waits
PROCESSED_DAYS = 7  # for which a finished session's transcripts stay on record as watched

# Counters. Age is measured in minutes for which the server ran, so neither sleep nor a wrong clock adds to it.
MINUTES_AWAKE = "minutes_awake"
DROPPED_COUNTER = "dropped_evidence"
LAPSED_COUNTER = "lapsed_evidence"


def waiting_evidence() -> QuerySet[Evidence]:
    return Evidence.objects.filter(state__in=Evidence.WAITING)


def total_bytes(rows: QuerySet[Evidence]) -> int:
    total: int = rows.aggregate(total=Sum("size", default=0))["total"]
    return total


def enforce_queue_size() -> None:
    """Take the least valuable evidence out of the queue until the rest fits."""
    excess = total_bytes(waiting_evidence()) - QUEUE_BYTES
    _lapse(_least_valuable(_waiting_live(), excess))


def age_waiting_evidence() -> None:
    """Count one more minute of waiting, and take what is too old out of the queue."""
    if not waiting_evidence().exists():
        return
    Counter.add(MINUTES_AWAKE, 1)
    now = Counter.read(MINUTES_AWAKE)
    old_tools = _waiting_live().exclude(kind__in=Evidence.MESSAGES).filter(minute__lt=now - TOOL_MINUTES)
    old_messages = _waiting_live().filter(minute__lt=now - MESSAGE_MINUTES)
    for too_old in (old_tools, old_messages):
        _lapse(list(too_old.values_list("pk", flat=True)))


def enforce_history_size() -> None:
    """Delete the least valuable evidence that is not waiting for a provider, if the history is too large."""
    excess = total_bytes(Evidence.objects.all()) - HISTORY_BYTES
    if excess <= 0:
        return
    headroom = int(HISTORY_BYTES * HISTORY_HEADROOM)
    settled = Evidence.objects.exclude(state__in=Evidence.WAITING)
    for pks in jobs.batched(_least_valuable(settled, excess + headroom)):
        with transaction.atomic():
            count = delete_evidence(Evidence.objects.filter(pk__in=pks))
            Counter.add(DROPPED_COUNTER, count)


def prune_history() -> None:
    """Bound the history's size, and stop watching transcripts that no hook has named for days."""
    enforce_history_size()
    cutoff = timezone.now() - timedelta(days=PROCESSED_DAYS)
    finished = Transcript.objects.filter(watched_at__lt=cutoff)
    finished.update(watched_at=None, unrecognised=False)


def stop_waiting(rows: QuerySet[Evidence]) -> int:
    """Keep evidence as history only, and return how much.

    The index is told, since a search lists waiting evidence beside the memories.
    """
    with transaction.atomic(savepoint=False):
        _tell_index(rows)
        return rows.update(state=Evidence.State.KEPT)


def delete_evidence(rows: QuerySet[Evidence]) -> int:
    """Delete evidence, tell the index and the traps, and return how much was deleted."""
    with transaction.atomic():
        _tell_index(rows)
        sessions = Session.objects.filter(pk__in=rows.values("session"))
        sessions.update(unlearned=F("unlearned") + 1)
        count, _ = rows.delete()
    return count


def _waiting_live() -> QuerySet[Evidence]:
    """Return the waiting evidence that the limits apply to. Of an import, only a small window waits at a time."""
    return waiting_evidence().filter(session__imported=False)


def _least_valuable(among: QuerySet[Evidence], excess: int) -> list[int]:
    """Return ids that add up to `excess` bytes: tool output, failures, replies, then prompts, each oldest first."""
    tools = among.exclude(kind__in=Evidence.MESSAGES)
    groups = [
        tools.filter(failed=False),
        tools.filter(failed=True),
        among.filter(kind=Evidence.Kind.REPLY),
        among.filter(kind=Evidence.Kind.PROMPT),
    ]
    chosen = []
    for group in groups:
        if excess <= 0:
            break
        for pk, size in group.order_by("at", "pk").values_list("pk", "size"):
            if excess <= 0:
                break
            chosen.append(pk)
            excess -= size
    return chosen


def _lapse(pks: list[int]) -> None:
    for batch in jobs.batched(pks):
        with transaction.atomic():
            count = stop_waiting(waiting_evidence().filter(pk__in=batch))
            Counter.add(LAPSED_COUNTER, count)


def _tell_index(rows: QuerySet[Evidence]) -> None:
    by_project = defaultdict(list)
    for pk, project_id in rows.values_list("pk", "session__project"):
        by_project[project_id].append(pk)
    for project_id, pks in by_project.items():
        for batch in jobs.batched(pks):
            Change.record(project_id, "evidence", batch)
