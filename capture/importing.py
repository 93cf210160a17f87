"""Learning from past sessions. They wait in their files, and are read only as the queue drains."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from django.db import transaction

from capture import batches, bounds, intake, providers, reading
from capture.models import Evidence, Session, Transcript
from capture.transcripts import READERS, stream
from capture.transcripts.reader import Header
from memories import files, work
from memories.errors import Refused
from memories.models import Checkout
from memories.projects import checkout_for
from memories.text import printable

WINDOW_BYTES = 2 << 20
HEADER_LINES = 200


@dataclass
class Plan:
    sessions: list[tuple[Session, list[Transcript]]] = field(default_factory=list)  # unsaved where they are new
    unrecognised: list[Path] = field(default_factory=list)


def plan(paths: list[Path], checkout: Checkout | None, store: bool) -> Plan:
    """Sort transcripts into sessions, oldest first, so that later facts can supersede earlier ones."""
    found = Plan()
    by_session: dict[tuple[str, str], list[tuple[Path, Header]]] = defaultdict(list)
    for path in sorted(set(_expand(paths)), key=lambda path: (path.stat().st_mtime, path)):
        if header := _header(path):
            by_session[header.agent, printable(header.session)[:255]].append((path, header))
        elif path.stat().st_size:
            found.unrecognised.append(path)
    for (agent, key), members in by_session.items():
        members.sort(key=lambda member: member[0].parent.name == "subagents")
        cwd = members[0][1].cwd
        if not checkout and not os.path.isabs(cwd):
            raise Refused(f"{members[0][0]} does not say which folder it was recorded in. Give --project.")
        home = checkout or checkout_for(cwd, must_exist=False, create=store)
        session = Session.objects.filter(project=home.project.pk or 0, agent=agent, key=key).first()
        session = session or Session(checkout=home, project=home.project, agent=agent, key=key, imported=True)
        known = {one.thread: one for one in session.transcripts.all()} if session.pk else {}
        transcripts = {}
        for path, header in members:
            transcript = transcripts[header.thread] = known.get(header.thread) or Transcript(thread=header.thread)
            transcript.session, transcript.path = session, str(path)
            _reopen(transcript)
        found.sessions.append((session, list(transcripts.values())))
    return found


def _reopen(transcript: Transcript) -> Transcript:
    """This Pilot may know a format that the last one did not."""
    if not transcript.state.get("recognised"):
        transcript.head = transcript.signature = ""
    return transcript


def of_project(checkout: Checkout) -> list[Path]:
    """This project's transcripts in both agents' homes."""
    belongs: dict[str, bool] = {}
    paths = []
    for agent, reader in READERS.items():
        for path in reader.history(providers.home(agent)):
            if (header := _header(path)) and header.cwd not in belongs:
                belongs[header.cwd] = False
                with suppress(Refused):
                    theirs = checkout_for(header.cwd, must_exist=False, create=False)
                    same_project = theirs.project.pk and theirs.project.pk == checkout.project.pk
                    belongs[header.cwd] = bool(same_project or theirs.path == checkout.path)
            if header and belongs[header.cwd]:
                paths.append(path)
    return paths


def _expand(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from (path / name for name, _ in files.walk(path) if name.endswith((".jsonl", ".jsonl.zst")))
        elif path.is_file():
            yield from [path, *(child for reader in READERS.values() for child in reader.children(path))]
        else:
            raise Refused(f"There is no file or folder {path}.")


def _header(path: Path) -> Header | None:
    with suppress(OSError):
        for entry, _ in islice(stream.entries(path), HEADER_LINES):
            for reader in READERS.values():
                if entry and (header := reader.header(entry, path)):
                    return header
    return None


def requests(found: Plan, progress: work.Progress = work.silent) -> Iterator[batches.Request]:
    """The requests that the import would make, given the memories that exist now. Stores nothing."""
    seen: set[tuple[str, int]] = set()

    def evidence(session: Session, transcripts: list[Transcript]) -> Iterator[Evidence]:
        project = session.project.uid if session.project.pk else session.checkout.path
        for transcript in transcripts:
            for rows in reading.steps(transcript):
                for row in intake.unseen(session.project.pk, rows):
                    if (project, row.digest) not in seen:
                        seen.add((project, row.digest))
                        yield row

    for done, (session, transcripts) in enumerate(found.sessions, 1):
        for batch in batches.cut(evidence(session, transcripts)):
            if not batches.is_routine(batch):
                yield batches.request(session, batch)
            batches.carry_forward(session, batch)
        progress(done, len(found.sessions))


def begin(found: Plan) -> None:
    for planned, transcripts in found.sessions:
        with transaction.atomic():
            session = intake.session_for(planned.checkout, planned.agent, planned.key, imported=True)
            for one in transcripts:
                values = {"path": one.path, "importing": True}
                stored, _ = Transcript.objects.update_or_create(session=session, thread=one.thread, defaults=values)
                _reopen(stored).save(update_fields=["head", "signature"])


def advance() -> None:
    """Read on, until the window is full."""
    if not remaining():
        return
    with work.lock("reading"):
        window = bounds.waiting().filter(state=Evidence.State.PENDING)
        importing = Transcript.objects.filter(importing=True).select_related("session__checkout").order_by("pk")
        while (
            not work.stopping.is_set() and bounds.bytes_of(window) < WINDOW_BYTES and (transcript := importing.first())
        ):
            for rows in reading.steps(transcript):
                reading.save(transcript, rows)
                if bounds.bytes_of(window) >= WINDOW_BYTES:
                    break
            if transcript.signature:
                with transaction.atomic():
                    Transcript.objects.filter(pk=transcript.pk).update(importing=False)
                    if not importing.filter(session=transcript.session).exists():
                        Session.objects.filter(pk=transcript.session_id).update(closed=True)


def remaining() -> int:
    return Transcript.objects.filter(importing=True).count()
