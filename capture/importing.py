"""Past sessions: read into the history at once, and distilled afterwards as the queue drains."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet, Sum

from capture import batches, bounds, intake, past, reading, rewinds, routes
from capture.models import Evidence, Session, Transcript
from capture.past import HEADER_LINES as HEADER_LINES
from capture.transcripts import READERS
from capture.transcripts.reader import Header
from memories import files, git, work
from memories.errors import KeptOut, Refused
from memories.models import Change, Checkout, Counter
from memories.projects import checkout_for, refuse_if_kept_out
from memories.text import printable

WINDOW_BYTES = 2 << 20
SESSIONS_AT_ONCE = 10


@dataclass
class Plan:
    sessions: list[tuple[Session, list[Transcript]]] = field(default_factory=list)  # unsaved where they are new
    unrecognised: list[Path] = field(default_factory=list)
    erased: int = 0  # sessions
    kept_out: int = 0  # sessions
    is_kept: bool = False


@dataclass
class Estimate:
    calls: int = 0
    tokens: int = 0


def plan(paths: list[Path], checkout: Checkout | None, store: bool) -> Plan:
    """Sort transcripts into sessions, oldest first, so that later facts can supersede earlier ones."""
    found = Plan()
    by_session: dict[tuple[str, str], list[tuple[Path, Header]]] = defaultdict(list)
    for path in sorted(set(_expand(paths)), key=lambda path: (path.stat().st_mtime, path)):
        if header := past.header_of(path):
            by_session[header.agent, printable(header.session)[:255]].append((path, header))
        elif path.stat().st_size:
            found.unrecognised.append(path)
    for (agent, key), members in by_session.items():
        # Parents before subagents, and a reverted thread's first rollout before its second.
        members.sort(key=lambda member: (member[1].is_subagent, member[1].thread))
        cwd = members[0][1].cwd
        if not checkout and not os.path.isabs(cwd):
            raise Refused(f"{members[0][0]} does not say which folder it was recorded in. Give --project.")
        try:
            refuse_if_kept_out(cwd)
            home = checkout or checkout_for(cwd, must_exist=False, create=store)
        except KeptOut:
            found.kept_out += 1
            continue
        session = Session.objects.filter(project=home.project.pk or 0, agent=agent, key=key).first()
        if not session:
            session = Session(checkout=home, project=home.project, agent=agent, key=key, imported=True)
            session.folder = _folder(cwd) or home.path
        if session.erased:
            found.erased += 1
            continue
        known = {one.thread: one for one in session.transcripts.all()} if session.pk else {}
        transcripts = {}
        for path, header in members:
            transcript = transcripts[header.thread] = known.get(header.thread) or Transcript(thread=header.thread)
            transcript.session, transcript.path = session, str(path)
            _reopen(transcript)
        found.sessions.append((session, list(transcripts.values())))
    return found


def _folder(cwd: str) -> str:
    """The worktree that a session ran in. Of one that is gone, only the session's own folder is known."""
    repository = git.around(Path(cwd)) if os.path.isdir(cwd) else None
    return str(repository.root.resolve()) if repository else printable(cwd)[:4096]


def _reopen(transcript: Transcript) -> Transcript:
    """This Pilot may find in it what an earlier one did not, or did not keep."""
    if not transcript.state.get("recognised") or transcript.state.get("edition") != reading.EDITION:
        transcript.head = transcript.signature = ""
    return transcript


def of_project(checkout: Checkout) -> list[Path]:
    """This project's transcripts in both agents' homes."""
    return past.find(checkout).paths


def _expand(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from (path / name for name, _ in files.walk(path) if name.endswith((".jsonl", ".jsonl.zst")))
        elif path.is_file():
            yield from [path, *(child for reader in READERS.values() for child in reader.children(path))]
        else:
            raise Refused(f"There is no file or folder {path}.")


def requests(found: Plan, progress: work.Progress = work.silent) -> Iterator[batches.Request]:
    """The requests that the import would make, given the memories that exist now. Stores nothing."""
    seen: set[tuple[str, int]] = set()
    for done, (session, transcripts) in enumerate(found.sessions, 1):
        project = session.project.uid if session.project.pk else session.checkout.path
        rows = list(_backlog(session)) if session.pk else []
        for row in intake.unseen(session.project.pk, _preview(transcripts)):
            if row.state != Evidence.State.DONE and not row.taken_back and (project, row.digest) not in seen:
                seen.add((project, row.digest))
                rows.append(row)
        earlier: list[Evidence] = []
        for batch in batches.cut(rows):
            if not batches.is_routine(batch):
                yield batches.request(session, batch, earlier)
            batches.carry_forward(session, batch)
            earlier = [*earlier, *batch][-batches.LOOK_BACK :]
        progress(done, len(found.sessions))


def _preview(transcripts: list[Transcript]) -> list[Evidence]:
    rows: list[Evidence] = []
    for transcript in transcripts:
        for step in reading.steps(transcript):
            earlier, own = reading.take_rewinds(transcript)
            for rewind in earlier:
                rewinds.mark(rows, rewind)
            rows += step
            for rewind in own:
                rewinds.mark(rows, rewind)
    return rows


def keep(found: Plan, progress: work.Progress = work.silent) -> int:
    """Read the plan's sessions into the history, with nothing queued for a provider. Returns how much was added."""
    added, stored = 0, []
    for group in work.batched(found.sessions, SESSIONS_AT_ONCE):
        with work.lock("reading"):  # for a few sessions at a time, so that live ones are read in between
            with transaction.atomic():
                registered = [_register(planned, transcripts) for planned, transcripts in group]
            for session, cursors in registered:
                if session.erased:
                    found.erased += 1
                else:
                    added += sum(map(_read, cursors))
                    stored.append((session, cursors))
                progress(len(stored) + found.erased, len(found.sessions))
    found.sessions, found.is_kept = stored, True
    bounds.enforce_history_size()
    return added


def _register(planned: Session, transcripts: list[Transcript]) -> tuple[Session, list[Transcript]]:
    """The session and its cursors as they are stored by now. Call it in a transaction."""
    # Its project may have been joined to another since the plan was made.
    stored = Checkout.objects.select_related("project").filter(pk=planned.checkout.pk).first()
    session = intake.session_for(
        stored or planned.checkout, planned.agent, planned.key, imported=True, folder=planned.folder
    )
    if session.erased:
        return session, []
    known = {cursor.thread: cursor for cursor in session.transcripts.all()}
    cursors = []
    for one in transcripts:
        cursor = known.get(one.thread) or session.transcripts.create(thread=one.thread, path=one.path)
        cursor.path = one.path
        cursors.append(_reopen(cursor))
    return session, cursors


def _read(transcript: Transcript) -> int:
    added = 0
    for rows in reading.steps(transcript):
        if not transcript.watched_at:  # or else it is live work, which goes its usual way
            for row in rows:
                if row.state == Evidence.State.PENDING:
                    row.state = Evidence.State.KEPT
        added += reading.save(transcript, rows, bring_back=True)
    return added


def _backlog(session: Session) -> QuerySet[Evidence]:
    return session.evidence.filter(state=Evidence.State.KEPT, taken_back=False).order_by("pk")


def estimate(found: Plan) -> Estimate:
    """What distilling would cost, once the plan has been kept. It is rough, so that it takes no time."""
    total = Estimate()
    for size in _backlog_sizes(found).values():
        calls = ceil(size / batches.BATCH_BYTES)
        total.calls += calls
        total.tokens += batches.estimated_tokens(size, calls)
    return total


def _backlog_sizes(found: Plan) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for pks in work.batched(session.pk for session, _ in found.sessions):
        backlog = Evidence.objects.filter(session__in=pks, state=Evidence.State.KEPT, taken_back=False)
        sizes.update(backlog.values_list("session").annotate(total=Sum("size")))
    return sizes


def begin(found: Plan) -> None:
    """Ask for the plan's sessions to be distilled, after reading whatever of them is not kept yet."""
    if not found.is_kept:
        keep(found)
    for pks in work.batched(_backlog_sizes(found)):
        Transcript.objects.filter(session__in=pks).update(importing=True)


def advance(held: set[int] | None = None) -> None:
    """Let more of the imported history wait for a provider, until the window is full.

    `held` has the sessions that cannot go to theirs now. They take no room, and others like them are added to it.
    """
    held = set() if held is None else held
    if not remaining() or not routes.is_any_installed():
        return
    with work.lock("reading"):
        window = bounds.waiting().filter(state=Evidence.State.PENDING, session__imported=True)
        importing = Transcript.objects.filter(importing=True).select_related("session__checkout").order_by("pk")
        while not work.stopping.is_set():
            room = WINDOW_BYTES - bounds.bytes_of(window.exclude(session__in=held))
            if room <= 0 or not (first := importing.exclude(session__in=held).first()):
                return
            session = first.session
            if not routes.can_go(session):
                held.add(session.pk)
                continue
            for transcript in session.transcripts.filter(importing=True, signature="").order_by("pk"):
                _read(transcript)
            with transaction.atomic():
                if _queue(session, room) and not work.stopping.is_set():
                    session.transcripts.update(importing=False)
                    Session.objects.filter(pk=session.pk).update(closed=True)


def _queue(session: Session, room: int) -> bool:
    """Queue at least `room` bytes of a session's backlog, and a batch beyond. Returns whether that was all of it."""
    backlog = list(_backlog(session).values_list("pk", "size"))
    room += batches.BATCH_BYTES  # or a window with less than a batch in it would never fall due
    chosen = []
    for pk, size in backlog:
        if room < 0:
            break
        chosen.append(pk)
        room -= size
    minute = Counter.read(bounds.MINUTES_AWAKE)
    for pks in work.batched(chosen):
        Evidence.objects.filter(pk__in=pks).update(state=Evidence.State.PENDING, part="", minute=minute)
        Change.record(session.project_id, "evidence", pks)
    return len(chosen) == len(backlog)


def remaining() -> int:
    return Transcript.objects.filter(importing=True).count()
