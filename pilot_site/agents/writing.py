"""Writing agents' configuration files, all or none."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from memories import files
from memories.errors import Refused

CANNOT_REPLACE = (errno.EBUSY, errno.EXDEV, errno.EACCES, errno.EPERM, errno.EROFS)


def is_writable(path: Path) -> bool:
    """The mode is looked at too, since root may write what its owner has made read-only."""
    real = path.resolve()
    nearest = next(one for one in (real, *real.parents) if one.exists())
    return os.access(nearest, os.W_OK) and bool(nearest.stat().st_mode & stat.S_IWUSR)


def write_all(texts: dict[Path, str | None], originals: dict[Path, str | None]) -> None:
    """None stands for no file."""
    attempted = []
    try:
        for path, text in texts.items():
            attempted.append(path)
            _write(path, text)
    except OSError as error:
        for path in attempted:
            with suppress(OSError):
                _write(path, originals[path])
        raise Refused(f"{attempted[-1]} cannot be written, so nothing was changed: {error.strerror}.") from error


def _write(path: Path, text: str | None) -> None:
    real = path.resolve()  # it may be a link into dotfiles
    if text is None:
        real.unlink(missing_ok=True)
    elif real.exists() and (real.stat().st_nlink > 1 or real.stat().st_uid != os.geteuid()):
        real.write_bytes(text.encode())  # a new file would part from its other name, or from its owner
    else:
        try:
            files.write_atomically(real, text.encode(), 0o600)
        except OSError as error:
            if error.errno not in CANNOT_REPLACE or not real.exists():
                raise
            real.write_bytes(text.encode())  # a file that is mounted by itself can only be written in place
