"""Whether the code that a memory describes is still there."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from memories import files, git, left_out
from memories.models import Memory

UNCHANGED, CHANGED, GONE = STATES = ("unchanged", "changed", "gone")
MAX_FILE_BYTES = 2 << 20  # a larger file is compared by size
MAX_FILES = 20
MAX_NAMES = 20
RENAME_COMMITS = 1000
RENAME_SECONDS = 5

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


class Look(NamedTuple):
    hash: str
    names: tuple[str, ...] = ()  # those that were looked for, and are in it


class File(NamedTuple):
    real_path: Path
    hash: str
    is_too_large: bool = False


FOLDER = Look("folder")
UNSEEN = Look("")  # the repository has the file, and this checkout cannot look into it


def anchor(memory: Memory, root: Path) -> dict[str, Any]:
    """Note the state of a memory's files, and which of the identifiers it names are in each."""
    return _anchor(memory, lambda path, names: _look(root, path, names))


def anchor_fully(memory: Memory, root: Path) -> dict[str, Any]:
    """Also asks Git for the files outside a sparse checkout, which is too slow for a whole archive."""
    return _anchor(memory, lambda path, names: _look(root, path, names) or _look_left_out(root, path, names))


def anchor_in_commit(memory: Memory, repository: git.Repository, commit: str) -> dict[str, Any]:
    return _anchor(memory, lambda path, names: _read_blob(repository, f"{commit}:{path}", names))


def _anchor(memory: Memory, look_at: Callable[[str, tuple[str, ...]], Look | None]) -> dict[str, Any]:
    if not (paths := _cited(memory)):
        return {}
    named = dict.fromkeys("".join(groups) for groups in NAME.findall(f"{memory.title}\n{memory.body}"))
    names = tuple(named)[: MAX_NAMES * 3]
    looks = {path: look_at(path, names) for path in paths}
    seen = {path: look for path, look in looks.items() if look and look != UNSEEN}
    return {path: {"hash": look.hash, "names": list(look.names[:MAX_NAMES])} for path, look in seen.items()}


def of(memory: Memory, root: Path | None) -> str | None:
    """The worst state among a memory's files."""
    return max((file.state for file in of_files(memory, root)), key=STATES.index, default=None)


def of_files(memory: Memory, root: Path | None) -> list[FileState]:
    if root is None:
        return []
    paths = _cited(memory)
    # A file that was already absent says nothing against a memory whose other files were there.
    paths = [path for path in paths if path in memory.anchors] or paths
    noted = {path: memory.anchors.get(path, {"hash": "", "names": []}) for path in paths}
    names = tuple(dict.fromkeys(name for then in noted.values() for name in then["names"]))
    places, looks = {}, {}
    for path in paths:
        places[path], looks[path] = _follow(root, path, names)
    present = {name for look in looks.values() if look for name in look.names}

    states = []
    for path, look in looks.items():
        if look == UNSEEN:
            continue
        missing = tuple(name for name in noted[path]["names"] if name not in present)
        if look and look.hash == noted[path]["hash"]:
            state, missing = UNCHANGED, ()
        else:
            state = GONE if missing or not look else CHANGED
        states.append(FileState(path, state, places[path] if look and places[path] != path else "", missing))
    return states


def _follow(root: Path, path: str, names: tuple[str, ...]) -> tuple[str, Look | None]:
    """Where a file is by now, and how it looks there."""
    look = _look(root, path, names)
    if look or os.path.lexists(f"{root}/{path}"):
        return path, look
    if look := _look_left_out(root, path, names):
        return path, look
    if (place := _moved_to(root, path)) == path:
        return path, None
    return place, _look(root, place, names) or _look_left_out(root, place, names)


def _cited(memory: Memory) -> list[str]:
    """Pilot's own folder is left out: routine work opens no concept."""
    return [path for path in memory.files if files.is_inside(path) and not path.startswith(("~", ".pilot/"))][
        :MAX_FILES
    ]


def _look(root: Path, path: str, names: tuple[str, ...]) -> Look | None:
    full = f"{root}/{path}"
    return _read(str(root), full, stamp, names) if (stamp := files.stamp(full)) else None


@lru_cache(maxsize=4096)
def _read(root: str, path: str, stamp: str, names: tuple[str, ...]) -> Look | None:
    try:
        if not (file := _file(root, path, stamp)):
            return None
        if file.hash == FOLDER.hash:
            return FOLDER
        if file.is_too_large or not names:
            return Look(file.hash, names)
        return Look(file.hash, _names_in(files.read_limited(file.real_path, MAX_FILE_BYTES), names))
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _file(root: str, path: str, stamp: str) -> File | None:
    """Many memories cite one file, each with names of its own."""
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root):
        return None
    if real.is_dir():
        return File(real, FOLDER.hash)
    if (size := real.stat().st_size) > MAX_FILE_BYTES:
        return File(real, f"size:{size}", is_too_large=True)
    return File(real, _hash(files.read_limited(real, MAX_FILE_BYTES)))


def _look_left_out(root: Path, path: str, names: tuple[str, ...]) -> Look | None:
    if not (found := left_out.find(root, path)):
        return None
    if found.is_folder:
        return FOLDER
    return _read_blob(found.repository, found.blob, names) if found.blob else UNSEEN


@lru_cache(maxsize=4096)
def _read_blob(repository: git.Repository, blob: str, names: tuple[str, ...]) -> Look:
    """A partial clone may not have it, and nothing is fetched."""
    try:
        if (size := int(repository.run("cat-file", "-s", blob))) > MAX_FILE_BYTES:
            return Look(f"size:{size}", names)
        content = repository.run("cat-file", "blob", blob)
        return Look(_hash(content), _names_in(content, names))
    except git.GitError:
        return UNSEEN


def _hash(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]


def _names_in(content: bytes, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if _occurs(name.encode(), content))


def _occurs(name: bytes, content: bytes) -> bool:
    position = content.find(name)
    while position >= 0:
        end = position + len(name)
        neighbours = content[max(position - 1, 0) : position] + content[end : end + 1]
        if not re.search(rb"\w", neighbours):
            return True
        position = content.find(name, position + 1)
    return False


def _moved_to(root: Path, path: str) -> str:
    if not (repository := git.at(root)):
        return path
    commit = repository.commit()
    staged = _staged_renames(repository, commit, files.stamp(repository.git_dir / "index"))
    renames = _committed_renames(repository, commit) | staged
    seen = set()
    while path not in seen and not os.path.lexists(f"{root}/{path}"):
        seen.add(path)
        path = _renamed(path, renames)
    return path


def _renamed(path: str, renames: dict[str, str]) -> str:
    """A folder goes where its files went."""
    if path in renames:
        return renames[path]
    inside = ((old.removeprefix(path), new) for old, new in renames.items() if old.startswith(f"{path}/"))
    return next((new.removesuffix(rest) for rest, new in inside if new.endswith(rest)), path)


@lru_cache(maxsize=32)
def _committed_renames(repository: git.Repository, commit: str) -> dict[str, str]:
    recent = repository.ask("rev-list", f"--max-count={RENAME_COMMITS}", "HEAD").encode() + b"\n"
    return _renames(repository, "diff-tree", "--stdin", "-r", "--no-commit-id", stdin=recent)


@lru_cache(maxsize=32)
def _staged_renames(repository: git.Repository, commit: str, index_stamp: str) -> dict[str, str]:
    return _renames(repository, "diff-index", "--cached", "HEAD")


def _renames(repository: git.Repository, *command: str, stdin: bytes = b"") -> dict[str, str]:
    options = ("-M", "--diff-filter=R", "--name-status", "-z")
    try:
        output = repository.run(*command, *options, stdin=stdin, timeout=RENAME_SECONDS)
    except git.GitError:
        return {}
    fields = output.decode(errors="replace").split("\0")
    return dict(reversed(list(zip(fields[1::3], fields[2::3], strict=False))))  # the latest rename wins
