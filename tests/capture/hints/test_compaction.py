"""Hints come once, within a budget, until the agent's context is compacted."""

import time

import pytest

from memories import recalls
from tests.support.sessions import FAILURE

LESSON = "Discounts are rounded down"


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_hint_comes_once_more_after_a_compaction(pilot, shop, is_stored):
    pilot.save(shop, LESSON, files=["cart.py"])
    told = []
    for _ in range(2):
        pilot.context(shop)
        for _ in range(2):
            told.append(bool(pilot.context(shop, files=["cart.py"])))
            if is_stored:
                recalls.store_logged_entries()

    assert told == [True, False, True, False]


def test_a_subagents_start_does_not_repeat_its_parents_hints(pilot, shop):
    pilot.save(shop, LESSON, files=["cart.py"])
    pilot.context(shop, files=["cart.py"])

    pilot.context(shop, subagent="a1")

    assert pilot.context(shop, files=["cart.py"]) == ""


def test_a_long_session_stays_within_its_budget_and_still_hears_what_is_urgent(project):
    project.meet(FAILURE)
    names = [f"module_{number}.py" for number in range(45)]
    for name in names:
        (project.folder / name).touch()
        project.save(f"{name} must be imported before the settings are read, and only once", files=[name])

    hints = [project.context(files=[name]) for name in names]
    at_error = project.hint()
    project.post(("edit", "Edited it"), files=["edited.py"])
    at_edit = project.context(files=["edited.py"])

    assert hints[0]
    assert not hints[-1]
    assert at_error
    assert at_edit
    assert len("".join([*hints, at_error, at_edit]).encode()) <= 5700


def test_a_compaction_counts_although_the_server_missed_the_start_after_it(pilot, shop, capture):
    pilot.save(shop, LESSON, files=["cart.py"])
    pilot.context(shop, files=["cart.py"])
    time.sleep(0.02)  # a file's time is coarse

    capture(pilot.write("new.jsonl", ""), session="new", event="PreCompact")

    assert LESSON in pilot.context(shop, files=["cart.py"])
