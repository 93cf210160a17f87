"""Each agent's home folders that are connected, and what the environment was when they were."""

import os
from pathlib import Path

from capture.models import Provider
from capture.providers import keyring
from capture.providers.interface import CLIS
from capture.registry import FOLDER_ENVIRONMENT, WITHHELD, Agent, Environment

KEYS_UNKNOWN = "keys unknown"  # release 0.1 noted a gateway, but not whether it has a key

NotedEnvironment = dict[str, str]
Homes = dict[str, NotedEnvironment | None]  # by path; None for a home that the user has disconnected


def connect_home(agent: Agent) -> None:
    """The home that this environment names."""
    provider = Provider.of(agent.name)
    noted = _note_user_environment(agent, os.environ)
    noted["PATH"] = os.environ.get("PATH", "")
    homes = recorded_homes(agent, provider)
    homes[str(agent.home(os.environ))] = noted
    Provider(name=agent.name, environment=noted, homes=homes).save()


def disconnect_home(agent: Agent) -> None:
    """The home that this environment names. With the last one, nothing goes to the agent any more."""
    provider = Provider.of(agent.name)
    homes = recorded_homes(agent, provider)
    homes[str(agent.home(os.environ))] = None
    provider.homes = homes
    provider.allowed = any(noted is not None for noted in homes.values())
    if not provider.allowed:
        provider.environment = {}
    provider.save()


def disallow_agent(agent: Agent) -> None:
    Provider(name=agent.name, allowed=False).save()


def connected_homes(agent: Agent) -> dict[Path, NotedEnvironment]:
    provider = Provider.of(agent.name)
    homes = {}
    for home, noted in recorded_homes(agent, provider).items():
        if noted is not None:
            homes[Path(home)] = noted
    return homes


def known_homes(agent: Agent) -> dict[Path, NotedEnvironment]:
    """Those that are connected or, before the first `connect_home`, the one that the user's own shell names."""
    homes = connected_homes(agent)
    if homes:
        return homes
    shell: Environment = next(iter(keyring.shell_environments()), {})
    return {agent.home(shell): _note_user_environment(agent, shell)}


def is_home_allowed(agent: Agent, home: Path) -> bool:
    provider = Provider.of(agent.name)
    folder = str(home)
    is_disconnected = folder in provider.homes and provider.homes[folder] is None
    return provider.allowed and not is_disconnected


def default_home(agent: Agent) -> Path | None:
    """The standard folder or, for someone who has moved it, the only one that they have."""
    homes = known_homes(agent)
    standard = agent.standard_home()
    if standard in homes:
        return standard
    ever_recorded = Provider.of(agent.name).homes
    every_home = {*map(str, homes), *ever_recorded}
    if len(every_home) > 1:
        return None
    is_standard_in_use = any(agent.reader.history(standard))
    if is_standard_in_use:
        return None
    [only] = homes
    return only


def _note_user_environment(agent: Agent, environment: Environment) -> NotedEnvironment:
    """Without what a project has set: an agent may run a command in one that has its own gateway."""
    of_project = [FOLDER_ENVIRONMENT]
    if agent.name in CLIS:
        of_project += CLIS[agent.name].project_variables(agent.home(environment), environment)
    own = {name: value for name, value in environment.items() if name not in of_project}
    return agent.note(own)


def recorded_homes(agent: Agent, provider: Provider) -> Homes:
    if provider.homes or not provider.environment:
        return dict(provider.homes)
    # Release 0.1 recorded one environment, with None for each value that it withheld.
    noted = {KEYS_UNKNOWN: "yes"}
    for name, value in provider.environment.items():
        if value is None:
            value = WITHHELD
        noted[name] = value
    return {str(agent.home(noted)): noted}
