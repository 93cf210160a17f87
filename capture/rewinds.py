"""Turns that the user took back. They stay in the history, marked, and nothing is learned from them."""

from django.db.models import F, Max, Min, Q

from capture.models import Evidence, Session
from capture.transcripts.reader import Rewind
from memories import history, work
from memories.models import Change, Memory

REASON = "The user took back the turn that it came from."


def mark(rows: list[Evidence], rewind: Rewind) -> None:
    """For evidence that is not stored."""
    end = rewind.end or float("inf")
    own = [row for row in rows if not row.subagent and rewind.start <= row.position < end]
    if not own:
        return
    first, last = min(row.at for row in own), max(row.at for row in own)
    delegated = [row for row in rows if row.subagent and first <= row.at <= last]
    for row in [*own, *delegated]:
        row.taken_back = True


def apply(session: Session, rewind: Rewind) -> None:
    """Call `retract_findings` afterwards, outside the transaction."""
    own = Q(subagent=False, position__gte=max(rewind.start, 1))
    if rewind.end is not None:
        own &= Q(position__lt=rewind.end)
    times = session.evidence.filter(own).aggregate(first=Min("at"), last=Max("at"))
    if not times["first"]:
        return
    delegated = Q(subagent=True, at__range=(times["first"], times["last"]))
    undone = session.evidence.filter(own | delegated, taken_back=False)
    for pks in work.batched(list(undone.values_list("pk", flat=True))):
        Change.record(session.project_id, "evidence", pks)
    undone.filter(state__in=Evidence.WAITING).update(state=Evidence.State.KEPT)
    undone.update(taken_back=True)
    Session.objects.filter(pk=session.pk).update(unlearned=F("unlearned") + 1)


def retract_findings(session: Session) -> None:
    """Those that rest on nothing but turns which were taken back."""
    undone = set(session.evidence.filter(taken_back=True).values_list("digest", flat=True))
    learned = Memory.objects.filter(project=session.project_id, session=session.key, status=Memory.Status.ACTIVE)
    for memory in learned.prefetch_related("sources"):
        cited = {source.digest for source in memory.sources.all()}
        if cited and cited <= undone:
            history.retract(memory, REASON, session.checkout)
