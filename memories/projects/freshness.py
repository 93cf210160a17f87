"""Whether the code that a memory describes is still there.

When a memory is stored, each file that it cites gets an anchor: a hash of the content, and the identifiers from the
memory's text that the file has. Later, a file is unchanged, changed or gone. It is gone if it is missing, or if one
of its identifiers is no longer in any of the memory's files.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from memories.git import missing_files, objects, repos
from memories.lib import caches, files
from memories.models import Memory

UNCHANGED = "unchanged"
CHANGED = "changed"
GONE = "gone"
STATES = (UNCHANGED, CHANGED, GONE)  # the worst last

MAX_FILE_BYTES = 2 << 20  # a larger file is compared by size
MAX_FILES = 20
MAX_NAMES = 20  # identifiers kept for each file
MAX_NAMES_SOUGHT = 3 * MAX_NAMES
HASH_CHARS = 12
CACHED_FILES = 4096
NO_ANCHOR: dict[str, Any] = {"hash": "", "names": []}
WORD_BYTE = re.compile(rb"\w")

IDENTIFIER = re.compile(
    r"`(?:\w+\.)*([A-Za-z_]\w{2,80})[`(]"  # in backticks
    r"|\b(?=\w)(?!(?!class |def |func |fn |struct )[A-Z]?[a-z]++[ ,.])"  # most words are plain: pass them quickly
    r"(?:([A-Za-z_]\w{2,80})\("  # called
    r"|(?:class|def|func|fn|struct) ([A-Z_]\w{2,80})"
    r"|((?=\w{0,80}?(?:_|[a-z][A-Z]))\w{3,80}|[A-Z]{6,40})\b)"  # snake_case, camelCase, CONSTANT
)

Names = tuple[str, ...]


class FileState(NamedTuple):
    path: str
    state: str
    moved_to: str = ""
    missing: Names = ()  # the identifiers that none of the memory's files has any more


class Snapshot(NamedTuple):
    """What a file is like now."""

    hash: str
    names: Names = ()  # the identifiers that were looked for, and are in it


class HashedFile(NamedTuple):
    real_path: Path
    hash: str
    is_too_large: bool = False


FOLDER = Snapshot("folder")
UNREADABLE = Snapshot("")  # the repository has the file, and this checkout cannot look into it


def anchor_files(memory: Memory, root: Path) -> dict[str, Any]:
    """Return the anchors of a memory's files as they are on disk, by path."""
    return _anchors(memory, partial(_snapshot_on_disk, root))


def anchor_files_with_git(memory: Memory, root: Path) -> dict[str, Any]:
    """Like `anchor_files`, but ask Git for files outside a sparse checkout, which is too slow for a whole archive."""
    return _anchors(memory, partial(_snapshot_on_disk_or_in_git, root))


def anchor_files_in_commit(memory: Memory, repository: repos.Repository, commit: str) -> dict[str, Any]:
    paths = _cited_paths(memory)
    blobs = tuple(f"{commit}:{path}" for path in paths)
    snapshots = _snapshots_of_blobs(repository, blobs, _sought_names(memory))
    return _anchors(memory, lambda path, names: snapshots.get(f"{commit}:{path}"))


def file_hashes_in_commit(memory: Memory, repository: repos.Repository, commit: str) -> dict[str, str]:
    """Return the hash that each of a memory's files would have in an anchor, if the commit has that file."""
    paths = {f"{commit}:{path}": path for path in _cited_paths(memory)}
    snapshots = _snapshots_of_blobs(repository, tuple(paths), ())
    return {paths[blob]: snapshot.hash for blob, snapshot in snapshots.items()}


def _anchors(memory: Memory, take_snapshot: Callable[[str, Names], Snapshot | None]) -> dict[str, Any]:
    paths = _cited_paths(memory)
    if not paths:
        return {}
    names = _sought_names(memory)
    anchors = {}
    for path in paths:
        snapshot = take_snapshot(path, names)
        if snapshot and snapshot != UNREADABLE:
            anchors[path] = {"hash": snapshot.hash, "names": list(snapshot.names[:MAX_NAMES])}
    return anchors


def _sought_names(memory: Memory) -> Names:
    matches = IDENTIFIER.findall(f"{memory.title}\n{memory.body}")
    return tuple(dict.fromkeys(map("".join, matches)))[:MAX_NAMES_SOUGHT]  # only one group of a match is filled


def worst_file_state(memory: Memory, root: Path | None) -> str | None:
    """Return a memory's freshness in a checkout, or None if it has no file that can be compared."""
    states = [file.state for file in file_states(memory, root)]
    return max(states, key=STATES.index, default=None)


def file_states(memory: Memory, root: Path | None) -> list[FileState]:
    """Compare each of a memory's files with its anchor, following renames."""
    if root is None:
        return []
    # A file that was already absent does not count against a memory whose other files were there.
    paths = _cited_paths(memory)
    anchors = {path: memory.anchors[path] for path in paths if path in memory.anchors}
    anchors = anchors or dict.fromkeys(paths, NO_ANCHOR)
    sought: list[str] = []
    for anchor in anchors.values():
        sought += anchor["names"]
    names = tuple(dict.fromkeys(sought))

    current = {path: _find_file(root, path, names) for path in anchors}
    present: set[str] = set()  # a name that has moved to another of the memory's files is still there
    for _, snapshot in current.values():
        if snapshot:
            present.update(snapshot.names)

    states = []
    for path, (current_path, snapshot) in current.items():
        if snapshot == UNREADABLE:
            continue
        moved_to = current_path if snapshot and current_path != path else ""
        if snapshot and snapshot.hash == anchors[path]["hash"]:
            states.append(FileState(path, UNCHANGED, moved_to))
            continue
        missing = tuple(name for name in anchors[path]["names"] if name not in present)
        state = CHANGED if snapshot and not missing else GONE
        states.append(FileState(path, state, moved_to, missing))
    return states


def _cited_paths(memory: Memory) -> list[str]:
    """Return a memory's files in the checkout, except under `.pilot/`: judging freshness must not open a concept."""
    paths = [path for path in memory.files if files.is_safe_relative(path) and not path.startswith(("~", ".pilot/"))]
    return paths[:MAX_FILES]


def _find_file(root: Path, path: str, names: Names) -> tuple[str, Snapshot | None]:
    """Return where a file is by now, and what it is like there."""
    snapshot = _snapshot_on_disk(root, path, names)
    if snapshot or os.path.lexists(f"{root}/{path}"):
        return path, snapshot
    snapshot = _snapshot_in_git(root, path, names)
    if snapshot:
        return path, snapshot
    new_path = missing_files.follow_renames(root, path)
    if new_path == path:
        return path, None
    return new_path, _snapshot_on_disk_or_in_git(root, new_path, names)


def _snapshot_on_disk_or_in_git(root: Path, path: str, names: Names) -> Snapshot | None:
    return _snapshot_on_disk(root, path, names) or _snapshot_in_git(root, path, names)


def _snapshot_on_disk(root: Path, path: str, names: Names) -> Snapshot | None:
    absolute = f"{root}/{path}"
    signature = files.file_signature(absolute)
    if not signature:
        return None
    return _snapshot_of_file(str(root), absolute, signature, names)


@caches.memoize(CACHED_FILES)
def _snapshot_of_file(root: str, path: str, signature: str, names: Names) -> Snapshot | None:
    try:
        file = _hash_file(root, path, signature)
        if not file:
            return None
        if file.hash == FOLDER.hash:
            return FOLDER
        if file.is_too_large or not names:
            return Snapshot(file.hash, names)
        content = files.read_limited(file.real_path, MAX_FILE_BYTES)
    except OSError:
        return None
    return Snapshot(file.hash, _names_in(content, names))


@caches.memoize(CACHED_FILES)
def _hash_file(root: str, path: str, signature: str) -> HashedFile | None:
    """Hash a file, unless it links out of the checkout. `signature` is only part of the cache's key.

    This is cached apart from snapshots, since many memories cite one file, each with names of its own.
    """
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root):
        return None
    if real.is_dir():
        return HashedFile(real, FOLDER.hash)
    size = real.stat().st_size
    if size > MAX_FILE_BYTES:
        return HashedFile(real, f"size:{size}", is_too_large=True)
    return HashedFile(real, _hash_content(files.read_limited(real, MAX_FILE_BYTES)))


def _snapshot_in_git(root: Path, path: str, names: Names) -> Snapshot | None:
    """Look at a file that Git has and the checkout leaves out, as a sparse one does."""
    omitted = missing_files.find_omitted(root, path)
    if not omitted:
        return None
    if omitted.is_folder:
        return FOLDER
    if not omitted.blob:
        return UNREADABLE
    return _snapshots_of_blobs(omitted.repository, (omitted.blob,), names).get(omitted.blob, UNREADABLE)


@caches.memoize(CACHED_FILES)
def _snapshots_of_blobs(repository: repos.Repository, blobs: tuple[str, ...], names: Names) -> dict[str, Snapshot]:
    """Return a snapshot of each blob that can be read, by its name. Git is asked about them all together."""
    try:
        found = {name: one for name, one in objects.find_objects(repository, blobs).items() if one.kind == "blob"}
        small = [name for name, blob in found.items() if blob.size <= MAX_FILE_BYTES]
        contents = objects.read_blobs(repository, small)
    except repos.GitError:  # a partial clone may not have them, and nothing is fetched
        return {}
    snapshots = {name: Snapshot(f"size:{blob.size}", names) for name, blob in found.items()}
    for name, content in zip(small, contents, strict=True):
        snapshots[name] = Snapshot(_hash_content(content), _names_in(content, names))
    return snapshots


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:HASH_CHARS]


def _names_in(content: bytes, names: Names) -> Names:
    return tuple(name for name in names if _has_whole_word(content, name.encode()))


def _has_whole_word(content: bytes, word: bytes) -> bool:
    start = content.find(word)
    while start >= 0:
        end = start + len(word)
        before = content[max(start - 1, 0) : start]
        after = content[end : end + 1]
        if not WORD_BYTE.search(before + after):
            return True
        start = content.find(word, start + 1)
    return False
