"""When a file was created, which Python cannot ask on Linux."""

import ctypes
import os
import struct
from functools import cache
from pathlib import Path

# From statx(2). The structure is the same on every architecture. Only its mask and birth time are unpacked.
AT_FDCWD = -100
STATX_BTIME = 0x800
STATX = struct.Struct("=I76xqI164x")


def birth_time(path: Path) -> str:
    """Return the file's creation time as text to compare, or "" if the system does not record it."""
    libc = _libc()
    if not hasattr(libc, "statx"):
        return str(getattr(path.stat(), "st_birthtime", ""))
    buffer = ctypes.create_string_buffer(STATX.size)
    has_failed = libc.statx(AT_FDCWD, os.fsencode(path), 0, STATX_BTIME, buffer)
    mask, seconds, nanoseconds = STATX.unpack(buffer)
    if has_failed or not mask & STATX_BTIME or not seconds:
        return ""
    return f"{seconds}.{nanoseconds}"


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
