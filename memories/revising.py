"""What a corrected memory keeps of its files' earlier state, so that a correction does not hide that code is gone."""

import re
from typing import Any

from memories.models import Memory


def anchors_after_revision(old: Memory, new: Memory) -> dict[str, Any]:
    """The anchors for a correction. Today's, which `new` has, stay for added files and where its text is up to date."""
    kept = dict(new.anchors)
    for path in set(old.files) & set(new.files):
        if path not in old.anchors:
            if old.body == new.body:
                kept.pop(path, None)
        elif not _has_caught_up(old, new, path):
            then = old.anchors[path]
            kept[path] = {"hash": then["hash"], "names": _still_named(then["names"], new)}
    return kept


def _has_caught_up(old: Memory, new: Memory, path: str) -> bool:
    """Whether the text was rewritten, the file is there, and the text no longer names what has left the file."""
    if old.body == new.body or path not in new.anchors:
        return False
    mentioned = _still_named(old.anchors[path]["names"], new)
    in_the_file = new.anchors[path]["names"]
    return set(mentioned).issubset(in_the_file)


def _still_named(names: list[str], memory: Memory) -> list[str]:
    words = set(re.findall(r"\w+", f"{memory.title}\n{memory.body}"))
    return [name for name in names if name in words]
