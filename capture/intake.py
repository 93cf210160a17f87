"""Turning events into evidence, each of them once."""

import hashlib
from collections.abc import Iterable, Sequence

from django.db import transaction
from django.utils import timezone

from capture import bounds
from capture.events import Event
from capture.models import Evidence, Seen, Session
from memories import git, work
from memories.models import Change, Checkout, Counter
from memories.text import printable

RECENT_SECONDS = 3600  # evidence this new was made on the commit that is checked out now


def session_for(checkout: Checkout, agent: str, key: str, imported: bool = False) -> Session:
    defaults = {"checkout": checkout, "imported": imported}
    with transaction.atomic():
        return Session.objects.get_or_create(
            project=checkout.project, agent=agent, key=printable(key)[:255], defaults=defaults
        )[0]


def as_evidence(session: Session, events: Iterable[Event]) -> list[Evidence]:
    """Unsaved evidence, with paths as the repository spells them."""
    root, now = session.checkout.root, timezone.now()
    repository = git.at(root)
    branch, commit = (repository.branch(), repository.commit()) if repository else ("", "")
    rows = []
    for event in events:
        # An imported transcript may have been recorded where the checkout used to be.
        inside = not event.cwd or f"{event.cwd}/".startswith(f"{root}/")
        prefix = f"{root if inside else event.cwd}/"
        text = event.text if event.kind == "prompt" or prefix == "//" else event.text.replace(prefix, "")
        is_recent = not session.imported and (not event.at or (now - event.at).total_seconds() < RECENT_SECONDS)
        # Codex names its branch and commit only once, when the session starts.
        own_branch = branch if is_recent and (event.commit or not event.branch) else event.branch
        rows.append(
            Evidence(
                session=session,
                digest=int.from_bytes(hashlib.sha256(event.key.encode()).digest()[:8], signed=True),
                kind=event.kind,
                text=text,
                size=len(text.encode()),
                files=[path.removeprefix(prefix) for path in event.files],
                failed=event.failed,
                at=event.at or now,
                branch="" if own_branch == "HEAD" else (own_branch or event.branch)[:255],
                commit=((is_recent and own_branch == branch and commit) or event.commit)[:64],
            )
        )
    return rows


def unseen(project_id: int | None, rows: Sequence[Evidence]) -> list[Evidence]:
    fresh: dict[int, Evidence] = {}
    for batch in work.batched(rows):
        seen = Seen.objects.filter(project=project_id or 0, digest__in=[row.digest for row in batch])
        known = set(seen.values_list("digest", flat=True))
        for row in batch:
            if row.digest not in known:
                fresh.setdefault(row.digest, row)
    return list(fresh.values())


def store(session: Session, rows: Sequence[Evidence]) -> int:
    """Returns how many were new."""
    with transaction.atomic():
        if not (fresh := unseen(session.project_id, rows)):
            return 0
        minute = Counter.read(bounds.MINUTES_AWAKE)
        for row in fresh:
            row.session, row.minute = session, minute
        Seen.objects.bulk_create(Seen(project_id=session.project_id, digest=row.digest) for row in fresh)
        Evidence.objects.bulk_create(fresh)
        Change.record(session.project_id, "evidence", (row.pk for row in fresh))
        Session.objects.filter(pk=session.pk).update(heard_at=timezone.now())
        bounds.enforce_size()
    return len(fresh)
