"""Whether an agent is installed and connected, and what keeps its sessions from being captured or distilled."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from capture.connections import config_files, launchers
from capture.connections.config_files import CAPTURE_EVENTS
from capture.connections.integration import INTEGRATIONS, Integration, Obstacle
from capture.models import Provider
from capture.providers import accounts, calls, installations
from capture.providers.failures import AccountUnavailable, State
from capture.registry import Environment
from memories.git import repos
from memories.lib.errors import Refused

AGENT_NAMES = INTEGRATIONS.keys()


def installed_agents() -> list[str]:
    return [name for name, agent in INTEGRATIONS.items() if is_agent_installed(agent)]


def is_agent_installed(agent: Integration) -> bool:
    """Return whether the agent's program can be found, or it has left transcripts."""
    if shutil.which(agent.name) or installations.find_program(agent):
        return True
    return any(agent.reader.find_transcripts(agent.home(os.environ)))


def is_connected(name: str) -> bool:
    """Return whether an agent is connected in any of its homes, whichever one this process's environment names."""
    homes = installations.known_homes(INTEGRATIONS[name])
    return any(not config_fault(name, noted) for noted in homes.values())


def needs_connecting(name: str) -> bool:
    """Return whether an agent lacks any of Pilot's entries, unless the user disconnected it on purpose."""
    if not Provider.named(name).allowed:
        return False
    return bool(config_fault(name) or upgrade_notice(name))


def config_fault(name: str, environment: Environment = os.environ) -> str:
    """Return what capture needs and an agent's configuration lacks, or "" if it is connected."""
    agent = INTEGRATIONS[name]
    try:
        hooks, servers = map(config_files.read_config_file, agent.config_paths(environment))
    except Refused as refusal:
        return str(refusal)
    missing = [event for event, _ in agent.missing_triggers(hooks) if event in CAPTURE_EVENTS]
    if len(missing) == len(CAPTURE_EVENTS):
        return f"{hooks.path} has no Pilot hooks."
    if missing:
        return f"{hooks.path} has no Pilot hook for {', '.join(missing)}."
    if str(launchers.launcher_path("mcp")) not in launchers.bridges_in(agent.server_entry(servers)):
        return f"{servers.path} does not have Pilot's MCP server."
    return ""


def upgrade_notice(name: str) -> str:
    """Return a notice if an earlier release connected the agent, and so left out what was added since."""
    agent = INTEGRATIONS[name]
    for noted in installations.known_homes(agent).values():
        hooks_path, servers_path = agent.config_paths(noted)
        try:
            missing = {event for event, _ in agent.missing_triggers(config_files.read_config_file(hooks_path))}
            if not missing.isdisjoint(CAPTURE_EVENTS):
                continue
            if missing or agent.is_server_outdated(servers_path):
                return f"{agent.title} lacks new hooks or settings, for hints. `pilot-memory connect {name}` adds them."
        except Refused:
            continue
    return ""


def capture_obstacles(agent: Integration, environment: Environment) -> Iterator[Obstacle]:
    """Yield each reason why the agent's installed hooks would not run in the current checkout."""
    folder = Path.cwd()
    repository = repos.repository_containing(folder)
    if repository:
        folder = repository.root
    try:
        yield from agent.hook_obstacles(environment, folder)
    except (Refused, AccountUnavailable) as error:
        yield Obstacle(str(error), "Mend that file.")


def synthesis_obstacle(agent: Integration, home: Path, environment: Environment) -> Obstacle | None:
    """Return why the agent cannot distil in this home, by asking its CLI. `environment` is the user's own."""
    try:
        account = accounts.account_in_home(agent, home)
    except AccountUnavailable as error:
        return Obstacle(error.reason, "Mend that file.")
    result = calls.check_account(account)
    if result.state != State.READY:
        label = State(result.state).label
        return Obstacle(f"{label}.", result.reason)
    if result.needs_this_shell:
        return next(agent.provider_obstacles(environment), None)
    return None
