"""Past sessions: read into the history at once, and distilled afterwards as the queue drains."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from django.db import transaction
from django.db.models import Sum

from capture import past
from capture.evidence import bounds, intake
from capture.import_plans import ImportPlan
from capture.ingest import privacy, transcript_cursors
from capture.models import Evidence, Session, Transcript
from capture.providers import accounts
from capture.providers.failures import AccountUnavailable
from capture.synthesis import backlog, batches
from memories.lib import jobs
from memories.models import Checkout
from memories.projects.resolver import checkout_for
from memories.text.timestamps import parse_time

SESSIONS_AT_ONCE = 10


@dataclass
class Estimate:
    calls: int = 0
    tokens: int = 0


def project_transcript_paths(checkout: Checkout) -> list[Path]:
    """This project's transcripts in the agents' homes."""
    return past.find_project_transcripts(checkout).paths


def preview_requests(
    found: ImportPlan, progress: jobs.Progress = jobs.ignore_progress
) -> Iterator[batches.BatchRequest]:
    """The requests that the import would make, given the memories that exist now. Stores nothing."""
    counted: dict[str, set[int]] = defaultdict(set)  # digests by project, since a fork repeats its parent's events
    for done, (session, transcripts) in enumerate(found.sessions, 1):
        project = session.project.uid if session.project.pk else session.checkout.path
        rows = _would_distil(session, transcripts, counted[project])
        if _has_account(found, session, transcripts):
            yield from _requests_for(session, rows)
        progress(done, len(found.sessions))


def _has_account(found: ImportPlan, session: Session, transcripts: list[Transcript]) -> bool:
    """Whether Pilot can tell and reproduce the account of a session that it has read. If not, the plan notes why."""
    try:
        accounts.session_account(session, transcripts[0])
    except AccountUnavailable as obstacle:
        found.history_only[obstacle.reason] += 1
        return False
    return True


def _would_distil(session: Session, transcripts: list[Transcript], counted: set[int]) -> list[Evidence]:
    """Without the digests in `counted`, to which the new ones are added."""
    rows: list[Evidence] = []
    if session.pk:
        rows += backlog.session_backlog(session)
    for row in intake.unseen_evidence(session.project.pk, _preview(transcripts)):
        if row.state == Evidence.State.DONE or row.taken_back or row.digest in counted:
            continue
        counted.add(row.digest)
        rows.append(row)
    return rows


def _preview(transcripts: list[Transcript]) -> list[Evidence]:
    """The evidence that reading them would store."""
    rows: list[Evidence] = []
    for transcript in transcripts:
        for step in transcript_cursors.read_in_steps(transcript):
            undone = transcript_cursors.take_rewinds(transcript)
            for rewind in undone.earlier:
                transcript_cursors.mark_taken_back(rows, rewind)
            rows += step
            for rewind in undone.own:
                transcript_cursors.mark_taken_back(rows, rewind)
            excluded_at = parse_time(transcript.state.pop(transcript_cursors.EXCLUDED_AT, None))
            if excluded_at:
                end = privacy.end_of_turn(rows, excluded_at)
                rows = [row for row in rows if not excluded_at <= row.at < end]
    return rows


def _requests_for(session: Session, rows: list[Evidence]) -> Iterator[batches.BatchRequest]:
    earlier: list[Evidence] = []
    for batch in batches.cut_into_batches(rows):
        if not batches.is_routine_batch(batch):
            yield batches.build_request(session, batch, earlier[-batches.LOOK_BACK :])
        batches.remember_prompts(session, batch)
        earlier += batch


def store_sessions(found: ImportPlan, progress: jobs.Progress = jobs.ignore_progress) -> int:
    """Read the plan's sessions into the history, with nothing queued for a provider. Returns how much was added."""
    added = 0
    stored = []
    for group in jobs.batched(found.sessions, SESSIONS_AT_ONCE):
        with jobs.hold_lock("reading"):  # for a few sessions at a time, so that live ones are read in between
            with transaction.atomic():
                registered = [_register(planned, transcripts) for planned, transcripts in group]
            for session, cursors in registered:
                if session.erased:
                    found.erased += 1
                else:
                    added += sum(map(backlog.read_as_history, cursors))
                    stored.append((session, cursors))
                    if _has_account(found, session, cursors):
                        found.distillable.append(session.pk)
                progress(len(stored) + found.erased, len(found.sessions))
    found.sessions = stored
    found.is_kept = True
    bounds.enforce_history_size()
    return added


def _register(planned: Session, transcripts: list[Transcript]) -> tuple[Session, list[Transcript]]:
    """Store a planned session and its cursors, or find them if that has happened since. Call it in a transaction."""
    checkout = _reload(planned.checkout)
    session = intake.get_or_create_session(checkout, planned.agent, planned.key, imported=True, folder=planned.folder)
    if session.erased:
        return session, []
    stored = {cursor.thread: cursor for cursor in session.transcripts.all()}
    cursors = []
    for transcript in transcripts:
        cursor = stored.get(transcript.thread)
        if not cursor:
            cursor = session.transcripts.create(thread=transcript.thread, path=transcript.path)
        cursor.path = transcript.path
        transcript_cursors.reopen_if_outdated(cursor)
        cursors.append(cursor)
    return session, cursors


def _reload(checkout: Checkout) -> Checkout:
    """Since the plan was made, its project may have been joined to another, or its row may have been pruned."""
    stored = Checkout.objects.select_related("project").filter(pk=checkout.pk).first()
    if stored:
        return stored
    return checkout_for(checkout.path, must_exist=False)


def _backlog_sizes(found: ImportPlan) -> dict[int, int]:
    """Bytes by session, for those that have any."""
    sizes: dict[int, int] = {}
    for pks in jobs.batched(found.distillable):
        by_session = backlog.undistilled_evidence().filter(session__in=pks).values_list("session")
        sizes.update(by_session.annotate(total=Sum("size")))
    return sizes


def estimate_cost(found: ImportPlan) -> Estimate:
    """What distilling would cost, once the plan has been kept. It is rough, so that it takes no time."""
    total = Estimate()
    for size in _backlog_sizes(found).values():
        calls = ceil(size / batches.BATCH_BYTES)
        total.calls += calls
        total.tokens += batches.estimated_tokens(size, calls)
    return total


def request_distillation(found: ImportPlan) -> None:
    """Ask for the plan's sessions to be distilled, after reading them if that has not been done."""
    if not found.is_kept:
        store_sessions(found)
    for pks in jobs.batched(_backlog_sizes(found)):
        Transcript.objects.filter(session__in=pks).update(importing=True)
