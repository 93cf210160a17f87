"""Turning events into evidence, each of them once."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from capture import bounds, erasures, secondhand, worktrees
from capture.events import Event
from capture.models import Evidence, Seen, Session
from memories import work
from memories.models import Change, Checkout, Counter, Memory, Retraction
from memories.paths import Located, Worktree, Worktrees
from memories.text import printable

RECENT_SECONDS = 3600  # evidence this new was made on the commit that is checked out now
BRANCH_SWITCH = re.compile(
    r"(?:^\$|&&|;) git (?:checkout -[bB]|switch(?: -[cC])?|branch -[mM]) (\w[\w./-]{0,200})(?= *(?:$|&&|;|2>))"
)


def session_for(checkout: Checkout, agent: str, key: str, imported: bool = False, folder: str = "") -> Session:
    erasures.catch_up(checkout.project)
    defaults = {"checkout": checkout, "imported": imported, "folder": folder or checkout.path}
    with transaction.atomic():
        return Session.objects.get_or_create(
            project=checkout.project, agent=agent, key=printable(key)[:255], defaults=defaults
        )[0]


def digest_of(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], signed=True)


def as_evidence(session: Session, events: Iterable[Event]) -> list[Evidence]:
    """Unsaved evidence, with paths as the repository spells them."""
    if not (events := list(events)):
        return []
    known, now = worktrees.of(session, events), timezone.now()
    homes = {cwd: _home(cwd or session.checkout.path, known) for cwd in {event.cwd for event in events}}
    rows = []
    for event in events:
        home = homes[event.cwd]
        located = [_locate(path, event, home, known) for path in event.files]
        text = event.text
        if event.kind != Evidence.Kind.PROMPT and home.root != home.root.parent:
            text = worktrees.respell(text.replace(f"{home.root}/", ""), event.kind, event.command_lines, known)
        is_recent = not session.imported and (not event.at or (now - event.at).total_seconds() < RECENT_SECONDS)
        place = _place(event, located, home, known, is_recent)
        branch, commit = _position(event, place, home, known, is_recent)
        rows.append(
            Evidence(
                session=session,
                digest=digest_of(event.key),
                kind=event.kind,
                text=text,
                size=len(text.encode()),
                files=[one.path for one in located],
                failed=event.failed,
                at=event.at or now,
                branch=branch[:255],
                commit=commit[:64],
                position=event.position,
                subagent=event.subagent,
                command_lines=event.command_lines,
                exit_is_unknown=event.exit_is_unknown,
                unsandboxed=event.unsandboxed,
            )
        )
    return rows


def _home(cwd: str, known: Worktrees) -> Worktree:
    """Where a transcript was recorded. For an imported one, that may be where the checkout used to be."""
    return known.around(cwd) or Worktree(Path(cwd))


def _locate(path: str, event: Event, home: Worktree, known: Worktrees) -> Located:
    full = path if path.startswith("~") else os.path.join(event.cwd or home.root, path)
    located = known.locate(full)
    if located.worktree is None and home.holds(full):
        return Located(known.locate(full.removeprefix(f"{home.root}/")).path, home)
    return located


def _place(event: Event, located: list[Located], home: Worktree, known: Worktrees, is_recent: bool) -> Worktree:
    """The worktree that holds its files or, with none, that has the branch which its line names."""
    if any(one.worktree for one in located):
        return known.holder(located)
    if is_recent and _names_its_branch(event):
        return known.on(event.branch) or home
    return home


def _names_its_branch(event: Event) -> bool:
    """A transcript that gives a commit names its branch only once, when the session starts."""
    return bool(event.branch) and not event.commit


def _position(event: Event, place: Worktree, home: Worktree, known: Worktrees, is_recent: bool) -> tuple[str, str]:
    """Its branch and commit."""
    named = "" if event.branch == "HEAD" else event.branch
    if place != home:
        repository = known.own.repository
        is_homes = named in (home.branch, repository.default_branch() if repository else "")
        branch = named if _names_its_branch(event) and not is_homes else place.branch
        return branch, place.commit if is_recent and branch == place.branch else ""
    if not (is_recent and place.repository):
        return named or (place.branch if is_recent else ""), event.commit
    is_of_another = bool(named) and known.on(named) not in (None, place)
    if _names_its_branch(event) and named != place.branch and not is_of_another:
        return named, ""
    return place.branch or ("" if is_of_another else named), place.commit or event.commit


def unseen(project_id: int | None, rows: Sequence[Evidence]) -> list[Evidence]:
    fresh: dict[int, Evidence] = {}
    for batch in work.batched(rows):
        seen = Seen.objects.filter(project=project_id or 0, digest__in=[row.digest for row in batch])
        known = set(seen.values_list("digest", flat=True))
        for row in batch:
            if row.digest not in known:
                fresh.setdefault(row.digest, row)
    return list(fresh.values())


def pruned(session: Session, rows: Sequence[Evidence]) -> list[Evidence]:
    """Those that were captured once and have left the history since, other than by being erased."""
    missing: dict[int, Evidence] = {}
    for batch in work.batched(rows):
        digests = [row.digest for row in batch]
        seen = Seen.objects.filter(project=session.project_id, digest__in=digests, erased=False)
        present = Evidence.objects.filter(digest__in=digests).values_list("digest", "session__project")
        gone = set(seen.values_list("digest", flat=True))
        gone -= {digest for digest, project_id in present if project_id == session.project_id}
        missing |= {row.digest: row for row in batch if row.digest in gone}
    return list(missing.values())


def may_hold_purged_text(session: Session) -> bool:
    """A purge cannot bar evidence that was pruned before it, and release 0.1 did not note what one took.

    So nothing comes back to the session that a purged memory was from or, if it was saved with none, to those of then.
    """
    purged = Memory.objects.filter(purged=True).values_list("project", "uid", "session", "created_at")
    for project_id, uid, key, created_at in purged:
        if project_id == session.project_id and key == session.key:
            return True
        if project_id == session.project_id and not key and session.created_at >= created_at - timedelta(days=1):
            if Retraction.objects.filter(target=uid, created_at__gte=session.created_at - timedelta(days=1)).exists():
                return True
    return False


def store(session: Session, rows: Sequence[Evidence], bring_back: bool = False) -> int:
    """Returns how many were added. With `bring_back`, what was pruned is added too, as distilled already."""
    with transaction.atomic():
        session.refresh_from_db(fields=["erased", "started_at", "ended_at", "branch", "unlearned"])
        secondhand.give_way(session, rows)
        fresh = unseen(session.project_id, rows)
        returning = pruned(session, rows) if bring_back and len(fresh) < len(rows) else []
        if returning and may_hold_purged_text(session):
            returning, session.is_held_back = [], True
        Seen.record(session.project_id, [row.digest for row in fresh], erased=session.erased)
        added = [*returning, *fresh]
        if session.erased or not added:
            return 0
        for row in returning:
            row.state = Evidence.State.DONE
        minute = Counter.read(bounds.MINUTES_AWAKE)
        for row in added:
            row.session, row.minute = session, minute
        Evidence.objects.bulk_create(added)
        Change.record(session.project_id, "evidence", (row.pk for row in added))
        _extend(session, added)
        if any(row.state in Evidence.WAITING for row in added):
            bounds.enforce_size()
    return len(added)


def _extend(session: Session, added: list[Evidence]) -> None:
    first = min(row.at for row in added)
    last = max(reversed(added), key=lambda row: row.at)
    if not session.ended_at or last.at >= session.ended_at:
        session.ended_at = last.at
        if not (last.subagent and session.branch):  # a subagent may have a worktree of its own
            session.branch = _branch_after(added, last)
    session.started_at = min(first, session.started_at or first)
    session.heard_at = timezone.now()
    session.unlearned += 1
    session.save(update_fields=["started_at", "ended_at", "branch", "heard_at", "unlearned"])


def _branch_after(added: list[Evidence], last: Evidence) -> str:
    """Evidence has the branch that its command began on, and a session can be cut short just after leaving that."""
    commands = [row for row in added if row.kind == Evidence.Kind.COMMAND and not (row.failed or row.subagent)]
    if commands and commands[-1].branch == last.branch:
        if switches := BRANCH_SWITCH.findall(commands[-1].headline):
            return str(switches[-1])
    return last.branch
