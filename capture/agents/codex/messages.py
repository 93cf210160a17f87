"""What the user and the agent said, without what Codex and its front ends add to a message."""

import re
from collections.abc import Iterator

from capture.events import factory
from capture.events.factory import Event
from capture.transcripts.reader import accepted_plan_events, as_dict, as_dicts, as_text, format_answers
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


def typed_text(message: str) -> str:
    """The user's own words in a message, if it has any."""
    message = message.strip()
    if message.startswith("#") and PREAMBLE_END in message:
        _preamble, _, request = message.rpartition(PREAMBLE_END)
        return request.strip()
    if message.startswith(NOT_TYPED):
        return ""
    return message


def prompt_events(key: str, message: str) -> Iterator[Event]:
    words = typed_text(message)
    if words.startswith(f"{PLAN_OPENING}\n"):
        return accepted_plan_events(key, words, PLAN_OPENING)
    return factory.message_events(key, "prompt", words, written=message)


def reply_events(key: str, message: str) -> Iterator[Event]:
    return factory.message_events(key, "reply", CITATIONS.sub("", message), written=message)


def questions_by_id(arguments: Entry) -> dict[str, str]:
    """The text of each question in a call of `request_user_input`, by its id."""
    by_id = {}
    for asked in as_dicts(arguments.get("questions")):
        question_id = as_text(asked.get("id"))
        by_id[question_id] = as_text(asked.get("question"))
    return by_id


def answers_in_output(asked: Entry, output: Entry) -> str:
    pairs = []
    for question_id, answer in as_dict(output.get("answers")).items():
        choices = as_dict(answer).get("answers")
        if isinstance(choices, list):
            question = as_text(asked.get(question_id)) or question_id
            pairs.append((question, "; ".join(map(as_text, choices))))
    return format_answers(pairs)


def answers_in_context(payload: Entry) -> str:
    pairs = []
    for answered in as_dicts(payload.get("questions")):
        question = as_text(answered.get("question"))
        answer = as_text(answered.get("answer"))
        pairs.append((question, answer))
    return format_answers(pairs)
