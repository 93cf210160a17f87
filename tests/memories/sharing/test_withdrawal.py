"""Lines that no commit holds follow the database at once, and Pilot says where Git still has their text."""

import re
import shlex

import pytest

from memories.models import Memory
from tests.support.team import edit, write_lines, written

ACTIONS = {
    "forget": lambda pilot, folder, id: pilot.cli("forget", id),
    "purge": lambda pilot, folder, id: pilot.cli("forget", id, "--purge"),
    "personal": lambda pilot, folder, id: pilot.cli("share", "personal", id),
    "an agent forgets": lambda pilot, folder, id: pilot.tool(folder, "forget_memory", id=id),
    "an agent corrects": lambda pilot, folder, id: pilot.tool(
        folder, "save_memory", type="bugfix", title="Two", narrative="", supersedes=[id]
    ),
    "the Console forgets": lambda pilot, folder, id: (
        pilot.browser().post(f"/memories/{id}/forget/", follow=True).content.decode()
    ),
}


@pytest.fixture
def line(pilot, shared):
    """The id of a memory whose line is written, and not staged."""
    memory = pilot.save(shared, "One")
    write_lines()
    assert written(shared) == ["One"]
    return memory["id"]


@pytest.mark.parametrize("action", ACTIONS)
def test_the_line_goes_at_once_with_no_word_of_coworkers(pilot, shared, line, action):
    told = ACTIONS[action](pilot, shared, line)
    assert written(shared) == []
    assert "coworkers" not in told


@pytest.mark.parametrize("action", ACTIONS)
def test_a_staged_line_is_named(pilot, shared, line, action):
    pilot.git(shared, "add", "-A")
    assert f"#{line} is still staged" in ACTIONS[action](pilot, shared, line)


def test_the_command_that_pilot_names_unstages_the_text(pilot, shared, line):
    pilot.git(shared, "add", "-A")
    command = re.search(r"`git (.*)`", pilot.cli("forget", line))[1]
    pilot.git(pilot.home, *shlex.split(command))
    assert pilot.git(shared, "status", "--porcelain") == ""


def test_no_retraction_is_written_for_what_no_commit_holds(pilot, shared, line):
    pilot.git(shared, "add", "-A")
    pilot.cli("forget", line)
    pilot.cli("share", "now", "--project", shared)
    assert written(shared) == []


@pytest.mark.parametrize("action", ["forget", "personal"])
def test_a_staged_line_that_is_committed_anyway_is_retracted(pilot, shared, line, action):
    pilot.git(shared, "add", "-A")
    ACTIONS[action](pilot, shared, line)
    pilot.git(shared, "commit", "-m", "Work")
    pilot.cli("share", "now", "--project", shared)
    assert written(shared) == ["retraction"]


def test_a_committed_line_stays_and_pilot_says_so(pilot, shared, line):
    pilot.commit(shared)
    assert "Git keeps the text" in pilot.cli("share", "personal", line)
    assert written(shared) == ["One"]


def test_the_line_goes_although_sharing_was_turned_off_since(pilot, shared, line):
    pilot.cli("share", "off", "--project", shared)
    pilot.cli("forget", line)
    assert written(shared) == []


def test_a_correction_on_a_new_branch_takes_the_line_out(pilot, shared, line):
    pilot.git(shared, "checkout", "-b", "feature")
    pilot.save(shared, "Two", supersedes=[line])
    write_lines()
    assert written(shared) == ["Two"]


def test_a_stashed_line_is_named_and_goes_once_it_is_back(pilot, shared, line):
    pilot.git(shared, "stash", "-u")
    assert "still in a stash" in pilot.cli("forget", line)
    pilot.git(shared, "stash", "pop")
    write_lines()
    assert written(shared) == []


def test_a_purge_takes_out_a_reason_that_quotes_the_memory(pilot, shared, line):
    pilot.commit(shared)
    pilot.cli("forget", line, "--reason", "Axolotl")
    pilot.cli("share", "now", "--project", shared)
    pilot.cli("forget", line, "--purge")
    assert pilot.git(shared, "grep", "Axolotl", check=False) == ""


def test_a_day_file_that_was_saved_as_utf16_loses_the_line_too(pilot, shared, line):
    pilot.save(shared, "Two")
    write_lines()
    [path] = shared.glob(".pilot/memories/*/*.jsonl")
    path.write_text(path.read_text(), "utf-16")
    pilot.cli("forget", line)
    assert written(shared) == ["Two"]


def test_deleting_the_only_new_line_by_hand_makes_it_personal(pilot, shared, line):
    [path] = shared.glob(".pilot/memories/*/*.jsonl")
    path.write_text("")
    edit(shared)
    write_lines()
    assert Memory.objects.get().personal
    assert written(shared) == []


@pytest.fixture
def uncommitted(pilot, shop):
    memory = pilot.save(shop, "The zebra plan")
    pilot.cli("share", "on", "--project", shop)
    return memory["id"]


def is_in_a_day_file(folder):
    return any("zebra" in path.read_text() for path in folder.glob(".pilot/memories/*/*.jsonl"))


def test_forgetting_from_a_moved_checkout_takes_the_line_out(pilot, shop, uncommitted):
    moved = shop.rename(shop.with_name("moved"))
    assert is_in_a_day_file(moved)
    pilot.cli("forget", uncommitted, "--project", moved)
    assert not is_in_a_day_file(moved)


def test_forgetting_says_when_the_checkout_cannot_be_found(pilot, shop, uncommitted):
    moved = shop.rename(shop.with_name("moved"))
    assert "cannot find" in pilot.cli("forget", uncommitted)
    pilot.cli("share", "now", "--project", moved)
    assert not is_in_a_day_file(moved)


def test_erasing_an_excluded_repository_takes_its_uncommitted_lines_out(pilot, shop, uncommitted):
    pilot.cli("disconnect", "--project", shop, "--erase")
    assert not is_in_a_day_file(shop)


def test_saving_a_personal_memorys_words_again_does_not_publish_them(pilot, shop, uncommitted):
    pilot.cli("share", "personal", uncommitted)
    pilot.save(shop, "The zebra plan")
    pilot.cli("share", "now", "--project", shop)
    assert not is_in_a_day_file(shop)
