"""How each agent's reader keeps the turn of a private prompt out of the history."""

import pytest

from capture.models import Evidence
from tests.capture.agents.steps import said, user
from tests.support.machine import claude_lines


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
