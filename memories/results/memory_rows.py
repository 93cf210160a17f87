"""Memories as the API, the commands and the Console give them out."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path

from django.db.models import QuerySet

from memories.archives import incoming
from memories.branches import visibility
from memories.branches.visibility import Visibility
from memories.kinds import Document, Kind
from memories.lib import bulk
from memories.models import Checkout, Memory
from memories.projects import freshness
from memories.projects.related_checkouts import ProjectCheckouts
from memories.schemas import AnyRow, MemoryRow
from memories.text import strings
from memories.text.timestamps import iso_utc
from memories.versions import duplicates, statuses

# JOINED: Different corrections of one memory. They disagree until one is forgotten, or another replaces both.

MAX_ANCESTORS = 500


def disagreeing_memories(memory: Memory, seen_from: Visibility) -> list[Memory]:
    """The current memories that disagree with this one. If it is unmerged, they include what it would replace."""
    if not memory.supersedes or seen_from.status(memory) != Memory.Status.ACTIVE:
        return []
    ancestors = _ancestors(memory)
    chains = statuses.load_successors(memory.project_id, ancestors, seen_from.replacements)
    relatives = statuses.reachable_uids(chains, ancestors) - {memory.uid}
    ends = sorted(relatives - chains.keys())[:MAX_ANCESTORS]
    candidates = Memory.objects.filter(project=memory.project_id, uid__in=ends).order_by("pk")
    found = []
    for candidate in seen_from.current(candidates):
        if not seen_from.lacks(candidate) and not duplicates.is_copy(memory, candidate):
            found.append(candidate)
    return found


def _ancestors(memory: Memory) -> set[str]:
    found = set(memory.supersedes)
    latest = set(memory.supersedes)
    while latest and len(found) < MAX_ANCESTORS:
        earlier = Memory.objects.filter(project=memory.project_id, uid__in=latest)
        replaced = set()
        for uids in earlier.values_list("supersedes", flat=True):
            replaced.update(uids)
        latest = replaced - found
        found |= latest
    return found


# JOINED: Memories that say the same thing are shown as one row, which names all their authors.

COMPARED_FIELDS = ("project", "gist", "status", "author", "title", "subtitle", "narrative", "facts")
# `+` keeps SQLite from walking the project's memories instead of the gists.
SAME_TITLE_HASH = (
    f"gist {bulk.IN_LIST} AND id NOT {bulk.IN_LIST} AND +project_id = %s AND author NOT {bulk.IN_LIST} "
    f"ORDER BY id LIMIT {duplicates.MAX_COPIES}"
)


class DuplicateGrouper:
    """The lessons among the rows that it has been shown. Their snippets must still be whole."""

    def __init__(self) -> None:
        self._firsts: dict[tuple[duplicates.Wording, str, bool], MemoryRow] = {}

    def is_new(self, row: AnyRow) -> bool:
        """If not, its author is added to the first row of its lesson."""
        if row["kind"] != "memory":
            return True
        first = self._firsts.setdefault((_wording(row), row["status"], row["everywhere"]), row)
        if first is row:
            return True
        _add_author(first, row["author"])
        return False


def group_duplicates(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """The first of each lesson's rows stays, and names the others' authors."""
    seen = DuplicateGrouper()
    return [row for row in rows if seen.is_new(row)]


def add_other_authors(rows: Sequence[AnyRow], project_id: int, root: Path | None) -> None:
    """Add the authors of repeats that are not among these rows."""
    by_gist: dict[int, list[MemoryRow]] = defaultdict(list)
    for row in rows:
        if row["kind"] == "memory" and not row["disagrees_with"]:
            by_gist[duplicates.title_hash(row["title"])].append(row)
    alike = _others_with_these_gists(by_gist, project_id)
    if not alike:
        return
    seen_from = visibility.visibility_in(project_id, root)
    for other in alike:
        if seen_from.status(other) == Memory.Status.ACTIVE:
            for row in by_gist[other.gist]:
                _name_if_repeat(row, other)


def _others_with_these_gists(by_gist: dict[int, list[MemoryRow]], project_id: int) -> list[Memory]:
    gists = [gist for gist in by_gist if gist != duplicates.NO_TITLE_HASH]
    if not gists:
        return []
    shown = list(chain.from_iterable(by_gist.values()))
    shown_ids = [row["id"] for row in shown]
    shown_authors = {row["author"] or "" for row in shown}
    skipped_authors = [""]
    if len(shown_authors) == 1:  # in most projects one person wrote them all, and the query then finds nothing
        skipped_authors += shown_authors
    values = (json.dumps(gists), json.dumps(shown_ids), project_id, json.dumps(skipped_authors))
    return bulk.select_rows(Memory, COMPARED_FIELDS, SAME_TITLE_HASH, *values)


def _name_if_repeat(row: MemoryRow, other: Memory) -> None:
    if _is_named(row, other.author):
        return
    if _wording(row) == duplicates.normalize_wording(other.title, other.body):
        _add_author(row, other.author)


def _is_named(row: MemoryRow, author: str) -> bool:
    return author == row["author"] or author in row["also_by"]


def _add_author(row: MemoryRow, author: str | None) -> None:
    if author and not _is_named(row, author):
        row["also_by"] = [*row["also_by"], author]


def _wording(row: MemoryRow) -> duplicates.Wording:
    return duplicates.normalize_wording(row["title"], row["snippet"])


ROW_FIELDS = (
    "uid",
    "type",
    "title",
    "subtitle",
    "narrative",
    "facts",
    "created_at",
    "author",
    "agent",
    "origin",
    "source_file",
    "personal",
    "status",
    "files_read",
    "files_modified",
    "anchors",
    "session",
    "branch",
    "project",
    "work",
    "clone",
    "settled",
    "supersedes",
    "gist",
    "everywhere",
)


def load_for_rows(refs: Collection[int]) -> dict[int, Memory]:
    """With the fields that a row needs."""
    memories = bulk.select_rows(Memory, ROW_FIELDS, f"id {bulk.IN_LIST}", json.dumps(list(refs)))
    return {memory.pk: memory for memory in memories}


def full_row(memory: Memory, root: Path | None) -> MemoryRow:
    [found] = full_rows([memory], root)
    add_other_authors([found], memory.project_id, root)
    return found


def full_rows(memories: list[Memory], root: Path | None) -> list[MemoryRow]:
    """Search rows of one project, as that checkout sees them. Each snippet is the whole body, for the caller to cut."""
    if not memories:
        return []
    seen_from = visibility.visibility_in(memories[0].project_id, root)
    return [_row(memory, root, seen_from) for memory in memories]


def set_freshness_from_own_checkout(row: MemoryRow, memory: Memory, homes: ProjectCheckouts) -> None:
    """Set a row's freshness from the checkout that has its work, and name that checkout if there are several."""
    home = homes.of(memory)
    if not home:
        row["freshness"] = freshness.worst_file_state(memory, None)
        return
    row["freshness"] = freshness.worst_file_state(memory, home.root)
    if row["freshness"] and len(homes.all) > 1:
        row["compared_with"] = str(home.root)


def short_rows(memories: list[Memory], root: Path | None) -> list[MemoryRow]:
    return [_shortened(found) for found in full_rows(memories, root)]


def short_row(memory: Memory, root: Path | None) -> MemoryRow:
    return _shortened(full_row(memory, root))


def _shortened(found: MemoryRow) -> MemoryRow:
    found["snippet"] = strings.cut_snippet(found["snippet"])
    return found


def _row(memory: Memory, root: Path | None, seen_from: Visibility) -> MemoryRow:
    return {
        "kind": "memory",
        "id": memory.pk,
        "uid": memory.uid,
        "type": memory.type,
        "title": memory.title,
        "snippet": memory.body,
        "created_at": iso_utc(memory.created_at),
        "author": memory.author,
        "agent": memory.agent,
        "origin": memory.origin,
        "source_file": memory.source_file,
        "personal": memory.personal,
        "everywhere": memory.everywhere,
        "status": seen_from.status(memory),
        "freshness": freshness.worst_file_state(memory, root),
        "session": memory.session,
        "branch": memory.branch,
        "short_uid": memory.short_uid,
        "unmerged": seen_from.lacks(memory),
        "also_by": [],
        "disagrees_with": [rival.pk for rival in disagreeing_memories(memory, seen_from)],
    }


def current_memories(checkout: Checkout) -> QuerySet[Memory]:
    """Those that are current in this checkout."""
    retired_here = visibility.visibility_in(checkout.project_id, checkout.root).status_here
    memories = Memory.objects.filter(project=checkout.project_id, status=Memory.Status.ACTIVE)
    return memories.exclude(pk__in=retired_here)


# JOINED: Memories, as search sees them.

INDEXED_FIELDS = (
    "title",
    "subtitle",
    "narrative",
    "facts",
    "errors",
    "tags",
    "files_read",
    "files_modified",
    "created_at",
    "type",
    "author",
    "agent",
    "status",
    "branch",
    "clone",
)


def _documents(refs: Collection[int]) -> Iterator[Document]:
    condition = f"id {bulk.IN_LIST} AND NOT purged"
    for memory in bulk.select_rows(Memory, INDEXED_FIELDS, condition, json.dumps(list(refs))):
        body = memory.body
        files = memory.files
        title = memory.title
        if body.lstrip().startswith(title.rstrip("…")):
            title = ""  # it only repeats the first words, which would then count twice
        yield Document(
            ref=memory.pk,
            title=title,
            text="\n".join([body, *memory.errors, *memory.tags, *files]),
            created_at=memory.created_at,
            type=memory.type,
            author=memory.author,
            agent=memory.agent,
            files=files,
            active=memory.status == Memory.Status.ACTIVE,
            branch=memory.branch,
            clone=memory.clone,
        )


def _rows_by_id(refs: Collection[int], root: Path | None) -> dict[int, MemoryRow]:
    memories = list(load_for_rows(refs).values())
    return {row["id"]: row for row in full_rows(memories, root)}


def _refresh(checkout: Checkout) -> str:
    notice = incoming.read_if_changed(checkout)
    visibility.visibility_in(
        checkout.project_id, checkout.root
    )  # what has happened in Git can change which are current
    return notice


MEMORY_KIND = Kind("memory", "memories", _documents, _rows_by_id, refresh=_refresh)
