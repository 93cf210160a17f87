"""The limits on waiting for a provider, and on the size of the history. Evidence that passes either is counted."""

from collections import defaultdict
from collections.abc import Iterator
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
EXPIRED_COUNTER = "lapsed_evidence"


def waiting_evidence() -> QuerySet[Evidence]:
    return Evidence.objects.filter(state__in=Evidence.WAITING)


def total_bytes(rows: QuerySet[Evidence]) -> int:
    total: int = rows.aggregate(total=Sum("size", default=0))["total"]
    return total


def _waiting_live() -> QuerySet[Evidence]:
    # An import is exempt: only a small window of its evidence waits at a time.
    return waiting_evidence().filter(session__imported=False)


def _least_valuable(among: QuerySet[Evidence], excess: int) -> Iterator[list[int]]:
    """Batches of ids that add up to `excess` bytes: tool output, failures, replies, prompts, each oldest first."""
    tools = among.exclude(kind__in=Evidence.SAID)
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
    return jobs.batched(chosen)


def enforce_queue_size() -> None:
    """End the wait of what does not fit in the queue."""
    excess = total_bytes(waiting_evidence()) - QUEUE_BYTES
    for pks in _least_valuable(_waiting_live(), excess):
        _expire(pks)


def age_waiting_evidence() -> None:
    """Age the waiting evidence, and end the wait of what is too old."""
    if not waiting_evidence().exists():
        return
    Counter.add(MINUTES_AWAKE, 1)
    now = Counter.read(MINUTES_AWAKE)
    tools = _waiting_live().exclude(kind__in=Evidence.SAID)
    _expire_older(tools, now - TOOL_MINUTES)
    _expire_older(_waiting_live(), now - MESSAGE_MINUTES)


def _expire_older(rows: QuerySet[Evidence], minute: int) -> None:
    too_old = rows.filter(minute__lt=minute).values_list("pk", flat=True)
    for pks in jobs.batched(list(too_old)):
        _expire(pks)


def _expire(pks: list[int]) -> None:
    with transaction.atomic():
        count = stop_waiting(waiting_evidence().filter(pk__in=pks))
        Counter.add(EXPIRED_COUNTER, count)


def stop_waiting(rows: QuerySet[Evidence]) -> int:
    """Keep evidence as history only. The index is told, since it lists what waits beside the memories."""
    with transaction.atomic(savepoint=False):
        _tell_index(rows)
        return rows.update(state=Evidence.State.KEPT)


def enforce_history_size() -> None:
    excess = total_bytes(Evidence.objects.all()) - HISTORY_BYTES
    if excess <= 0:
        return
    headroom = int(HISTORY_BYTES * HISTORY_HEADROOM)
    settled = Evidence.objects.exclude(state__in=Evidence.WAITING)
    for pks in _least_valuable(settled, excess + headroom):
        with transaction.atomic():
            count = delete_evidence(Evidence.objects.filter(pk__in=pks))
            Counter.add(DROPPED_COUNTER, count)


def delete_evidence(rows: QuerySet[Evidence]) -> int:
    """Delete evidence, and tell the index and the traps."""
    with transaction.atomic():
        _tell_index(rows)
        sessions = Session.objects.filter(pk__in=rows.values("session"))
        sessions.update(unlearned=F("unlearned") + 1)
        count, _ = rows.delete()
    return count


def _tell_index(rows: QuerySet[Evidence]) -> None:
    by_project = defaultdict(list)
    for pk, project_id in rows.values_list("pk", "session__project"):
        by_project[project_id].append(pk)
    for project_id, pks in by_project.items():
        for batch in jobs.batched(pks):
            Change.record(project_id, "evidence", batch)


def prune_history() -> None:
    enforce_history_size()
    cutoff = timezone.now() - timedelta(days=PROCESSED_DAYS)
    finished = Transcript.objects.filter(watched_at__lt=cutoff)
    finished.update(watched_at=None, unrecognised=False)
