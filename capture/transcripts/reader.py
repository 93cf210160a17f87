"""What the readers share. Vendors add and change fields freely, so nothing here trusts a shape."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from capture.events import factory
from capture.events.factory import Event, RawEvent, ToolCall
from capture.models import Session
from capture.transcripts.stream import Entry
from memories.text.strings import one_line, printable, redact_and_strip
from memories.text.timestamps import parse_time

MAX_OPEN_CALLS = 100
MAX_TURNS = 100  # how far back a rewind is followed
FAILURE_CHARS = 200
PLAN_TITLE_CHARS = 200
CALL_ID_CHARS = 200
NOTE_CHARS = 4096
IGNORED = "ignored"  # the kind of a call whose result is awaited only to be dropped

Phase = Session.Phase


@dataclass(frozen=True)
class TranscriptHeader:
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
    is_return: bool = False  # the user has come back to them


class TranscriptReader(ABC):
    """Turns one agent's lines into events. `state` is JSON, and is stored with the cursor."""

    MEMORY_FILES = r"(?!)"  # a pattern for the paths of the agent's own memory and instructions
    NO_PROMPT = re.compile(rb"(?!)")  # found near the start of a line that is not the user's prompt

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state
        self.position = 0

    @staticmethod
    @abstractmethod
    def header(entry: Entry, path: Path) -> TranscriptHeader | None:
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

    def complete(self, entry: Entry, path: Path) -> None:  # noqa: B027
        """Put into this line what the agent has stored beside the transcript."""

    def folder(self, entry: Entry) -> str:
        """Where this line's work was done, if it says."""
        return ""

    def raw(self, entry: Entry) -> RawEvent:
        """What this line asked for and got back. Unless a reader knows better, any of its text may be a request."""
        raw = RawEvent(self.folder(entry))
        raw.add_arguments(entry)
        return raw

    def note_provider(self, entry: Entry) -> None:  # noqa: B027
        """Set `state["provider"]` if this line shows where the session's requests went."""

    def read(self, entry: Entry, offset: int = 0) -> list[Event]:
        state = self.state
        if state.get("foreign"):
            return []
        self.position = offset
        self.note_provider(entry)
        found = list(self.events(entry))
        if not found or state.get("private") or state.get("foreign"):
            return []
        at = parse_time(entry.get("timestamp"))
        cwd = state.get("entered") or state.get("cwd", "")
        is_subagent = bool(state.get("subagent"))
        placed = []
        for event in found:
            placed.append(
                replace(
                    event,
                    at=at,
                    position=self.position,
                    subagent=event.subagent or is_subagent,
                    cwd=cwd,
                    branch=state.get("branch", ""),
                    commit=state.get("commit", ""),
                )
            )
        return placed

    def note(self, **values: object) -> None:
        """Keep in the state those that are text, and not empty."""
        for name, value in values.items():
            if value and isinstance(value, str):
                self.state[name] = printable(value)[:NOTE_CHARS]

    def disown(self) -> None:
        """Read no further: nothing in this transcript belongs in the history."""
        self.state.update(foreign=True, recognised=True, calls={}, early={})

    def enter(self, phase: Phase, failure: str = "") -> None:
        """The session's phase is its main thread's, so a subagent does not change it."""
        if self.state.get("subagent"):
            return
        reason = ""
        if failure:
            reason = one_line(redact_and_strip(failure), FAILURE_CHARS)
        self.state.update(phase=phase.value, failure=reason, phase_is_new=True)

    def begin_turn(self, prompt: str) -> None:
        self.state.pop("reach", None)
        starts = self.state.setdefault("turns", [])
        starts.append(self.position)
        del starts[:-MAX_TURNS]
        if self.state.get("private") and factory.is_continuation_prompt(prompt):
            return
        self.state["private"] = factory.is_wholly_private(prompt)

    def interject(self, prompt: str) -> None:
        """What is typed during a turn can make the rest of it private, but cannot end that."""
        if factory.is_wholly_private(prompt):
            self.state["private"] = True

    def take_back(self, turns: int) -> None:
        starts = self.state.get("turns", [])
        if turns <= 0 or not starts:
            return
        taken_back = starts[-turns:]
        self.rewind(Rewind(taken_back[0], self.position))
        del starts[-turns:]

    def rewind(self, span: Rewind) -> None:
        self.state.setdefault("rewinds", []).append(list(span))

    def open_call(self, call_id: object, call: ToolCall | None) -> None:
        calls = self.state.setdefault("calls", {})
        if call:
            if self.state.get("private"):
                call = ToolCall(IGNORED, "", [])
            calls[call_key(call_id)] = list(call)
        if len(calls) > MAX_OPEN_CALLS:
            drop_oldest(calls)

    def close_call(self, call_id: object) -> ToolCall | None:
        calls = self.state.get("calls", {})
        fields = calls.pop(call_key(call_id), None)
        if not fields:
            return None
        return ToolCall(*fields)


def call_key(call_id: object) -> str:
    """A call's id as it is kept in a reader's state."""
    return printable(as_text(call_id))[:CALL_ID_CHARS]


def drop_oldest(table: dict[str, Any]) -> None:
    oldest = next(iter(table))
    del table[oldest]


def drop_waiting_text(state: dict[str, Any]) -> None:
    """Drop the text that waits in a reader's state. At worst, that costs the calls which are running just now."""
    for name in ("calls", "early", "queued", "absorbed"):
        state.pop(name, None)


def format_answers(pairs: list[tuple[str, str]]) -> str:
    """The user's answers to an agent's questions, which mean nothing without them."""
    lines = []
    for question, answer in pairs:
        if answer:
            lines.append(f'Asked "{question}", the user answered: {answer}')
    return "\n".join(lines)


def accepted_plan_events(key: str, typed: str, opening: str) -> Iterator[Event]:
    """A plan that the user accepted comes back as their message, but the agent wrote it."""
    plan = typed.removeprefix(opening).strip()
    heading, _, _ = plan.partition("\n")
    title = one_line(heading.lstrip("# "), PLAN_TITLE_CHARS)
    yield from factory.message_events(key, "prompt", f"{opening} {title}", written=typed)
    yield from factory.message_events(f"plan {key}", "reply", f"Accepted plan:\n{plan}")


def thread_name(path: Path) -> str:
    """A transcript keeps its name when it is moved, archived or compressed."""
    return Path(path.name.removesuffix(".zst")).stem


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return ""


def as_dict(value: object) -> Entry:
    if isinstance(value, dict):
        return value
    return {}


def as_dicts(value: object) -> list[Entry]:
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def content_text(content: object) -> str:
    """A message's text, whether it is a string or a list of blocks."""
    if isinstance(content, str):
        return content
    texts = [as_text(block.get("text")) for block in as_dicts(content)]
    return "\n".join(filter(None, texts))
