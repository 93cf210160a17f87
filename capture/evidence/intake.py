"""Turning events into evidence, and storing each piece only once."""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from capture.events.factory import Event
from capture.evidence import bounds, erasure_log
from capture.evidence.locations import EventLocator
from capture.models import Evidence, Seen, Session, digest_of
from memories.lib import bulk, jobs
from memories.models import Change, Checkout, Counter, Memory, Retraction
from memories.text.strings import printable

RECENT_SECONDS = 3600  # evidence this new was made on the commit that is checked out now
MAX_KEY_CHARS = 255
MAX_BRANCH_CHARS = 255
MAX_COMMIT_CHARS = 64
PURGE_MARGIN = timedelta(days=1)
BRANCH_SWITCH = re.compile(
    r"(?:^\$|&&|;) git (?:checkout -[bB]|switch(?: -[cC])?|branch -[mM]) (\w[\w./-]{0,200})(?= *(?:$|&&|;|2>))"
)

# Prompts that are imported from another tool's store are kept until a transcript has them.
IMPORTED_PROMPT_POSITION = -1  # they have no place in a transcript
COMPARED_CHARS = 1000  # a store may have cut a long prompt short


def get_or_create_session(
    checkout: Checkout, agent: str, key: str, imported: bool = False, folder: str = ""
) -> Session:
    """Return an agent's session in the checkout's project. New erasures are applied first, since it may be erased."""
    erasure_log.apply_new_erasures(checkout.project)
    with transaction.atomic():
        session, _ = Session.objects.get_or_create(
            project=checkout.project,
            agent=agent,
            key=stored_session_key(key),
            defaults={"checkout": checkout, "imported": imported, "folder": folder or checkout.path},
        )
    return session


def stored_session_key(written: str) -> str:
    """Return an agent's id for a session in the form in which it is stored."""
    return printable(written)[:MAX_KEY_CHARS]


def build_evidence(session: Session, events: Iterable[Event]) -> list[Evidence]:
    """Return unsaved evidence for the events, each with its branch and commit, and paths relative to the repository."""
    events = list(events)
    if not events:
        return []
    locator = EventLocator(session, events)
    now = timezone.now()
    rows = []
    for event in events:
        at = event.at or now
        is_recent = not session.imported and (now - at).total_seconds() < RECENT_SECONDS
        files = locator.files(event)
        text = locator.text(event)
        branch, commit = locator.revision(event, files, is_recent)
        row = Evidence(
            session=session,
            digest=digest_of(event.key),
            kind=event.kind,
            text=text,
            size=len(text.encode()),
            files=[file.path for file in files],
            failed=event.failed,
            at=at,
            branch=branch[:MAX_BRANCH_CHARS],
            commit=commit[:MAX_COMMIT_CHARS],
            position=event.position,
            subagent=event.subagent,
            command_lines=event.command_lines,
            exit_is_unknown=event.exit_is_unknown,
            unsandboxed=event.unsandboxed,
        )
        rows.append(row)
    return rows


def store_evidence(session: Session, rows: Sequence[Evidence], bring_back: bool = False) -> int:
    """Store the rows that were never captured before, and return how many were added.

    With `bring_back`, rows that were captured and later pruned are added too, marked as distilled.
    """
    with transaction.atomic():
        session.refresh_from_db(fields=["erased", "started_at", "ended_at", "branch", "machine", "unlearned"])
        _remove_imported_copies(session, rows)
        fresh = unseen_evidence(session.project_id, rows)
        returning = []
        if bring_back and len(fresh) < len(rows):
            returning = _pruned_evidence(session, rows)
        if returning and _may_hold_purged_text(session):
            session.is_held_back = True
            returning = []
        Seen.record(session.project_id, [row.digest for row in fresh], erased=session.erased)

        added = returning + fresh
        if session.erased or not added:
            return 0
        for row in returning:
            row.state = Evidence.State.DONE
        minute = Counter.read(bounds.MINUTES_AWAKE)
        for row in added:
            row.session = session
            row.minute = minute
        bulk.create_rows(added)
        Change.record(session.project_id, "evidence", [row.pk for row in added])
        _extend_session(session, added)
        if any(row.state in Evidence.WAITING for row in added):
            bounds.enforce_queue_size()
    return len(added)


def unseen_evidence(project_id: int | None, rows: Sequence[Evidence]) -> list[Evidence]:
    """Return the rows that the project has never captured, each once. A project that is not saved has captured none."""
    fresh: dict[int, Evidence] = {}
    for batch in jobs.batched(rows):
        seen_digests: set[int] = set()
        if project_id is not None:
            seen = Seen.objects.filter(project=project_id, digest__in=[row.digest for row in batch])
            seen_digests = set(seen.values_list("digest", flat=True))
        for row in batch:
            if row.digest not in seen_digests:
                fresh.setdefault(row.digest, row)
    return list(fresh.values())


def _pruned_evidence(session: Session, rows: Sequence[Evidence]) -> list[Evidence]:
    """Return the rows that were captured once and have left the history since, other than by being erased."""
    pruned: dict[int, Evidence] = {}
    for batch in jobs.batched(rows):
        digests = [row.digest for row in batch]
        seen = Seen.objects.filter(project=session.project_id, digest__in=digests, erased=False)
        seen_digests = set(seen.values_list("digest", flat=True))
        stored = Evidence.ids_by_digest(session.project_id, digests)
        for row in batch:
            if row.digest in seen_digests and row.digest not in stored:
                pruned[row.digest] = row
    return list(pruned.values())


def _may_hold_purged_text(session: Session) -> bool:
    """Return whether the session's pruned evidence might repeat a purged memory, and so must not come back.

    A purge cannot mark evidence that was pruned before it, and release 0.1 did not note what a purge took. So this is
    true of the session that a purged memory came from. If the memory names none, it is true of every session that
    began while the memory existed.
    """
    purged = Memory.objects.filter(purged=True).values_list("project", "uid", "session", "created_at")
    for project_id, uid, key, saved_at in purged:
        if project_id != session.project_id:
            continue
        if key == session.key:
            return True
        if not key and session.created_at >= saved_at - PURGE_MARGIN:
            if Retraction.objects.filter(target=uid, created_at__gte=session.created_at - PURGE_MARGIN).exists():
                return True
    return False


def _extend_session(session: Session, added: list[Evidence]) -> None:
    """Bring the session's times and branch up to date with new evidence."""
    in_order = sorted(added, key=lambda row: row.at)
    first = in_order[0]
    last = in_order[-1]
    if not session.started_at or first.at < session.started_at:
        session.started_at = first.at
    if not session.ended_at or last.at >= session.ended_at:
        session.ended_at = last.at
        if not last.subagent or not session.branch:  # a subagent may have a worktree of its own
            session.branch = _branch_after(added, last)
    if last.state == Evidence.State.PENDING:
        session.machine = ""
    session.heard_at = timezone.now()
    session.unlearned += 1
    session.save(update_fields=["started_at", "ended_at", "branch", "machine", "heard_at", "unlearned"])


def _branch_after(added: list[Evidence], last: Evidence) -> str:
    """Return the branch that the session is on after this evidence.

    Evidence has the branch that its command began on, and a session can be cut short just after leaving that.
    """
    passed = [row for row in added if row.kind == Evidence.Kind.COMMAND and not row.failed and not row.subagent]
    if passed and passed[-1].branch == last.branch:
        switches: list[str] = BRANCH_SWITCH.findall(passed[-1].headline)
        if switches:
            return switches[-1]
    return last.branch


def mark_imported_prompts(session: Session, rows: Sequence[Evidence]) -> None:
    """Mark unsaved rows as imported from another tool's store. They are all the session's prompts, oldest first."""
    times_said: dict[str, int] = {}
    for row in rows:
        words = _compared_words(row)
        repeat = times_said.get(words, 0)
        times_said[words] = repeat + 1
        row.digest = _copy_digest(session, row, repeat)
        row.position = IMPORTED_PROMPT_POSITION
        row.state = Evidence.State.KEPT


def _remove_imported_copies(session: Session, rows: Sequence[Evidence]) -> None:
    """Delete the imported copies of prompts that a transcript now has. A prompt whose copy was erased is erased too."""
    prompts = [row for row in rows if row.kind == Evidence.Kind.PROMPT and row.position != IMPORTED_PROMPT_POSITION]
    for batch in jobs.batched(prompts):
        # Erasing a copy takes its repeats too, so only the first has to be looked up.
        copy_digests = [_copy_digest(session, prompt) for prompt in batch]
        seen = Seen.objects.filter(project=session.project_id, digest__in=copy_digests)
        is_erased = dict(seen.values_list("digest", "erased"))
        if not is_erased:
            continue

        erased = []
        for prompt, copy_digest in zip(batch, copy_digests, strict=True):
            if is_erased.get(copy_digest):
                erased.append(prompt.digest)
        Seen.record(session.project_id, erased, erased=True)

        copies = session.evidence.filter(position=IMPORTED_PROMPT_POSITION)
        replaced = [copy.pk for copy in copies if _copy_digest(session, copy) in is_erased]
        bounds.delete_evidence(Evidence.objects.filter(pk__in=replaced))


def _copy_digest(session: Session, prompt: Evidence, repeat: int = 0) -> int:
    """Return the digest of a prompt's imported copy. It is made of the words, since the two have no id in common.

    `repeat` counts the earlier prompts with the same words.
    """
    identity = ["second-hand", session.agent, session.key, repeat, _compared_words(prompt)]
    return digest_of(ascii(identity))


def _compared_words(prompt: Evidence) -> str:
    return " ".join(prompt.text.split())[:COMPARED_CHARS]
