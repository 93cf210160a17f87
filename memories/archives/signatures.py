"""Telling whether a checkout's day files may have changed. Every search asks, so it usually takes a few `stat` calls.

A signature is a hash of the state of the day files and of Git. This process keeps each checkout's last one, with the
files and folders that must change before it can.
"""

import hashlib
import os
import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from memories.git import repos
from memories.lib import caches, files
from memories.lib.errors import Refused
from memories.text.jsonl import ARCHIVE_FOLDER

STAT_FILES = 300  # up to this many day files, each search looks at every one
MAX_WATCHED = 1000
CACHED_CHECKOUTS = 256
QUIET_SECONDS = 2  # file times can be this coarse, so a younger file could change again unseen
NANOSECONDS = 10**9

FileState = tuple[int, int, int] | None  # a file's inode, its size, and when it last changed in any way


class Watch(NamedTuple):
    """A signature, which holds as long as none of these files and folders changes."""

    signature: str
    paths: list[str]
    states: list[FileState]


@dataclass
class Watcher:
    """What this process knows of one checkout. If it is forgotten, the next search works it out again."""

    watch: Watch | None = None
    has_many_files: bool = False  # more than STAT_FILES, so that the signature covers only their folders


@caches.memoize(CACHED_CHECKOUTS)
def watcher_of(root: str) -> Watcher:
    return Watcher()


def current_signature(root: str) -> str | None:
    """Return the signature of the checkout in this folder, or None if it is no repository."""
    watcher = watcher_of(root)
    watch = watcher.watch
    if watch and _file_states(watch.paths) == watch.states:
        return watch.signature
    watcher.watch = None
    repository = repos.repository_at(Path(root))
    if not repository:
        return None
    quiet_since = time.time_ns() - QUIET_SECONDS * NANOSECONDS
    paths = _git_paths(repository) + _archive_paths(repository.root)
    states = _file_states(paths)
    had_many_files = watcher.has_many_files
    signature = compute_signature(repository)
    do_paths_cover_it = len(paths) <= MAX_WATCHED and had_many_files == watcher.has_many_files
    if do_paths_cover_it and all(changed_at < quiet_since for _, _, changed_at in filter(None, states)):
        watcher.watch = Watch(signature, paths, states)
    return signature


def compute_signature(repository: repos.Repository) -> str:
    parts = [*repository.default_tips(), files.file_signature(repository.common_dir / "worktrees")]
    folder = archive_folder_in(repository.root)
    if folder and folder.is_dir():
        parts += _folder_signature(repository, folder)
    parts += map(files.file_signature, _head_paths(repository))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def archive_folder_in(root: Path) -> Path | None:
    """Return the folder of a checkout's day files, or None if the way to it has a symbolic link."""
    try:
        return files.safe_join(root, ARCHIVE_FOLDER)
    except Refused:
        return None


def _folder_signature(repository: repos.Repository, folder: Path) -> list[str]:
    watcher = watcher_of(str(repository.root))
    if not watcher.has_many_files:
        day_files = sorted(islice(files.walk_files(folder, ".jsonl"), STAT_FILES + 1))
        if len(day_files) <= STAT_FILES:
            return [ascii(day_files)]
        watcher.has_many_files = True
    # Git replaces a file rather than rewriting it, so a pull shows in the times of the authors' folders.
    author_folders = [(entry.name, files.file_signature(entry.path)) for entry in os.scandir(folder)]
    return [repository.commit(), ascii(sorted(author_folders))]


def _head_paths(repository: repos.Repository) -> list[Path]:
    """Return the files that change when any worktree's HEAD moves. A switch or a reset may take lines away."""
    paths = []
    for git_dir in [repository.common_dir, *sorted(repository.common_dir.glob("worktrees/*"))]:
        paths += [git_dir / "HEAD", *replace(repository, git_dir=git_dir).reflog_paths("HEAD")]
    return paths


def _git_paths(repository: repos.Repository) -> list[str]:
    """Return the files and folders of Git's that a signature depends on."""
    default = repository.default_branch()
    names = ["config", "packed-refs", "worktrees", repos.BRANCH_PREFIX + repository.branch()]
    for namespace in ["refs/heads", *(f"refs/remotes/{remote}" for remote in repository.team_remotes())]:
        # A ref that is made or moved shows in its folder's times, but `release/2` has a folder of its own.
        names += [namespace, f"{namespace}/{default}"]
    paths = _head_paths(repository) + [repository.common_dir / name for name in names]
    if repository.git_dir != repository.root / ".git":
        paths.append(repository.root / ".git")
    return list(dict.fromkeys(map(str, paths)))


def _archive_paths(root: Path) -> list[str]:
    paths = [str(root / ".pilot"), str(root / ARCHIVE_FOLDER)]
    folder = archive_folder_in(root)
    if not folder:
        return paths
    for parent, folders, names in os.walk(folder):
        paths += [os.path.join(parent, name) for name in folders + names]
        if watcher_of(str(root)).has_many_files or len(paths) > MAX_WATCHED:
            break
    return paths


def _file_states(paths: list[str]) -> list[FileState]:
    states: list[FileState] = []
    for path in paths:
        try:
            info = os.stat(path)
        except OSError:
            states.append(None)
        else:
            states.append((info.st_ino, info.st_size, info.st_ctime_ns))
    return states
