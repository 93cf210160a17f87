"""Writing agents' configuration files, all or none."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from memories.lib import files
from memories.lib.errors import Refused

CANNOT_REPLACE = (errno.EBUSY, errno.EXDEV, errno.EACCES, errno.EPERM, errno.EROFS)

Contents = dict[Path, bytes | None]  # None stands for no file


def is_writable(path: Path) -> bool:
    """The mode is looked at too, since root may write what its owner has made read-only."""
    nearest = path.resolve()
    while not nearest.exists():
        nearest = nearest.parent
    owner_may_write = bool(nearest.stat().st_mode & stat.S_IWUSR)
    return owner_may_write and os.access(nearest, os.W_OK)


def write_all_or_none(contents: Contents, originals: Contents) -> None:
    attempted = []
    try:
        for path, content in contents.items():
            attempted.append(path)
            _write_file(path, content)
    except OSError as error:
        for path in attempted:
            with suppress(OSError):
                _write_file(path, originals[path])
        raise Refused(f"{attempted[-1]} cannot be written, so nothing was changed: {error.strerror}.") from error


def _write_file(path: Path, content: bytes | None) -> None:
    real = path.resolve()  # it may be a link into dotfiles
    if content is None:
        real.unlink(missing_ok=True)
        return
    if _must_keep_inode(real):
        real.write_bytes(content)
        return
    try:
        files.write_atomically(real, content, 0o600)
    except OSError as error:
        if error.errno not in CANNOT_REPLACE or not real.exists():
            raise
        real.write_bytes(content)  # a file that is mounted by itself can only be written in place


def _must_keep_inode(path: Path) -> bool:
    """Replacing the file would break its hard links, or change its owner."""
    if not path.exists():
        return False
    info = path.stat()
    return info.st_nlink > 1 or info.st_uid != os.geteuid()
