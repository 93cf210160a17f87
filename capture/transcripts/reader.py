"""What the readers share. Vendors add and change fields freely, so nothing here trusts a shape."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from capture import events
from capture.events import Call, Event
from capture.models import Session
from capture.transcripts.stream import Entry
from memories.text import clean, one_line, parse_time, printable

MAX_OPEN_CALLS = 100
MAX_TURNS = 100  # how far back a rewind is followed
FAILURE_CHARS = 200

Phase = Session.Phase


@dataclass(frozen=True)
class Header:
    agent: str
    session: str
    thread: str
    cwd: str
    branch: str = ""
    commit: str = ""
    remote: str = ""
    is_subagent: bool = False


class Rewind(NamedTuple):
    """The positions that the user took back. With no end, it is the rest of an earlier transcript."""

    start: int
    end: int | None


class Reader(ABC):
    """Turns one agent's lines into events. `state` is JSON, and is stored with the cursor."""

    MEMORY_FILES = r"(?!)"  # a pattern for the paths of the agent's own memory and instructions

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state
        self.position = 0

    @staticmethod
    @abstractmethod
    def header(entry: Entry, path: Path) -> Header | None:
        """Whose transcript this is, if this line says."""

    @staticmethod
    @abstractmethod
    def history(home: Path) -> Iterator[Path]:
        """The transcripts in the agent's home folder."""

    @staticmethod
    def locate(path: Path) -> Path:
        """Where a transcript is by now."""
        return path

    @staticmethod
    def children(path: Path) -> list[Path]:
        """Subagents' transcripts that can be found from this one's path."""
        return []

    @staticmethod
    def folder_of_call(path: Path, meta: Mapping[str, str]) -> str:
        """Where the session is that has just called a tool with this `_meta`, if it can move with no hook firing."""
        return ""

    @abstractmethod
    def events(self, entry: Entry) -> Iterator[Event]:
        """Sets `state["recognised"]` on a line of conversation, and `state["strange"]` on one that might be."""

    def folder(self, entry: Entry) -> str:
        """Where this line's work was done, if it says."""
        return ""

    def read(self, entry: Entry, offset: int = 0) -> list[Event]:
        if self.state.get("foreign"):
            return []
        self.position = offset
        found = list(self.events(entry))
        if not found or self.state.get("private") or self.state.get("foreign"):
            return []
        at = parse_time(entry.get("timestamp"))
        where = {name: self.state.get(name, "") for name in ("cwd", "branch", "commit")}
        where["cwd"] = self.state.get("entered") or where["cwd"]
        subagent = bool(self.state.get("subagent"))
        return [
            replace(event, at=at, position=self.position, subagent=event.subagent or subagent, **where)
            for event in found
        ]

    def note(self, **values: object) -> None:
        self.state.update({name: printable(text(value))[:4096] for name, value in values.items() if text(value)})

    def disown(self) -> None:
        """Read no further: nothing in this transcript belongs in the history."""
        self.state.update(foreign=True, recognised=True, calls={}, early={})

    def enter(self, phase: Phase, failure: str = "") -> None:
        if not self.state.get("subagent"):
            reason = one_line(clean(failure), FAILURE_CHARS) if failure else ""
            self.state.update(phase=phase.value, failure=reason, phase_is_new=True)

    def begin_turn(self, prompt: str) -> None:
        starts = self.state.setdefault("turns", [])
        starts.append(self.position)
        del starts[:-MAX_TURNS]
        goes_on = bool(self.state.get("private")) and events.stays_private(prompt)
        self.state["private"] = goes_on or events.is_wholly_private(prompt)

    def interject(self, prompt: str) -> None:
        """What is typed during a turn can make the rest of it private, but cannot end that."""
        if events.is_wholly_private(prompt):
            self.state["private"] = True

    def take_back(self, turns: int) -> None:
        starts = self.state.get("turns", [])
        if turns > 0 and starts:
            self.rewind(Rewind(starts[-turns:][0], self.position))
            del starts[-turns:]

    def rewind(self, span: Rewind) -> None:
        self.state.setdefault("rewinds", []).append(list(span))

    def open_call(self, call_id: object, call: Call | None) -> None:
        calls = self.state.setdefault("calls", {})
        if call:
            kept = Call("ignored", "", []) if self.state.get("private") else call
            calls[printable(text(call_id))[:200]] = list(kept)
        if len(calls) > MAX_OPEN_CALLS:
            del calls[next(iter(calls))]

    def close_call(self, call_id: object) -> Call | None:
        found = self.state.get("calls", {}).pop(printable(text(call_id))[:200], None)
        return Call(*found) if found else None


def forget(state: dict[str, Any]) -> None:
    """Drop the text that waits in a reader's state. At worst, that costs the calls which are running just now."""
    for name in ("calls", "early", "queued", "absorbed"):
        state.pop(name, None)


def answers(pairs: list[tuple[str, str]]) -> str:
    """The user's answers to an agent's questions, which mean nothing without them."""
    return "\n".join(f'Asked "{question}", the user answered: {answer}' for question, answer in pairs if answer)


def accepted_plan(key: str, typed: str, opening: str) -> Iterator[Event]:
    """A plan that the user accepted comes back as their message, but the agent wrote it."""
    plan = typed.removeprefix(opening).strip()
    title = one_line(plan.partition("\n")[0].lstrip("# "), 200)
    yield from events.said(key, "prompt", f"{opening} {title}", written=typed)
    yield from events.said(f"plan {key}", "reply", f"Accepted plan:\n{plan}")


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
