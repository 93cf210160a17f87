"""Reading transcripts from where they were last left, and storing their evidence.

A `Transcript` row is a cursor. Its `state` is shared with the agent's reader, which carries in it what it needs from
line to line. Turns that the user took back stay in the history, marked, and count again if the user returns to them.
"""

import logging
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import F, Max, Min, Q, QuerySet
from django.utils import timezone

from capture.events.factory import Event
from capture.evidence import bounds, intake, summary_store
from capture.ingest import privacy, spool
from capture.models import Evidence, Seen, Session, Transcript
from capture.registry import READERS
from capture.transcripts import stream
from capture.transcripts.reader import Rewind, TranscriptReader
from capture.transcripts.store import TranscriptStore
from memories import exclusions
from memories.lib import jobs
from memories.models import Change, Counter, Memory
from memories.results import memory_details
from memories.store import actions, restoring
from memories.text.timestamps import parse_time

WATCH_HOURS = 24  # a turn that ends in an error fires no hook, so files are looked at for this long after one
STEP_EVENTS = 200  # stored in one transaction
READER_EDITION = 3  # an import reads again what an earlier edition of the readers has read
MISSING = "missing"  # the signature of a file that is not there
READ_BEFORE = "read_before"  # in a cursor's state: how far the file had been read before this reading began
OPEN_CALLS_SCOPE = "reach"  # in a cursor's state: the `PathScope` of the calls that await their output
EXCLUDED_AT = "excluded_at"  # in a subagent's state: when it touched an excluded folder
LONG_AGO = datetime.fromtimestamp(0, UTC)
CURSOR_FIELDS = ["path", "offset", "head", "signature", "state", "unreadable_lines", "unrecognised"]
REWIND_REASON = "The user took back the turn that it came from."
FIRST_POSITION = 1  # evidence that did not come from a transcript has a lower one

logger = logging.getLogger(__name__)


class Rewinds(NamedTuple):
    earlier: list[Rewind]  # of turns in the session's earlier transcripts
    own: list[Rewind]  # of turns in the one that is being read


def read_new_evidence() -> bool:
    """Take the hooks' notes, and store what is new in every watched transcript. Return whether there was a note."""
    with jobs.hold_lock("reading"):
        for transcript in Transcript.objects.filter(needs_review=True).select_related("session"):
            privacy.review_private_turns(transcript)
        had_notes = process_notes()
        lately = timezone.now() - timedelta(hours=WATCH_HOURS)
        watched = Transcript.objects.filter(watched_at__gt=lately)
        # One that was never read to its end stays watched, however long the machine was off.
        unread = Transcript.objects.filter(watched_at__isnull=False, signature="")
        read_transcripts(watched | unread)
    return had_notes


def process_notes() -> bool:
    """Take the hooks' notes, and return whether there was one. The caller holds the reading lock.

    A session that has ended or compacted is read to its end at once, and its evidence becomes due.
    """
    closing = spool.take_notes()
    if closing:
        read_transcripts(Transcript.objects.filter(session__in=closing, watched_at__isnull=False))
        with_work = Session.objects.filter(pk__in=closing, evidence__state=Evidence.State.PENDING)
        with_work.update(closed=True)
    return closing is not None


def read_transcripts(transcripts: QuerySet[Transcript]) -> None:
    """Store what is new in these transcripts. The caller holds the reading lock."""
    # A parent is read before its subagents and shares its Session object, so they learn of its private turns.
    in_order = transcripts.filter(session__erased=False).order_by("pk")
    sessions: dict[int, Session] = {}
    for transcript in in_order.select_related("session__checkout"):
        transcript.session = sessions.setdefault(transcript.session_id, transcript.session)
        for rows in read_in_steps(transcript):
            save_step(transcript, rows)


def read_in_steps(transcript: Transcript) -> Iterator[list[Evidence]]:
    """Yield the unsaved evidence after a cursor, a little at a time. The cursor moves in memory, for `save_step`."""
    if exclusions.exclusion_for(transcript.session.checkout.root):
        return
    reader_class = READERS[transcript.session.agent]
    path = reader_class.locate(Path(transcript.path))
    signature = reader_class.store.signature(path) or MISSING
    if signature == transcript.signature:
        return

    events: list[Event] = []
    try:
        _open_cursor(transcript, reader_class.store, path)
        reader = reader_class(transcript.state)
        read_before = transcript.state.get(READ_BEFORE)  # a step ends there, since what follows is new
        for entry, offset in reader.store.entries(path, transcript.offset):
            if isinstance(entry, stream.UnreadableLine) and entry.is_unfinished:
                transcript.state["unfinished"] = entry.cause
                break
            transcript.offset = offset
            if isinstance(entry, stream.UnreadableLine):
                is_harmless = reader.NO_PROMPT.search(entry.start) and not entry.has_private_tag
                _skip_line(transcript, entry.cause, may_be_prompt=not is_harmless)
            else:
                events += _read_line(transcript, path, reader, entry)
            if len(events) >= STEP_EVENTS or offset == read_before:
                yield _step_evidence(transcript, events)
                events = []
                if jobs.stopping.is_set():
                    return
        reader.look_up_title(path)
    except OSError as error:
        if signature != MISSING:
            logger.warning("Could not read a transcript: %s", error)
            transcript.unreadable_lines += 1

    transcript.signature = signature
    has_odd_lines = bool(transcript.state.get("strange") or transcript.unreadable_lines)
    transcript.unrecognised = has_odd_lines and not transcript.state.get("recognised")
    yield _step_evidence(transcript, events)


def save_step(transcript: Transcript, rows: list[Evidence], bring_back: bool = False) -> int:
    """Store a step's evidence, the cursor and the session's new state in one transaction. Return how much was added."""
    session = transcript.session
    state = transcript.state
    rewinds = take_rewinds(transcript)
    excluded_at = parse_time(state.pop(EXCLUDED_AT, None))
    changes = {"private_spans": session.private_spans}
    if state.pop("phase_is_new", False):
        changes["phase"] = state["phase"]
        changes["failure"] = state["failure"]
        changes["is_unattended"] = state.get("is_unattended", False)
    title = _take_agent_title(transcript, rows)

    with transaction.atomic():
        unerased = Session.objects.filter(pk=session.pk, erased=False)
        if not unerased.update(**changes):
            return 0
        transcript.save(update_fields=CURSOR_FIELDS)
        for rewind in rewinds.earlier:
            _store_rewind(session, rewind)
        added = intake.store_evidence(session, rows, bring_back)
        if title:
            summary_store.store_summary(session, agent_title=title)
        for rewind in rewinds.own:
            _store_rewind(session, rewind)
    if rewinds.earlier or rewinds.own:
        _update_rewound_memories(session)
    if excluded_at:
        privacy.erase_rest_of_turn(session, excluded_at)
    return added


def _take_agent_title(transcript: Transcript, rows: list[Evidence]) -> str:
    """Return the title that the reader has found, unless it may repeat text that is not in this session's history."""
    state = transcript.state
    session = transcript.session
    prompts = [row.digest for row in rows if row.kind == Evidence.Kind.PROMPT]
    seen = Seen.objects.filter(project=session.project_id, digest__in=prompts)
    if prompts and seen.exclude(digest__in=session.evidence.values("digest")).exists():  # as a fork has its parent's
        state["has_unkept_text"] = True
    title: str = state.pop("title", "")
    is_from_earlier_reader = state.get("edition") != READER_EDITION  # which did not note such text
    if session.private_spans or state.get("has_unkept_text") or is_from_earlier_reader:
        return ""
    return title


def reopen_if_outdated(transcript: Transcript) -> None:
    """Have a transcript read from its start, if this release may find or keep more of it than the one that read it."""
    state = transcript.state
    if not state.get("recognised") or state.get("edition") != READER_EDITION:
        transcript.head = ""
        transcript.signature = ""
        transcript.needs_review = bool(state)


def _open_cursor(transcript: Transcript, store: TranscriptStore, path: Path) -> None:
    """Ready the cursor for reading. It goes back to the start if the file is another, was cut short, or was reopened.

    What was captured from it before is known by its digest.
    """
    head = store.head(path)
    if head != transcript.head or store.has_shrunk(path, transcript.offset):
        state = {"edition": READER_EDITION}
        was_reopened = not transcript.head
        if was_reopened and transcript.state.get("recognised"):
            state[READ_BEFORE] = transcript.offset
        transcript.offset = 0
        transcript.state = state
        transcript.unreadable_lines = 0
    transcript.path = str(path)
    transcript.head = head
    transcript.state.pop("unfinished", None)
    transcript.signature = ""


def _read_line(transcript: Transcript, path: Path, reader: TranscriptReader, entry: stream.Entry) -> list[Event]:
    """Return the events of one line, unless they are private or touch an excluded folder."""
    session = transcript.session
    state = transcript.state
    was_private = bool(state.get("private"))
    reader.note(at=entry.get("timestamp"))
    try:
        reader.inline_outputs(entry, path)
        scope = privacy.PathScope()
        if exclusions.current_exclusions():  # usually there are none
            open_calls = privacy.PathScope(*state.get(OPEN_CALLS_SCOPE, ()))
            scope = privacy.event_path_scope(reader.raw(entry), state.get("cwd", ""), open_calls)
        if scope.is_excluded:
            state["private"] = True  # already now, so that the reader keeps nothing of this line for later
        events = reader.read(entry, transcript.offset)
    except Exception:  # one line in a new shape must not hold up every session behind it
        logger.exception("Could not read a transcript line")
        _skip_line(transcript, "in a form that Pilot does not know", may_be_prompt=True)
        return []

    state.pop(OPEN_CALLS_SCOPE, None)
    if scope.folders and state.get("calls"):
        state[OPEN_CALLS_SCOPE] = scope
    if scope.is_search:
        events = list(map(privacy.without_output, events))
    if scope.is_excluded or _was_excluded(session, events):
        state["private"] = True  # for the rest of the turn, since the agent repeats what it saw
        events = []
    is_private = bool(state.get("private"))

    if not state.get("subagent"):
        if is_private != was_private:
            privacy.set_turn_privacy(session, is_private, _latest_time(state))
    elif scope.is_excluded:
        state.setdefault(EXCLUDED_AT, _latest_time(state).isoformat())
    elif not is_private and session.private_spans and privacy.was_private_at(session, _latest_time(state)):
        reader.ignore_transcript()
        return []
    return events


def _skip_line(transcript: Transcript, cause: str, may_be_prompt: bool) -> None:
    """Count an unreadable line. If it may be private or touch an excluded folder, drop the rest of its turn."""
    state = transcript.state
    transcript.unreadable_lines += 1
    state["causes"] = sorted({*state.get("causes", ()), cause})
    is_subagent = state.get("subagent")
    if exclusions.current_exclusions() or (may_be_prompt and not is_subagent):
        if not state.get("private") and not is_subagent:
            privacy.set_turn_privacy(transcript.session, True, parse_time(state.get("at")) or LONG_AGO)
        state["private"] = True
        state["dropped_turn"] = True


def _latest_time(state: dict[str, Any]) -> datetime:
    """Return the time of the latest line that had one."""
    return parse_time(state.get("at")) or timezone.now()


def _was_excluded(session: Session, events: list[Event]) -> bool:
    """Return whether the session's folder was excluded when these events happened.

    A session can be resumed after the exclusion has been lifted, and its transcript still has those turns.
    """
    if session.imported or not events:  # an import is asked for, and takes it all
        return False
    at = events[0].at
    return bool(at and exclusions.was_excluded_at(session.checkout.root, at))


def _step_evidence(transcript: Transcript, events: list[Event]) -> list[Evidence]:
    rows = intake.build_evidence(transcript.session, events)
    if _is_rereading(transcript):  # this stretch has been to a provider already
        for row in rows:
            row.state = Evidence.State.DONE
    return rows


def _is_rereading(transcript: Transcript) -> bool:
    read_before: int | None = transcript.state.get(READ_BEFORE)
    return read_before is not None and transcript.offset <= read_before


def take_rewinds(transcript: Transcript) -> Rewinds:
    """Return the rewinds that the reader has met since the last call."""
    rewinds = Rewinds(earlier=[], own=[])
    for span in transcript.state.pop("rewinds", []):
        rewind = Rewind(*span)
        if rewind.end is not None:
            rewinds.own.append(rewind)
        elif not _is_rereading(transcript):
            rewinds.earlier.append(rewind)
    return rewinds


def _store_rewind(session: Session, rewind: Rewind) -> None:
    """Mark stored turns as taken back or returned to, with what subagents did meanwhile.

    Call `_update_rewound_memories` afterwards, outside the transaction.
    """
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
        if changing.filter(state=Evidence.State.DONE).exists():
            summary_store.store_summary(session, **Session.NO_SUMMARY)
        changing.filter(state__in=Evidence.WAITING).update(state=Evidence.State.KEPT)
    elif not session.imported:  # an import queues its own
        minute = Counter.read(bounds.MINUTES_AWAKE)
        changing.filter(state=Evidence.State.KEPT).update(state=Evidence.State.PENDING, minute=minute)
    changing.update(taken_back=not rewind.is_return)
    Session.objects.filter(pk=session.pk).update(unlearned=F("unlearned") + 1)


def mark_taken_back(rows: list[Evidence], rewind: Rewind) -> None:
    """Apply a rewind to unsaved evidence, as `_store_rewind` does to stored evidence."""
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


def _update_rewound_memories(session: Session) -> None:
    """Retract the memories that cite only turns which were taken back, and restore those whose turns have returned."""
    taken_back = set(session.evidence.filter(taken_back=True).values_list("digest", flat=True))
    memories = Memory.objects.filter(project=session.project_id, session=session.key, purged=False)
    for memory in memories.prefetch_related("sources"):
        cited = {source.digest for source in memory.sources.all() if not source.is_inherited}
        if not cited:
            continue
        if cited <= taken_back:
            merged = restoring.take_out_of_merges([memory])
            if any(version.status == Memory.Status.ACTIVE for version in [memory, *merged]):
                actions.retract_memory(memory, REWIND_REASON, session.checkout)
            for merge in merged:
                actions.retract_memory(merge, restoring.UNDO_REASON, session.checkout)
            continue
        retraction = memory_details.retraction_of(memory)
        # With a successor it has come back already, and the user may have forgotten or corrected it since.
        successors = [later for later in memory_details.direct_successors(memory) if not later.merged_from]
        if retraction and retraction.reason == REWIND_REASON and not successors:
            restoring.restore_memory(memory)
