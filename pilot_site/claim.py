"""A server's hold on the data folder: the lock that makes it the only one, and the address by which it is found."""

import json
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout

from memories.lib import files
from memories.lib.errors import Conflict
from pilot_site import running
from pilot_site.running import ServerAddress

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
        found = running.server_address()
        if not found:
            return False
        return found["url"] == address["url"] and found["token"] == address["token"]
