"""Whether a checkout's archives may have changed. Every search asks, so the usual answer takes a few `stat` calls."""

import hashlib
import os
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from memories import files, git
from memories.errors import Refused
from memories.sharing.lines import FOLDER

STAT_FILES = 300  # up to this many, each search looks at every file
MAX_WATCHED = 1000
QUIET_SECONDS = 2  # file times can be this coarse, so a younger file could change again unseen

State = tuple[int, int, int] | None  # a file's inode, its size, and when it last changed in any way


@dataclass(frozen=True)
class Watch:
    """A signature, which holds as long as none of these files and folders changes."""

    signature: str
    paths: list[str]
    states: list[State]


_large: set[str] = set()
_watches: dict[str, Watch] = {}


def current_signature(root: str) -> str | None:
    """That of the checkout in this folder, or None if it is no repository."""
    watch = _watches.get(root)
    if watch and _states(watch.paths) == watch.states:
        return watch.signature
    _watches.pop(root, None)
    if not (repository := git.at(Path(root))):
        return None
    quiet_since = time.time_ns() - QUIET_SECONDS * 10**9
    paths = [*_git_paths(repository), *_archive_paths(repository.root)]
    states = _states(paths)
    was_large = is_large(root)
    fresh = signature(repository)
    is_quiet = all(state[-1] < quiet_since for state in states if state)
    if is_quiet and len(paths) <= MAX_WATCHED and was_large == is_large(root):
        _watches[root] = Watch(fresh, paths, states)
    return fresh


def is_large(root: str) -> bool:
    """Whether it has too many day files for its signature to tell of each."""
    return root in _large


def folder_in(root: Path) -> Path | None:
    try:
        return files.below(root, FOLDER)
    except Refused:
        return None


def signature(repository: git.Repository) -> str:
    """Git replaces a file rather than rewriting it, so in a large tree a pull shows in the folders' own times."""
    worktrees = repository.common_dir / "worktrees"
    parts = [*repository.default_tips(), files.stamp(worktrees)]
    folder = folder_in(repository.root)
    if folder and folder.is_dir():
        key = str(repository.root)
        found = [] if key in _large else list(islice(files.walk(folder, ".jsonl"), STAT_FILES + 1))
        if key in _large or len(found) > STAT_FILES:
            _large.add(key)
            found = [(entry.name, files.stamp(entry.path)) for entry in os.scandir(folder)]
            parts.append(repository.commit())
        parts.append(ascii(sorted(found)))
    parts += [files.stamp(path) for path in _heads(repository)]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def _heads(repository: git.Repository) -> list[Path]:
    """Another checkout may have left the branch whose lines it alone had."""
    return [repository.common_dir / "HEAD", *sorted(repository.common_dir.glob("worktrees/*/HEAD"))]


def _git_paths(repository: git.Repository) -> list[str]:
    """A ref that is made or moved shows in its folder's times, but `release/2` has a folder of its own."""
    namespaces = ["refs/heads", *(f"refs/remotes/{remote}" for remote in repository.team_remotes())]
    default = repository.default_branch()
    refs = [f"{namespace}/{default}" for namespace in namespaces]
    names = ["config", "packed-refs", "reftable", "worktrees", *namespaces, *refs, git.HEADS + repository.branch()]
    paths = [*_heads(repository), *(repository.common_dir / name for name in names)]
    if repository.git_dir != repository.root / ".git":
        paths += [repository.root / ".git", repository.git_dir / "reftable"]
    return list(dict.fromkeys(map(str, paths)))


def _archive_paths(root: Path) -> list[str]:
    paths = [str(root / ".pilot"), str(root / FOLDER)]
    if not (folder := folder_in(root)):
        return paths
    for parent, folders, names in os.walk(folder):
        paths += [os.path.join(parent, name) for name in (*folders, *names)]
        if is_large(str(root)) or len(paths) > MAX_WATCHED:
            break
    return paths


def _states(paths: list[str]) -> list[State]:
    states: list[State] = []
    for path in paths:
        try:
            info = os.stat(path)
        except OSError:
            states.append(None)
        else:
            states.append((info.st_ino, info.st_size, info.st_ctime_ns))
    return states
