"""Distilling the batches that are due, through whichever provider can run."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import Count, F, Min, Q, QuerySet, Sum
from django.utils import timezone
from pydantic import ValidationError

from capture import batches, findings, importing, providers, reading, routes, spend
from capture.models import Evidence, Session
from capture.providers.base import BadAnswer, Failure, State, Unreproducible
from capture.routes import Route
from capture.traps import learning
from memories import kept_out, work

QUIET_SECONDS = 5 * 60
NO_PROVIDER = "No provider can run now; the evidence stays pending and searchable."
AT_CEILING = "Today's token ceiling is reached; the rest waits for tomorrow."
SMALL_BATCH = 20  # pieces; an outage does not cut batches smaller than this
SETBACKS_BEFORE_SPLIT = 3  # a batch can make a sound provider fail or time out

logger = logging.getLogger(__name__)


@dataclass
class Outcome:
    batches: int = 0
    memories: int = 0
    stopped_because: str = ""


def pending() -> QuerySet[Evidence]:
    return Evidence.objects.filter(state=Evidence.State.PENDING)


def overdue() -> QuerySet[Evidence]:
    """What is pending though its session is over or quiet."""
    quiet_since = timezone.now() - timedelta(seconds=QUIET_SECONDS)
    return pending().filter(Q(session__closed=True) | Q(session__heard_at__lt=quiet_since))


def run(timeout: float = work.WAIT, on_batch: Callable[[Outcome], None] = lambda outcome: None) -> Outcome:
    """Work until nothing is due or no provider can run. Safe to run at any time, from any process."""
    outcome = Outcome()
    held: set[int] = set()  # sessions that cannot go just now, and must not keep the others waiting
    while not (work.stopping.is_set() or outcome.stopped_because):
        with work.lock("synthesis", timeout) as mine:
            if not mine:
                break
            held_before = len(held)
            importing.advance(held)
            if not _distil_next(held, outcome) and len(held) == held_before:
                if held or (importing.remaining() and not routes.is_any_installed()):
                    outcome.stopped_because = _why_held(held)
                break
        on_batch(outcome)
    return outcome


def flush() -> Outcome:
    with work.lock("synthesis"):  # a call that is under way might otherwise rest its provider just after this
        reading.catch_up()
        hurry()
    learning.catch_up()
    return run()


def hurry() -> None:
    """Make all waiting evidence due, what was set aside too, and end every provider's rest."""
    Evidence.objects.filter(state=Evidence.State.ASIDE).update(state=Evidence.State.PENDING, part="")
    Session.objects.filter(pk__in=pending().values("session")).exclude(transcripts__importing=True).update(closed=True)
    providers.wake_all()


def _why_held(held: set[int]) -> str:
    reasons = Session.objects.exclude(waits_because="").values_list("pk", "waits_because")
    return next((reason for pk, reason in reasons if pk in held), NO_PROVIDER)


def _distil_next(held: set[int], outcome: Outcome) -> bool:
    """Returns whether a session had its turn."""
    for session in _due_sessions():
        if session.pk in held:
            continue
        if _distil(session, outcome):
            return True
        held.add(session.pk)
    return False


def _due_sessions() -> Iterator[Session]:
    now = timezone.now()
    queue = pending().values_list("session").annotate(first=Min("pk"), bytes=Sum("size"), count=Count("pk"))
    loads = {session: load for session, *load in queue}
    sessions = Session.objects.select_related("checkout__project", "project").in_bulk(loads).values()
    for session in sorted(sessions, key=lambda one: (one.imported, one.setbacks, loads[one.pk])):
        _, size, count = loads[session.pk]
        is_quiet = not session.imported and abs((now - session.heard_at).total_seconds()) >= QUIET_SECONDS
        if session.closed or is_quiet or size > batches.BATCH_BYTES or count > batches.BATCH_ITEMS:
            yield session


def _distil(session: Session, outcome: Outcome) -> bool:
    """Returns False if the session has to wait."""
    if kept_out.covers(session.checkout.root):  # as after a restore
        pending().filter(session=session).update(state=Evidence.State.KEPT)
        return True
    rows = list(pending().filter(session=session).order_by("pk")[: batches.BATCH_ITEMS])
    if not (batch := next(batches.cut(row for row in rows if row.part == rows[0].part), [])):
        return True
    if batches.is_routine(batch):
        findings.store(session, batch, batches.Request(), findings.Answer(findings=[]))
        return True
    try:
        has_had_its_turn = _try_routes(session, batch, outcome)
    except Unreproducible as obstacle:
        routes.note_wait(session, obstacle.reason)
        return False
    routes.note_wait(session, "")
    return has_had_its_turn


def _try_routes(session: Session, batch: list[Evidence], outcome: Outcome) -> bool:
    if not (open_routes := routes.of(session)):
        return False
    learning.catch_up()  # the request says which errors have been met before
    request = batches.request(session, batch, _before(batch))
    obstacle = None
    for route in open_routes:
        if not spend.allows(request.tokens, session.imported):
            spend.note_refusal(session.imported)
            outcome.stopped_because = AT_CEILING
            return True
        try:
            _ask(route, session, batch, request, outcome)
        except Unreproducible as error:
            if route.account.agent.name == session.agent:
                raise  # its own account is sound, so no other agent gets its work
            obstacle = error
        except Failure as failure:
            providers.rest(route.provider, failure)
            if failure.state == State.TEMPORARY and _note_failure(session, batch, route):
                return True
        else:
            return True
    if obstacle:
        raise obstacle
    routes.of(session)  # raises if that failure needs the user
    return False


def _ask(route: Route, session: Session, batch: list[Evidence], request: batches.Request, outcome: Outcome) -> None:
    try:
        answer = findings.Answer.model_validate(providers.ask(route.provider, request, route.account, session))
    except (BadAnswer, ValidationError) as error:
        providers.note_bad_answer(route.provider, str(error) if isinstance(error, BadAnswer) else "")
        _set_back(session)
        _split(batch)
        return
    providers.note_success(route.provider)
    Session.objects.filter(pk=session.pk).update(setbacks=0)
    outcome.memories += findings.store(session, batch, request, answer)
    outcome.batches += 1


def _note_failure(session: Session, batch: list[Evidence], route: Route) -> bool:
    """Returns whether the batch was blamed. A small one is only if the provider has just done other work."""
    _set_back(session)
    has_worked_since = route.provider.failures == 0
    if session.setbacks < SETBACKS_BEFORE_SPLIT or (len(batch) <= SMALL_BATCH and not has_worked_since):
        return False
    _split(batch)
    return True


def _set_back(session: Session) -> None:
    session.setbacks += 1
    Session.objects.filter(pk=session.pk).update(setbacks=F("setbacks") + 1)


def _before(batch: list[Evidence]) -> list[Evidence]:
    first = batch[0]
    if first.part:  # it is being narrowed down to a piece that providers cannot take
        return []
    done = Evidence.objects.filter(session=first.session_id, state=Evidence.State.DONE, taken_back=False)
    return list(done.filter(at__lte=first.at).order_by("-at", "-pk")[: batches.LOOK_BACK])[::-1]


def _split(batch: list[Evidence]) -> None:
    """Halve a batch that got a bad answer. A single item gets one more try, and is then set aside."""
    part, half = batch[0].part, (len(batch) + 1) // 2
    with transaction.atomic():
        if len(batch) > 1:
            for digit, rows in (("0", batch[:half]), ("1", batch[half:])):
                pending().filter(pk__in=[row.pk for row in rows]).update(part=part + digit)
        elif not part.endswith("!"):
            pending().filter(pk=batch[0].pk).update(part=part + "!")
        else:
            pending().filter(pk=batch[0].pk).update(state=Evidence.State.ASIDE)
            logger.warning("Set e%s aside after bad answers", batch[0].pk)
