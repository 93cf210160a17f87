"""Memories as the API, the commands and the Console give them out."""

from pathlib import Path

from django.db.models import Q, QuerySet

from memories import freshness, history
from memories.models import Checkout, Memory, Replacement, Retraction
from memories.search import words
from memories.search.kinds import KINDS, Row
from memories.text import iso

MAX_DEPTH = 50
ROW_FIELDS = (
    *("uid", "type", "title", "subtitle", "narrative", "facts", "created_at", "author", "agent", "origin"),
    *("source_file", "personal", "status", "files_read", "files_modified", "anchors"),
)
SOURCE_FIELDS = ("kind", "excerpt", "agent", "session", "branch", "commit")


def row(memory: Memory, root: Path | None) -> Row:
    """A search row. Its snippet is the whole body, for the caller to cut."""
    return {
        "kind": "memory",
        "id": memory.pk,
        "uid": memory.uid,
        "type": memory.type,
        "title": memory.title,
        "snippet": memory.body,
        "created_at": iso(memory.created_at),
        "author": memory.author,
        "agent": memory.agent,
        "origin": memory.origin,
        "source_file": memory.source_file,
        "personal": memory.personal,
        "status": memory.status,
        "freshness": freshness.of(memory, root),
    }


def short_row(memory: Memory, root: Path | None) -> Row:
    return row(memory, root) | {"snippet": words.snippet(memory.body)}


def successors(memory: Memory) -> list[Memory]:
    replacing = Replacement.objects.filter(target=memory.uid).select_related("memory").order_by("pk")
    return [one.memory for one in replacing if one.memory.project_id == memory.project_id]


def retraction_of(memory: Memory) -> Retraction | None:
    return next(
        (one for one in Retraction.objects.filter(target=memory.uid) if one.project_id == memory.project_id), None
    )


def detail(memory: Memory, checkout: Checkout | None = None) -> Row:
    checkout = checkout if checkout and checkout.project_id == memory.project_id else history.checkout_of(memory)
    root = checkout.root if checkout else None
    retraction = retraction_of(memory)
    return short_row(memory, root) | {
        "project": memory.project.name,
        "subtitle": memory.subtitle,
        "narrative": memory.narrative,
        "facts": memory.facts,
        "concepts": memory.tags,
        "files": memory.files,
        "file_states": [state._asdict() for state in freshness.of_files(memory, root)],
        "session": memory.session,
        "branch": memory.branch,
        "commit": memory.commit,
        "purged": memory.purged,
        "supersedes": list(history.with_uids(memory.project, memory.supersedes).values_list("pk", flat=True)),
        "superseded_by": [one.pk for one in successors(memory)],
        "retraction": retraction
        and {"author": retraction.author, "reason": retraction.reason, "at": iso(retraction.created_at)},
        "sources": [
            {name: getattr(source, name) for name in SOURCE_FIELDS} | {"at": iso(source.at)}
            for source in memory.sources.all()
        ],
    }


def open_by_id(one: str, checkout: Checkout | None, anywhere: bool = False) -> Row:
    """A memory, or whatever else has an id of this form. Unless `anywhere`, only from the checkout's project."""
    within = None if anywhere else checkout
    for kind in KINDS.values():
        if kind.open and (found := kind.open(one, within)):
            return found
    return detail(history.get(one, within.project if within else None), checkout)


def around(anchor: Memory, among: QuerySet[Memory], before: int, after: int) -> list[Memory]:
    """The anchor with its neighbours in time, oldest first."""
    at = anchor.created_at
    earlier = among.filter(Q(created_at__lt=at) | Q(pk__lt=anchor.pk), created_at__lte=at)
    later = among.filter(Q(created_at__gt=at) | Q(pk__gt=anchor.pk), created_at__gte=at)
    return [
        *reversed(list(earlier.order_by("-created_at", "-pk")[:before])),
        anchor,
        *later.order_by("created_at", "pk")[:after],
    ]


def active(checkout: Checkout) -> QuerySet[Memory]:
    return Memory.objects.filter(project=checkout.project_id, status=Memory.Status.ACTIVE)
