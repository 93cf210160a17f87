"""Makes imported absolute paths relative to the repository, although its checkout may have been elsewhere then."""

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
from memories.projects.worktree_paths import relative_path

PathMap = dict[str, str]  # each path as it was recorded, and relative to the repository


def absolute_paths(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(path for path in paths if path.startswith("/"))


def map_session_paths(paths: Collection[str], candidate: KnownProject, matcher: ProjectMatcher) -> PathMap:
    """Map those of a session's absolute paths that were in the project's checkout to relative ones."""
    root = candidate.root
    if not root:
        return {}
    path_map = {}
    is_confirmed = False
    for path in paths:
        matches = [match for match in matcher.matches_above(path) if match.candidate == candidate]
        if not matches:
            continue
        best = _best_match(matches, path, root)
        path_map[path] = _relative_to_top(best.top, path)
        if best.certainty == Certainty.PLACE or os.path.lexists(root / path_map[path]):
            is_confirmed = True
    if not is_confirmed:
        path_map |= _map_by_vanished_top(paths, candidate, root)
    return path_map


def _best_match(matches: list[FolderMatch], path: str, root: Path) -> FolderMatch:
    """Choose which folder above a path was the checkout. A name can occur twice, as in shop/shop/settings.py.

    The innermost folder where a checkout is known to have been wins. Otherwise the choice is the one that turns the
    path into a file of today's checkout, or at least into one of its folders. On a tie it is the outermost.
    """
    places = [match for match in matches if match.certainty == Certainty.PLACE]
    if places:
        return max(places, key=lambda match: len(match.top))

    def rank(match: FolderMatch) -> tuple[bool, bool, int]:
        file = root / _relative_to_top(match.top, path)
        has_file = os.path.lexists(file)
        has_folder = os.path.isdir(file.parent)
        return has_file, has_folder, -len(match.top)

    return max(matches, key=rank)


def _map_by_vanished_top(paths: Collection[str], candidate: KnownProject, root: Path) -> PathMap:
    """Guess that the session ran in a folder that is gone, such as a worktree, and map the paths below that.

    The guess is the folder that turns the most paths into files of today's checkout.
    """
    counts: Counter[str] = Counter()
    for path in paths:
        for folder in folders_above(path):
            if _may_be_top(folder, path, candidate, root) and os.path.lexists(root / _relative_to_top(folder, path)):
                counts[folder] += 1
    if not counts:
        return {}
    outermost_first = sorted(counts, key=len)
    top = max(outermost_first, key=lambda folder: counts[folder])
    inside = [path for path in paths if path.startswith(f"{top}/")]
    return {path: _relative_to_top(top, path) for path in inside}


def _may_be_top(folder: str, path: str, candidate: KnownProject, root: Path) -> bool:
    """Whether a folder above `path` has vanished, is no subfolder of the checkout, and is named like the project's."""
    name = Path(folder).name
    with_parent = f"{Path(folder).parent.name}/{name}"
    child, _, _ = path.removeprefix(f"{folder}/").partition("/")
    has_telling_word = any(word in with_parent for word in (*candidate.names, "worktree"))
    if not has_telling_word and candidate.imported_names.isdisjoint((name, child)):
        return False
    return not os.path.isdir(root / name) and not os.path.lexists(folder)


def _relative_to_top(top: str, path: str) -> str:
    """Return a path relative to the checkout at `top`, or to a worktree inside that."""
    inner = relative_path(path, top)
    worktree = INNER_WORKTREE.match(inner)
    if worktree and worktree.end() < len(inner):
        return inner[worktree.end() :]
    return inner
