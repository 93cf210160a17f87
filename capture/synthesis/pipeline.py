"""Distilling the batches that are due, through whichever provider can run."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, F, Min, Q, QuerySet, Sum
from django.utils import timezone
from pydantic import ValidationError

from capture.evidence import bounds
from capture.ingest import transcript_cursors
from capture.models import Evidence, Session
from capture.providers import calls, conditions, routes, spend
from capture.providers.failures import AccountUnavailable, BadAnswer, ProviderFailure, State
from capture.providers.routes import Route
from capture.synthesis import backlog, batches, findings
from capture.traps import learner
from memories import exclusions
from memories.lib import jobs

QUIET_SECONDS = 5 * 60
NO_PROVIDER = "No provider can run now; the evidence stays pending and searchable."
AT_CEILING = "Today's token ceiling is reached; the rest waits for tomorrow."
SMALL_BATCH = 20  # pieces; an outage does not split batches smaller than this
SETBACKS_BEFORE_SPLIT = 3  # a batch can make a sound provider fail or time out

# Added to `Evidence.part` at each split. Evidence is batched only with evidence of the same part.
FIRST_HALF = "0"
SECOND_HALF = "1"
LAST_TRY = "!"

logger = logging.getLogger(__name__)


@dataclass
class SynthesisOutcome:
    batches: int = 0
    memories: int = 0
    stopped_because: str = ""


class PendingTotals(NamedTuple):
    """A session's pending evidence."""

    first_id: int
    size: int
    pieces: int


def pending_evidence() -> QuerySet[Evidence]:
    return Evidence.objects.filter(state=Evidence.State.PENDING)


def overdue_evidence() -> QuerySet[Evidence]:
    """What is pending though its session is over or quiet."""
    quiet_since = timezone.now() - timedelta(seconds=QUIET_SECONDS)
    is_closed = Q(session__closed=True)
    is_quiet = Q(session__heard_at__lt=quiet_since)
    return pending_evidence().filter(is_closed | is_quiet)


def distil_due_batches(
    timeout: float = jobs.WAIT_FOREVER, on_batch: Callable[[SynthesisOutcome], None] = lambda outcome: None
) -> SynthesisOutcome:
    """Work until nothing is due or no provider can run. Safe to run at any time, from any process."""
    outcome = SynthesisOutcome()
    held: set[int] = set()  # sessions that cannot go just now, and must not keep the others waiting
    while not jobs.stopping.is_set() and not outcome.stopped_because:
        with jobs.hold_lock("synthesis", timeout) as is_locked:
            if not is_locked:
                break
            held_before = len(held)
            backlog.queue_more(held)
            had_turn = _distil_next(held, outcome)
            if not had_turn and len(held) == held_before:
                outcome.stopped_because = _why_work_is_left(held)
                break
        on_batch(outcome)
    return outcome


def capture_and_distil() -> SynthesisOutcome:
    with jobs.hold_lock("synthesis"):  # a call that is under way might otherwise rest its provider just after this
        transcript_cursors.read_new_evidence()
        make_all_due()
    learner.learn_from_new_evidence()
    return distil_due_batches()


def make_all_due() -> None:
    """Make all waiting evidence due, including what was set aside, and end every provider's rest."""
    aside = Evidence.objects.filter(state=Evidence.State.ASIDE)
    aside.update(state=Evidence.State.PENDING, part="")
    sessions = Session.objects.filter(pk__in=pending_evidence().values("session"))
    sessions.exclude(transcripts__importing=True).update(closed=True)
    conditions.end_cooldowns()


def _why_work_is_left(held: set[int]) -> str:
    """Empty if none is."""
    if held:
        waiting = Session.objects.exclude(waits_because="")
        for pk, reason in waiting.values_list("pk", "waits_because"):
            if pk in held:
                return reason
        return NO_PROVIDER
    if backlog.transcripts_remaining() and not routes.is_any_provider_installed():
        return NO_PROVIDER
    return ""


def _distil_next(held: set[int], outcome: SynthesisOutcome) -> bool:
    """Returns whether a session had its turn."""
    for session in _due_sessions():
        if session.pk in held:
            continue
        if _distil(session, outcome):
            return True
        held.add(session.pk)
    return False


def _due_sessions() -> Iterator[Session]:
    """Live work before imports, then those with the fewest setbacks, then the oldest."""
    now = timezone.now()
    loads = _loads()
    sessions = Session.objects.select_related("checkout__project", "project").in_bulk(loads)

    def priority(session: Session) -> tuple[bool, int, int]:
        return session.imported, session.setbacks, loads[session.pk].first_id

    for session in sorted(sessions.values(), key=priority):
        if _is_due(session, loads[session.pk], now):
            yield session


def _loads() -> dict[int, PendingTotals]:
    by_session = pending_evidence().values_list("session")
    totals = by_session.annotate(first=Min("pk"), bytes=Sum("size"), count=Count("pk"))
    return {session_id: PendingTotals(*load) for session_id, *load in totals}


def _is_due(session: Session, load: PendingTotals, now: datetime) -> bool:
    if session.closed:
        return True
    if load.size > batches.BATCH_BYTES or load.pieces > batches.BATCH_ITEMS:
        return True
    silence = abs(now - session.heard_at)  # the clock may have been put back
    return not session.imported and silence.total_seconds() >= QUIET_SECONDS


def _distil(session: Session, outcome: SynthesisOutcome) -> bool:
    """Distil the session's next batch. Returns False if the session has to wait."""
    if exclusions.exclusion_for(session.checkout.root):  # as after a restore
        bounds.stop_waiting(pending_evidence().filter(session=session))
        return True
    batch = _next_batch(session)
    if not batch:
        return True
    if batches.is_routine_batch(batch):
        findings.store_findings(session, batch, batches.BatchRequest(), findings.Answer(findings=[]))
        return True
    try:
        had_turn = _try_routes(session, batch, outcome)
    except AccountUnavailable as obstacle:
        routes.record_wait_reason(session, obstacle.reason)
        return False
    routes.record_wait_reason(session, "")
    return had_turn


def _next_batch(session: Session) -> list[Evidence]:
    own = pending_evidence().filter(session=session).order_by("pk")
    rows = list(own[: batches.BATCH_ITEMS])
    if not rows:
        return []
    part = rows[0].part
    same_part = [row for row in rows if row.part == part]
    return next(batches.cut_into_batches(same_part))


def _try_routes(session: Session, batch: list[Evidence], outcome: SynthesisOutcome) -> bool:
    """Returns False if no provider could take the batch."""
    open_routes = routes.available_routes(session)
    if not open_routes:
        return False
    learner.learn_from_new_evidence()  # the request says which errors have been met before
    request = batches.build_request(session, batch, _distilled_before(batch))
    obstacle = None
    for route in open_routes:
        if not spend.can_spend(request.tokens, session.imported):
            spend.record_ceiling_met(session.imported)
            outcome.stopped_because = AT_CEILING
            return True
        try:
            _ask(route, session, batch, request, outcome)
        except AccountUnavailable as error:
            if route.account.agent.name == session.agent:
                raise  # its own account is sound, so no other agent gets its work
            obstacle = error
        except ProviderFailure as failure:
            conditions.start_cooldown(route.provider, failure)
            if failure.state == State.TEMPORARY:
                _set_back(session)
                if _is_batch_to_blame(session, batch, route):
                    _split(batch)
                    return True
        else:
            return True
    if obstacle:
        raise obstacle
    routes.available_routes(session)  # raises if the failure is one that needs the user
    return False


def _ask(
    route: Route, session: Session, batch: list[Evidence], request: batches.BatchRequest, outcome: SynthesisOutcome
) -> None:
    question = calls.Question(batches.INSTRUCTIONS, request.text, findings.ANSWER_SCHEMA, request.tokens)
    try:
        reply = calls.ask_provider(route.provider, question, route.account, session)
        answer = findings.Answer.model_validate(reply)
    except BadAnswer as error:
        _after_bad_answer(route, session, batch, reason=str(error))
    except ValidationError:
        _after_bad_answer(route, session, batch, reason="")
    else:
        conditions.record_success(route.provider)
        Session.objects.filter(pk=session.pk).update(setbacks=0)
        outcome.memories += findings.store_findings(session, batch, request, answer)
        outcome.batches += 1


def _after_bad_answer(route: Route, session: Session, batch: list[Evidence], reason: str) -> None:
    conditions.record_bad_answer(route.provider, reason)
    _set_back(session)
    _split(batch)


def _is_batch_to_blame(session: Session, batch: list[Evidence], route: Route) -> bool:
    """For repeated temporary failures. A small batch is blamed only if the provider has just done other work."""
    if session.setbacks < SETBACKS_BEFORE_SPLIT:
        return False
    has_worked_since = route.provider.failures == 0
    return len(batch) > SMALL_BATCH or has_worked_since


def _set_back(session: Session) -> None:
    session.setbacks += 1
    Session.objects.filter(pk=session.pk).update(setbacks=F("setbacks") + 1)


def _distilled_before(batch: list[Evidence]) -> list[Evidence]:
    """Oldest first."""
    first = batch[0]
    if first.part:  # it is being narrowed down to a piece that providers cannot take, so nothing is added
        return []
    done = Evidence.objects.filter(session=first.session_id, state=Evidence.State.DONE, taken_back=False)
    newest_first = done.filter(at__lte=first.at).order_by("-at", "-pk")
    rows = list(newest_first[: batches.LOOK_BACK])
    rows.reverse()
    return rows


def _split(batch: list[Evidence]) -> None:
    """Halve a batch that got a bad answer. A single item gets one more try, and is then set aside."""
    part = batch[0].part
    with transaction.atomic():
        if len(batch) > 1:
            half = ceil(len(batch) / 2)
            _still_pending(batch[:half]).update(part=part + FIRST_HALF)
            _still_pending(batch[half:]).update(part=part + SECOND_HALF)
        elif not part.endswith(LAST_TRY):
            _still_pending(batch).update(part=part + LAST_TRY)
        else:
            _still_pending(batch).update(state=Evidence.State.ASIDE)
            logger.warning("Set e%s aside after bad answers", batch[0].pk)


def _still_pending(rows: list[Evidence]) -> QuerySet[Evidence]:
    return pending_evidence().filter(pk__in=[row.pk for row in rows])
