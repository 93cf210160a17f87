"""What the user and the agent said, without what Codex and its front ends add to a message."""

import re
from collections.abc import Iterator

from capture import events
from capture.events import Event
from capture.transcripts.reader import accepted_plan, answers, mapping, mappings, text
from capture.transcripts.stream import Entry

PREAMBLE_END = "## My request for Codex:"
PLAN_OPENING = "PLEASE IMPLEMENT THIS PLAN:"
NOT_TYPED = (
    "<codex_delegation>",
    "<codex_internal_context",
    "<environment_context>",
    "<goal_context>",
    "<heartbeat>",
    "<hook_prompt",
    "<skill>",
    "<subagent_notification>",
    "<turn_aborted>",
    "<user_action>",
    "<user_instructions>",
    "<user_shell_command>",
    "# AGENTS.md instructions for ",
    "The following is the Codex agent history",
)
CITATIONS = re.compile(r"<oai-mem-citation>.*?(?:</oai-mem-citation>|\Z)", re.DOTALL)  # of Codex's own memory


def typed(message: str) -> str:
    """The user's own words in a message, if it has any."""
    message = message.strip()
    if message.startswith("#") and PREAMBLE_END in message:
        return message.rpartition(PREAMBLE_END)[2].strip()
    return "" if message.startswith(NOT_TYPED) else message


def prompt(key: str, message: str) -> Iterator[Event]:
    words = typed(message)
    if words.startswith(f"{PLAN_OPENING}\n"):
        return accepted_plan(key, words, PLAN_OPENING)
    return events.said(key, "prompt", words, written=message)


def reply(key: str, message: str) -> Iterator[Event]:
    return events.said(key, "reply", CITATIONS.sub("", message), written=message)


def questions(arguments: Entry) -> dict[str, str]:
    """The text of each question in a call of `request_user_input`, by its id."""
    return {text(one.get("id")): text(one.get("question")) for one in mappings(arguments.get("questions"))}


def answers_in_output(asked: Entry, output: Entry) -> str:
    pairs = []
    for question_id, answer in mapping(output.get("answers")).items():
        choices = mapping(answer).get("answers")
        words = "; ".join(map(text, choices)) if isinstance(choices, list) else ""
        pairs.append((text(asked.get(question_id)) or question_id, words))
    return answers(pairs)


def answers_in_context(payload: Entry) -> str:
    return answers([(text(one.get("question")), text(one.get("answer"))) for one in mappings(payload.get("questions"))])
