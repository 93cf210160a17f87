"""What a corrected memory keeps of its files' earlier state, so that a correction does not hide that code is gone."""

import re
from typing import Any

from memories.models import Memory


def anchors(old: Memory, new: Memory) -> dict[str, Any]:
    """`new` has those of today. They hold for a file that it adds, and for one that its new text has caught up with."""
    kept = dict(new.anchors)
    for path in set(old.files) & set(new.files):
        if path in old.anchors and not _has_caught_up(old, new, path):
            then = old.anchors[path]
            kept[path] = {"hash": then["hash"], "names": _still_named(then["names"], new)}
        elif path not in old.anchors and old.body == new.body:
            kept.pop(path, None)
    return kept


def _has_caught_up(old: Memory, new: Memory, path: str) -> bool:
    """Its account was rewritten, the file is there, and it no longer names what has left the file."""
    if old.body == new.body or path not in new.anchors:
        return False
    return set(_still_named(old.anchors[path]["names"], new)) <= set(new.anchors[path]["names"])


def _still_named(names: list[str], memory: Memory) -> list[str]:
    words = set(re.findall(r"\w+", f"{memory.title}\n{memory.body}"))
    return [name for name in names if name in words]
