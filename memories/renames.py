"""Where Git says that a file has been moved to."""

import os
from pathlib import Path

from memories import git
from memories.lib import caches, files

RENAME_COMMITS = 1000
RENAME_SECONDS = 5
CACHED_CHECKOUTS = 32
RENAME_OPTIONS = ("-M", "--diff-filter=R", "--name-status", "-z")

Renames = dict[str, str]  # old path to new path


def follow_renames(root: Path, path: str) -> str:
    """Follows one rename after another. The path itself, if it has none."""
    repository = git.repository_at(root)
    if not repository:
        return path
    commit = repository.commit()
    index_stamp = files.file_signature(repository.git_dir / "index")
    renames = _committed_renames(repository, commit) | _staged_renames(repository, commit, index_stamp)
    seen = set()
    while path not in seen and not os.path.lexists(f"{root}/{path}"):
        seen.add(path)
        path = _renamed(path, renames)
    return path


def _renamed(path: str, renames: Renames) -> str:
    if path in renames:
        return renames[path]
    # A folder goes where its files went.
    prefix = f"{path}/"
    for old, new in renames.items():
        if old.startswith(prefix):
            inside = old.removeprefix(path)
            if new.endswith(inside):
                return new.removesuffix(inside)
    return path


@caches.memoize(CACHED_CHECKOUTS)
def _committed_renames(repository: git.Repository, commit: str) -> Renames:
    recent = repository.ask("rev-list", f"--max-count={RENAME_COMMITS}", "HEAD")
    return _list_renames(repository, "diff-tree", "--stdin", "-r", "--no-commit-id", stdin=f"{recent}\n".encode())


@caches.memoize(CACHED_CHECKOUTS)
def _staged_renames(repository: git.Repository, commit: str, index_stamp: str) -> Renames:
    return _list_renames(repository, "diff-index", "--cached", "HEAD")


def _list_renames(repository: git.Repository, *command: str, stdin: bytes = b"") -> Renames:
    try:
        output = repository.run(*command, *RENAME_OPTIONS, stdin=stdin, timeout=RENAME_SECONDS)
    except git.GitError:
        return {}
    # Each rename is three fields: its score, the old path and the new one.
    fields = output.decode(errors="replace").split("\0")
    old_paths = fields[1::3]
    new_paths = fields[2::3]
    newest_first = list(zip(old_paths, new_paths, strict=False))
    return dict(reversed(newest_first))  # the latest rename wins
