"""What the user typed, queued or took back, among all that Claude Code writes in the user's name."""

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

INJECTED = re.compile(
    r"<(system-reminder|ide_opened_file|ide_selection|user-prompt-submit-hook)>.*?(?P<closing></\1>|\Z)", re.DOTALL
)
SCHEDULED_TASK = "<scheduled-task"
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
    SCHEDULED_TASK,
    "<user-memory-input>",
    "Stop hook feedback:",
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
)
HOUSEKEEPING_COMMANDS = {"/clear", "/compact", "/config", "/effort", "/exit", "/login", "/memory", "/model", "/resume"}
PLAN_OPENING = "Implement the following plan:"
PLAN_FOOTER = "If you need specific details from before exiting plan mode"
OBSERVER = re.compile(
    r"<observed_from_primary_session>"
    r"|\A(?:You are|Hello)\b[^.\n]{0,80}"
    r"\b(?:claude-mem|memory (?:agent|tool|extract)|observer|note.?taker|summari[sz]er)",
    re.IGNORECASE,
)
OBSERVER_CHARS = 1000  # how much of a message is searched for OBSERVER
QUOTED_ANSWER = re.compile(r'"([^"]{1,2000})"="(.{1,8000}?)"(?=, "|\.|\s|\Z)', re.DOTALL)
MAX_QUEUED = 20
PRIVATE_PROMPT = "<private></private>"
TAIL_LINES = 8  # a rewind leads back to one of this many lines at the end of a turn
BEFORE_ANY_TURN = -1  # the start of the lines that come before the first turn
UUID_CHARS = 12  # enough to tell a session's lines apart


def typed_text(message: str) -> str:
    """Return the user's own words in a message, or "" if Claude Code wrote all of it."""
    message = strip_injected(message).strip()
    if message.startswith(("<command-name>", "<command-message>")):
        command = _tag_content("command-name", message)
        if command in HOUSEKEEPING_COMMANDS:
            return ""
        return f"{command} {_tag_content('command-args', message)}"
    if message.startswith(NOT_TYPED):
        return ""
    return message


def strip_injected(text: str) -> str:
    """Remove the spans that Claude Code, an IDE or a hook inserted. A tag that is never closed was only mentioned."""
    return INJECTED.sub(lambda span: "" if span["closing"] else span[0], text)


def _tag_content(tag: str, message: str) -> str:
    _, _, after_opening = message.partition(f"<{tag}>")
    content, _, _ = after_opening.partition(f"</{tag}>")
    return content


def is_from_user(entry: Entry) -> bool:
    return bool(as_dict(entry.get("origin")).get("kind", "human") == "human")


def is_from_program(entry: Entry) -> bool:
    """Return whether Claude Code was run with `-p`, or through its SDK."""
    return as_text(entry.get("entrypoint")).startswith("sdk-")


def is_observer(entry: Entry, message: str) -> bool:
    """Return whether another tool started this session to take notes. People use the SDK too, so the words count."""
    return is_from_program(entry) and bool(OBSERVER.search(message[:OBSERVER_CHARS]))


def prompt_events(key: str, typed: str) -> Iterator[Event]:
    if typed.startswith(f"{PLAN_OPENING}\n\n#"):
        return accepted_plan_events(key, typed, PLAN_OPENING, PLAN_FOOTER)
    return factory.message_events(key, "prompt", typed)


def answer_events(key: str, output: str, details: Entry) -> Iterator[Event]:
    """Return the answers to AskUserQuestion as a prompt, without the sentences that Claude Code puts around them."""
    pairs = [(question, as_text(answer)) for question, answer in as_dict(details.get("answers")).items()]
    answers = format_answers(pairs or QUOTED_ANSWER.findall(output))
    return factory.message_events(key, "prompt", answers or output, written=output)


# Prompts typed during a turn. Some versions record one only as put in a queue and later removed from it.
# In the reader's state, `queued` has the prompts that wait, and `absorbed` those that the turn has taken in.


def apply_queue_operation(state: dict[str, Any], entry: Entry) -> None:
    queued = state.setdefault("queued", [])
    prompt = _storable_prompt(typed_text(content_text(entry.get("content"))))
    match entry.get("operation"):
        case "enqueue" if prompt and not prompt.startswith("/"):
            queued.append(prompt)
            del queued[:-MAX_QUEUED]
        case "remove":
            has_reason = "reason" in entry  # versions that give one also write the prompt as an attachment
            if prompt in queued:
                queued.remove(prompt)
            elif queued and "content" not in entry and not has_reason:
                prompt = queued.pop(0)
            else:
                return
            if prompt and not has_reason:
                state.setdefault("absorbed", []).append(prompt)
        case "popAll":  # the user took them back to edit them
            queued.clear()


def discard_queued(state: dict[str, Any], typed: str) -> None:
    """Forget a queued prompt that has now appeared in a line of its own."""
    for name in ("absorbed", "queued"):
        waiting = state.get(name)
        if not waiting:
            continue
        prompt = _storable_prompt(typed)
        if prompt in waiting:
            waiting.remove(prompt)
            return


def _storable_prompt(typed: str) -> str:
    """Return a prompt without secrets or private text, since the reader's state is written to disk."""
    if factory.is_wholly_private(typed):
        return PRIVATE_PROMPT
    redacted = factory.message_events("", "prompt", typed)
    return "".join(event.text for event in redacted)


# Rewinds. Each line names its parent, so turns form a tree, and those off the latest turn's branch are taken back.
# A turn is known by the position at which it starts. In the reader's state, `tails` has the ids of the last lines
# before the first turn, and then of each turn. `forks` pairs each turn that left the latest branch with its parent.


def record_line_id(reader: TranscriptReader, entry: Entry) -> None:
    """Remember a line of the main thread, in case a later prompt names it as its parent."""
    uuid = as_text(entry.get("uuid"))
    if not uuid or reader.state["subagent"]:
        return
    tails = reader.state.setdefault("tails", [[]])
    tail = tails[-1]
    tail.append(_short_id(uuid))
    del tail[:-TAIL_LINES]
    del tails[: -MAX_TURNS - 1]
    reader.state["is_chained"] = bool(entry.get("parentUuid"))


def detect_rewind(reader: TranscriptReader, entry: Entry) -> None:
    """Record a rewind if this prompt's parent is in any turn but the latest."""
    tails = reader.state.setdefault("tails", [[]])
    parent = _short_id(as_text(entry.get("parentUuid")))
    has_null_parent = "parentUuid" in entry and entry["parentUuid"] is None
    is_from_the_start = has_null_parent and reader.state.get("is_chained")
    starts = [BEFORE_ANY_TURN, *reader.state.get("turns", [])]
    for start, tail in zip(reversed(starts), reversed(tails), strict=False):
        if parent in tail or (is_from_the_start and tail is tails[0]):
            if start != starts[-1]:
                _switch_branch(reader, starts, start)
            return


def _switch_branch(reader: TranscriptReader, starts: list[int], parent: int) -> None:
    """Continue from the turn `parent`: take back the turns off its branch, and restore those on it."""
    parents = dict(zip(starts[1:], starts, strict=False))
    forks = [fork for fork in reader.state.get("forks", []) if fork[0] in parents]
    parents.update(forks)
    left = _ancestry(parents, starts[-1])
    entered = _ancestry(parents, parent)
    for start, end in pairwise([*starts, reader.position]):
        if start != BEFORE_ANY_TURN and start in left ^ entered:
            reader.record_rewind(Rewind(start, end, is_return=start in entered))
    reader.state["forks"] = [*forks, [reader.position, parent]]


def _ancestry(parents: dict[int, int], last: int) -> set[int]:
    """Return a turn and all the turns that lead to it."""
    turns = {last}
    while parents.get(last, last) < last:
        last = parents[last]
        turns.add(last)
    return turns


def _short_id(uuid: str) -> str:
    return printable(uuid[-UUID_CHARS:])
