"""A purge reaches coworkers' copies, and nothing else."""

import pytest

from memories.models import Memory
from tests.support.machine import archive_line
from tests.support.team import pull, records, send

SECRET = "the vault combination is zanzibar"


@pytest.fixture
def sent(pilot, shop):
    memory = pilot.save(shop, "The queue is SQLite")
    send(pilot, shop)
    return memory


@pytest.mark.parametrize("is_forgotten_first", [False, True])
def test_a_purge_sends_an_erasing_retraction_and_says_what_git_keeps(pilot, shop, sent, is_forgotten_first):
    if is_forgotten_first:
        pilot.cli("forget", sent["id"])
        send(pilot, shop)
    assert "never changes Git's history" in pilot.cli("forget", sent["id"], "--purge")
    send(pilot, shop)
    assert (records(shop)[-1]["retracts"], records(shop)[-1]["erase"]) == (sent["uid"], True)


def test_a_coworkers_copy_is_erased_once_the_retraction_is_on_the_default_branch(pilot, shop):
    pull(pilot, shop, archive_line("leak", SECRET))
    pilot.search(shop, "")
    pilot.git(shop, "checkout", "-b", "pull-request")
    pull(pilot, shop, archive_line("r", retracts="leak", erase=True), day="2026-08-11")
    assert pilot.titles(shop) == []
    assert pilot.files_holding("zanzibar")
    pilot.git(shop, "checkout", "-B", "main")
    assert pilot.titles(shop, include_inactive=True) == []
    assert not pilot.files_holding("zanzibar")


def test_a_copy_that_was_restored_here_is_erased_with_its_original(pilot, shop):
    pull(pilot, shop, archive_line("leak", SECRET))
    [row] = pilot.search(shop, "")
    pilot.cli("forget", row["id"])
    pilot.ok("POST", f"/memories/{row['id']}/restore")
    pull(pilot, shop, archive_line("r", retracts="leak", erase=True), day="2026-08-11")
    assert pilot.titles(shop) == []
    assert not pilot.files_holding("zanzibar")


def test_nobody_elses_line_erases_what_was_made_here(pilot, shop, sent):
    pull(pilot, shop, archive_line("r", retracts=sent["uid"], erase=True))
    assert pilot.titles(shop) == []
    assert Memory.objects.get(uid=sent["uid"]).title == sent["title"]
