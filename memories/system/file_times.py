import ctypes
import os
import struct
from functools import cache
from pathlib import Path

# From statx(2). The structure is the same on every architecture: of it, the mask and the time of birth.
AT_FDCWD = -100
STATX_BTIME = 0x800
STATX = struct.Struct("=I76xqI164x")


def birth_time(path: Path) -> str:
    """Empty if the system does not say. On Linux, Python has no call for it."""
    libc = _libc()
    if not hasattr(libc, "statx"):
        return str(getattr(path.stat(), "st_birthtime", ""))
    answer = ctypes.create_string_buffer(STATX.size)
    has_failed = libc.statx(AT_FDCWD, os.fsencode(path), 0, STATX_BTIME, answer)
    mask, seconds, nanoseconds = STATX.unpack(answer)
    if has_failed or not mask & STATX_BTIME or not seconds:
        return ""
    return f"{seconds}.{nanoseconds}"


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
