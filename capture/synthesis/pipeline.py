"""The way from a hook to a memory: which evidence is due, which provider gets it, and what a failure does to it."""

import logging
from dataclasses import dataclass
from datetime import timedelta
from math import ceil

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
from capture.synthesis import backlog, batches, findings, requests
from capture.synthesis.answers import ANSWER_SCHEMA, Answer
from capture.traps import learner
from memories import exclusions
from memories.lib import jobs

QUIET_SECONDS = 5 * 60
NO_PROVIDER = "No provider can run now; the evidence stays pending and searchable."
AT_CEILING = "Today's token ceiling is reached; the rest waits for tomorrow."
SMALL_BATCH = 20  # pieces; an outage does not split batches smaller than this
SETBACKS_BEFORE_SPLIT = 3  # a batch can make a working provider fail or time out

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


class NoProviderNow(Exception):
    """No provider can take a session's batch just now, for a reason that needs nothing of the user."""

    reason = ""  # so there is none to show them, as there is with AccountUnavailable


def capture_and_distil() -> SynthesisOutcome:
    """Take everything that hooks have reported all the way to stored memories, as `pilot-memory flush` does.

    The server runs steps 1, 3 and 4 as the tasks in `capture.tasks`. In place of step 2, it waits until a session ends,
    goes quiet or fills a batch.
    """
    with jobs.hold_lock("synthesis"):  # or a call that is under way might start a cooldown just after step 2
        # 1. Take the notes from the spool, read the transcripts that they name, and store the new evidence, redacted.
        transcript_cursors.read_new_evidence()
        # 2. Make all pending evidence due.
        make_all_due()
    # 3. Find the errors in the new evidence, so that traps are learned even if no provider can run.
    learner.learn_from_new_evidence()
    # 4. Send the evidence to providers, and store their findings. `_distil_next_batch` has the steps for one batch.
    return distil_due_batches()


def distil_due_batches(timeout: float = jobs.WAIT_FOREVER) -> SynthesisOutcome:
    """Distil batches until none is due or no provider can run. It is safe to call at any time, from any process.

    Each round handles one batch, of the most urgent session that can go. The sessions are then ranked again, so live
    work that has just arrived does not wait for a long import.
    """
    outcome = SynthesisOutcome()
    blocked: set[int] = set()  # sessions that no provider can take; they are passed over for the rest of this call
    while not jobs.stopping.is_set() and not outcome.stopped_because:
        with jobs.hold_lock("synthesis", timeout) as is_locked:
            if not is_locked:
                break
            backlog.queue_more(blocked)
            sessions = [session for session in _due_sessions() if session.pk not in blocked]
            if not sessions:
                outcome.stopped_because = _why_work_is_left(blocked)
                break
            for session in sessions:
                try:
                    _distil_next_batch(session, outcome)
                    break
                except (NoProviderNow, AccountUnavailable) as obstacle:
                    routes.record_wait_reason(session, obstacle.reason)
                    blocked.add(session.pk)
    return outcome


def _distil_next_batch(session: Session, outcome: SynthesisOutcome) -> None:
    """Turn a session's next batch of evidence into memories, and count them in `outcome`.

    If the session has to wait, raise AccountUnavailable where the user must act, and otherwise NoProviderNow.
    """
    if exclusions.exclusion_for(session.checkout.root):  # as after a restore
        bounds.stop_waiting(pending_evidence().filter(session=session))
        return

    # 4a. Take as much of the session's pending evidence as fits in one request.
    batch = batches.next_batch(session)
    if not batch:  # it was erased just now
        return
    if batches.is_routine_batch(batch):  # it leaves the queue with no call
        findings.store_answer(session, batch, requests.BatchRequest(), Answer(findings=[]))
        return

    # 4b. Find the providers and accounts that may see this session's evidence.
    open_routes = routes.available_routes(session)
    if not open_routes:
        raise NoProviderNow

    # 4c. Write the request. It says which errors have been met before, so the traps must be up to date: in the server
    # step 3 is a task that may not have run yet, and an import adds evidence between batches.
    learner.learn_from_new_evidence()
    request = requests.build_request(session, batch, batches.distilled_before(batch))

    # 4d. Ask each provider in turn, until one answers.
    answer = _ask_providers(open_routes, session, batch, request, outcome)

    # 4e. Check each finding against the evidence that it cites, and store those that hold, with the session's summary.
    if answer is not None:
        outcome.memories += findings.store_answer(session, batch, request, answer)
        outcome.batches += 1
    routes.record_wait_reason(session, "")


def make_all_due() -> None:
    """Make all waiting evidence due, including what was set aside, and end every provider's cooldown."""
    aside = Evidence.objects.filter(state=Evidence.State.ASIDE)
    aside.update(state=Evidence.State.PENDING, part="")
    sessions = Session.objects.filter(pk__in=pending_evidence().values("session"))
    sessions.exclude(transcripts__importing=True).update(closed=True)
    conditions.end_cooldowns()


def pending_evidence() -> QuerySet[Evidence]:
    return Evidence.objects.filter(state=Evidence.State.PENDING)


def overdue_evidence() -> QuerySet[Evidence]:
    """Return the evidence that is still pending, though its session is over or quiet."""
    quiet_since = timezone.now() - timedelta(seconds=QUIET_SECONDS)
    is_closed = Q(session__closed=True)
    is_quiet = Q(session__heard_at__lt=quiet_since)
    return pending_evidence().filter(is_closed | is_quiet)


def _due_sessions() -> list[Session]:
    """Return the sessions that are closed, quiet or have a full batch.

    Live work comes before imports, then those with the fewest setbacks, then those with the oldest evidence.
    """
    now = timezone.now()
    totals = pending_evidence().values_list("session").annotate(first=Min("pk"), bytes=Sum("size"), count=Count("pk"))
    sessions = Session.objects.select_related("checkout__project", "project").in_bulk([row[0] for row in totals])
    due = {}
    for session_id, first_id, size, count in totals:
        session = sessions.get(session_id)
        if not session:  # it was deleted just now
            continue
        is_full = size > batches.BATCH_BYTES or count > batches.BATCH_ITEMS
        silence = abs(now - session.heard_at)  # the clock may have been put back
        is_quiet = not session.imported and silence.total_seconds() >= QUIET_SECONDS
        if session.closed or is_full or is_quiet:
            due[session.imported, session.setbacks, first_id] = session
    return [due[priority] for priority in sorted(due)]


def _why_work_is_left(blocked: set[int]) -> str:
    """Return the reason to give the user, or nothing if no work is left."""
    if blocked:
        waiting = Session.objects.exclude(waits_because="")
        for pk, reason in waiting.values_list("pk", "waits_because"):
            if pk in blocked:
                return reason
        return NO_PROVIDER
    if backlog.transcripts_remaining() and not routes.is_any_provider_installed():
        return NO_PROVIDER
    return ""


def _ask_providers(
    open_routes: list[Route],
    session: Session,
    batch: list[Evidence],
    request: requests.BatchRequest,
    outcome: SynthesisOutcome,
) -> Answer | None:
    """Return the first answer to a request. Return None if the batch was split for another try, or the ceiling is met.

    Raises AccountUnavailable or NoProviderNow if no provider could be used.
    """
    question = calls.Question(requests.INSTRUCTIONS, request.text, ANSWER_SCHEMA, request.tokens)
    obstacle = None
    for route in open_routes:
        if not spend.can_spend(request.tokens, session.imported):
            spend.record_ceiling_met(session.imported)
            outcome.stopped_because = AT_CEILING
            return None
        try:
            reply = calls.ask_provider(route.provider, question, route.account, session)
            answer = Answer.model_validate(reply)
        except (BadAnswer, ValidationError) as error:
            reason = str(error) if isinstance(error, BadAnswer) else ""
            conditions.record_bad_answer(route.provider, reason)
            _count_setback(session)
            _split_batch(batch)
            return None
        except AccountUnavailable as error:
            if route.account.agent.name == session.agent:
                raise  # nothing is wrong with the session's own account, so no other agent gets its work
            obstacle = error
        except ProviderFailure as failure:
            conditions.start_cooldown(route.provider, failure)
            if failure.state == State.TEMPORARY:
                _count_setback(session)
                if _is_batch_to_blame(session, batch, route):
                    _split_batch(batch)
                    return None
        else:
            conditions.record_success(route.provider)
            Session.objects.filter(pk=session.pk).update(setbacks=0)
            return answer
    if obstacle:
        raise obstacle
    routes.available_routes(session)  # raises if the failure is one that needs the user
    raise NoProviderNow


def _is_batch_to_blame(session: Session, batch: list[Evidence], route: Route) -> bool:
    """Return whether repeated temporary failures may be the batch's fault.

    A small batch is blamed only if the provider has just done other work.
    """
    if session.setbacks < SETBACKS_BEFORE_SPLIT:
        return False
    has_worked_since = route.provider.failures == 0
    return len(batch) > SMALL_BATCH or has_worked_since


def _count_setback(session: Session) -> None:
    session.setbacks += 1
    Session.objects.filter(pk=session.pk).update(setbacks=F("setbacks") + 1)


def _split_batch(batch: list[Evidence]) -> None:
    """Halve a batch that no provider could answer. A single piece gets one more try, and is then set aside."""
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
