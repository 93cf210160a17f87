"""Turns that the user takes back, or returns to."""

import pytest

from capture.models import Evidence
from tests.capture.agents.steps import said, user
from tests.support.machine import codex_lines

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
