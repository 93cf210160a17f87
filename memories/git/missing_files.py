"""Why a file is not in a checkout: it was renamed, lies outside a sparse checkout, or is in an empty submodule."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from memories.git import repos
from memories.lib import caches, files

RENAME_COMMITS = 1000
RENAME_SECONDS = 5
CACHED_CHECKOUTS = 32
RENAME_OPTIONS = ("-M", "--diff-filter=R", "--name-status", "-z")
LISTING_SECONDS = 5
CACHED_INDEXES = 8
SKIP_WORKTREE_TAG = "S"
SUBMODULE_MODE = "160000"

Renames = dict[str, str]  # old path to new path


@dataclass(frozen=True)
class OmittedPath:
    """A path that the repository has, or may have, although the checkout does not show it."""

    repository: repos.Repository
    blob: str = ""  # empty if this repository does not have the file's content
    is_folder: bool = False


@dataclass
class _Index:
    blobs: dict[str, str] = field(default_factory=dict)  # by path, for files outside the sparse checkout
    folders: set[str] = field(default_factory=set)  # all that contain such files
    submodules: set[str] = field(default_factory=set)


def follow_renames(root: Path, path: str) -> str:
    """Return where a path is after all recent and staged renames, or the path itself if it has none."""
    repository = repos.repository_at(root)
    if not repository:
        return path
    commit = repository.commit()
    index_signature = files.file_signature(repository.git_dir / "index")
    renames = _committed_renames(repository, commit) | _staged_renames(repository, commit, index_signature)
    seen = set()
    while path not in seen and not os.path.lexists(f"{root}/{path}"):
        seen.add(path)
        path = _rename_once(path, renames)
    return path


def _rename_once(path: str, renames: Renames) -> str:
    """Return the path after one rename, or unchanged if it has none."""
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
def _committed_renames(repository: repos.Repository, commit: str) -> Renames:
    recent = repository.output_or_empty("rev-list", f"--max-count={RENAME_COMMITS}", "HEAD")
    return _list_renames(repository, "diff-tree", "--stdin", "-r", "--no-commit-id", stdin=f"{recent}\n".encode())


@caches.memoize(CACHED_CHECKOUTS)
def _staged_renames(repository: repos.Repository, commit: str, index_signature: str) -> Renames:
    return _list_renames(repository, "diff-index", "--cached", "HEAD")


def _list_renames(repository: repos.Repository, *command: str, stdin: bytes = b"") -> Renames:
    try:
        output = repository.run(*command, *RENAME_OPTIONS, stdin=stdin, timeout=RENAME_SECONDS)
    except repos.GitError:
        return {}
    # Each rename is three fields: its score, the old path and the new one.
    fields = output.decode(errors="replace").split("\0")
    old_paths = fields[1::3]
    new_paths = fields[2::3]
    newest_first = list(zip(old_paths, new_paths, strict=False))
    return dict(reversed(newest_first))  # the latest rename wins


def find_omitted(root: Path, path: str) -> OmittedPath | None:
    """Return what Git knows of a path that is absent from the checkout, or None if it is really gone."""
    full = root / path
    repository = repos.repository_containing(full.parent)
    if not repository:
        return None
    may_be_sparse = os.path.exists(repository.git_dir / "info/sparse-checkout")
    if not may_be_sparse and not os.path.exists(repository.root / ".gitmodules"):
        return None
    index = _read_index(repository, files.file_signature(repository.git_dir / "index"))
    if index is None:
        return OmittedPath(repository)
    relative = full.relative_to(repository.root)
    if any(str(folder) in index.submodules for folder in (relative, *relative.parents)):
        return OmittedPath(repository)
    if str(relative) in index.folders:
        return OmittedPath(repository, is_folder=True)
    blob = index.blobs.get(str(relative))
    if blob:
        return OmittedPath(repository, blob)
    return None


@caches.memoize(CACHED_INDEXES)
def _read_index(repository: repos.Repository, signature: str) -> _Index | None:
    """Return the index's skipped files and submodules, or None if Git fails or takes too long."""
    try:
        entries = repository.lines("ls-files", "-t", "--stage", "-z", separator="\0", timeout=LISTING_SECONDS)
    except repos.GitError:
        return None
    index = _Index()
    for entry in entries:
        details, _, path = entry.partition("\t")
        tag, mode, blob, _ = details.split()
        if mode == SUBMODULE_MODE:
            index.submodules.add(path)
        elif tag == SKIP_WORKTREE_TAG:
            index.blobs[path] = blob
    innermost = {os.path.dirname(path) for path in index.blobs}
    for folder in innermost:
        index.folders.add(folder)
        index.folders.update(map(str, PurePosixPath(folder).parents))
    return index
