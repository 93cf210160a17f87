"""What another memory tool has kept of an agent's sessions."""

from dataclasses import dataclass
from datetime import datetime

from memories.importers.observation_rows import Row


@dataclass(frozen=True)
class StoredPrompt:
    text: str
    at: datetime | None


@dataclass(frozen=True)
class StoredSession:
    agent: str
    key: str  # the agent's own id for it
    row: Row  # the store's own, by which its project is found
    prompts: list[StoredPrompt]  # oldest first
