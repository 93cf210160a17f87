"""What the user and the agent said, without what Codex and its front ends add to a message."""

import json
import re
from collections.abc import Iterator

from capture.events import factory
from capture.events.factory import Event, ToolCall
from capture.transcripts.reader import accepted_plan_events, as_dict, as_dicts, as_text, format_answers
from capture.transcripts.stream import Entry
from memories.text.strings import redact_and_strip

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
    """Return the user's own words in a message, or "" if Codex wrote all of it."""
    message = message.strip()
    if message.startswith("#") and PREAMBLE_END in message:
        _preamble, _, request = message.rpartition(PREAMBLE_END)
        return request.strip()
    if message.startswith(NOT_TYPED):
        return ""
    return message


def prompt_events(key: str, message: str) -> Iterator[Event]:
    typed = typed_text(message)
    if typed.startswith(f"{PLAN_OPENING}\n"):
        return accepted_plan_events(key, typed, PLAN_OPENING)
    return factory.message_events(key, "prompt", typed, written=message)


def reply_events(key: str, message: str) -> Iterator[Event]:
    return factory.message_events(key, "reply", CITATIONS.sub("", message), written=message)


def question_call(arguments: Entry) -> ToolCall:
    """Return a call of `request_user_input` that holds its questions by id, redacted since it waits in the state."""
    questions = {}
    for question in as_dicts(arguments.get("questions")):
        questions[as_text(question.get("id"))] = redact_and_strip(as_text(question.get("question")))
    return ToolCall("question", json.dumps(questions), [])


def answer_events(key: str, questions: Entry, output: Entry) -> Iterator[Event]:
    """Return the answers in the output of `request_user_input` as a prompt."""
    pairs = []
    for question_id, answer in as_dict(output.get("answers")).items():
        choices = as_dict(answer).get("answers")
        if isinstance(choices, list):
            question = as_text(questions.get(question_id)) or question_id
            pairs.append((question, "; ".join(map(as_text, choices))))
    return factory.message_events(key, "prompt", format_answers(pairs), written="answers")


def verified_answer_events(key: str, payload: Entry) -> Iterator[Event]:
    """Return the same prompt from a `verified_answer` line, which has both the questions and the answers."""
    pairs = [
        (as_text(pair.get("question")), as_text(pair.get("answer"))) for pair in as_dicts(payload.get("questions"))
    ]
    return factory.message_events(key, "prompt", format_answers(pairs), written="answers")
