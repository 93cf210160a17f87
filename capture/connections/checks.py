"""Whether an agent's sessions can be captured and distilled, for `connect` and `doctor`."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from capture.connections import config_files, launchers
from capture.connections.integration import INTEGRATIONS, Integration, Obstacle, missing_hook_events
from capture.models import Provider
from capture.providers import accounts, calls, installations
from capture.providers.failures import AccountUnavailable, State
from capture.registry import Environment
from memories.git import repos
from memories.lib.errors import Refused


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


AGENT_NAMES = INTEGRATIONS.keys()


def installed_agents() -> list[str]:
    return [name for name, agent in INTEGRATIONS.items() if is_agent_installed(agent)]


def is_agent_installed(agent: Integration) -> bool:
    """Its program can be found, or it has left transcripts."""
    if shutil.which(agent.name) or installations.find_program(agent):
        return True
    return any(agent.reader.history(agent.home(os.environ)))


def needs_connecting(agent: str) -> bool:
    """Not connected, or not with all of today's hooks, and not disconnected on purpose either."""
    if not installations.get_provider(agent).allowed:
        return False
    return not is_set_up(agent, os.environ) or _lacks_new_hooks(agent)


def _require_entries(agent: str, surroundings: Environment) -> None:
    """Raises Refused, with what is missing from the agent's configuration."""
    integration = INTEGRATIONS[agent]
    hooks, servers = map(config_files.read_config_file, integration.paths(surroundings))
    missing = [event for event in missing_hook_events(agent, hooks) if event in config_files.CAPTURE_EVENTS]
    if len(missing) == len(config_files.CAPTURE_EVENTS):
        raise Refused(f"{hooks.path} has no Pilot hooks.")
    if missing:
        raise Refused(f"{hooks.path} has no Pilot hook for {', '.join(missing)}.")
    bridges = launchers.bridges_in(integration.server_entry(servers))
    if str(launchers.launcher_path("mcp")) not in bridges:
        raise Refused(f"{servers.path} does not have Pilot's MCP server.")


def is_set_up(agent: str, surroundings: Environment) -> bool:
    try:
        _require_entries(agent, surroundings)
    except Refused:
        return False
    return True


def config_fault(agent: str, surroundings: Environment | None = None) -> str:
    """What is missing from an agent's configuration; nothing if it is connected."""
    if surroundings is None:
        surroundings = os.environ
    try:
        _require_entries(agent, surroundings)
    except Refused as refusal:
        return str(refusal)
    return ""


def is_connected(agent: str) -> bool:
    """In any of its homes, whichever this process's environment names."""
    known = installations.known_homes(INTEGRATIONS[agent])
    return any(is_set_up(agent, noted) for noted in known.values())


def _lacks_new_hooks(agent: str) -> bool:
    """An earlier Pilot connected it, and hooks have been added since."""
    integration = INTEGRATIONS[agent]
    for noted in installations.known_homes(integration).values():
        hooks_path, _ = integration.paths(noted)
        try:
            missing = set(missing_hook_events(agent, config_files.read_config_file(hooks_path)))
        except Refused:
            continue
        if missing and missing.isdisjoint(config_files.CAPTURE_EVENTS):
            return True
    return False


def upgrade_notice(agent: str) -> str:
    if not _lacks_new_hooks(agent):
        return ""
    title = INTEGRATIONS[agent].title
    return f"{title} lacks the new hooks, for hints at known errors. `pilot-memory connect {agent}` adds them."
