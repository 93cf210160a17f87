"""Files that a repository has and a checkout does not show: outside a sparse checkout, or in an empty submodule."""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath

from memories import files, git

LISTING_SECONDS = 5
SKIPPED = "S"
SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class LeftOut:
    repository: git.Repository
    blob: str = ""  # empty where Git does not have the file here
    is_folder: bool = False


@dataclass
class _Index:
    blobs: dict[str, str] = field(default_factory=dict)  # of the files that are skipped
    folders: set[str] = field(default_factory=set)  # that those are in
    submodules: set[str] = field(default_factory=set)


def find(root: Path, path: str) -> LeftOut | None:
    """For a path that is absent. None if it is not merely left out."""
    full = root / path
    repository = git.around(full.parent)
    if not (repository and _may_leave_out(repository)):
        return None
    index = _index(repository, files.stamp(repository.git_dir / "index"))
    if index is None:
        return LeftOut(repository)
    inner = full.relative_to(repository.root)
    if any(str(folder) in index.submodules for folder in (inner, *inner.parents)):
        return LeftOut(repository)
    if str(inner) in index.folders:
        return LeftOut(repository, is_folder=True)
    if blob := index.blobs.get(str(inner)):
        return LeftOut(repository, blob)
    return None


def _may_leave_out(repository: git.Repository) -> bool:
    signs = (repository.git_dir / "info/sparse-checkout", repository.root / ".gitmodules")
    return any(map(os.path.exists, signs))


@lru_cache(maxsize=8)
def _index(repository: git.Repository, stamp: str) -> _Index | None:
    """None if Git does not say."""
    try:
        listing = repository.run("ls-files", "-t", "--stage", "-z", timeout=LISTING_SECONDS)
    except git.GitError:
        return None
    index = _Index()
    for entry in listing.decode(errors="replace").split("\0")[:-1]:
        details, _, path = entry.partition("\t")
        tag, mode, blob, _ = details.split()
        if mode == SUBMODULE_MODE:
            index.submodules.add(path)
        elif tag == SKIPPED:
            index.blobs[path] = blob
    for folder in {os.path.dirname(path) for path in index.blobs}:
        index.folders.update([folder, *map(str, PurePosixPath(folder).parents)])
    return index
