"""A thread of the server that puts its small files back when they are emptied, cut or deleted.

It is not a task, since the queue is one of those files.
"""

import json
import logging
import os
import signal
import threading
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout

from memories.lib import files, jobs
from memories.lib.errors import Conflict
from pilot_site import tasks
from pilot_site.server import control
from pilot_site.server.control import ServerAddress
from pilot_site.storage import repair, task_queue

# JOINED: A server's hold on the data folder: the lock that makes it the only one, and the address by which it is
# JOINED: found.

LOCK_SECONDS = 0.2  # clients test the lock by taking it for an instant
ALREADY_RUNNING = "Pilot is running already. `pilot-memory open` opens it, and `pilot-memory stop` stops it."


class ServerLock:
    """Raises Conflict if another server has the folder."""

    def __init__(self) -> None:
        self.lock_file: Path = settings.DATA_DIR / "server.lock"
        self.address_file: Path = settings.DATA_DIR / "server.json"
        self.address: ServerAddress | None = None
        self._take_lock()
        self.address_file.unlink(missing_ok=True)  # a crashed server's

    def publish(self, address: ServerAddress) -> None:
        self.address = address
        files.write_atomically(self.address_file, json.dumps(address).encode(), 0o600)

    def renew(self) -> None:
        """Put back whichever file was deleted or damaged. Raises Conflict if another server was quicker."""
        if not self.is_held():
            self.lock.release()
            self._take_lock()
        if self.address and not self._is_published(self.address):
            self.publish(self.address)

    def is_held(self) -> bool:
        """A lock on a file that has been deleted keeps nobody out."""
        return self.lock.is_locked and files.inode_number(self.lock_file) == self.inode

    def withdraw(self) -> None:
        self.address = None
        if self.is_held():
            self.address_file.unlink(missing_ok=True)

    def release(self) -> None:
        self.lock.release()

    def _take_lock(self) -> None:
        self.lock = FileLock(self.lock_file, thread_local=False)
        try:
            self.lock.acquire(timeout=LOCK_SECONDS, poll_interval=0.01)
        except Timeout:
            raise Conflict(ALREADY_RUNNING) from None
        self.inode = files.inode_number(self.lock_file)

    def _is_published(self, address: ServerAddress) -> bool:
        found = control.server_address()
        if not found:
            return False
        return found["url"] == address["url"] and found["token"] == address["token"]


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
