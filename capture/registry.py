"""The registry of agents. `CaptureConfig.ready` fills it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capture.events import factory
from capture.transcripts.reader import TranscriptReader

READERS: dict[str, type[TranscriptReader]] = {}  # by agent; `capture.registry.register_agent` fills it

# What a session ran with: its environment, and under keys that start with OPTION some of its command line.
Environment = Mapping[str, str]
OPTION = "option "
PROGRAM = "the program"  # the key of the agent's executable
FOLDER_ENVIRONMENT = "DIRENV_DIR"  # set where a folder has variables of its own
PINNED = "pinned "  # begins the keys of what the agent's own files said when a session started
WITHHELD = "withheld:"  # begins what is noted in place of a value that may be a credential


class Agent(ABC):
    name: str  # in commands, hook lines and rows; also the name of its program
    title: str
    home_variable: str
    home_name: str  # of its folder in the user's home
    reader: type[TranscriptReader]
    folder_variable = ""  # that names the project's folder to an MCP server

    def home(self, surroundings: Environment) -> Path:
        chosen = surroundings.get(self.home_variable)
        if chosen:
            return Path(chosen).expanduser()
        return self.standard_home()

    def standard_home(self) -> Path:
        return Path.home() / self.home_name

    @abstractmethod
    def interest(self) -> dict[str, Any]:
        """The names that its hooks note."""

    @abstractmethod
    def note(self, surroundings: Environment) -> dict[str, str]:
        """The part that tells the account, as a hook writes it down: with no credential in it."""


AGENTS: dict[str, Agent] = {}


def register_agent(agent: Agent) -> None:
    AGENTS[agent.name] = agent
    READERS[agent.name] = agent.reader
    factory.AGENT_MEMORY_FILES[agent.name] = agent.reader.MEMORY_FILES


def agent_title(name: str) -> str:
    """Evidence can also be posted by an agent that Pilot does not know."""
    if name in AGENTS:
        return AGENTS[name].title
    return name
