"""Memories as the API, the commands and the Console give them out."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import cast

from django.db.models import Q, QuerySet

from memories import bulk, disputes, folding, freshness, history, lessons, lookup, snippets
from memories.homes import Homes
from memories.kinds import KINDS, View
from memories.merging import outlook
from memories.merging.outlook import Outlook
from memories.models import Checkout, Memory, Replacement, Retraction
from memories.rows import FileRow, MemoryDetail, MemoryRow, Opened, RetractionRow, SourceRow
from memories.text import iso

MAX_DEPTH = 50
ROW_FIELDS = (
    *("uid", "type", "title", "subtitle", "narrative", "facts", "created_at", "author", "agent", "origin"),
    *("source_file", "personal", "status", "files_read", "files_modified", "anchors", "session", "branch"),
    *("project", "work", "clone", "settled", "supersedes", "gist", "everywhere"),
)
SOURCE_FIELDS = ("kind", "excerpt", "agent", "session", "branch", "commit")
PLAIN = View()


def for_rows(refs: Collection[int]) -> dict[int, Memory]:
    """With the fields that a row needs."""
    memories = bulk.select(Memory, ROW_FIELDS, f"id {bulk.AMONG}", json.dumps(list(refs)))
    return {memory.pk: memory for memory in memories}


def row(memory: Memory, root: Path | None) -> MemoryRow:
    [found] = rows([memory], root)
    folding.name_others([found], memory.project_id, root)
    return found


def rows(memories: list[Memory], root: Path | None) -> list[MemoryRow]:
    """Search rows of one project, as that checkout sees them. Each snippet is the whole body, for the caller to cut."""
    seen_from = outlook.of(memories[0].project_id, root) if memories else Outlook()
    return [_row(memory, root, seen_from) for memory in memories]


def compare_at_home(row: MemoryRow, memory: Memory, homes: Homes) -> None:
    """For a reader who is in no checkout: its freshness in the one that has its work, named if there is a choice."""
    home = homes.of(memory)
    row["freshness"] = freshness.of(memory, home.root if home else None)
    if home and row["freshness"] and len(homes.all) > 1:
        row["compared_with"] = str(home.root)


def short_rows(memories: list[Memory], root: Path | None) -> list[MemoryRow]:
    return [{**one, "snippet": snippets.cut(one["snippet"])} for one in rows(memories, root)]


def _row(memory: Memory, root: Path | None, seen_from: Outlook) -> MemoryRow:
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
        "everywhere": memory.everywhere,
        "status": seen_from.status(memory),
        "freshness": freshness.of(memory, root),
        "session": memory.session,
        "branch": memory.branch,
        "short_uid": memory.short_uid,
        "unmerged": seen_from.lacks(memory),
        "also_by": [],
        "disagrees_with": [rival.pk for rival in disputes.rivals(memory, seen_from)],
    }


def short_row(memory: Memory, root: Path | None) -> MemoryRow:
    return {**row(memory, root), "snippet": snippets.cut(memory.body)}


def successors(memory: Memory) -> list[Memory]:
    replacing = Replacement.objects.filter(target=memory.uid).select_related("memory").order_by("pk")
    return [one.memory for one in replacing if one.memory.project_id == memory.project_id]


def replaced_by(memory: Memory, seen_from: Outlook) -> list[Memory]:
    """What has taken its place in that checkout: a correction of it, or of one of its repeats."""
    if seen_from.status(memory) == Memory.Status.ACTIVE:
        return []
    if named := successors(memory):
        return named
    alike = Memory.objects.filter(gist=memory.gist).exclude(gist=0)[: lessons.MAX_COPIES]
    repeats = [one for one in alike if one.project_id == memory.project_id and lessons.is_same(memory, one)]
    is_superseded = seen_from.status(memory) == Memory.Status.SUPERSEDED
    return list(dict.fromkeys(later for one in repeats for later in successors(one))) if is_superseded else []


def retraction_of(memory: Memory) -> Retraction | None:
    lines = Retraction.objects.filter(target=memory.uid, for_others=False)
    return next((one for one in lines if one.project_id == memory.project_id), None)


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
    if checkout and checkout.project_id == memory.project_id:
        root: Path | None = checkout.root
    else:
        root = Homes(memory.project).root_of(memory)
    seen_from = outlook.of(memory.project_id, root)
    retraction = None
    if seen_from.status(memory) == Memory.Status.RETRACTED and (line := retraction_of(memory)):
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
        "withheld": memory.withheld,
        "supersedes": list(history.with_uids(memory.project, memory.supersedes).values_list("pk", flat=True)),
        "superseded_by": [one.pk for one in replaced_by(memory, seen_from)],
        "retraction": retraction,
        "sources": sources(memory),
    }


def open_by_id(one: str, checkout: Checkout | None, anywhere: bool = False, view: View = PLAIN) -> Opened:
    """A memory, or whatever else has an id of this form. Unless `anywhere`, only from the checkout's project."""
    within = None if anywhere else checkout
    project = within.project if within else None
    if checkout and checkout.pk and (refresh := KINDS["memory"].refresh):
        refresh(checkout)  # a coworker may quote one that has only just been pulled
    if not history.by_uid(one, project):  # a uid can start like the id of evidence
        for kind in KINDS.values():
            if kind.open and (found := kind.open(one, within, view)):
                return found
    return detail(lookup.seen_from(within, one), checkout)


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
    """Those that are current in this checkout."""
    retired_here = outlook.of(checkout.project_id, checkout.root).status_here
    return Memory.objects.filter(project=checkout.project_id, status=Memory.Status.ACTIVE).exclude(pk__in=retired_here)
