"""What the user typed, among all that Claude Code writes in the user's name."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from capture.events import factory
from capture.events.factory import Event
from capture.transcripts.reader import (
    MAX_TURNS,
    Rewind,
    TranscriptReader,
    accepted_plan_events,
    as_dict,
    as_text,
    content_text,
    format_answers,
)
from capture.transcripts.stream import Entry
from memories.text.strings import printable

# JOINED: Rewinds. Each line names its parent, so the turns form a tree. Those off the latest one's branch are taken
# JOINED: back.  In the reader's state, `tails` has the ids of each turn's last lines, after those of the lines before
# JOINED: the first turn. `forks` pairs the start of each turn that does not follow the one before it with the start
# JOINED: of its parent.

TAIL_LINES = 8  # a rewind leads back to one of the last lines of a turn
BEFORE_ANY_TURN = -1  # stands for a turn's start
UUID_CHARS = 12  # enough to tell a session's lines apart


def record_line_id(reader: TranscriptReader, entry: Entry) -> None:
    uuid = as_text(entry.get("uuid"))
    if not uuid or reader.state["subagent"]:
        return
    tails = reader.state.setdefault("tails", [[]])
    tail = tails[-1]
    tail.append(_short(uuid))
    del tail[:-TAIL_LINES]
    del tails[: -MAX_TURNS - 1]
    reader.state["is_chained"] = bool(entry.get("parentUuid"))


def detect_rewind(reader: TranscriptReader, entry: Entry) -> None:
    tails = reader.state.setdefault("tails", [[]])
    parent = _short(as_text(entry.get("parentUuid")))
    has_null_parent = "parentUuid" in entry and entry["parentUuid"] is None
    is_from_the_start = has_null_parent and reader.state.get("is_chained")
    starts = [BEFORE_ANY_TURN, *reader.state.get("turns", [])]
    for start, tail in zip(reversed(starts), reversed(tails), strict=False):
        if parent in tail or (is_from_the_start and tail is tails[0]):
            if start != starts[-1]:
                _fork(reader, starts, start)
            return


def _fork(reader: TranscriptReader, starts: list[int], parent: int) -> None:
    """Go on from the turn that starts at `parent`."""
    parents = dict(zip(starts[1:], starts, strict=False))
    forks = [fork for fork in reader.state.get("forks", []) if fork[0] in parents]
    parents.update(forks)
    left = _branch(parents, starts[-1])
    entered = _branch(parents, parent)
    for start, end in pairwise([*starts, reader.position]):
        if start != BEFORE_ANY_TURN and start in left ^ entered:
            reader.rewind(Rewind(start, end, is_return=start in entered))
    reader.state["forks"] = [*forks, [reader.position, parent]]


def _branch(parents: dict[int, int], last: int) -> set[int]:
    """A turn and those that lead to it."""
    turns = {last}
    while parents.get(last, last) < last:
        last = parents[last]
        turns.add(last)
    return turns


def _short(uuid: str) -> str:
    return printable(uuid[-UUID_CHARS:])


INJECTED = re.compile(r"<(system-reminder|ide_opened_file|ide_selection|user-prompt-submit-hook)>.*?(</\1>|\Z)", re.S)
NOT_TYPED = (
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<bash-notification>",
    "<agent-notification>",
    "<task-notification>",
    '{"task_id":',
    "<teammate-message",
    "Another Claude session sent a message",
    "<fork-boilerplate>",
    "<scheduled-task",
    "<user-memory-input>",
    "Stop hook feedback:",
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
)
HOUSEKEEPING_COMMANDS = {"/clear", "/compact", "/config", "/effort", "/exit", "/login", "/memory", "/model", "/resume"}
PLAN_OPENING = "Implement the following plan:"
OBSERVER = re.compile(
    r"<observed_from_primary_session>"
    r"|\A(?:You are|Hello)\b[^.\n]{0,80}"
    r"\b(?:claude-mem|memory (?:agent|tool|extract)|observer|note.?taker|summari[sz]er)",
    re.IGNORECASE,
)
OBSERVER_CHARS = 1000  # how far into a message an observer gives itself away
QUOTED_ANSWER = re.compile(r'"([^"]{1,2000})"="(.{1,8000}?)"(?=, "|\.|\s|\Z)', re.DOTALL)


def strip_injected(words: str) -> str:
    return INJECTED.sub(_drop_if_closed, words)


def _drop_if_closed(span: re.Match[str]) -> str:
    """A tag that is never closed was only mentioned."""
    _name, closing_tag = span.groups()
    if closing_tag:
        return ""
    return span.group()


def is_from_user(entry: Entry) -> bool:
    origin = as_dict(entry.get("origin"))
    return bool(origin.get("kind", "human") == "human")


def is_observer(entry: Entry, message: str) -> bool:
    """Whether another tool has started this session to take notes on the user's. People use the SDK too."""
    if not as_text(entry.get("entrypoint")).startswith("sdk-"):
        return False
    return bool(OBSERVER.search(message[:OBSERVER_CHARS]))


def typed_text(message: str) -> str:
    """The user's own words in a message, if it has any."""
    message = strip_injected(message).strip()
    if message.startswith(("<command-name>", "<command-message>")):
        return _slash_command(message)
    if message.startswith(NOT_TYPED):
        return ""
    return message


def _slash_command(message: str) -> str:
    name = _inside("command-name", message)
    if name in HOUSEKEEPING_COMMANDS:
        return ""
    return f"{name} {_inside('command-args', message)}"


def prompt_events(key: str, words: str) -> Iterator[Event]:
    if words.startswith(f"{PLAN_OPENING}\n\n#"):
        return accepted_plan_events(key, words, PLAN_OPENING)
    return factory.message_events(key, "prompt", words)


def answer_events(key: str, output: str, details: Entry) -> Iterator[Event]:
    """The result of AskUserQuestion, without the sentences that Claude Code puts around the answers."""
    pairs = []
    for question, answer in as_dict(details.get("answers")).items():
        pairs.append((question, as_text(answer)))
    if not pairs:
        pairs = QUOTED_ANSWER.findall(output)
    words = format_answers(pairs) or output
    return factory.message_events(key, "prompt", words, written=output)


def _inside(tag: str, message: str) -> str:
    _, _, after_opening = message.partition(f"<{tag}>")
    content, _, _ = after_opening.partition(f"</{tag}>")
    return content


# JOINED: Prompts typed during a turn. Some versions of Claude Code record one only as put in a queue and later
# JOINED: removed.  In a reader's state, `queued` has those that wait, and `absorbed` those that the turn has taken
# JOINED: in.

MAX_QUEUED = 20
PRIVATE_PROMPT = "<private></private>"

State = dict[str, Any]


def apply_queue_operation(state: State, entry: Entry) -> None:
    """Apply a `queue-operation` line."""
    queued = state.setdefault("queued", [])
    typed = typed_text(content_text(entry.get("content")))
    words = _storable(typed)
    match entry.get("operation"):
        case "enqueue":
            if words and not words.startswith("/"):
                queued.append(words)
                del queued[:-MAX_QUEUED]
        case "remove":
            removed = _remove_queued(queued, words, entry)
            if removed and "reason" not in entry:  # versions that give a reason also write the prompt as an attachment
                state.setdefault("absorbed", []).append(removed)
        case "popAll":  # the user took them back to edit them
            queued.clear()


def _remove_queued(queued: list[str], words: str, entry: Entry) -> str | None:
    if words in queued:
        queued.remove(words)
        return words
    is_unnamed = "content" not in entry and "reason" not in entry
    if queued and is_unnamed:
        return queued.pop(0)
    return None


def discard_queued(state: State, typed: str) -> None:
    """This prompt has turned up as a line of its own."""
    for name in ("absorbed", "queued"):
        waiting = state.get(name)
        if not waiting:
            continue
        words = _storable(typed)
        if words in waiting:
            waiting.remove(words)
            return


def take_absorbed(state: State) -> list[str]:
    absorbed: list[str] = state.pop("absorbed", [])
    return absorbed


def _storable(typed: str) -> str:
    """A prompt as it may wait in the reader's state, which is written to disk."""
    if factory.is_wholly_private(typed):
        return PRIVATE_PROMPT
    redacted = factory.message_events("", "prompt", typed)
    return "".join(event.text for event in redacted)
