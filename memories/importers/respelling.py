"""Imported paths as the repository spells them, although the checkout was somewhere else then."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from memories.importers.homes import INNER_WORKTREE, Certainty, Fit, Home, Homes, folders_above
from memories.models import Alias, Memory
from memories.projects import relative_path

Spellings = dict[str, str]


def absolute(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(path for path in paths if path.startswith("/"))


def of_session(paths: Collection[str], home: Home, homes: Homes) -> Spellings:
    """For those of a session's absolute paths that were in the checkout."""
    if not (root := home.root):
        return {}
    found, is_confirmed = {}, False
    for path in paths:
        if fit := _best([one for one in homes.along(path) if one.home == home], path, root):
            found[path] = _below(fit.top, path)
            is_confirmed |= fit.certainty == Certainty.PLACE or os.path.lexists(root / found[path])
    if not is_confirmed and (top := _unnamed_top(paths, home, root)):
        found |= {path: _below(top, path) for path in paths if path.startswith(f"{top}/")}
    return found


def apply(memory: Memory, spellings: Spellings) -> None:
    memory.files_read = list(dict.fromkeys(spellings.get(path, path) for path in memory.files_read))
    memory.files_modified = list(dict.fromkeys(spellings.get(path, path) for path in memory.files_modified))


def _best(fits: list[Fit], path: str, root: Path) -> Fit | None:
    """A name can occur twice, as in shop/shop/settings.py."""

    def merit(fit: Fit) -> tuple[bool, bool, bool, int]:
        if fit.certainty == Certainty.PLACE:
            return True, True, True, len(fit.top)
        file = root / _below(fit.top, path)
        return False, os.path.lexists(file), os.path.isdir(file.parent), -len(fit.top)

    return max(fits, key=merit, default=None)


def _below(top: str, path: str) -> str:
    inner = relative_path(path, top)
    worktree = INNER_WORKTREE.match(inner)
    return (worktree and inner[worktree.end() :]) or inner


def _unnamed_top(paths: Collection[str], home: Home, root: Path) -> str:
    """The vanished folder, such as a worktree, below which most of these files are the checkout's."""
    counts: Counter[str] = Counter()
    for path in paths:
        for folder in folders_above(path):
            if _may_be_top(folder, path, home, root) and os.path.lexists(root / _below(folder, path)):
                counts[folder] += 1
    return max(counts, key=lambda folder: (counts[folder], -len(folder)), default="")


def _may_be_top(folder: str, path: str, home: Home, root: Path) -> bool:
    parent, name = Path(folder).parent.name, Path(folder).name
    child = path.removeprefix(f"{folder}/").partition("/")[0]
    filed_under = home.aliases[Alias.Kind.NAME]
    is_related = any(word in f"{parent}/{name}" for word in (*home.names, "worktree")) or {name, child} & filed_under
    return bool(is_related) and not os.path.lexists(folder) and not os.path.isdir(root / name)
