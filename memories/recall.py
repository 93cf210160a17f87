"""Memories as the API, the commands and the Console give them out."""

from pathlib import Path
from typing import cast

from django.db.models import Q, QuerySet

from memories import freshness, history
from memories.models import Checkout, Memory, Replacement, Retraction
from memories.search import words
from memories.search.kinds import KINDS, View
from memories.search.rows import FileRow, MemoryDetail, MemoryRow, Opened, RetractionRow, SourceRow
from memories.text import iso

MAX_DEPTH = 50
ROW_FIELDS = (
    *("uid", "type", "title", "subtitle", "narrative", "facts", "created_at", "author", "agent", "origin"),
    *("source_file", "personal", "status", "files_read", "files_modified", "anchors", "session", "branch"),
)
SOURCE_FIELDS = ("kind", "excerpt", "agent", "session", "branch", "commit")
PLAIN = View()


def row(memory: Memory, root: Path | None) -> MemoryRow:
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
        "session": memory.session,
        "branch": memory.branch,
    }


def short_row(memory: Memory, root: Path | None) -> MemoryRow:
    return {**row(memory, root), "snippet": words.snippet(memory.body)}


def successors(memory: Memory) -> list[Memory]:
    replacing = Replacement.objects.filter(target=memory.uid).select_related("memory").order_by("pk")
    return [one.memory for one in replacing if one.memory.project_id == memory.project_id]


def retraction_of(memory: Memory) -> Retraction | None:
    return next(
        (one for one in Retraction.objects.filter(target=memory.uid) if one.project_id == memory.project_id), None
    )


def sources(memory: Memory) -> list[SourceRow]:
    cited = list(memory.sources.values("digest", "at", *SOURCE_FIELDS))
    ids: dict[int, str] = {}
    for kind in KINDS.values():
        if kind.cited and cited:
            ids |= kind.cited(memory.project_id, [source["digest"] for source in cited])
    rows = []
    for source in cited:
        one = cast(SourceRow, {name: source[name] for name in SOURCE_FIELDS})
        one["at"] = iso(source["at"])
        if source["digest"] in ids:
            one["id"] = ids[source["digest"]]
        rows.append(one)
    return rows


def detail(memory: Memory, checkout: Checkout | None = None) -> MemoryDetail:
    checkout = checkout if checkout and checkout.project_id == memory.project_id else history.checkout_of(memory)
    root = checkout.root if checkout else None
    retraction = None
    if line := retraction_of(memory):
        retraction = RetractionRow(author=line.author, reason=line.reason, at=iso(line.created_at))
    states = [
        FileRow(path=one.path, state=one.state, moved_to=one.moved_to, missing=one.missing)
        for one in freshness.of_files(memory, root)
    ]
    return {
        **short_row(memory, root),
        "project": memory.project.name,
        "subtitle": memory.subtitle,
        "narrative": memory.narrative,
        "facts": memory.facts,
        "rule": memory.rule,
        "errors": memory.errors,
        "concepts": memory.tags,
        "files": memory.files,
        "file_states": states,
        "commit": memory.commit,
        "purged": memory.purged,
        "supersedes": list(history.with_uids(memory.project, memory.supersedes).values_list("pk", flat=True)),
        "superseded_by": [one.pk for one in successors(memory)],
        "retraction": retraction,
        "sources": sources(memory),
    }


def open_by_id(one: str, checkout: Checkout | None, anywhere: bool = False, view: View = PLAIN) -> Opened:
    """A memory, or whatever else has an id of this form. Unless `anywhere`, only from the checkout's project."""
    within = None if anywhere else checkout
    project = within.project if within else None
    if not history.by_uid(one, project):  # a uid can start like the id of evidence
        for kind in KINDS.values():
            if kind.open and (found := kind.open(one, within, view)):
                return found
    return detail(history.get(one, project), checkout)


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
