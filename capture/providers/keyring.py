"""The environments that sessions and commands have lent. They hold credentials, so they live only in memory."""

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path

from capture.registry import Environment
from memories.git import repos
from memories.lib import caches

MAX_CREDENTIALS = 200
UNATTENDED = "PILOT_MEMORY_UNATTENDED"  # set for a server that a hook or a bridge started
NO_AGENT = ""  # in a loan from a command that the user ran by hand


@dataclass(frozen=True)
class Credentials:
    agent: str = NO_AGENT
    session: str = ""
    cwd: str = ""
    surroundings: Environment = field(default_factory=dict, repr=False, compare=False)

    def checkout_path(self) -> str:
        folder = Path(os.path.realpath(self.cwd))
        repository = repos.repository_containing(folder)
        if repository:
            return str(repository.root)
        return str(folder)


class _Keyring:
    """The latest loans, newest first."""

    def __init__(self) -> None:
        self._loans: list[Credentials] = []
        self._lock = threading.Lock()

    def add(self, loan: Credentials) -> None:
        with self._lock:
            if loan in self._loans:
                self._loans.remove(loan)
            self._loans.insert(0, loan)
            del self._loans[MAX_CREDENTIALS:]

    def of(self, agent: str) -> list[Credentials]:
        with self._lock:
            return [loan for loan in self._loans if loan.agent == agent]

    def clear(self) -> None:
        with self._lock:
            self._loans.clear()


_keyring = _Keyring()
caches.on_clear(_keyring.clear)


def add_credentials(loan: Credentials) -> None:
    """It replaces an earlier loan of the same session and folder."""
    _keyring.add(loan)


def session_credentials(agent: str) -> list[Credentials]:
    """Newest first."""
    return _keyring.of(agent)


def shell_environments() -> list[Environment]:
    """Newest first. What a server inherits from an agent belongs to one session, and is not among them."""
    environments = [loan.surroundings for loan in _keyring.of(NO_AGENT)]
    if not os.environ.get(UNATTENDED):
        environments.append(dict(os.environ))
    return environments
