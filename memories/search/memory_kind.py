"""Memories, as search sees them."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

from memories import recall
from memories.archives import incoming
from memories.branches import visibility
from memories.kinds import Document, Kind
from memories.lib import bulk
from memories.models import Checkout, Memory
from memories.schemas import MemoryRow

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
    memories = list(recall.load_for_rows(refs).values())
    return {row["id"]: row for row in recall.full_rows(memories, root)}


def _refresh(checkout: Checkout) -> str:
    notice = incoming.read_if_changed(checkout)
    visibility.visibility_in(
        checkout.project_id, checkout.root
    )  # what has happened in Git can change which are current
    return notice


MEMORY_KIND = Kind("memory", "memories", _documents, _rows_by_id, refresh=_refresh)
