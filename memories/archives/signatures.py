"""Whether a checkout's archives may have changed. Every search asks, so the usual answer takes a few `stat` calls."""

import hashlib
import os
import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from memories.git import repos
from memories.lib import caches, files
from memories.lib.errors import Refused
from memories.text.jsonl import ARCHIVE_FOLDER

STAT_FILES = 300  # up to this many, each search looks at every file
MAX_WATCHED = 1000
CACHED_CHECKOUTS = 256
QUIET_SECONDS = 2  # file times can be this coarse, so a younger file could change again unseen
NANOSECONDS = 10**9

FileState = tuple[int, int, int] | None  # a file's inode, its size, and when it last changed in any way


@dataclass(frozen=True)
class Watch:
    """A signature, which holds as long as none of these files and folders changes."""

    signature: str
    paths: list[str]
    states: list[FileState]


@dataclass
class Watcher:
    """What this process knows of one checkout. If it is forgotten, the next search works it out again."""

    watch: Watch | None = None
    is_large: bool = False


@caches.memoize(CACHED_CHECKOUTS)
def watcher_of(root: str) -> Watcher:
    return Watcher()


def current_signature(root: str) -> str | None:
    """The signature of the checkout in this folder, or None if it is no repository."""
    watcher = watcher_of(root)
    watch = watcher.watch
    if watch and _states(watch.paths) == watch.states:
        return watch.signature
    watcher.watch = None
    repository = repos.repository_at(Path(root))
    if not repository:
        return None
    quiet_since = time.time_ns() - QUIET_SECONDS * NANOSECONDS
    paths = _git_paths(repository) + _archive_paths(repository.root)
    states = _states(paths)
    was_large = watcher.is_large
    fresh = compute_signature(repository)
    covers_the_signature = len(paths) <= MAX_WATCHED and was_large == watcher.is_large
    if covers_the_signature and _are_older(states, quiet_since):
        watcher.watch = Watch(fresh, paths, states)
    return fresh


def has_many_day_files(root: str) -> bool:
    """Whether it has too many day files for its signature to cover each one."""
    return watcher_of(root).is_large


def archive_folder_in(root: Path) -> Path | None:
    try:
        return files.safe_join(root, ARCHIVE_FOLDER)
    except Refused:
        return None


def compute_signature(repository: repos.Repository) -> str:
    parts = repository.default_tips()
    parts.append(files.file_signature(repository.common_dir / "worktrees"))
    folder = archive_folder_in(repository.root)
    if folder and folder.is_dir():
        parts += _folder_signature(repository, folder)
    for head in _heads(repository):
        parts.append(files.file_signature(head))
    joined = " ".join(parts)
    return hashlib.sha256(joined.encode()).hexdigest()


def _folder_signature(repository: repos.Repository, folder: Path) -> list[str]:
    watcher = watcher_of(str(repository.root))
    if not watcher.is_large:
        day_files = sorted(islice(files.walk_files(folder, ".jsonl"), STAT_FILES + 1))
        if len(day_files) <= STAT_FILES:
            return [ascii(day_files)]
        watcher.is_large = True
    # Git replaces a file rather than rewriting it, so a pull shows in the times of the authors' folders.
    author_folders = [(entry.name, files.file_signature(entry.path)) for entry in os.scandir(folder)]
    return [repository.commit(), ascii(sorted(author_folders))]


def _heads(repository: repos.Repository) -> list[Path]:
    """What changes when a worktree's HEAD moves. It may have left a branch whose lines it alone had, or been reset."""
    paths = []
    for git_dir in [repository.common_dir, *sorted(repository.common_dir.glob("worktrees/*"))]:
        worktree = replace(repository, git_dir=git_dir)
        paths += [git_dir / "HEAD", *worktree.log_paths("HEAD")]
    return paths


def _git_paths(repository: repos.Repository) -> list[str]:
    """A ref that is made or moved shows in its folder's times, but `release/2` has a folder of its own."""
    namespaces = ["refs/heads"]
    for remote in repository.team_remotes():
        namespaces.append(f"refs/remotes/{remote}")
    default = repository.default_branch()
    names = ["config", "packed-refs", "worktrees", repos.BRANCH_PREFIX + repository.branch()]
    for namespace in namespaces:
        names += [namespace, f"{namespace}/{default}"]

    paths = _heads(repository)
    paths += [repository.common_dir / name for name in names]
    dot_git = repository.root / ".git"
    if repository.git_dir != dot_git:
        paths += [dot_git]
    return list(dict.fromkeys(map(str, paths)))


def _archive_paths(root: Path) -> list[str]:
    paths = [str(root / ".pilot"), str(root / ARCHIVE_FOLDER)]
    folder = archive_folder_in(root)
    if not folder:
        return paths
    for parent, folders, names in os.walk(folder):
        for name in folders + names:
            paths.append(os.path.join(parent, name))
        if has_many_day_files(str(root)) or len(paths) > MAX_WATCHED:
            break
    return paths


def _states(paths: list[str]) -> list[FileState]:
    states: list[FileState] = []
    for path in paths:
        try:
            info = os.stat(path)
        except OSError:
            states.append(None)
        else:
            states.append((info.st_ino, info.st_size, info.st_ctime_ns))
    return states


def _are_older(states: list[FileState], moment: int) -> bool:
    existing = filter(None, states)
    return all(changed_at < moment for _, _, changed_at in existing)
