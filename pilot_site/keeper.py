"""A thread of the server that puts its small files back when they are emptied, cut or deleted.

It is not a task, since the queue is one of those files.
"""

import logging
import os
import signal
import threading
from pathlib import Path

from django.conf import settings

from memories.lib import files, jobs
from memories.lib.errors import Conflict
from pilot_site import tasks
from pilot_site.claim import ServerLock
from pilot_site.storage import repair, task_queue

CHECK_SECONDS = 1.0
MISSING = -1  # as a size

logger = logging.getLogger(__name__)


class Watchdog(threading.Thread):
    def __init__(self, claim: ServerLock) -> None:
        super().__init__(name="keeper", daemon=True)
        self.claim = claim
        self.history_inode = files.inode_number(settings.HISTORY_FILE)
        self.queue_stamp = ""
        self.sizes = _sizes()

    def run(self) -> None:
        while not jobs.stopping.wait(CHECK_SECONDS):
            if not self.has_history():
                _stop_server("The history was deleted, emptied or replaced")
                return
            try:
                self.claim.renew()
                self._keep_queue()
                self._keep_other_files()
            except Conflict:
                _stop_server("The lock was deleted, and another server has started")
                return
            except Exception:  # a full disk, for one; the next look may fare better
                logger.exception("Could not mend the data folder")

    def has_history(self) -> bool:
        """Whatever was written to a deleted file would be lost without a word."""
        is_same_file = files.inode_number(settings.HISTORY_FILE) == self.history_inode
        return is_same_file and _size(settings.HISTORY_FILE) > 0

    def _keep_queue(self) -> None:
        stamp = files.file_signature(settings.QUEUE_FILE)
        if stamp and stamp == self.queue_stamp:
            return
        if not task_queue.is_queue_valid():
            logger.warning("The queue was damaged, and is made anew")
            task_queue.recreate_queue()
            tasks.fill_new_queue()
        self.queue_stamp = stamp

    def _keep_other_files(self) -> None:
        """One that has shrunk may be damaged. The sweep finds other damage within a minute."""
        before = self.sizes
        self.sizes = _sizes()
        if any(size < before[path] for path, size in self.sizes.items()):
            jobs.queue_task(tasks.repair_files)


def _sizes() -> dict[Path, int]:
    return {path: _size(path) for path in repair.paths()}


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return MISSING


def _stop_server(reason: str) -> None:
    logger.error("%s, so this server stops", reason)
    os.kill(os.getpid(), signal.SIGTERM)
