"""Distilling the batches that are due, through whichever provider can run."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Count, Min, QuerySet, Sum
from django.utils import timezone
from pydantic import ValidationError

from capture import batches, findings, importing, providers, reading, spend
from capture.models import Evidence, Session
from capture.providers.base import BadAnswer, Failure
from capture.traps import learning
from memories import work

QUIET_SECONDS = 5 * 60
NO_PROVIDER = "No provider can run now; the evidence stays pending and searchable."

logger = logging.getLogger(__name__)


@dataclass
class Outcome:
    batches: int = 0
    memories: int = 0
    stopped_because: str = ""


def pending() -> QuerySet[Evidence]:
    return Evidence.objects.filter(state=Evidence.State.PENDING)


def run(timeout: float = work.WAIT, on_batch: Callable[[Outcome], None] = lambda outcome: None) -> Outcome:
    """Work until nothing is due or no provider can run. Safe to run at any time, from any process."""
    outcome = Outcome()
    while not (work.stopping.is_set() or outcome.stopped_because):
        with work.lock("synthesis", timeout) as mine:
            if not mine:
                break
            importing.advance()
            if not (session := _next_session()):
                if importing.remaining() and not providers.in_order(""):
                    outcome.stopped_because = NO_PROVIDER
                break
            _distil(session, outcome)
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


def _next_session() -> Session | None:
    now = timezone.now()
    queue = pending().values_list("session").annotate(first=Min("pk"), bytes=Sum("size"), count=Count("pk"))
    loads = {session: load for session, *load in queue}
    sessions = Session.objects.select_related("checkout__project", "project").in_bulk(loads).values()
    for session in sorted(sessions, key=lambda one: (one.imported, loads[one.pk])):
        _, size, count = loads[session.pk]
        is_quiet = not session.imported and abs((now - session.heard_at).total_seconds()) >= QUIET_SECONDS
        if session.closed or is_quiet or size > batches.BATCH_BYTES or count > batches.BATCH_ITEMS:
            return session
    return None


def _distil(session: Session, outcome: Outcome) -> None:
    rows = list(pending().filter(session=session).order_by("pk")[: batches.BATCH_ITEMS])
    if not (batch := next(batches.cut(row for row in rows if row.part == rows[0].part), [])):
        return
    if batches.is_routine(batch):
        findings.store(session, batch, batches.Request(), findings.Answer(findings=[]))
        return
    learning.catch_up()  # the request says which errors have been met before
    request = None
    for provider in providers.in_order(session.agent):
        request = request or batches.request(session, batch, _before(batch))  # it costs several searches
        if not spend.allows(request.tokens, session.imported):
            outcome.stopped_because = "Today's token ceiling is reached; the rest waits for tomorrow."
            return
        try:
            answer = findings.Answer.model_validate(providers.ask(provider, request))
        except Failure as failure:
            providers.rest(provider, failure)
        except (BadAnswer, ValidationError):
            providers.note_bad_answer(provider)
            _split(batch)
            return
        else:
            providers.note_success(provider)
            outcome.memories += findings.store(session, batch, request, answer)
            outcome.batches += 1
            return
    outcome.stopped_because = NO_PROVIDER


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
