"""A written line is followed until it reaches the default branch: left alone, taken out, or written again."""

import os
import time

import pytest

from memories.models import Memory
from memories.sharing import line_locations
from tests.support.team import edit, for_the_team, write_lines, written

LONG_AGO = int(time.time()) - (line_locations.IDLE_DAYS + 1) * line_locations.DAY_SECONDS


@pytest.fixture
def sent(pilot, shared):
    """A memory on the default branch, so that today's day file is tracked."""
    memory = pilot.save(shared, "Sent")
    write_lines()
    pilot.commit(shared)
    return memory


@pytest.fixture
def carried(pilot, shared):
    """A memory of merged work, whose line is committed on the branch `pending`, which is checked out."""
    memory = pilot.save(shared, "Carried")
    pilot.git(shared, "checkout", "-b", "pending")
    write_lines()
    pilot.commit(shared)
    return memory


def day_file(folder):
    [path] = folder.glob(".pilot/memories/*/*")
    return path


def delete_line(folder, title):
    path = day_file(folder)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if title not in line))


def is_personal(pilot, memory):
    return pilot.ok("GET", f"/memories/{memory['id']}")["personal"]


def test_deleting_the_latest_of_two_new_lines_makes_it_personal(pilot, shared):
    pilot.save(shared, "Public")
    write_lines()
    private = pilot.save(shared, "Private")
    write_lines()
    delete_line(shared, "Private")
    write_lines()
    assert is_personal(pilot, private)


def test_deleting_a_line_and_committing_the_one_after_it_makes_it_personal(pilot, shared):
    private = pilot.save(shared, "Private")
    write_lines()
    pilot.save(shared, "Public")
    write_lines()
    delete_line(shared, "Private")
    pilot.commit(shared)
    write_lines()
    assert is_personal(pilot, private)


def test_committing_the_removal_of_a_line_makes_it_personal(pilot, shared, carried):
    delete_line(shared, "Carried")
    pilot.commit(shared)
    edit(shared)
    write_lines()
    assert written(shared) == []
    assert is_personal(pilot, carried)


def test_a_line_whose_commit_is_reverted_on_a_branch_is_written_again(pilot, shared, carried):
    pilot.git(shared, "revert", "--no-edit", "HEAD")
    write_lines()
    assert written(shared) == ["Carried"]


def test_a_line_that_is_purged_before_its_commit_leaves_the_other_lines_as_they_were(pilot, shared, sent):
    edit(shared)
    leak = pilot.save(shared, "A leak")
    pilot.save(shared, "Harmless")
    write_lines()
    pilot.cli("forget", leak["id"], "--purge")
    write_lines()
    assert written(shared) == ["Sent", "Harmless"]


def test_a_line_is_taken_out_of_a_tracked_file_when_the_users_changes_are_discarded(pilot, shared, sent):
    edit(shared)
    pilot.save(shared, "One")
    assert write_lines().written == 1
    pilot.git(shared, "checkout", "cart.py")
    write_lines()
    assert pilot.git(shared, "status", "--porcelain") == ""


def test_a_line_stays_while_the_users_changes_are_staged(pilot, shared, sent):
    edit(shared)
    pilot.save(shared, "One")
    write_lines()
    pilot.git(shared, "add", "cart.py")
    write_lines()
    assert written(shared) == ["Sent", "One"]


def test_a_line_that_was_asked_for_stays_in_a_clean_tree(pilot, shared, sent):
    pilot.save(shared, "One")
    pilot.cli("share", "now", "--project", shared)
    write_lines()
    assert written(shared) == ["Sent", "One"]


def test_a_line_is_not_taken_out_while_git_holds_the_index(pilot, shared):
    memory = pilot.save(shared, "One")
    write_lines()
    (shared / ".git/index.lock").touch()
    assert "could not be taken out" in pilot.cli("share", "personal", memory["id"])
    write_lines()
    assert written(shared) == ["One"]


def test_a_line_that_was_written_just_before_a_crash_is_not_written_twice(pilot, shared):
    pilot.save(shared, "One")
    write_lines()
    Memory.objects.update(held=False, carrier={}, source_file="")
    write_lines()
    assert written(shared) == ["One"]
    assert pilot.ok("GET", "/sharing", cwd=shared)["waiting"] == 0


def test_a_line_is_written_again_only_once_its_branch_is_gone_from_the_remote_too(pilot, shared, carried):
    pilot.git(shared, "update-ref", "refs/remotes/origin/pending", "pending")
    pilot.git(shared, "checkout", "main")
    pilot.git(shared, "branch", "-D", "pending")
    assert write_lines().written == 0
    pilot.git(shared, "update-ref", "-d", "refs/remotes/origin/pending")
    assert write_lines().written == 1


def test_a_line_is_written_again_when_an_older_stash_that_had_it_is_dropped(pilot, shared):
    pilot.save(shared, "One")
    write_lines()
    pilot.git(shared, "stash", "-u")
    edit(shared)
    pilot.git(shared, "stash")
    assert write_lines().written == 0
    pilot.git(shared, "stash", "drop", "stash@{1}")
    assert write_lines().written == 1


@pytest.mark.slow
def test_share_add_does_not_wait_for_the_branch_that_carries_a_line(pilot, shared, carried):
    pilot.git(shared, "checkout", "main")
    assert write_lines().written == 0
    pilot.cli("share", "add", carried["id"])
    write_lines()
    assert written(shared) == ["Carried"]


@pytest.mark.slow
def test_a_forgotten_line_on_an_idle_branch_is_not_written_again(pilot, shared, carried):
    pilot.env["GIT_COMMITTER_DATE"] = f"{LONG_AGO} +0000"
    pilot.git(shared, "commit", "--amend", "--no-edit")
    pilot.git(shared, "checkout", "main")
    pilot.cli("forget", carried["id"])
    write_lines()
    assert "Carried" not in written(shared)


@pytest.mark.slow
def test_taking_back_waits_for_no_other_branch(pilot, shared, sent):
    pilot.cli("share", "personal", sent["id"])
    for branch in ("rejected", "next"):
        pilot.git(shared, "checkout", "-b", branch, "main")
        edit(shared)
        write_lines()
        pilot.commit(shared)
    assert for_the_team(shared) == []


@pytest.mark.slow
def test_a_line_in_an_abandoned_worktree_is_written_again(pilot, shared):
    pilot.save(shared, "One")
    tree = pilot.folder / "tree"
    pilot.git(shared, "worktree", "add", tree)
    pilot.cli("share", "now", "--project", tree)
    os.utime(day_file(tree), (LONG_AGO, LONG_AGO))
    assert write_lines().written == 0
    os.utime(shared / ".git/worktrees/tree/logs/HEAD", (LONG_AGO, LONG_AGO))
    write_lines()
    assert written(shared) == ["One"]


def test_a_line_that_lies_idle_in_this_checkout_is_not_doubled(pilot, shared):
    pilot.save(shared, "One")
    write_lines()
    for path in (day_file(shared), shared / ".git/logs/HEAD"):
        os.utime(path, (LONG_AGO, LONG_AGO))
    write_lines()
    assert written(shared) == ["One"]
