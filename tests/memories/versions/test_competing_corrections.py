"""Corrections that go round in a circle, or that disagree about one memory."""

from itertools import permutations

import pytest

from tests.support.machine import archive_line
from tests.support.team import pull


@pytest.mark.parametrize("order", list(permutations("abc"))[::2])
def test_a_cycle_of_corrections_leaves_the_same_one_in_any_order(pilot, shop, order):
    replaces = {"a": "b", "b": "c", "c": "a"}
    for day, uid in enumerate(order, 1):
        pull(pilot, shop, archive_line(uid, supersedes=[replaces[uid]]), day=f"2026-08-0{day}")
        titles = pilot.titles(shop)
    assert titles == ["Lesson c"]


def test_a_correction_of_any_member_retires_a_cycle(pilot, shop):
    pull(pilot, shop, archive_line("a", supersedes=["b"]), archive_line("b", supersedes=["a"]))
    pilot.save(shop, "Settled", supersedes=["a"])
    assert pilot.titles(shop) == ["Settled"]


@pytest.fixture
def rivals(pilot, shop):
    title = "Failed deliveries are retried by the queue"
    corrections = [
        archive_line(uid, title, narrative=f"That happens in the {uid}.", supersedes=["old"])
        for uid in ("worker", "view")
    ]
    pull(pilot, shop, archive_line("old", title), *corrections)
    return [row["id"] for row in pilot.search(shop, "retried")]


def test_two_corrections_of_one_memory_are_shown_to_disagree(pilot, shop, rivals):
    first, second = rivals
    assert f"disagrees with #{second}" in pilot.tool(shop, "get_observations", ids=[first])
    assert "disagrees with" in pilot.context(shop, prompt="Are failed deliveries retried by the queue?")


@pytest.mark.parametrize("way", ["forget", "supersede both", "Console"])
def test_a_disagreement_can_be_settled(pilot, shop, rivals, way):
    match way:
        case "forget":
            pilot.cli("forget", rivals[0])
        case "supersede both":
            pilot.save(shop, "Deliveries are retried in both", supersedes=rivals)
        case "Console":
            pilot.browser().post(f"/memories/{rivals[0]}/settle/")
    assert [row["disagrees_with"] for row in pilot.search(shop, "retried")] == [[]]
