"""Careful file access, for folders whose contents are other people's."""

import errno
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal

import webencodings
from django.conf import settings

from memories.lib.errors import Refused

# JOINED: The one place where a file's bytes become text.

DecodingErrors = Literal["strict", "replace", "surrogateescape"]


def decode_text(content: bytes, errors: DecodingErrors = "strict") -> str:
    """UTF-8, unless a byte order mark says UTF-16, as PowerShell's `>` does. The mark is not part of the text."""
    text, _ = webencodings.decode(content, webencodings.UTF8, errors)
    return text


def encode_like(text: str, like: bytes, errors: DecodingErrors = "strict") -> bytes:
    """An edited file's new content, with the encoding and byte order mark that it had before."""
    old_text, encoding = webencodings.decode(like, webencodings.UTF8, errors)
    mark = like.removesuffix(webencodings.encode(old_text, encoding, errors))
    return mark + webencodings.encode(text, encoding, errors)


SURROGATE = re.compile("[\ud800-\udfff]")


def is_safe_relative(path: str) -> bool:
    """Whether a relative path stays below where it starts."""
    if not path or path.startswith("/") or "\0" in path:
        return False
    return ".." not in path.split("/")


def safe_join(root: Path, relative: str) -> Path:
    """The path under root, refused if it leads outside or through a symbolic link."""
    if not is_safe_relative(relative):
        raise Refused(f"The path {relative!r} leads outside {root}.")
    path = root
    for part in PurePosixPath(relative).parts:
        path = path / part
        if path.is_symlink():
            raise Refused(f"{path} is a symbolic link, which Pilot does not follow.")
    return path


def read_limited(path: Path, limit: int) -> bytes:
    """A regular file's bytes. Raises OSError for a link, a pipe or a file past the limit."""
    with open(path, "rb", opener=_open_without_following) as file:
        info = os.fstat(file.fileno())
        if not stat.S_ISREG(info.st_mode):
            raise OSError(errno.EINVAL, "not a regular file")
        if info.st_size > limit:
            raise OSError(errno.EFBIG, f"larger than the limit of {limit:,} bytes")
        return file.read(info.st_size)


def _open_without_following(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)  # a pipe would block


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    """A file that exists keeps its permissions."""
    if path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
    with atomic_writer(path, mode) as file:
        file.write(data)


def write_if_changed(path: Path, data: bytes) -> None:
    """For the small files that Pilot keeps for its hooks."""
    if not path.exists() or path.read_bytes() != data:
        write_atomically(path, data, 0o600)


@contextmanager
def atomic_writer(path: Path, mode: int) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` whole or not at all."""
    if path.exists() and not path.is_file():
        raise Refused(f"{path} is not a regular file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".pilot-", suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.chmod(draft, mode)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def stat_signature(info: os.stat_result) -> str:
    return f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}"


def file_signature(path: Path | str) -> str:
    """Changes when the file does; empty when there is none."""
    try:
        return stat_signature(os.stat(path))
    except OSError:
        return ""


def inode_number(path: Path) -> int | None:
    """Tells whether a path still names the file that was opened."""
    try:
        return path.stat().st_ino
    except OSError:
        return None


def walk_files(root: Path | str, suffix: str = "", prefix: str = "") -> Iterator[tuple[str, str]]:
    """The relative path and signature of each regular file below root, without links and hidden names."""
    folders = [(str(root), prefix)]
    while folders:
        folder, prefix = folders.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            name = entry.name
            if name.startswith(".") or not is_utf8_name(name):
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append((entry.path, f"{prefix}{name}/"))
            elif name.endswith(suffix) and entry.is_file(follow_symlinks=False):
                try:
                    yield prefix + name, stat_signature(entry.stat(follow_symlinks=False))
                except OSError:
                    continue


def is_utf8_name(name: str) -> bool:
    """False for a file name whose bytes are not UTF-8, which the database cannot hold."""
    return name.isascii() or not SURROGATE.search(name)


def modified_at(path: Path) -> float:
    """0 for a file that is not there."""
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


FULL_DISK_BYTES = 1 << 20  # with less than this free, it counts as full


def is_disk_full() -> bool:
    return shutil.disk_usage(settings.DATA_DIR).free < FULL_DISK_BYTES


def full_disk_message() -> str:
    return f"The disk that holds {settings.DATA_DIR} is full. Free some space."
