"""Files that a repository has and a checkout does not show: outside a sparse checkout, or in an empty submodule."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from memories import git
from memories.lib import caches, files

LISTING_SECONDS = 5
CACHED_INDEXES = 8
SKIPPED = "S"
SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class OmittedPath:
    repository: git.Repository
    blob: str = ""  # empty where Git does not have the file here
    is_folder: bool = False


@dataclass
class _Index:
    blobs: dict[str, str] = field(default_factory=dict)  # of the files that are skipped
    folders: set[str] = field(default_factory=set)  # that those are in
    submodules: set[str] = field(default_factory=set)


def find_omitted(root: Path, path: str) -> OmittedPath | None:
    """What Git has of a path that is absent from the checkout. None if it is really gone."""
    full = root / path
    repository = git.repository_containing(full.parent)
    if not (repository and _may_leave_out(repository)):
        return None
    index = _read_index(repository, files.file_signature(repository.git_dir / "index"))
    if index is None:
        return OmittedPath(repository)
    inner = full.relative_to(repository.root)
    if any(str(folder) in index.submodules for folder in (inner, *inner.parents)):
        return OmittedPath(repository)
    if str(inner) in index.folders:
        return OmittedPath(repository, is_folder=True)
    blob = index.blobs.get(str(inner))
    if blob:
        return OmittedPath(repository, blob)
    return None


def _may_leave_out(repository: git.Repository) -> bool:
    signs = (repository.git_dir / "info/sparse-checkout", repository.root / ".gitmodules")
    return any(map(os.path.exists, signs))


@caches.memoize(CACHED_INDEXES)
def _read_index(repository: git.Repository, stamp: str) -> _Index | None:
    """None if Git does not say."""
    try:
        entries = repository.lines("ls-files", "-t", "--stage", "-z", separator="\0", timeout=LISTING_SECONDS)
    except git.GitError:
        return None
    index = _Index()
    for entry in entries:
        details, _, path = entry.partition("\t")
        tag, mode, blob, _ = details.split()
        if mode == SUBMODULE_MODE:
            index.submodules.add(path)
        elif tag == SKIPPED:
            index.blobs[path] = blob
    innermost = {os.path.dirname(path) for path in index.blobs}
    for folder in innermost:
        index.folders.add(folder)
        index.folders.update(map(str, PurePosixPath(folder).parents))
    return index
