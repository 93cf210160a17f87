"""What the user typed, among all that Claude Code writes in the user's name."""

import re
from collections.abc import Iterator

from capture.events import factory
from capture.events.factory import Event
from capture.transcripts.reader import accepted_plan_events, as_dict, as_text, format_answers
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
