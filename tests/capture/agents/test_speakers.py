"""What the readers take to be the user's words, the agent's, or nobody's."""

import json

import pytest

from capture.models import Evidence
from tests.support.machine import claude_lines, codex_lines


def said(kind="prompt", **conditions):
    rows = Evidence.objects.filter(kind=kind, **conditions).order_by("pk")
    return list(rows.values_list("text", flat=True))


@pytest.fixture
def claude(pilot, capture):
    def run(*steps, **fields):
        lines = claude_lines(*steps, **fields)
        capture(pilot.write("s1.jsonl", lines))

    return run


@pytest.fixture
def codex(pilot, capture):
    def run(*steps, **meta):
        lines = codex_lines(*steps, **meta)
        capture(pilot.write("t1.jsonl", lines), "codex")

    return run


def user(text, **fields):
    return {"type": "user", "message": {"content": text}} | fields


def queue(operation, **fields):
    return {"type": "queue-operation", "operation": operation} | fields


def script(code, printed, call="c1", status="Script completed"):
    return [
        {"type": "custom_tool_call", "name": "exec", "call_id": call, "input": code},
        {"type": "custom_tool_call_output", "call_id": call, "output": f"{status}\nOutput:\n{printed}"},
    ]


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


def test_code_mode_without_items_keeps_a_command(codex):
    codex(*script('text((await tools.exec_command({cmd: "make \\"ui\\""})).output)', "built"))
    assert said("command", failed=False) == ['$ make "ui"\nbuilt']


def test_code_mode_without_items_keeps_an_exit_code(codex):
    codex(*script("text(await tools.exec_command({cmd: 'go test'}))", '{"exit_code": 1, "output": "no ui"}'))
    assert said("command", failed=True) == ["$ go test\nExit code 1\nno ui"]


def test_code_mode_without_items_keeps_an_edit(codex):
    codex(*script('await tools.apply_patch("*** Begin Patch\\n*** Update File: a.py\\n-x\\n+y\\n")', "{}"))
    assert said("edit") == ["Edited a.py\n- x\n+ y"]


def test_code_mode_follows_a_command_that_outlasts_its_script(codex):
    codex(
        *script("text(await tools.exec_command({cmd: 'make'}))", '{"session_id": 7, "output": ""}'),
        *script("text(await tools.write_stdin({session_id: 7}))", "", "c2", "Script running with cell ID 9"),
        {"type": "function_call", "name": "wait", "call_id": "c3", "arguments": '{"cell_id": "9"}'},
        script("", '{"exit_code": 2, "output": "no rule"}', "c3")[1],
    )
    assert said("command") == ["$ make\nExit code 2\nno rule"]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat -A a.py | head", "cat: illegal option -- A"),
        ("git log nope | head", "fatal: ambiguous argument 'nope'"),
        ("rg x | head", "bash: rg: command not found"),
    ],
)
def test_a_pipe_does_not_hide_the_error_of_a_command_that_only_reads(claude, command, output):
    claude(("Bash", {"command": command}, output))
    assert said("command", failed=True) == [f"$ {command}\n{output}"]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat build.log | tail", "error: it broke yesterday"),
        ("grep -n Error a.py | head", "12: raise Error('cannot: no')"),
    ],
)
def test_an_error_in_a_file_that_is_read_is_no_failure(claude, command, output):
    claude(("Bash", {"command": command}, output))
    assert not said("command", failed=True)


REWOUND = [("user", "Where are carts?"), ("agent", "In Postgres."), ("user", "LESSON mongo"), ("agent", "Moved.")]


def test_a_turn_that_claude_rewinds_is_marked(claude):
    claude(*REWOUND, user("Add an index", parentUuid="s1-1"))
    assert said(taken_back=True) == ["LESSON mongo"]
    assert said("reply", taken_back=True) == ["Moved."]


def test_a_turn_that_claude_rewinds_is_not_distilled(pilot, claude):
    pilot.provider("claude")
    claude(*REWOUND, user("Add an index", parentUuid="s1-1"))
    assert "mongo" not in pilot.requests()[0]["text"]


RETURNED = [*REWOUND, user("Add an index", parentUuid="s1-1"), user("Go on with it", parentUuid="s1-3")]


def test_returning_to_a_branch_takes_back_the_other_instead(claude):
    claude(*RETURNED)
    assert said(taken_back=True) == ["Add an index"]


def test_a_branch_can_be_left_and_entered_again(claude):
    claude(*RETURNED, user("And a second", parentUuid="s1-4"))
    assert said(taken_back=True) == ["LESSON mongo", "Go on with it"]


def test_a_turn_that_the_user_returns_to_is_distilled(pilot, shop, claude):
    pilot.provider("claude")
    claude(*RETURNED[:-1])
    claude(*RETURNED)
    assert pilot.titles(shop) == ["mongo"]


def test_what_was_learned_from_a_turn_comes_back_with_it(pilot, shop, claude):
    pilot.provider("claude")
    for steps in (REWOUND, RETURNED[:-1], RETURNED):
        claude(*steps)
    assert pilot.titles(shop) == ["mongo"]


def test_a_prompt_that_follows_its_turn_takes_nothing_back(claude):
    claude(*REWOUND, user("Add an index", parentUuid="s1-3"), user("And more", parentUuid="unknown"))
    assert not Evidence.objects.filter(taken_back=True)


def test_what_was_learned_from_a_turn_is_retracted_with_it(pilot, shop, codex):
    pilot.provider("codex")
    codex(*REWOUND)
    assert pilot.titles(shop) == ["mongo"]
    codex(*REWOUND, {"type": "thread_rolled_back", "num_turns": 1})
    assert not pilot.titles(shop)
    assert pilot.sessions(shop)[0]["last_reply"] == "In Postgres."
    assert "taken back" in pilot.cli("search", "mongo", "--project", shop)


@pytest.mark.parametrize(("meta", "taken_back"), [({}, ["LESSON mongo"]), ({"forked_from_id": "t0"}, [])])
def test_a_reverted_codex_thread_takes_back_the_end_of_its_first_rollout(pilot, shop, meta, taken_back):
    base = {"thread_id": "t1", "end_ordinal_exclusive": 3}
    pilot.write("in/rollout-t1_b.jsonl", codex_lines(("user", "Add an index"), start=3, history_base=base, **meta))
    pilot.write("in/rollout-t1.jsonl", codex_lines(*REWOUND))
    pilot.cli("import_transcripts", pilot.home / "in", "--project", shop)
    assert said(taken_back=True) == taken_back
    assert len(said()) == 3


def test_a_wholly_private_prompt_keeps_its_turn_out(pilot, claude):
    unanswered = {
        "type": "assistant",
        "message": {"content": [{"type": "tool_use", "id": "x", "name": "Bash", "input": {"command": "make zebra"}}]},
    }
    private = [("user", " <private>zebra</private>"), ("Bash", {"command": "make zebra"}, "zebra"), ("agent", "zebra")]
    claude(("user", "Before"), *private, unanswered, ("user", "After"), ("agent", "Public"))
    assert said() == ["Before", "After"]
    assert said("reply") == ["Public"]
    assert not pilot.files_holding("zebra")


def test_a_private_turn_keeps_its_subagents_out(pilot, capture):
    def at(minute):
        return f"2026-12-20T10:0{minute}:00Z"

    for name, minute in (("zebra", 2), ("public", 4)):
        lines = claude_lines(("agent", name), start=minute, isSidechain=True, timestamp=at(minute))
        pilot.write(f"s1/subagents/agent-{name}.jsonl", lines)
    turns = [user("<private>zebra</private>", timestamp=at(1)), user("After", timestamp=at(3))]
    capture(pilot.write("s1.jsonl", claude_lines(*turns)))
    assert said("reply") == ["public"]


def test_what_is_typed_during_a_private_codex_turn_does_not_end_it(codex):
    codex(
        {"type": "task_started", "turn_id": "1"},
        ("user", "<private>a</private>"),
        ("user", "hurry"),
        ("agent", "a"),
        {"type": "task_started", "turn_id": "2"},
        ("user", "After"),
    )
    assert said() == ["After"]
    assert not said("reply")


def test_a_posted_private_turn_stays_out_across_posts(pilot, shop):
    pilot.post(shop, ("prompt", "<private>zebra</private>"))
    pilot.post(shop, ("command", "$ make zebra"), ("prompt", "After"), ("reply", "Public"))
    assert said("reply") == ["Public"]
    assert not pilot.files_holding("zebra")


@pytest.mark.parametrize(
    "prompts",
    [
        ["/deploy <private>a</private>"],
        ["[Image #1] <private>a</private>"],
        ["<private>a</private>", "/cost"],
        ["<private>a</private>", "Continue."],
    ],
)
def test_what_adds_no_words_of_the_users_keeps_a_turn_private(claude, prompts):
    claude(*map(user, prompts), ("Bash", {"command": "login a"}, ""))
    assert not Evidence.objects.exists()
