"""Imported paths as the repository spells them, although the checkout was somewhere else then."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from memories.importers.matcher import (
    INNER_WORKTREE,
    Certainty,
    FolderMatch,
    KnownProject,
    ProjectMatcher,
    folders_above,
)
from memories.projects.worktree_paths import relative_path, replace_file_paths

PathMap = dict[str, str]  # each path as it was recorded, and as the repository spells it

apply = replace_file_paths


def absolute_paths(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(path for path in paths if path.startswith("/"))


def map_session_paths(paths: Collection[str], home: KnownProject, homes: ProjectMatcher) -> PathMap:
    """For those of a session's absolute paths that were in the checkout."""
    root = home.root
    if not root:
        return {}
    found = {}
    is_confirmed = False
    for path in paths:
        fits = [fit for fit in homes.along(path) if fit.home == home]
        if not fits:
            continue
        best = _best(fits, path, root)
        found[path] = _below(best.top, path)
        if best.certainty == Certainty.PLACE or _has(root, found[path]):
            is_confirmed = True
    if not is_confirmed:
        found |= _by_unnamed_top(paths, home, root)
    return found


def _best(fits: list[FolderMatch], path: str, root: Path) -> FolderMatch:
    """The innermost known place, if there is one. Otherwise a name can occur twice, as in shop/shop/settings.py."""
    places = [fit for fit in fits if fit.certainty == Certainty.PLACE]
    if places:
        return max(places, key=lambda fit: len(fit.top))

    def merit(fit: FolderMatch) -> tuple[bool, bool, int]:
        file = root / _below(fit.top, path)
        has_file = os.path.lexists(file)
        has_folder = os.path.isdir(file.parent)
        return has_file, has_folder, -len(fit.top)

    return max(fits, key=merit)


def _has(root: Path, path: str) -> bool:
    return os.path.lexists(root / path)


def _below(top: str, path: str) -> str:
    """A path relative to the checkout at `top`, or to a worktree inside that."""
    inner = relative_path(path, top)
    worktree = INNER_WORKTREE.match(inner)
    if worktree and worktree.end() < len(inner):
        return inner[worktree.end() :]
    return inner


def _by_unnamed_top(paths: Collection[str], home: KnownProject, root: Path) -> PathMap:
    """Relative to the vanished folder, such as a worktree, below which most of these files are the checkout's."""
    counts: Counter[str] = Counter()
    for path in paths:
        for folder in folders_above(path):
            if _may_be_top(folder, path, home, root) and _has(root, _below(folder, path)):
                counts[folder] += 1
    if not counts:
        return {}
    outermost_first = sorted(counts, key=len)
    top = max(outermost_first, key=lambda folder: counts[folder])
    inside = [path for path in paths if path.startswith(f"{top}/")]
    return {path: _below(top, path) for path in inside}


def _may_be_top(folder: str, path: str, home: KnownProject, root: Path) -> bool:
    if not _is_named_for(home, folder, path):
        return False
    is_subfolder = os.path.isdir(root / Path(folder).name)
    return not is_subfolder and not os.path.lexists(folder)


def _is_named_for(home: KnownProject, folder: str, path: str) -> bool:
    """Whether the names of a folder, its parent or its child on the way to `path` suggest this project."""
    name = Path(folder).name
    with_parent = f"{Path(folder).parent.name}/{name}"
    for word in (*home.names, "worktree"):
        if word in with_parent:
            return True
    child, _, _ = path.removeprefix(f"{folder}/").partition("/")
    return name in home.imported_names or child in home.imported_names
