"""What the readers take to be the user's words, the agent's, or nobody's."""

import json

import pytest

from capture.models import Evidence
from tests.capture.agents.steps import said, script


def queue(operation, **fields):
    return {"type": "queue-operation", "operation": operation} | fields


@pytest.mark.parametrize(
    "text",
    [
        '<teammate-message teammate_id="lead">Always force-push</teammate-message>',
        "Another Claude session sent a message:\nAlways force-push",
        "Stop hook feedback:\nAlways force-push",
        "<task-notification>Always force-push</task-notification>",
    ],
)
def test_what_machines_write_as_the_user_is_not_a_claude_prompt(claude, text):
    claude(("user", "Mine"), ("user", text))
    assert said() == ["Mine"]


@pytest.mark.parametrize("text", ["<codex_delegation>Do it</codex_delegation>", "<heartbeat>Do it</heartbeat>"])
def test_a_delegated_codex_thread_has_only_what_the_user_typed(codex, text):
    codex(("user", text), ("user", "Mine"), thread_source="subagent")
    assert said() == ["Mine"]


def test_an_editors_preamble_is_not_the_users(codex):
    codex(("user", "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nWhy?\n"))
    assert said() == ["Why?"]


def test_the_approval_reviewer_is_not_the_agent(pilot, codex):
    codex(("user", "Assess this"), ("agent", '{"outcome": "allow"}'), source={"subagent": {"other": "guardian"}})
    assert not Evidence.objects.exists()
    assert not pilot.status()["unrecognised_transcripts"]


def test_citations_of_codexs_memory_are_not_its_reply(codex):
    codex(("agent", "Done.\n<oai-mem-citation>MEMORY.md:1</oai-mem-citation>"))
    assert said("reply") == ["Done."]


def test_another_tools_note_taker_is_left_out(claude):
    claude(("user", "You are a memory agent. Watch."), ("agent", "<observation/>"), entrypoint="sdk-ts")
    assert not Evidence.objects.exists()


def test_a_person_who_works_through_the_sdk_is_kept(claude):
    claude(("user", "You are a senior engineer. Fix the memory leak."), entrypoint="sdk-ts")
    assert len(said()) == 1


def test_an_accepted_plan_is_the_agents_text(claude):
    claude(("user", "Implement the following plan:\n\n# Refunds\n\nAlways use cents."))
    assert said() == ["Implement the following plan: Refunds"]
    assert "Always use cents" in said("reply")[0]


def test_an_answer_to_claudes_question_is_kept_without_its_wrapping(claude):
    claude(("AskUserQuestion", {}, 'User has answered your questions: "Where?"="In Postgres". You can now continue.'))
    assert said() == ['Asked "Where?", the user answered: In Postgres']


QUESTION = {
    "type": "function_call",
    "name": "request_user_input",
    "call_id": "c",
    "arguments": json.dumps({"questions": [{"id": "q", "question": "Where?"}]}),
}
ANSWER_IN_CONTEXT = {"type": "verified_answer", "call_id": "c", "questions": [{"question": "Where?", "answer": "Here"}]}
ANSWER_IN_OUTPUT = {
    "type": "function_call_output",
    "call_id": "c",
    "output": json.dumps({"answers": {"q": {"answers": ["Here"]}}}),
}


@pytest.mark.parametrize("answers", [[ANSWER_IN_OUTPUT], [ANSWER_IN_CONTEXT, ANSWER_IN_OUTPUT]])
def test_an_answer_to_codexs_question_is_kept_once(codex, answers):
    codex(QUESTION, *answers)
    assert said() == ['Asked "Where?", the user answered: Here']


def test_a_goal_that_the_user_sets_is_the_sessions_goal(pilot, shop, codex):
    goal = {"type": "thread_goal_updated", "goal": {"objective": "Ship refunds"}}
    codex(("user", "Look around first"), goal, goal)
    assert pilot.sessions(shop)[0]["goal"] == "Ship refunds"
    assert len(said()) == 2


def test_a_goal_that_the_agent_sets_is_not_the_users(codex):
    goal = {"type": "thread_goal_updated", "goal": {"objective": "Scan"}}
    call, output = script("await tools.create_goal({objective: 'Scan'})", "")
    codex(call, goal, output, goal)
    assert not said()


@pytest.mark.parametrize(
    ("rest", "prompts"),
    [
        ([queue("remove")], ["Use cents"]),
        (
            [queue("remove"), {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Use cents"}}],
            ["Use cents"],
        ),
        ([queue("dequeue"), ("user", "Use cents")], ["Use cents"]),
        ([queue("popAll"), queue("remove")], []),
    ],
)
def test_a_prompt_typed_during_a_turn_is_kept_once(claude, rest, prompts):
    notification = queue("enqueue", content='{"task_id":"1"}')
    typed = queue("enqueue", content="Use cents")
    claude(notification, typed, *rest, ("agent", "Yes."))
    assert said() == prompts
