"""The line that tells the user that Pilot has needed them for a day. It must arrive even if no server can start.

The server keeps a file for as long as there is a fault. Its time is when the fault began, and its text says what it is.
"""

import os
import time

FILE = "needs-you"
DAY_SECONDS = 24 * 3600
MAX_BYTES = 1000
FULL_DISK = "The disk is full."  # an empty file fits on it, and text does not
NOTHING_CAPTURED = "It has captured nothing for over a day."
NOTICE = "Pilot needs you. {} Run `pilot-memory doctor`."


def fault_notice(data_dir: str, session: str) -> str:
    fault = _lasting_fault(data_dir)
    if not fault and _has_stale_notes(data_dir, session):
        fault = NOTHING_CAPTURED
    return NOTICE.format(fault) if fault else ""


def _lasting_fault(data_dir: str) -> str:
    path = os.path.join(data_dir, FILE)
    try:
        if time.time() - os.stat(path).st_mtime < DAY_SECONDS:
            return ""
        with open(path, "rb") as file:
            return file.read(MAX_BYTES).decode(errors="replace") or FULL_DISK
    except OSError:
        return ""


def _has_stale_notes(data_dir: str, session: str) -> bool:
    """Return whether other sessions have left notes a day apart, and no server has taken them.

    One old note proves nothing, since the machine may have been off.
    """
    try:
        with os.scandir(os.path.join(data_dir, "spool")) as notes:
            times = [note.stat().st_mtime for note in notes if note.name.endswith(".json") and session not in note.name]
    except OSError:
        return False
    return bool(times) and max(times) - min(times) >= DAY_SECONDS
