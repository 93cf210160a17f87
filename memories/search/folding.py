"""One lesson is one row."""

from collections.abc import Sequence

from memories import lessons
from memories.search.rows import AnyRow, MemoryRow


def fold(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """The first of each lesson's rows stays, and names the others' authors. Snippets must still be whole."""
    leaders = []
    for leader, *repeats in lessons.grouped(rows, _is_repeat):
        if leader["kind"] == "memory" and repeats:
            authors = dict.fromkeys([*leader["also_by"], *(row["author"] or "" for row in repeats)])
            leader["also_by"] = [author for author in authors if author not in ("", leader["author"])]
        leaders.append(leader)
    return leaders


def _is_repeat(one: AnyRow, other: AnyRow) -> bool:
    if one["kind"] != "memory" or other["kind"] != "memory" or one["status"] != other["status"]:
        return False
    return not _disagree(one, other) and lessons.says_the_same(_text(one), _text(other))


def _disagree(one: MemoryRow, other: MemoryRow) -> bool:
    return other["id"] in one["disagrees_with"] or one["id"] in other["disagrees_with"]


def _text(row: MemoryRow) -> tuple[str, str]:
    return row["title"], row["snippet"]
