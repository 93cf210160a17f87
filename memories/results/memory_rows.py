"""Memories as search sees them: as documents for the index, and as rows in a list of results.

Memories that say the same thing are shown as one row, which names all their authors.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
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
from memories.text import snippets
from memories.text.timestamps import iso_utc
from memories.versions import duplicates, statuses

MAX_ANCESTORS = 500

# A search loads only the fields that it needs.
TEXT_FIELDS = ("title", "subtitle", "narrative", "facts", "author", "status")
COMPARED_FIELDS = (*TEXT_FIELDS, "project", "gist")
FILTERED_FIELDS = ("type", "agent", "created_at", "files_read", "files_modified", "branch", "clone")
INDEXED_FIELDS = (*TEXT_FIELDS, *FILTERED_FIELDS, "errors", "tags")
SHARING_FIELDS = ("uid", "origin", "source_file", "personal", "everywhere", "settled")
ROW_FIELDS = (*COMPARED_FIELDS, *FILTERED_FIELDS, *SHARING_FIELDS, "anchors", "session", "work", "supersedes")

# The column `gist` is the title's hash. `+` keeps SQLite from walking the project's memories instead of the hashes.
SAME_TITLE_HASH = (
    f"gist {bulk.IN_LIST} AND id NOT {bulk.IN_LIST} AND +project_id = %s AND author NOT {bulk.IN_LIST} "
    f"ORDER BY id LIMIT {duplicates.MAX_COPIES}"
)

TitleKey = tuple[int, str, bool]  # a row's title hash and status, and whether it is valid everywhere


def full_rows(memories: list[Memory], root: Path | None) -> list[MemoryRow]:
    """Return rows for memories of one project, as the checkout at `root` sees them. Each snippet is the whole body."""
    if not memories:
        return []
    seen_from = visibility.visibility_in(memories[0].project_id, root)
    return [
        {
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
        for memory in memories
    ]


def short_rows(memories: list[Memory], root: Path | None) -> list[MemoryRow]:
    """Return rows as `full_rows` does, with each snippet cut to the start of the body."""
    rows = full_rows(memories, root)
    for row in rows:
        row["snippet"] = snippets.cut_snippet(row["snippet"])
    return rows


def short_row(memory: Memory, root: Path | None) -> MemoryRow:
    """Return one memory's row, with its snippet cut and the authors of its duplicates named."""
    [row] = full_rows([memory], root)
    add_other_authors([row], memory.project_id, root)
    row["snippet"] = snippets.cut_snippet(row["snippet"])
    return row


def load_for_rows(memory_ids: Collection[int]) -> dict[int, Memory]:
    """Return memories by id, with only the fields that a row needs."""
    memories = bulk.select_rows(Memory, ROW_FIELDS, f"id {bulk.IN_LIST}", json.dumps(list(memory_ids)))
    return {memory.pk: memory for memory in memories}


def current_memories(checkout: Checkout) -> QuerySet[Memory]:
    """Return the project's active memories, without those that work in this checkout has replaced or retracted."""
    retired_here = visibility.visibility_in(checkout.project_id, checkout.root).status_here
    memories = Memory.objects.filter(project=checkout.project_id, status=Memory.Status.ACTIVE)
    return memories.exclude(pk__in=retired_here)


def set_freshness_from_own_checkout(row: MemoryRow, memory: Memory, checkouts: ProjectCheckouts) -> None:
    """Set a row's freshness from the checkout that has the memory's work, and name it if there are several."""
    own = checkouts.working_copy_for(memory)
    row["freshness"] = freshness.worst_file_state(memory, own.root if own else None)
    if own and row["freshness"] and len(checkouts.all) > 1:
        row["compared_with"] = str(own.root)


def disagreeing_memories(memory: Memory, seen_from: Visibility) -> list[Memory]:
    """Return the other current corrections of what this memory corrects. If it is unmerged, add what it would replace.

    Two corrections of one memory disagree until one is forgotten, or another replaces both.
    """
    if not memory.supersedes or seen_from.status(memory) != Memory.Status.ACTIVE:
        return []
    ancestors = _ancestor_uids(memory)
    successors = statuses.load_successors(memory.project_id, ancestors, seen_from.replacements)
    relatives = statuses.reachable_uids(successors, ancestors) - {memory.uid}
    latest_uids = sorted(relatives - successors.keys())[:MAX_ANCESTORS]
    latest = Memory.objects.filter(project=memory.project_id, uid__in=latest_uids).order_by("pk")
    merged = [other for other in seen_from.current(latest) if not seen_from.lacks(other)]
    return [other for other in merged if not duplicates.is_copy(memory, other)]


def _ancestor_uids(memory: Memory) -> set[str]:
    ancestors = set(memory.supersedes)
    generation = set(memory.supersedes)
    while generation and len(ancestors) < MAX_ANCESTORS:
        versions = Memory.objects.filter(project=memory.project_id, uid__in=generation)
        generation = set().union(*versions.values_list("supersedes", flat=True)) - ancestors
        ancestors |= generation
    return ancestors


class DuplicateGrouper:
    """Picks the first of each group of duplicates from the rows that it is shown. Their snippets must be whole."""

    def __init__(self) -> None:
        self._by_title: dict[TitleKey, MemoryRow] = {}
        self._by_wording: dict[tuple[TitleKey, duplicates.Wording], MemoryRow] = {}

    def is_first(self, row: AnyRow) -> bool:
        """Whether no earlier row says the same. If one does, this row's author is added to it."""
        if row["kind"] != "memory":
            return True
        key = (duplicates.title_hash(row["title"]), row["status"], row["everywhere"])
        first = self._by_title.setdefault(key, row)
        if first is not row:  # few rows share a title, so few have their words compared
            self._by_wording.setdefault((key, _wording(first)), first)
            first = self._by_wording.setdefault((key, _wording(row)), row)
        if row["author"] and not _names_author(first, row["author"]):
            first["also_by"].append(row["author"])
        return first is row


def _wording(row: MemoryRow) -> duplicates.Wording:
    return duplicates.normalize_wording(row["title"], row["snippet"])


def group_duplicates(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """Keep the first row of each group of duplicates, and name the others' authors in it."""
    grouper = DuplicateGrouper()
    return [row for row in rows if grouper.is_first(row)]


def add_other_authors(rows: Sequence[AnyRow], project_id: int, root: Path | None) -> None:
    """Name in each row the authors of its current duplicates that are not among these rows."""
    undisputed = [row for row in rows if row["kind"] == "memory" and not row["disagrees_with"]]
    by_title_hash: dict[int, list[MemoryRow]] = defaultdict(list)
    for row in undisputed:
        by_title_hash[duplicates.title_hash(row["title"])].append(row)
    title_hashes = [title_hash for title_hash in by_title_hash if title_hash != duplicates.NO_TITLE_HASH]
    if not title_hashes:
        return

    shown_ids = [row["id"] for row in undisputed]
    shown_authors = {row["author"] or "" for row in undisputed}
    skipped_authors = [""]
    if len(shown_authors) == 1:  # in most projects one person wrote them all, and the query then finds nothing
        skipped_authors += shown_authors
    values = (json.dumps(title_hashes), json.dumps(shown_ids), project_id, json.dumps(skipped_authors))
    others = bulk.select_rows(Memory, COMPARED_FIELDS, SAME_TITLE_HASH, *values)
    if not others:
        return

    seen_from = visibility.visibility_in(project_id, root)
    for other in others:
        if seen_from.status(other) != Memory.Status.ACTIVE:
            continue
        for row in by_title_hash[other.gist]:
            if _names_author(row, other.author):
                continue
            if _wording(row) == duplicates.normalize_wording(other.title, other.body):
                row["also_by"].append(other.author)


def _names_author(row: MemoryRow, author: str) -> bool:
    return author == row["author"] or author in row["also_by"]


def refresh_memories(checkout: Checkout) -> str:
    """Read a checkout's changed day files, and follow its branches. Return a notice if the reading goes on."""
    notice = incoming.read_if_changed(checkout)
    visibility.visibility_in(checkout.project_id, checkout.root)  # a merge can change which memories are current
    return notice


def _index_documents(memory_ids: Collection[int]) -> Iterator[Document]:
    condition = f"id {bulk.IN_LIST} AND NOT purged"
    for memory in bulk.select_rows(Memory, INDEXED_FIELDS, condition, json.dumps(list(memory_ids))):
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


def _rows_by_id(memory_ids: Collection[int], root: Path | None) -> dict[int, MemoryRow]:
    memories = list(load_for_rows(memory_ids).values())
    return {row["id"]: row for row in full_rows(memories, root)}


MEMORY_KIND = Kind("memory", "memories", _index_documents, _rows_by_id, refresh=refresh_memories)
