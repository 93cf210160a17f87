"""The environments that sessions and commands have lent. They hold credentials, so they live only in memory."""

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path

from capture.agents import Surroundings
from memories import git

MAX_LOANS = 200
UNATTENDED = "PILOT_MEMORY_UNATTENDED"  # set for a server that a hook or a bridge started


@dataclass(frozen=True)
class Loan:
    """One with no agent is from a command that the user ran by hand."""

    agent: str = ""
    session: str = ""
    cwd: str = ""
    surroundings: Surroundings = field(default_factory=dict, repr=False, compare=False)

    def checkout_path(self) -> str:
        folder = Path(os.path.realpath(self.cwd))
        repository = git.around(folder)
        return str(repository.root if repository else folder)


_loans: list[Loan] = []
_lock = threading.Lock()


def lend(loan: Loan) -> None:
    with _lock:
        others = [one for one in _loans if one != loan]
        _loans[:] = [loan, *others][:MAX_LOANS]


def from_sessions(agent: str) -> list[Loan]:
    """Newest first."""
    with _lock:
        return [loan for loan in _loans if loan.agent == agent]


def by_hand() -> list[Surroundings]:
    """Newest first. What a server inherits from an agent belongs to one session, and is not among them."""
    lent = [loan.surroundings for loan in from_sessions("")]
    return lent if os.environ.get(UNATTENDED) else [*lent, dict(os.environ)]
