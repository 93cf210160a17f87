"""Whether the code that a memory describes is still there."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from memories.git import missing_files, repos
from memories.lib import caches, files
from memories.models import Memory

UNCHANGED = "unchanged"
CHANGED = "changed"
GONE = "gone"
STATES = (UNCHANGED, CHANGED, GONE)  # the worst last

MAX_FILE_BYTES = 2 << 20  # a larger file is compared by size
MAX_FILES = 20
MAX_NAMES = 20  # kept for each file
MAX_NAMES_SOUGHT = 3 * MAX_NAMES
HASH_CHARS = 12
CACHED_FILES = 4096
NO_ANCHOR: dict[str, Any] = {"hash": "", "names": []}
WORD_BYTE = re.compile(rb"\w")

NAME = re.compile(
    r"`(?:\w+\.)*([A-Za-z_]\w{2,80})[`(]"  # in backticks
    r"|\b(?=\w)(?!(?!class |def |func |fn |struct )[A-Z]?[a-z]++[ ,.])"  # most words are plain: pass them quickly
    r"(?:([A-Za-z_]\w{2,80})\("  # called
    r"|(?:class|def|func|fn|struct) ([A-Z_]\w{2,80})"
    r"|((?=\w{0,80}?(?:_|[a-z][A-Z]))\w{3,80}|[A-Z]{6,40})\b)"  # snake_case, camelCase, CONSTANT
)


class FileState(NamedTuple):
    path: str
    state: str
    moved_to: str = ""
    missing: tuple[str, ...] = ()


Names = tuple[str, ...]


class Snapshot(NamedTuple):
    """What a file is like now."""

    hash: str
    names: Names = ()  # those that were looked for, and are in it


class HashedFile(NamedTuple):
    real_path: Path
    hash: str
    is_too_large: bool = False


FOLDER = Snapshot("folder")
UNREADABLE = Snapshot("")  # the repository has the file, and this checkout cannot look into it


def anchor_files(memory: Memory, root: Path) -> dict[str, Any]:
    """Note the state of a memory's files, and which of the identifiers it names are in each."""
    return _anchor(memory, partial(_snapshot_on_disk, root))


def anchor_files_with_git(memory: Memory, root: Path) -> dict[str, Any]:
    """Also asks Git for the files outside a sparse checkout, which is too slow for a whole archive."""
    return _anchor(memory, partial(_snapshot_on_disk_or_in_git, root))


def anchor_files_in_commit(memory: Memory, repository: repos.Repository, commit: str) -> dict[str, Any]:
    def look_at(path: str, names: Names) -> Snapshot:
        return _read_blob(repository, f"{commit}:{path}", names)

    return _anchor(memory, look_at)


def _anchor(memory: Memory, look_at: Callable[[str, Names], Snapshot | None]) -> dict[str, Any]:
    paths = _cited_paths(memory)
    if not paths:
        return {}
    names = _identifiers(f"{memory.title}\n{memory.body}")
    anchors = {}
    for path in paths:
        look = look_at(path, names)
        if look and look != UNREADABLE:
            found = look.names[:MAX_NAMES]
            anchors[path] = {"hash": look.hash, "names": list(found)}
    return anchors


def _identifiers(text: str) -> Names:
    # Only one of a match's groups is filled.
    distinct = dict.fromkeys(map("".join, NAME.findall(text)))
    return tuple(distinct)[:MAX_NAMES_SOUGHT]


def worst_file_state(memory: Memory, root: Path | None) -> str | None:
    """The worst state among a memory's files."""
    states = [file.state for file in file_states(memory, root)]
    return max(states, key=STATES.index, default=None)


def file_states(memory: Memory, root: Path | None) -> list[FileState]:
    if root is None:
        return []
    anchors = _anchors_to_check(memory)
    sought: list[str] = []
    for noted in anchors.values():
        sought += noted["names"]
    names = tuple(dict.fromkeys(sought))

    followed = {path: _follow(root, path, names) for path in anchors}
    present: set[str] = set()  # a name that has moved to another of its files is still there
    for _, look in followed.values():
        if look:
            present.update(look.names)

    states = []
    for path, (place, look) in followed.items():
        if look == UNREADABLE:
            continue
        moved_to = ""
        if look and place != path:
            moved_to = place
        noted = anchors[path]
        if look and look.hash == noted["hash"]:
            states.append(FileState(path, UNCHANGED, moved_to))
            continue
        missing = tuple(name for name in noted["names"] if name not in present)
        if look and not missing:
            states.append(FileState(path, CHANGED, moved_to))
        else:
            states.append(FileState(path, GONE, moved_to, missing))
    return states


def _anchors_to_check(memory: Memory) -> dict[str, Any]:
    """A file that was already absent does not count against a memory whose other files were there."""
    paths = _cited_paths(memory)
    anchored = {path: memory.anchors[path] for path in paths if path in memory.anchors}
    return anchored or dict.fromkeys(paths, NO_ANCHOR)


def _follow(root: Path, path: str, names: Names) -> tuple[str, Snapshot | None]:
    """Where a file is by now, and what it is like there."""
    look = _snapshot_on_disk(root, path, names)
    if look or os.path.lexists(f"{root}/{path}"):
        return path, look
    look = _snapshot_in_git(root, path, names)
    if look:
        return path, look
    place = missing_files.follow_renames(root, path)
    if place == path:
        return path, None
    return place, _snapshot_on_disk_or_in_git(root, place, names)


def _cited_paths(memory: Memory) -> list[str]:
    """Its files in the repository. Pilot's own folder is left out: routine work opens no concept."""
    paths = []
    for path in memory.files:
        if files.is_safe_relative(path) and not path.startswith(("~", ".pilot/")):
            paths.append(path)
    return paths[:MAX_FILES]


def _snapshot_on_disk_or_in_git(root: Path, path: str, names: Names) -> Snapshot | None:
    return _snapshot_on_disk(root, path, names) or _snapshot_in_git(root, path, names)


def _snapshot_on_disk(root: Path, path: str, names: Names) -> Snapshot | None:
    full = f"{root}/{path}"
    stamp = files.file_signature(full)
    if not stamp:
        return None
    return _read(str(root), full, stamp, names)


@caches.memoize(CACHED_FILES)
def _read(root: str, path: str, stamp: str, names: Names) -> Snapshot | None:
    try:
        file = _file(root, path, stamp)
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
def _file(root: str, path: str, stamp: str) -> HashedFile | None:
    """Cached apart from `_read`, since many memories cite one file, each with names of its own."""
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root):
        return None
    if real.is_dir():
        return HashedFile(real, FOLDER.hash)
    size = real.stat().st_size
    if size > MAX_FILE_BYTES:
        return HashedFile(real, _size_as_hash(size), is_too_large=True)
    content = files.read_limited(real, MAX_FILE_BYTES)
    return HashedFile(real, _hash(content))


def _snapshot_in_git(root: Path, path: str, names: Names) -> Snapshot | None:
    """For a file that Git has and this checkout does not, as in a sparse one."""
    found = missing_files.find_omitted(root, path)
    if not found:
        return None
    if found.is_folder:
        return FOLDER
    if not found.blob:
        return UNREADABLE
    return _read_blob(found.repository, found.blob, names)


@caches.memoize(CACHED_FILES)
def _read_blob(repository: repos.Repository, blob: str, names: Names) -> Snapshot:
    """A partial clone may not have it, and nothing is fetched."""
    try:
        size = int(repository.run("cat-file", "-s", blob))
        if size > MAX_FILE_BYTES:
            return Snapshot(_size_as_hash(size), names)
        content = repository.run("cat-file", "blob", blob)
    except repos.GitError:
        return UNREADABLE
    return Snapshot(_hash(content), _names_in(content, names))


def _hash(content: bytes) -> str:
    with_plain_line_ends = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(with_plain_line_ends).hexdigest()[:HASH_CHARS]


def _size_as_hash(size: int) -> str:
    return f"size:{size}"


def _names_in(content: bytes, names: Names) -> Names:
    return tuple(name for name in names if _occurs(name.encode(), content))


def _occurs(name: bytes, content: bytes) -> bool:
    """As a whole word."""
    start = content.find(name)
    while start >= 0:
        end = start + len(name)
        before = content[max(start - 1, 0) : start]
        after = content[end : end + 1]
        if not WORD_BYTE.search(before + after):
            return True
        start = content.find(name, start + 1)
    return False
