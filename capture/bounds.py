"""The limits on evidence that is waiting. What passes one is dropped, and counted."""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone

from capture.models import Evidence, Session, Transcript
from memories import work
from memories.models import Change, Counter

MAX_BYTES = 32 << 20
TOOL_MINUTES = 14 * 24 * 60
SAID_MINUTES = 30 * 24 * 60
PROCESSED_DAYS = 7

# Age is counted in minutes for which the server ran, so neither sleep nor a wrong clock adds to it.
MINUTES_AWAKE = "minutes_awake"
DROPPED = "dropped_evidence"


def waiting() -> QuerySet[Evidence]:
    return Evidence.objects.filter(state__in=Evidence.WAITING)


def bytes_of(rows: QuerySet[Evidence]) -> int:
    return int(rows.aggregate(total=Sum("size"))["total"] or 0)


def _droppable() -> QuerySet[Evidence]:
    # An import waits in its files instead, and holds only a small window of evidence.
    return waiting().filter(session__imported=False)


def enforce_size() -> None:
    excess = bytes_of(waiting()) - MAX_BYTES
    tools = _droppable().exclude(kind__in=Evidence.SAID)
    order = [tools.filter(failed=False), tools, _droppable().filter(kind=Evidence.Kind.REPLY), _droppable()]
    for rows in order:
        while excess > 0 and (oldest := list(rows.order_by("pk").values_list("pk", "size")[:500])):
            doomed = []
            for pk, size in oldest:
                if excess > 0:
                    doomed.append(pk)
                    excess -= size
            _drop(doomed)


def pass_a_minute() -> None:
    if not waiting().exists():
        return
    Counter.add(MINUTES_AWAKE, 1)
    now = Counter.read(MINUTES_AWAKE)
    tools = _droppable().exclude(kind__in=Evidence.SAID).filter(minute__lt=now - TOOL_MINUTES)
    for rows in (tools, _droppable().filter(minute__lt=now - SAID_MINUTES)):
        for batch in work.batched(list(rows.values_list("pk", flat=True))):
            _drop(batch)


def _drop(pks: list[int]) -> None:
    with transaction.atomic():
        Counter.add(DROPPED, remove(waiting().filter(pk__in=pks)))


def remove(rows: QuerySet[Evidence]) -> int:
    """Delete evidence, and tell the index."""
    by_project = defaultdict(list)
    with transaction.atomic():
        for pk, project_id in rows.values_list("pk", "session__project"):
            by_project[project_id].append(pk)
        for project_id, pks in by_project.items():
            Change.record(project_id, "evidence", pks)
        return rows.delete()[0]


def prune() -> None:
    """Memories keep the excerpts that they cite, so processed evidence can go. So can what old sessions said."""
    cutoff = timezone.now() - timedelta(days=PROCESSED_DAYS)
    old = Evidence.objects.filter(state=Evidence.State.DONE, done_at__lt=cutoff)
    for batch in work.batched(list(old.values_list("pk", flat=True))):
        Evidence.objects.filter(pk__in=batch).delete()
    idle = Session.objects.filter(heard_at__lt=cutoff, evidence=None).exclude(transcripts__importing=True)
    idle.exclude(goal="", last_prompt="").update(goal="", last_prompt="")
    Transcript.objects.filter(watched_at__lt=cutoff).update(watched_at=None, unrecognised=False)
