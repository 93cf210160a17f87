"""What the readers share. Vendors add and change fields freely, so nothing here trusts a shape."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from capture.events import Call, Event
from capture.transcripts.stream import Entry
from memories.text import parse_time, printable

MAX_OPEN_CALLS = 100


@dataclass(frozen=True)
class Header:
    agent: str
    session: str
    thread: str
    cwd: str


class Reader(ABC):
    """Turns one agent's lines into events. `state` is JSON, and is stored with the cursor."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state

    @staticmethod
    @abstractmethod
    def header(entry: Entry, path: Path) -> Header | None:
        """Whose transcript this is, if this line says."""

    @staticmethod
    @abstractmethod
    def history(home: Path) -> Iterator[Path]:
        """The transcripts in the agent's home folder."""

    @staticmethod
    @abstractmethod
    def locate(path: Path) -> Path:
        """Where a transcript is by now."""

    @staticmethod
    @abstractmethod
    def children(path: Path) -> list[Path]:
        """Subagents' transcripts that can be found from this one's path."""

    @abstractmethod
    def events(self, entry: Entry) -> Iterator[Event]:
        """Sets `state["recognised"]` on a line of conversation, and `state["strange"]` on one that might be."""

    def read(self, entry: Entry) -> list[Event]:
        events = list(self.events(entry))
        at = parse_time(entry.get("timestamp")) if events else None
        where = {name: self.state.get(name, "") for name in ("cwd", "branch", "commit")}
        return [replace(event, at=at, **where) for event in events]

    def note(self, **values: object) -> None:
        self.state.update({name: printable(text(value))[:4096] for name, value in values.items() if text(value)})

    def open_call(self, call_id: object, call: Call | None) -> None:
        calls = self.state.setdefault("calls", {})
        if call:
            calls[printable(text(call_id))[:200]] = list(call)
        if len(calls) > MAX_OPEN_CALLS:
            del calls[next(iter(calls))]

    def close_call(self, call_id: object) -> Call | None:
        found = self.state.get("calls", {}).pop(printable(text(call_id))[:200], None)
        return Call(*found) if found else None


def thread_of(path: Path) -> str:
    """A transcript keeps its name when it is moved, archived or compressed."""
    return Path(path.name.removesuffix(".zst")).stem


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def mapping(value: object) -> Entry:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Entry]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def content_text(content: object) -> str:
    """A message's text, whether it is a string or a list of blocks."""
    return text(content) or "\n".join(filter(None, (text(block.get("text")) for block in mappings(content))))
