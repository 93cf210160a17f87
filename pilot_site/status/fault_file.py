"""Keeping the file from which hooks tell the user of a lasting fault. `capture.client.faults` reads it."""

import os
import time
from contextlib import suppress

from capture import hook_files
from capture.client import faults
from memories.lib import files
from memories.text.strings import one_line
from pilot_site.status import health

MAX_CHARS = 240


def note_faults(**signal: object) -> None:
    """Write the first fault, dated to when Pilot began to need the user. With no fault, delete the file."""
    path = hook_files.hook_file_path(faults.FILE)
    present = [files.full_disk_message()] if files.is_disk_full() else health.assess_health().faults
    if not present:
        path.unlink(missing_ok=True)
        return
    began_at = files.modified_at(path) or time.time()
    with suppress(OSError):
        path.touch(0o600)  # an empty file fits on a full disk
        path.write_text(one_line(present[0], MAX_CHARS), encoding="utf-8")
    os.utime(path, (began_at, began_at))
