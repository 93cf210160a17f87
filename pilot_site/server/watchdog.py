"""The server's hold on its data folder, and the thread that checks each second that it still has one, and a use.

The watchdog is a thread and not a task, since the queue is among the files that it puts back. The sweep repairs the
other small files, within a minute.
"""

import json
import logging
import signal
import threading
from itertools import count
from pathlib import Path

from django.conf import settings
from django.dispatch import Signal
from filelock import FileLock, Timeout

from capture.client import server
from memories.lib import files, jobs
from memories.lib.errors import Conflict
from memories.system import processes
from pilot_site import tasks
from pilot_site.server import control, idle
from pilot_site.server.control import ServerAddress
from pilot_site.storage import task_queue

CHECK_SECONDS = 1.0
CHECKS_IN_A_MINUTE = 60
GRACE_SECONDS = 2.0  # for the request of a client that read the address just before it was withdrawn
LOCK_SECONDS = 0.2  # clients test the lock by taking it for an instant
ALREADY_RUNNING = "Pilot is running already. `pilot-memory open` opens it, and `pilot-memory stop` stops it."

logger = logging.getLogger(__name__)
minute_passed = Signal()  # for work that must go on when a full disk has stopped the queue; first sent at the start


class ServerLock:
    """The lock that makes a server the only one, and the address file by which clients find it.

    Creating one takes the lock, or raises Conflict if another server has it.
    """

    def __init__(self) -> None:
        self.lock_file: Path = settings.DATA_DIR / "server.lock"
        self.address_file: Path = settings.DATA_DIR / "server.json"
        self.address: ServerAddress | None = None
        self._take_lock()
        self.address_file.unlink(missing_ok=True)  # a crashed server may have left one

    def publish(self, address: ServerAddress) -> None:
        self.address = address
        files.write_atomically(self.address_file, json.dumps(address).encode(), 0o600)

    def renew(self) -> None:
        """Put back whichever file was deleted or damaged. Raise Conflict if another server took the lock first."""
        if not self._is_held():
            self.lock.release()
            self._take_lock()
        if not self.address:
            return
        on_disk = control.server_address()
        if not on_disk or on_disk["url"] != self.address["url"] or on_disk["token"] != self.address["token"]:
            self.publish(self.address)

    def unpublish(self) -> None:
        self.address = None
        if self._is_held():  # otherwise the file is another server's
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

    def _is_held(self) -> bool:
        # A lock on a file that has been deleted keeps nobody out.
        return self.lock.is_locked and files.inode_number(self.lock_file) == self.inode


class Watchdog(threading.Thread):
    """Restores the lock, the address and the queue, and stops a server that is idle or has lost its history or lock."""

    def __init__(self, lock: ServerLock) -> None:
        super().__init__(name="watchdog", daemon=True)
        self.lock = lock
        self.history_inode = files.inode_number(settings.HISTORY_FILE)
        self.queue_signature = ""
        self.is_leaving = False

    def run(self) -> None:
        for checks in count():
            if jobs.stopping.wait(CHECK_SECONDS):
                return
            if checks % CHECKS_IN_A_MINUTE == 0 and self.has_history():
                minute_passed.send_robust(Watchdog)
            if not self.has_history():
                _stop_server("The history was deleted, emptied or replaced")
                return
            try:
                self.lock.renew()
                self.repair_queue()
                if idle.may_leave() and self.leave():
                    return
            except Conflict:
                _stop_server("The lock was deleted, and another server has started")
                return
            except Exception:  # such as a full disk, which may have room by the next check
                logger.exception("Could not check the data folder")

    def leave(self) -> bool:
        """Write what is due and stop the server, unless a request comes meanwhile. Return whether it stops.

        The address goes first, so that no request is cut off. A client that finds none waits for the next server.
        """
        try:
            tasks.write_before_leaving()
        except Exception:  # such as a full disk; the next server tries again
            logger.exception("Could not write all that was due")
        address = self.lock.address
        (settings.DATA_DIR / server.WANTED_FILE).unlink(missing_ok=True)
        self.lock.unpublish()
        if jobs.stopping.wait(GRACE_SECONDS):
            return True
        if address and not idle.is_quiet():
            self.lock.publish(address)
            return False
        logger.info("Pilot is idle, and leaves until it is needed")
        self.is_leaving = True
        processes.signal_self(signal.SIGTERM)
        return True

    def has_history(self) -> bool:
        """Return whether the history is still the file that the server opened. Writes to a deleted one are lost."""
        try:
            info = settings.HISTORY_FILE.stat()
        except OSError:
            return False
        return bool(info.st_ino == self.history_inode and info.st_size > 0)

    def repair_queue(self) -> None:
        """Replace and refill a queue that is missing or damaged. It is checked only when its file has changed."""
        signature = files.file_signature(settings.QUEUE_FILE)
        if signature and signature == self.queue_signature:
            return
        if not task_queue.is_queue_valid():
            logger.warning("The queue was damaged, and is made anew")
            task_queue.recreate_queue()
            tasks.fill_new_queue()
        self.queue_signature = signature


def _stop_server(reason: str) -> None:
    logger.error("%s, so this server stops", reason)
    processes.signal_self(signal.SIGTERM)
