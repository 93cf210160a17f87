"""The environments that sessions and commands have sent to the server. They hold credentials, so none is stored."""

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path

from capture.registry import Environment
from memories.git import repos
from memories.lib import caches

MAX_CREDENTIALS = 200
UNATTENDED = "PILOT_MEMORY_UNATTENDED"  # set for a server that a hook or a bridge started
NO_AGENT = ""  # the sender was a command that the user ran by hand


@dataclass(frozen=True)
class Credentials:
    """The whole environment of one session or command. Two are equal if they have the same sender and folder."""

    agent: str = NO_AGENT
    session: str = ""
    cwd: str = ""
    environment: Environment = field(default_factory=dict, repr=False, compare=False)

    def checkout_path(self) -> str:
        folder = Path(os.path.realpath(self.cwd))
        repository = repos.repository_containing(folder)
        return str(repository.root if repository else folder)


_newest_first: list[Credentials] = []
_lock = threading.Lock()


def add_credentials(credentials: Credentials) -> None:
    """Remember an environment, in place of any earlier one from the same session and folder."""
    with _lock:
        if credentials in _newest_first:
            _newest_first.remove(credentials)
        _newest_first.insert(0, credentials)
        del _newest_first[MAX_CREDENTIALS:]


def session_credentials(agent: str) -> list[Credentials]:
    """Return what this agent's sessions have sent, newest first."""
    with _lock:
        return [credentials for credentials in _newest_first if credentials.agent == agent]


def shell_environments() -> list[Environment]:
    """Return the environments of commands that the user ran by hand, newest first.

    This process's own is the last, unless an agent started it: what it inherited then belongs to one session.
    """
    environments = [credentials.environment for credentials in session_credentials(NO_AGENT)]
    if not os.environ.get(UNATTENDED):
        environments.append(dict(os.environ))
    return environments


def _clear() -> None:
    with _lock:
        _newest_first.clear()


caches.on_clear(_clear)
