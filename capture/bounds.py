"""The limits on waiting for a provider, and the one bound on the history's size. What passes either is counted."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.db.models import F, QuerySet, Sum
from django.utils import timezone

from capture.models import Evidence, Session, Transcript
from memories import work
from memories.models import Change, Counter

HISTORY_BYTES = 1024 << 20
HISTORY_HEADROOM = 0.05  # freed beyond the bound, so that the next session does not pass it again
MAX_BYTES = 32 << 20
TOOL_MINUTES = 14 * 24 * 60
SAID_MINUTES = 30 * 24 * 60
PROCESSED_DAYS = 7  # for which a finished session's transcripts stay on record as watched

# Age is counted in minutes for which the server ran, so neither sleep nor a wrong clock adds to it.
MINUTES_AWAKE = "minutes_awake"
DROPPED = "dropped_evidence"
LAPSED = "lapsed_evidence"


def waiting() -> QuerySet[Evidence]:
    return Evidence.objects.filter(state__in=Evidence.WAITING)


def bytes_of(rows: QuerySet[Evidence]) -> int:
    return int(rows.aggregate(total=Sum("size"))["total"] or 0)


def _live() -> QuerySet[Evidence]:
    # An import has only a small window of its evidence waiting at a time.
    return waiting().filter(session__imported=False)


def _least_missed(among: QuerySet[Evidence], excess: int) -> Iterator[list[int]]:
    """Batches that add up to `excess` bytes: tool output, then failures, replies and prompts, each oldest first."""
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
        for pk, size in list(group.order_by("at", "pk").values_list("pk", "size")):
            if excess <= 0:
                break
            chosen.append(pk)
            excess -= size
    return work.batched(chosen)


def enforce_size() -> None:
    """End the wait of what does not fit in the queue."""
    for pks in _least_missed(_live(), bytes_of(waiting()) - MAX_BYTES):
        _lapse(pks)


def pass_a_minute() -> None:
    if not waiting().exists():
        return
    Counter.add(MINUTES_AWAKE, 1)
    now = Counter.read(MINUTES_AWAKE)
    tools = _live().exclude(kind__in=Evidence.SAID).filter(minute__lt=now - TOOL_MINUTES)
    for rows in (tools, _live().filter(minute__lt=now - SAID_MINUTES)):
        for batch in work.batched(list(rows.values_list("pk", flat=True))):
            _lapse(batch)


def _lapse(pks: list[int]) -> None:
    with transaction.atomic():
        rows = waiting().filter(pk__in=pks)
        _tell_index(rows)
        Counter.add(LAPSED, rows.update(state=Evidence.State.KEPT))


def enforce_history_size() -> None:
    excess = bytes_of(Evidence.objects.all()) - HISTORY_BYTES
    if excess > 0:
        settled = Evidence.objects.exclude(state__in=Evidence.WAITING)
        for pks in _least_missed(settled, excess + int(HISTORY_BYTES * HISTORY_HEADROOM)):
            with transaction.atomic():
                Counter.add(DROPPED, remove(Evidence.objects.filter(pk__in=pks)))


def remove(rows: QuerySet[Evidence]) -> int:
    """Delete evidence, and tell the index and the traps."""
    with transaction.atomic():
        _tell_index(rows)
        Session.objects.filter(pk__in=rows.values("session")).update(unlearned=F("unlearned") + 1)
        return rows.delete()[0]


def _tell_index(rows: QuerySet[Evidence]) -> None:
    by_project = defaultdict(list)
    for pk, project_id in rows.values_list("pk", "session__project"):
        by_project[project_id].append(pk)
    for project_id, pks in by_project.items():
        for batch in work.batched(pks):
            Change.record(project_id, "evidence", batch)


def prune() -> None:
    enforce_history_size()
    cutoff = timezone.now() - timedelta(days=PROCESSED_DAYS)
    Transcript.objects.filter(watched_at__lt=cutoff).update(watched_at=None, unrecognised=False)
