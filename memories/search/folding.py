"""One lesson is one row."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from memories import lessons
from memories.merging import outlook
from memories.models import Memory
from memories.search.rows import AnyRow, MemoryRow

COMPARED_FIELDS = ("project", "gist", "status", "author", "title", "subtitle", "narrative", "facts")


def fold(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """The first of each lesson's rows stays, and names the others' authors. Snippets must still be whole."""
    leaders = []
    for leader, *repeats in lessons.grouped(rows, _is_repeat):
        if leader["kind"] == "memory":
            _add_authors(leader, [row["author"] or "" for row in repeats])
        leaders.append(leader)
    return leaders


def name_others(rows: Sequence[AnyRow], project_id: int, root: Path | None) -> None:
    """Also name the authors of repeats that are not among these rows, as far as their titles have the same words."""
    by_gist = defaultdict(list)
    for row in rows:
        if row["kind"] == "memory" and not row["disagrees_with"]:
            by_gist[lessons.gist(row["title"])].append(row)
    shown = [row["id"] for some in by_gist.values() for row in some]
    alike = Memory.objects.filter(gist__in=by_gist.keys() - {0}).exclude(pk__in=shown).exclude(author="")
    seen_from = None
    for other in alike.only(*COMPARED_FIELDS).order_by("pk")[: lessons.MAX_COPIES]:
        seen_from = seen_from or outlook.of(project_id, root)
        if other.project_id == project_id and seen_from.status(other) == Memory.Status.ACTIVE:
            for row in by_gist[other.gist]:
                is_named = other.author in (row["author"], *row["also_by"])
                if not is_named and lessons.says_the_same(_text(row), (other.title, other.body)):
                    _add_authors(row, [other.author])


def _add_authors(row: MemoryRow, authors: list[str]) -> None:
    row["also_by"] = [one for one in dict.fromkeys([*row["also_by"], *authors]) if one not in ("", row["author"])]


def _is_repeat(one: AnyRow, other: AnyRow) -> bool:
    if one["kind"] != "memory" or other["kind"] != "memory" or one["status"] != other["status"]:
        return False
    return not _disagree(one, other) and lessons.says_the_same(_text(one), _text(other))


def _disagree(one: MemoryRow, other: MemoryRow) -> bool:
    return other["id"] in one["disagrees_with"] or one["id"] in other["disagrees_with"]


def _text(row: MemoryRow) -> tuple[str, str]:
    return row["title"], row["snippet"]
