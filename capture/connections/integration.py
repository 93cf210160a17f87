"""What `connect` and `doctor` need to know of an agent. The defaults suit one whose files are JSON."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capture import registry
from capture.client.agent_environment import AccountVariables
from capture.connections import config_files, launchers
from capture.connections.config_files import CAPTURE_EVENTS, ConfigFile
from capture.providers import interface
from capture.providers.interface import ProviderCli
from capture.registry import FOLDER_ENVIRONMENT, PROGRAM, Agent, Environment
from capture.transcripts.notes import NoteReader, StoredSession
from memories.importers.observations import SourceDatabase

SERVER_NAME = "pilot"
ASK_ADMINISTRATOR = (
    "Ask your administrator to allow Pilot's hooks. Until then, `pilot-memory import_transcripts` works."
)


@dataclass(frozen=True)
class Obstacle:
    """Something in the agent's own set-up that keeps Pilot from working."""

    finding: str
    remedy: str
    is_fatal: bool = True


def hooks_off_obstacle(path: Path, remedy: str) -> Obstacle:
    return Obstacle(f"{path} turns all hooks off, so nothing is captured.", remedy)


def managed_hooks_obstacle(path: Path) -> Obstacle:
    return Obstacle(f"{path} allows only managed hooks, so nothing is captured.", ASK_ADMINISTRATOR)


def lists_pilot_hook(managed: dict[str, Any]) -> bool:
    return "pilot-hook" in str(managed.get("hooks"))


def as_server_entry(value: object) -> dict[str, Any] | None:
    if value is None or isinstance(value, dict):
        return value
    return {}


class Integration(Agent):
    provider: ProviderCli | None = None  # if it can also distil
    shell_events: tuple[str, ...] = ()  # the hooks that follow a shell command
    session_variable = ""  # that names the session to an MCP server
    notes: type[NoteReader] | None = None  # if it keeps a memory of its own

    @abstractmethod
    def paths(self, surroundings: Environment) -> tuple[Path, Path]:
        """Where the hooks go, and where the MCP server does. It may be one file."""

    def server_entry(self, servers: ConfigFile) -> dict[str, Any] | None:
        """None if there is none, and empty if what is there is not an object."""
        return as_server_entry(config_files.get_value(servers, ("mcpServers", SERVER_NAME)))

    def set_server(self, servers: ConfigFile, entry: dict[str, Any]) -> None:
        """`entry` has the command and its arguments, and whatever the user has added to an earlier one."""
        if self.server_entry(servers) is not None:
            self.remove_server(servers)
        config_files.add_value(servers, ("mcpServers",), SERVER_NAME, entry)

    def remove_server(self, servers: ConfigFile) -> None:
        config_files.remove_value(servers, ("mcpServers", SERVER_NAME))

    def server_extras(self, servers: ConfigFile) -> dict[str, Any]:
        """What its entry needs beside the command."""
        return {}

    def allow_tools(self, hooks: ConfigFile, is_first_time: bool) -> None:
        """For an agent that asks before each call otherwise."""

    def disallow_tools(self, hooks: ConfigFile) -> None:
        """Undo `allow_tools`."""

    def hook_obstacles(self, surroundings: Environment, folder: Path) -> Iterator[Obstacle]:
        """Why its hooks would not run in this folder, although they are in place."""
        return iter(())

    def provider_obstacles(self, surroundings: Environment) -> Iterator[Obstacle]:
        return iter(())

    def stored_sessions(self, store: SourceDatabase) -> Iterator[StoredSession]:
        """The prompts that one of its memory plugins keeps beside its observations, the newest session first."""
        return iter(())

    def interest(self) -> dict[str, Any]:
        """As the arguments of `Interest`."""
        plain = [self.home_variable, PROGRAM, FOLDER_ENVIRONMENT]
        secret: list[str] = []
        if self.provider:
            plain += [*self.provider.NOTED.endpoint, *self.provider.NOTED.companions]
            secret += self.provider.NOTED.credentials
        return {"plain": plain, "secret": secret, "session_variable": self.session_variable}

    def note(self, surroundings: Environment) -> dict[str, str]:
        return AccountVariables(**self.interest()).note(dict(surroundings))


INTEGRATIONS: dict[str, Integration] = {}


def register_integration(integration: Integration) -> None:
    INTEGRATIONS[integration.name] = integration
    registry.register_agent(integration)
    if integration.provider:
        interface.CLIS[integration.name] = integration.provider


SUBAGENT_EVENT = "SubagentStart"
HOOK_SECONDS = 3  # the most that every agent allows at SessionEnd


def hook_groups(agent: str) -> dict[str, dict[str, Any]]:
    """Pilot's entry for each event. Those beyond EVENTS are only for hints at errors."""
    groups = {}
    for event in (*CAPTURE_EVENTS, SUBAGENT_EVENT):
        groups[event] = _hook_group(launchers.hook_line(agent))
    for event in INTEGRATIONS[agent].shell_events:
        groups[event] = {"matcher": "Bash"} | _hook_group(launchers.shell_hook_line(agent))
    return groups


def _hook_group(line: str) -> dict[str, Any]:
    hook = {"type": "command", "command": line, "timeout": HOOK_SECONDS}
    return {"hooks": [hook]}


def missing_hook_events(agent: str, hooks: ConfigFile) -> list[str]:
    hooked = {place.event for place in config_files.own_hook_places(hooks)}
    return [event for event in hook_groups(agent) if event not in hooked]
