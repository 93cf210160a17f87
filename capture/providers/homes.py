"""Each agent's home folders that are connected, and what the environment was when they were."""

import os
from pathlib import Path

from capture.agents import FOLDER_ENVIRONMENT, WITHHELD, Agent, Surroundings
from capture.models import Provider
from capture.providers import keyring

KEYS_UNKNOWN = "keys unknown"  # release 0.1 noted a gateway, but not whether it has a key


def connect(agent: Agent) -> None:
    provider = Provider.of(agent.name)
    noted = _note(agent, os.environ) | {"PATH": os.environ.get("PATH", "")}
    homes = _recorded(agent, provider) | {str(agent.home(os.environ)): noted}
    Provider(name=agent.name, environment=noted, homes=homes).save()


def disconnect(agent: Agent) -> None:
    """The home that this environment names. With the last one, nothing goes to the agent any more."""
    provider = Provider.of(agent.name)
    provider.homes = _recorded(agent, provider) | {str(agent.home(os.environ)): None}
    provider.allowed = any(noted is not None for noted in provider.homes.values())
    if not provider.allowed:
        provider.environment = {}
    provider.save()


def leave_out(agent: Agent) -> None:
    Provider(name=agent.name, allowed=False).save()


def connected(agent: Agent) -> dict[Path, dict[str, str]]:
    recorded = _recorded(agent, Provider.of(agent.name))
    return {Path(home): noted for home, noted in recorded.items() if noted is not None}


def known(agent: Agent) -> dict[Path, dict[str, str]]:
    """Those that are connected or, before the first `connect`, the one that the user's own shell names."""
    if homes := connected(agent):
        return homes
    environment = next(iter(keyring.by_hand()), {})
    return {agent.home(environment): _note(agent, environment)}


def is_allowed(agent: Agent, home: Path) -> bool:
    provider = Provider.of(agent.name)
    return provider.allowed and provider.homes.get(str(home), {}) is not None


def default(agent: Agent) -> Path | None:
    """The standard folder or, for someone who has moved it, the only one that they have."""
    homes, standard = known(agent), agent.standard_home()
    if standard in homes:
        return standard
    has_others = len({*map(str, homes), *Provider.of(agent.name).homes}) > 1
    is_standard_in_use = any(agent.reader.history(standard))
    return None if has_others or is_standard_in_use else next(iter(homes))


def _note(agent: Agent, environment: Surroundings) -> dict[str, str]:
    """Without what a project has set: an agent may run a command in one that has its own gateway."""
    of_project = agent.provider.project_variables(agent.home(environment), environment) if agent.provider else ()
    own = {name: value for name, value in environment.items() if name not in (*of_project, FOLDER_ENVIRONMENT)}
    return agent.note(own)


def _recorded(agent: Agent, provider: Provider) -> dict[str, dict[str, str] | None]:
    if provider.homes or not provider.environment:
        return dict(provider.homes)
    noted = {name: WITHHELD if value is None else value for name, value in provider.environment.items()}
    return {str(agent.home(noted)): noted | {KEYS_UNKNOWN: "yes"}}
