"""Turns that the user took back. They stay in the history, marked, and count again if the user returns to them."""

import math

from django.db.models import F, Max, Min, Q

from capture.evidence import bounds
from capture.models import Evidence, Session
from capture.transcripts.reader import Rewind
from memories.lib import jobs
from memories.models import Change, Counter, Memory
from memories.results import memory_details
from memories.store import actions

REWIND_REASON = "The user took back the turn that it came from."
FIRST_POSITION = 1  # evidence that did not come from a transcript has a lower one


def mark_taken_back(rows: list[Evidence], rewind: Rewind) -> None:
    """Like `_store_rewind`, for evidence that is not stored."""
    end = rewind.end or math.inf
    times = []
    for row in rows:
        if not row.subagent and rewind.start <= row.position < end:
            row.taken_back = not rewind.is_return
            times.append(row.at)
    if not times:
        return
    first = min(times)
    last = max(times)
    for row in rows:
        if row.subagent and first <= row.at <= last:
            row.taken_back = not rewind.is_return


def _store_rewind(session: Session, rewind: Rewind) -> None:
    """Mark the turns, and what subagents did meanwhile. Call `_update_rewound_memories` afterwards, outside the transaction."""
    is_own = Q(subagent=False, position__gte=max(rewind.start, FIRST_POSITION))
    if rewind.end is not None:
        is_own &= Q(position__lt=rewind.end)
    times = session.evidence.filter(is_own).aggregate(first=Min("at"), last=Max("at"))
    if not times["first"]:
        return
    is_delegated = Q(subagent=True, at__range=(times["first"], times["last"]))

    changing = session.evidence.filter(is_own | is_delegated, taken_back=rewind.is_return)
    for pks in jobs.batched(list(changing.values_list("pk", flat=True))):
        Change.record(session.project_id, "evidence", pks)
    if not rewind.is_return:
        changing.filter(state__in=Evidence.WAITING).update(state=Evidence.State.KEPT)
    elif not session.imported:  # an import queues its own
        minute = Counter.read(bounds.MINUTES_AWAKE)
        changing.filter(state=Evidence.State.KEPT).update(state=Evidence.State.PENDING, minute=minute)
    changing.update(taken_back=not rewind.is_return)
    Session.objects.filter(pk=session.pk).update(unlearned=F("unlearned") + 1)


def _update_rewound_memories(session: Session) -> None:
    """Retract those that rest on nothing but turns which were taken back, and restore those whose turns are back."""
    taken_back = session.evidence.filter(taken_back=True)
    undone = set(taken_back.values_list("digest", flat=True))
    learned = Memory.objects.filter(project=session.project_id, session=session.key, purged=False)
    for memory in learned.prefetch_related("sources"):
        cited = {source.digest for source in memory.sources.all()}
        if not cited:
            continue
        if cited <= undone and memory.status == Memory.Status.ACTIVE:
            actions.retract_memory(memory, REWIND_REASON, session.checkout)
        elif not cited <= undone and _went_with_its_turn(memory):
            actions.restore_memory(memory)


def _went_with_its_turn(memory: Memory) -> bool:
    """And has not come back since, to be forgotten or corrected by the user."""
    retraction = memory_details.retraction_of(memory)
    return bool(retraction and retraction.reason == REWIND_REASON and not memory_details.direct_successors(memory))
