"""Memories that say the same thing are shown as one row, which names all their authors."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from memories.branches import visibility
from memories.lib import bulk
from memories.models import Memory
from memories.schemas import AnyRow, MemoryRow
from memories.versions import duplicates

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
