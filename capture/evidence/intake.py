"""Turning events into evidence, each of them once."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from capture.events.factory import Event
from capture.evidence import bounds, erasure_log
from capture.evidence.locations import EventLocator
from capture.models import Evidence, Seen, Session, digest_of
from memories import models
from memories.lib import jobs
from memories.models import Change, Checkout, Memory, Retraction
from memories.text.strings import printable

# JOINED: Prompts from another tool's store, kept until a transcript has them. With no id in common, words are
# JOINED: compared.

IMPORTED_PROMPT_POSITION = -1  # they have no place in a transcript
COMPARED_CHARS = 1000  # a store may have cut a long prompt short


def mark_imported_prompts(session: Session, rows: Sequence[Evidence]) -> None:
    """Mark all of a session's unsaved prompts, oldest first, as second-hand. They wait for no provider."""
    times_said: Counter[str] = Counter()
    for row in rows:
        words = _words(row)
        row.digest = _copy_digest(session, row, repeat=times_said[words])
        row.position = IMPORTED_PROMPT_POSITION
        row.state = Evidence.State.KEPT
        times_said[words] += 1


def remove_imported_copies(session: Session, rows: Sequence[Evidence]) -> None:
    """Before these rows are stored: remove their second-hand copies, and mark as erased those whose copy was."""
    prompts = filter(_is_transcript_prompt, rows)
    for batch in jobs.batched(prompts):
        _replace_copies(session, batch)


def _is_transcript_prompt(row: Evidence) -> bool:
    return row.kind == Evidence.Kind.PROMPT and row.position != IMPORTED_PROMPT_POSITION


def _replace_copies(session: Session, prompts: list[Evidence]) -> None:
    # Erasing a copy takes its repeats too, so only the first has to be looked up.
    copy_digests = [_copy_digest(session, prompt) for prompt in prompts]
    seen = Seen.objects.filter(project=session.project_id, digest__in=copy_digests)
    is_erased = dict(seen.values_list("digest", "erased"))
    if not is_erased:
        return

    erased = []
    for prompt, copy_digest in zip(prompts, copy_digests, strict=True):
        if is_erased.get(copy_digest):
            erased.append(prompt.digest)
    Seen.record(session.project_id, erased, erased=True)

    replaced = []
    for copy in session.evidence.filter(position=IMPORTED_PROMPT_POSITION):
        if _copy_digest(session, copy) in is_erased:
            replaced.append(copy.pk)
    bounds.delete_evidence(Evidence.objects.filter(pk__in=replaced))


def _words(prompt: Evidence) -> str:
    return " ".join(prompt.text.split())[:COMPARED_CHARS]


def _copy_digest(session: Session, prompt: Evidence, repeat: int = 0) -> int:
    """The digest of a prompt's second-hand copy. `repeat` counts the earlier prompts with the same words."""
    identity = ["second-hand", session.agent, session.key, repeat, _words(prompt)]
    return digest_of(ascii(identity))


RECENT_SECONDS = 3600  # evidence this new was made on the commit that is checked out now
MAX_KEY_CHARS = 255
MAX_BRANCH_CHARS = 255
MAX_COMMIT_CHARS = 64
PURGE_MARGIN = timedelta(days=1)
BRANCH_SWITCH = re.compile(
    r"(?:^\$|&&|;) git (?:checkout -[bB]|switch(?: -[cC])?|branch -[mM]) (\w[\w./-]{0,200})(?= *(?:$|&&|;|2>))"
)


def stored_session_key(written: str) -> str:
    """An agent's id for a session, as it is stored."""
    return printable(written)[:MAX_KEY_CHARS]


def get_or_create_session(
    checkout: Checkout, agent: str, key: str, imported: bool = False, folder: str = ""
) -> Session:
    erasure_log.apply_new_erasures(checkout.project)
    with transaction.atomic():
        session, _ = Session.objects.get_or_create(
            project=checkout.project,
            agent=agent,
            key=stored_session_key(key),
            defaults={"checkout": checkout, "imported": imported, "folder": folder or checkout.path},
        )
    return session


def build_evidence(session: Session, events: Iterable[Event]) -> list[Evidence]:
    """Unsaved evidence, with paths as the repository spells them."""
    events = list(events)
    if not events:
        return []
    locator = EventLocator(session, events)
    now = timezone.now()
    return [_evidence_of(event, session, locator, now) for event in events]


def _evidence_of(event: Event, session: Session, locator: EventLocator, now: datetime) -> Evidence:
    at = event.at or now
    age = now - at
    is_recent = not session.imported and age.total_seconds() < RECENT_SECONDS
    files = locator.files(event)
    text = locator.text(event)
    branch, commit = locator.revision(event, files, is_recent)
    return Evidence(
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


def unseen_evidence(project_id: int | None, rows: Sequence[Evidence]) -> list[Evidence]:
    """Those that were never captured, each once. A project that is not saved has seen none."""
    fresh: dict[int, Evidence] = {}
    for batch in jobs.batched(rows):
        seen = _seen_among(project_id, _digests(batch))
        for row in batch:
            if row.digest not in seen:
                fresh.setdefault(row.digest, row)
    return list(fresh.values())


def _seen_among(project_id: int | None, digests: list[int]) -> set[int]:
    if project_id is None:
        return set()
    seen = Seen.objects.filter(project=project_id, digest__in=digests)
    return set(seen.values_list("digest", flat=True))


def _digests(rows: Iterable[Evidence]) -> list[int]:
    return [row.digest for row in rows]


def _pruned_evidence(session: Session, rows: Sequence[Evidence]) -> list[Evidence]:
    """Those that were captured once and have left the history since, other than by being erased."""
    missing: dict[int, Evidence] = {}
    for batch in jobs.batched(rows):
        gone = _pruned_among(session.project_id, _digests(batch))
        for row in batch:
            if row.digest in gone:
                missing[row.digest] = row
    return list(missing.values())


def _pruned_among(project_id: int, digests: list[int]) -> set[int]:
    seen = Seen.objects.filter(project=project_id, digest__in=digests, erased=False)
    gone = set(seen.values_list("digest", flat=True))
    # Filtered here: with the project in the query, SQLite walks the project's rows and not the digests.
    stored = Evidence.objects.filter(digest__in=digests)
    for digest, owner in stored.values_list("digest", "session__project"):
        if owner == project_id:
            gone.discard(digest)
    return gone


def may_hold_purged_text(session: Session) -> bool:
    """Whether the session's pruned evidence might repeat a purged memory, and so must not come back.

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
        if not key and _began_while_it_existed(session, uid, saved_at):
            return True
    return False


def _began_while_it_existed(session: Session, memory_uid: str, saved_at: datetime) -> bool:
    if session.created_at < saved_at - PURGE_MARGIN:
        return False
    retractions = Retraction.objects.filter(target=memory_uid)
    return retractions.filter(created_at__gte=session.created_at - PURGE_MARGIN).exists()


def store_evidence(session: Session, rows: Sequence[Evidence], bring_back: bool = False) -> int:
    """Returns how many were added. With `bring_back`, what was pruned is added too, as distilled already."""
    with transaction.atomic():
        session.refresh_from_db(fields=["erased", "started_at", "ended_at", "branch", "unlearned"])
        remove_imported_copies(session, rows)
        fresh = unseen_evidence(session.project_id, rows)
        returning = []
        if bring_back and len(fresh) < len(rows):
            returning = _may_return(session, rows)
        Seen.record(session.project_id, _digests(fresh), erased=session.erased)

        added = returning + fresh
        if session.erased or not added:
            return 0
        for row in returning:
            row.state = Evidence.State.DONE
        _insert(session, added)
        _extend_session(session, added)
        if any(row.state in Evidence.WAITING for row in added):
            bounds.enforce_queue_size()
    return len(added)


def _may_return(session: Session, rows: Sequence[Evidence]) -> list[Evidence]:
    """The pruned rows. If a purge forbids that, there are none, and the session is marked as held back."""
    returning = _pruned_evidence(session, rows)
    if returning and may_hold_purged_text(session):
        session.is_held_back = True
        return []
    return returning


def _insert(session: Session, rows: list[Evidence]) -> None:
    minute = models.Counter.read(bounds.MINUTES_AWAKE)
    for row in rows:
        row.session = session
        row.minute = minute
    Evidence.objects.bulk_create(rows)
    Change.record(session.project_id, "evidence", [row.pk for row in rows])


def _extend_session(session: Session, added: list[Evidence]) -> None:
    """Bring its times and its branch up to date."""
    in_order = sorted(added, key=lambda row: row.at)
    first = in_order[0]
    last = in_order[-1]
    if not session.started_at or first.at < session.started_at:
        session.started_at = first.at
    if not session.ended_at or last.at >= session.ended_at:
        session.ended_at = last.at
        if not last.subagent or not session.branch:  # a subagent may have a worktree of its own
            session.branch = _branch_after(added, last)
    session.heard_at = timezone.now()
    session.unlearned += 1
    session.save(update_fields=["started_at", "ended_at", "branch", "heard_at", "unlearned"])


def _branch_after(added: list[Evidence], last: Evidence) -> str:
    """Evidence has the branch that its command began on, and a session can be cut short just after leaving that."""
    command = _last_own_success(added)
    if command and command.branch == last.branch:
        switches: list[str] = BRANCH_SWITCH.findall(command.headline)
        if switches:
            return switches[-1]
    return last.branch


def _last_own_success(rows: list[Evidence]) -> Evidence | None:
    """The last command that passed and was not a subagent's."""
    for row in reversed(rows):
        if row.kind == Evidence.Kind.COMMAND and not row.failed and not row.subagent:
            return row
    return None
