"""Whether an agent's sessions can be captured and distilled, for `connect` and `doctor`."""

from collections.abc import Iterator
from pathlib import Path

from capture.models import Provider
from capture.providers import accounts, calls
from capture.providers.failures import AccountUnavailable, State
from capture.registry import Environment
from memories.git import repos
from memories.lib.errors import Refused
from pilot_site.agents.base import Integration, Obstacle


def capture_obstacles(agent: Integration, surroundings: Environment) -> Iterator[Obstacle]:
    folder = Path.cwd()
    repository = repos.repository_containing(folder)
    if repository:
        folder = repository.root
    try:
        yield from agent.hook_obstacles(surroundings, folder)
    except (Refused, AccountUnavailable) as error:
        yield Obstacle(str(error), "Mend that file.")


def synthesis_obstacle(agent: Integration, home: Path, environment: Environment) -> Obstacle | None:
    """Asks the CLI, which costs no tokens. `environment` is the user's own."""
    try:
        account = accounts.account_in_home(agent, home)
    except AccountUnavailable as error:
        return Obstacle(error.reason, "Mend that file.")
    readiness = calls.check_account(account)
    if readiness.state != State.READY:
        label = Provider.State(readiness.state).label
        return Obstacle(f"{label}.", readiness.reason)
    if readiness.needs_this_shell:
        return next(agent.provider_obstacles(environment), None)
    return None
