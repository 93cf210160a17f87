"""One lesson is one row."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from memories import bulk, lessons, repeats
from memories.merging import outlook
from memories.models import Memory
from memories.rows import AnyRow, MemoryRow

COMPARED_FIELDS = ("project", "gist", "status", "author", "title", "subtitle", "narrative", "facts")
# `+` keeps SQLite from walking the project's memories instead of the gists.
ALIKE = (
    f"gist {bulk.AMONG} AND id NOT {bulk.AMONG} AND +project_id = %s AND author NOT {bulk.AMONG} "
    f"ORDER BY id LIMIT {lessons.MAX_COPIES}"
)


class Lessons:
    """The lessons among some rows so far. Snippets must still be whole."""

    def __init__(self) -> None:
        self._leaders: list[tuple[frozenset[str], MemoryRow]] = []

    def is_new(self, row: AnyRow) -> bool:
        """If not, the first row of its lesson now names its author."""
        if row["kind"] != "memory":
            return True
        own = frozenset(repeats.stems(row["title"]))
        for theirs, leader in self._leaders:
            may_repeat = own <= theirs or theirs <= own  # which spares nearly every comparison
            if may_repeat and _is_repeat(leader, row):
                _add_authors(leader, [row["author"] or ""])
                return False
        self._leaders.append((own, row))
        return True


def fold(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """The first of each lesson's rows stays, and names the others' authors."""
    return list(filter(Lessons().is_new, rows))


def name_others(rows: Sequence[AnyRow], project_id: int, root: Path | None) -> None:
    """Also name the authors of repeats that are not among these rows, as far as their titles have the same words."""
    by_gist = defaultdict(list)
    for row in rows:
        if row["kind"] == "memory" and not row["disagrees_with"]:
            by_gist[lessons.gist(row["title"])].append(row)
    shown = [row["id"] for some in by_gist.values() for row in some]
    gists = list(by_gist.keys() - {0})
    if not gists:
        return
    authors = {row["author"] or "" for some in by_gist.values() for row in some}
    nothing_to_add = ["", *authors] if len(authors) == 1 else [""]  # in most projects, one person wrote them all
    asked = (json.dumps(gists), json.dumps(shown), project_id, json.dumps(nothing_to_add))
    alike = bulk.select(Memory, COMPARED_FIELDS, ALIKE, *asked)
    seen_from = None
    for other in alike:
        seen_from = seen_from or outlook.of(project_id, root)
        if seen_from.status(other) == Memory.Status.ACTIVE:
            for row in by_gist[other.gist]:
                is_named = other.author in (row["author"], *row["also_by"])
                if not is_named and lessons.says_the_same(_text(row), (other.title, other.body)):
                    _add_authors(row, [other.author])


def _add_authors(row: MemoryRow, authors: list[str]) -> None:
    row["also_by"] = [one for one in dict.fromkeys([*row["also_by"], *authors]) if one not in ("", row["author"])]


def _is_repeat(one: MemoryRow, other: MemoryRow) -> bool:
    if one["status"] != other["status"] or one["everywhere"] != other["everywhere"]:
        return False
    return not _disagree(one, other) and lessons.says_the_same(_text(one), _text(other))


def _disagree(one: MemoryRow, other: MemoryRow) -> bool:
    return other["id"] in one["disagrees_with"] or one["id"] in other["disagrees_with"]


def _text(row: MemoryRow) -> tuple[str, str]:
    return row["title"], row["snippet"]
