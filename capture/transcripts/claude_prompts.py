"""What the user typed, among all that Claude Code writes in the user's name."""

import re
from collections.abc import Iterator

from capture import events
from capture.events import Event
from capture.transcripts.reader import accepted_plan, answers, mapping, text
from capture.transcripts.stream import Entry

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
QUOTED_ANSWER = re.compile(r'"([^"]{1,2000})"="(.{1,8000}?)"(?=, "|\.|\s|\Z)', re.DOTALL)


def uninjected(words: str) -> str:
    """A tag that is never closed was only mentioned."""
    return INJECTED.sub(lambda span: "" if span[2] else span[0], words)


def is_person(entry: Entry) -> bool:
    return bool(mapping(entry.get("origin")).get("kind", "human") == "human")


def is_observer(entry: Entry, message: str) -> bool:
    """Whether another tool has started this session to take notes on the user's. People use the SDK too."""
    return text(entry.get("entrypoint")).startswith("sdk-") and bool(OBSERVER.search(message[:1000]))


def typed(message: str) -> str:
    """The user's own words in a message, if it has any."""
    message = uninjected(message).strip()
    if message.startswith(("<command-name>", "<command-message>")):
        name = _inside("command-name", message)
        return "" if name in HOUSEKEEPING_COMMANDS else f"{name} {_inside('command-args', message)}"
    return "" if message.startswith(NOT_TYPED) else message


def prompt(key: str, words: str) -> Iterator[Event]:
    if words.startswith(f"{PLAN_OPENING}\n\n#"):
        return accepted_plan(key, words, PLAN_OPENING)
    return events.said(key, "prompt", words)


def answered(key: str, output: str, details: Entry) -> Iterator[Event]:
    """The result of AskUserQuestion, without the sentences that Claude Code puts around the answers."""
    pairs = [(question, text(answer)) for question, answer in mapping(details.get("answers")).items()]
    words = answers(pairs or QUOTED_ANSWER.findall(output)) or output
    return events.said(key, "prompt", words, written=output)


def _inside(tag: str, message: str) -> str:
    return message.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
