"""Cutting a session's evidence into batches, and finding what a batch needs of the evidence before it."""

from collections.abc import Iterable, Iterator, Sequence

from capture.events.factory import is_small_talk
from capture.models import Evidence, Session
from capture.synthesis import items
from memories.text.strings import clip_middle

BATCH_BYTES = 48_000
BATCH_ITEMS = 300
GOAL_CHARS = 600

LOOK_BACK = 1000  # pieces of evidence before a batch, in which to look for failures that it may put right
FRESH_FAILURE = 12  # a failure among this many of them is probably what the batch goes on with
MAX_CARRIED = 3  # of those failures, in one request


def next_batch(session: Session) -> list[Evidence]:
    """Return the session's oldest pending evidence, up to one batch. The halves of a split batch are kept apart."""
    rows = list(session.evidence.filter(state=Evidence.State.PENDING).order_by("pk")[:BATCH_ITEMS])
    same_part = [row for row in rows if row.part == rows[0].part]
    return next(cut_into_batches(same_part), [])


def cut_into_batches(rows: Iterable[Evidence]) -> Iterator[list[Evidence]]:
    batch: list[Evidence] = []
    size = 0
    for row in rows:
        shown_size = min(row.size, items.most_shown(row))
        is_full = size + shown_size > BATCH_BYTES or len(batch) == BATCH_ITEMS
        if batch and is_full:
            yield batch
            batch = []
            size = 0
        batch.append(row)
        size += shown_size
    if batch:
        yield batch


def is_routine_batch(batch: list[Evidence]) -> bool:
    """Return whether a batch has nothing to learn from, so that no provider need be asked."""
    return all(row.kind == Evidence.Kind.READ or is_small_talk(row) or items.is_narration(row) for row in batch)


def distilled_before(batch: list[Evidence]) -> list[Evidence]:
    """Return the session's distilled evidence from just before a batch, oldest first."""
    first = batch[0]
    if first.part:  # it is being narrowed down to a piece that providers cannot take, so nothing is added
        return []
    done = Evidence.objects.filter(session=first.session_id, state=Evidence.State.DONE, taken_back=False)
    newest_first = done.filter(at__lte=first.at).order_by("-at", "-pk")
    return list(reversed(newest_first[:LOOK_BACK]))


def remember_prompts(session: Session, batch: list[Evidence]) -> None:
    """Set on the session the prompts that later batches need as context. The caller saves it."""
    for row in batch:
        if row.kind != Evidence.Kind.PROMPT or is_small_talk(row):
            continue
        session.last_prompt = clip_middle(row.text, GOAL_CHARS)
        if not session.goal:
            session.goal = session.last_prompt


def open_failures(earlier: Sequence[Evidence], batch: list[Evidence]) -> list[Evidence]:
    """Return the failures that an earlier batch left unresolved, and that this one may put right."""
    unresolved: dict[str, Evidence] = {}  # the commands that failed the last time they were run, oldest first
    for row in earlier:
        if row.kind == Evidence.Kind.COMMAND:
            unresolved.pop(row.headline, None)
            if row.failed:
                unresolved[row.headline] = row

    run_again = {row.headline for row in batch if row.kind == Evidence.Kind.COMMAND}
    latest_steps = [row for row in earlier if row.kind != Evidence.Kind.READ][-FRESH_FAILURE:]
    retried = [row for row in unresolved.values() if row.headline in run_again]
    fresh = [row for row in unresolved.values() if row.headline not in run_again and row in latest_steps]
    return (fresh + retried)[-MAX_CARRIED:]
