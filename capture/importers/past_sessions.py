"""Past sessions: read into the history at once, and distilled afterwards as the queue drains."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import NamedTuple

from django.db import transaction
from django.db.models import Sum

from capture.evidence import bounds, intake
from capture.importers import project_transcripts
from capture.ingest import privacy, transcript_cursors, transcript_files
from capture.models import Evidence, Session, Transcript
from capture.providers import accounts
from capture.providers.failures import AccountUnavailable
from capture.registry import READERS
from capture.synthesis import backlog, batches
from capture.transcripts.reader import TranscriptHeader
from memories.git import repos
from memories.lib import files, jobs
from memories.lib.errors import Excluded, Refused
from memories.models import Checkout
from memories.projects.resolver import checkout_for, refuse_if_excluded
from memories.text.strings import printable
from memories.text.timestamps import parse_time

# JOINED: Sorting transcripts into the sessions and projects that an import would put them in.

SUFFIXES = (".jsonl", ".jsonl.zst")
MAX_FOLDER_CHARS = 4096


@dataclass
class ImportPlan:
    sessions: list[tuple[Session, list[Transcript]]] = field(default_factory=list)  # unsaved where they are new
    unrecognised: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # why, for each file
    erased: int = 0  # sessions
    kept_out: int = 0  # sessions
    history_only: Counter[str] = field(default_factory=Counter)  # sessions, by why their account is not known
    distillable: list[int] = field(default_factory=list)  # the ids of the others, once they are kept
    is_kept: bool = False  # its sessions have been read into the history


class TranscriptFile(NamedTuple):
    path: Path
    header: TranscriptHeader


def plan_import(paths: list[Path], checkout: Checkout | None, store: bool) -> ImportPlan:
    """Sort transcripts into sessions, oldest first, so that later facts can supersede earlier ones."""
    found = ImportPlan()
    by_session: dict[tuple[str, str], list[TranscriptFile]] = defaultdict(list)
    for path in _oldest_first(paths):
        try:
            header = transcript_files.read_header(path)
        except OSError as error:
            found.unreadable.append(str(error))
            continue
        if header:
            key = intake.stored_session_key(header.session)
            by_session[header.agent, key].append(TranscriptFile(path, header))
        elif path.stat().st_size:
            found.unrecognised.append(path)

    for (agent, key), members in by_session.items():
        members.sort(key=_reading_order)
        first = members[0]
        try:
            home = _checkout_of(first, checkout, store)
        except Excluded:
            found.kept_out += 1
            continue
        session = _session_for(home, agent, key, first.header.cwd)
        if session.erased:
            found.erased += 1
        else:
            found.sessions.append((session, _cursors(session, members)))
    return found


def _oldest_first(paths: list[Path]) -> list[Path]:
    by_name = sorted(set(_expand(paths)))
    return sorted(by_name, key=os.path.getmtime)


def _expand(paths: list[Path]) -> Iterator[Path]:
    """The transcripts in each folder, and each file with the transcripts of its subagents."""
    for path in paths:
        if path.is_dir():
            for name, _ in files.walk_files(path):
                if name.endswith(SUFFIXES):
                    yield path / name
        elif path.is_file():
            yield path
            for reader in READERS.values():
                yield from reader.children(path)
        else:
            raise Refused(f"There is no file or folder {path}.")


def _reading_order(member: TranscriptFile) -> tuple[bool, str]:
    """Parents before subagents, and a reverted thread's first rollout before its second."""
    return member.header.is_subagent, member.header.thread


def _checkout_of(member: TranscriptFile, chosen: Checkout | None, store: bool) -> Checkout:
    """The one that the user chose, or else the one that it was recorded in."""
    cwd = member.header.cwd
    if not chosen and not os.path.isabs(cwd):
        raise Refused(f"{member.path} does not say which folder it was recorded in. Give --project.")
    refuse_if_excluded(cwd)
    if chosen:
        return chosen
    return checkout_for(cwd, must_exist=False, create=store)


def _session_for(checkout: Checkout, agent: str, key: str, cwd: str) -> Session:
    """The stored one, or else a new one that is not saved."""
    project = checkout.project
    if project.pk:
        stored = Session.objects.filter(project=project, agent=agent, key=key).first()
        if stored:
            return stored
    folder = _worktree_at(cwd) or checkout.path
    return Session(checkout=checkout, project=project, agent=agent, key=key, imported=True, folder=folder)


def _worktree_at(cwd: str) -> str:
    """The worktree that a session ran in. Of one that is gone, only the session's own folder is known."""
    if os.path.isdir(cwd):
        repository = repos.repository_containing(Path(cwd))
        if repository:
            return str(repository.root.resolve())
    return printable(cwd)[:MAX_FOLDER_CHARS]


def _cursors(session: Session, members: list[TranscriptFile]) -> list[Transcript]:
    """One for each thread. Of two files of the same thread, the later is read."""
    stored = {}
    if session.pk:
        stored = {cursor.thread: cursor for cursor in session.transcripts.all()}
    cursors = {}
    for path, header in members:
        cursor = stored.get(header.thread) or Transcript(thread=header.thread)
        cursor.session = session
        cursor.path = str(path)
        transcript_cursors.reopen_if_outdated(cursor)
        cursors[header.thread] = cursor
    return list(cursors.values())


SESSIONS_AT_ONCE = 10


@dataclass
class Estimate:
    calls: int = 0
    tokens: int = 0


def project_transcript_paths(checkout: Checkout) -> list[Path]:
    """This project's transcripts in the agents' homes."""
    return project_transcripts.find_project_transcripts(checkout).paths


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
