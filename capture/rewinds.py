"""Turns that the user took back. They stay in the history, marked, and nothing is learned from them."""

import math

from django.db.models import F, Max, Min, Q

from capture.models import Evidence, Session
from capture.transcripts.reader import Rewind
from memories import history, work
from memories.models import Change, Memory

REASON = "The user took back the turn that it came from."
FIRST_POSITION = 1  # evidence that did not come from a transcript has a lower one


def mark(rows: list[Evidence], rewind: Rewind) -> None:
    """Like `apply`, for evidence that is not stored."""
    end = rewind.end or math.inf
    times = []
    for row in rows:
        if not row.subagent and rewind.start <= row.position < end:
            row.taken_back = True
            times.append(row.at)
    if not times:
        return
    first = min(times)
    last = max(times)
    for row in rows:
        if row.subagent and first <= row.at <= last:
            row.taken_back = True


def apply(session: Session, rewind: Rewind) -> None:
    """Mark the turns, and what subagents did meanwhile. Call `retract_findings` afterwards, outside the transaction."""
    is_own = Q(subagent=False, position__gte=max(rewind.start, FIRST_POSITION))
    if rewind.end is not None:
        is_own &= Q(position__lt=rewind.end)
    times = session.evidence.filter(is_own).aggregate(first=Min("at"), last=Max("at"))
    if not times["first"]:
        return
    is_delegated = Q(subagent=True, at__range=(times["first"], times["last"]))

    undone = session.evidence.filter(is_own | is_delegated, taken_back=False)
    undone_ids = list(undone.values_list("pk", flat=True))
    for pks in work.batched(undone_ids):
        Change.record(session.project_id, "evidence", pks)
    undone.filter(state__in=Evidence.WAITING).update(state=Evidence.State.KEPT)
    undone.update(taken_back=True)
    Session.objects.filter(pk=session.pk).update(unlearned=F("unlearned") + 1)


def retract_findings(session: Session) -> None:
    """Those that rest on nothing but turns which were taken back."""
    taken_back = session.evidence.filter(taken_back=True)
    undone = set(taken_back.values_list("digest", flat=True))
    learned = Memory.objects.filter(project=session.project_id, session=session.key, status=Memory.Status.ACTIVE)
    for memory in learned.prefetch_related("sources"):
        cited = {source.digest for source in memory.sources.all()}
        if cited and cited <= undone:
            history.retract(memory, REASON, session.checkout)
