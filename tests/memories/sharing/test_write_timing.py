"""A line travels with the person's own changes, and is never in Git's way."""

import os
import subprocess
import time
from unittest.mock import patch

import pytest

from memories.git import repos
from memories.models import Memory
from memories.sharing import line_locations, outgoing
from tests.support.machine import eventually
from tests.support.team import break_git, edit, learn_on_a_branch, write_lines, written


@pytest.fixture
def learned(pilot, shared):
    return learn_on_a_branch(pilot, shared)


@pytest.fixture
def clean_tree(pilot, shared):
    """A worktree. Today's day file is tracked, and a line from each checkout has had its chance to be written."""
    pilot.save(shared, "One")
    write_lines()
    pilot.commit(shared)
    tree = pilot.folder / "tree"
    pilot.git(shared, "worktree", "add", tree)
    pilot.save(shared, "Two")
    pilot.save(tree, "Three")
    write_lines()
    return tree


def test_waiting_lines_leave_clean_trees_clean_so_that_no_git_command_refuses(pilot, shared, clean_tree):
    statuses = [pilot.git(folder, "status", "--porcelain", "--ignored") for folder in (shared, clean_tree)]
    assert statuses == ["", ""]


def test_lines_that_wait_in_clean_trees_are_counted(pilot, shared, clean_tree):
    assert pilot.ok("GET", "/sharing", cwd=shared)["waiting"] == 2


def test_waiting_lines_are_written_with_the_next_change_although_their_worktree_is_gone(pilot, shared, clean_tree):
    pilot.git(shared, "worktree", "remove", clean_tree)
    edit(shared)
    write_lines()
    assert written(shared) == ["One", "Two", "Three"]


@pytest.mark.parametrize(("is_over", "expected"), [(False, []), (True, ["One"])])
def test_no_line_is_written_until_a_bisect_is_over(pilot, shared, is_over, expected):
    edit(shared)
    pilot.git(shared, "bisect", "start")
    pilot.save(shared, "One")
    write_lines()
    if is_over:
        pilot.git(shared, "bisect", "reset")
        write_lines()
    assert written(shared) == expected


def test_a_new_file_that_stays_behind_an_abandoned_branch_is_taken_out(pilot, shared):
    pilot.git(shared, "checkout", "-b", "idea")
    edit(shared)
    pilot.save(shared, "An idea")
    assert write_lines().written == 1
    pilot.git(shared, "checkout", "-f", "main")
    write_lines()
    assert pilot.git(shared, "status", "--porcelain") == ""


def test_a_line_that_a_commit_left_behind_goes_and_rides_with_the_next_change(pilot, shared):
    tree = pilot.folder / "tree"
    pilot.git(shared, "worktree", "add", tree)
    edit(tree)
    pilot.save(tree, "One")
    write_lines()
    pilot.git(tree, "commit", "-m", "Only mine", "cart.py")
    write_lines()
    assert pilot.git(tree, "status", "--porcelain") == ""
    edit(tree)
    write_lines()
    assert written(tree) == ["One"]


def test_a_line_in_an_idle_checkout_moves_to_the_worktree_that_is_in_use(pilot, shared):
    pilot.save(shared, "One")
    write_lines()
    tree = pilot.folder / "tree"
    pilot.git(shared, "worktree", "add", tree)
    edit(tree)
    write_lines()
    assert (written(shared), written(tree)) == ([], ["One"])


@pytest.mark.parametrize("hindrance", ["detached", "ignoring", "clean"])
def test_a_line_does_not_move_to_a_worktree_that_could_not_carry_it(pilot, shared, hindrance):
    pilot.save(shared, "One")
    write_lines()
    tree = pilot.folder / "tree"
    pilot.git(shared, "worktree", "add", tree)
    if hindrance != "clean":
        edit(tree)
    if hindrance == "detached":
        pilot.git(tree, "checkout", "--detach")
    if hindrance == "ignoring":
        (tree / ".gitignore").write_text(".pilot/\n")
    assert write_lines().written == 0
    assert written(shared) == ["One"]


@pytest.fixture
def tree(pilot, shared):
    """A worktree, while a line of merged work is waiting."""
    pilot.save(shared, "One")
    pilot.git(shared, "worktree", "add", "../tree")
    return pilot.folder / "tree"


def test_a_line_goes_to_the_checkout_with_the_latest_edit(shared, tree):
    edit(shared)
    os.utime(shared / "cart.py", (1, 1))
    edit(tree)
    write_lines()
    assert (written(shared), written(tree)) == ([], ["One"])


def test_a_new_file_in_a_worktree_lets_a_new_day_file_be_written(shared, tree):
    (tree / "tax.py").touch()
    write_lines()
    assert (written(shared), written(tree)) == ([], ["One"])


def test_a_deleted_file_is_a_change_to_ride_with(shared, tree):
    (tree / "cart.py").unlink()
    write_lines()
    assert (written(shared), written(tree)) == ([], ["One"])


def test_a_memory_of_work_on_a_detached_head_is_written_there(pilot, shared):
    tree = pilot.folder / "tree"
    pilot.git(shared, "worktree", "add", "--detach", tree)
    edit(tree)
    pilot.save(tree, "One")
    write_lines()
    assert written(tree) == ["One"]


@pytest.mark.parametrize(("is_here", "expected"), [(True, []), (False, ["One"])])
def test_a_hook_runner_holds_up_only_its_own_checkout(pilot, shared, is_here, expected):
    pilot.save(shared, "One")
    runner = pilot.write("lint-staged", "read line")
    folder = shared if is_here else pilot.home
    with subprocess.Popen(["sh", runner], cwd=folder, stdin=subprocess.PIPE):
        write_lines()
    assert written(shared) == expected


def test_staged_changes_are_nothing_to_ride_with(pilot, shared):
    pilot.save(shared, "One")
    write_lines()
    pilot.commit(shared)
    edit(shared)
    pilot.git(shared, "add", "-A")
    pilot.save(shared, "Two")
    assert not write_lines().written


@pytest.mark.parametrize("days", [1, line_locations.IDLE_DAYS + 1])
def test_a_line_is_written_again_only_once_the_branch_that_carries_it_is_idle(pilot, shared, days):
    pilot.save(shared, "One")
    pilot.git(shared, "checkout", "-b", "pending")
    write_lines()
    pilot.env["GIT_COMMITTER_DATE"] = f"{int(time.time()) - days * 24 * 3600} +0000"
    pilot.commit(shared)
    pilot.git(shared, "checkout", "main")
    write_lines()
    assert written(shared) == (["One"] if days > line_locations.IDLE_DAYS else [])


def test_a_line_is_written_again_when_later_work_has_overtaken_its_branch(pilot, shared):
    pilot.save(shared, "One")
    pilot.git(shared, "checkout", "-b", "pending")
    write_lines()
    pilot.env["GIT_COMMITTER_DATE"] = f"{int(time.time()) - 60} +0000"
    pilot.commit(shared)
    del pilot.env["GIT_COMMITTER_DATE"]
    for number in range(outgoing.OVERTAKEN_BY):
        pilot.git(shared, "checkout", "-b", f"later-{number}", "main")
        pilot.commit(shared, {f"{number}.py": "work\n"})
        pilot.save(shared, f"Lesson {number}", personal=True)
        pilot.git(shared, "checkout", "main")
        pilot.git(shared, "merge", f"later-{number}")
        write_lines()
        assert written(shared) == (["One"] if number + 1 == outgoing.OVERTAKEN_BY else [])


def test_an_erasing_retraction_waits_for_no_other_branch(pilot, shared):
    leak = pilot.save(shared, "A leak")
    write_lines()
    pilot.commit(shared)
    pilot.cli("forget", leak["id"], "--purge")
    for branch in ("rejected", "next"):
        pilot.git(shared, "checkout", "-b", branch, "main")
        edit(shared)
        write_lines()
        pilot.commit(shared)
    assert written(shared) == ["A leak", "retraction"]


def test_nothing_changes_while_a_commits_hook_has_put_a_line_aside(pilot, shared):
    pilot.save(shared, "Zero")
    write_lines()
    pilot.commit(shared)
    edit(shared)
    pilot.save(shared, "One")
    write_lines()
    pilot.git(shared, "add", "cart.py")
    aside = "git diff >.git/aside; git checkout -q .; echo >.git/began; until [ -e .git/go ]; do sleep 0.05; done"
    hook = shared / ".git/hooks/pre-commit"
    hook.write_text(f"#!/bin/sh\n{aside}; git diff --quiet && git apply .git/aside")
    hook.chmod(0o755)
    with subprocess.Popen(["git", "commit", "-qm", "Work"], cwd=shared) as commit:
        eventually((shared / ".git/began").exists)
        pilot.save(shared, "Two")
        said = pilot.cli("share", "now", "--project", shared)
        (shared / ".git/go").touch()
    pilot.cli("share", "now", "--project", shared)
    assert commit.returncode == 0
    assert "under way" in said
    assert written(shared) == ["Zero", "One", "Two"]


@pytest.mark.parametrize("cone", ["--cone", "--no-cone"])
def test_a_sparse_checkout_is_written_in_only_once_it_has_the_folder(pilot, shared, cone):
    pilot.git(shared, "sparse-checkout", "set", cone, "web")
    pilot.save(shared, "One")
    remedy = pilot.cli("share", "now", "--project", shared).split("`")[1]
    assert written(shared) == []
    pilot.git(shared, *remedy.split()[1:])
    write_lines()
    pilot.git(shared, "add", "-A")
    assert written(shared) == ["One"]


@pytest.mark.parametrize("command", ["merge-base", "diff-tree", "rev-list", "status", "stash", "check-ignore", "log"])
def test_a_git_command_that_fails_decides_nothing(pilot, shared, learned, command):
    pilot.save(shared, "Stashed")
    write_lines()
    pilot.git(shared, "stash", "-u")
    break_git(pilot, command)
    pilot.git(shared, "branch", "-D", "decimal")
    edit(shared)
    write_lines()
    assert written(shared) == []
    assert not Memory.objects.filter(personal=True).exists()


def test_a_run_with_nothing_to_write_asks_git_the_same_however_many_branches(pilot, shared, learned):
    def questions():
        write_lines()
        with patch.object(repos.Repository, "run", autospec=True, side_effect=repos.Repository.run) as run:
            write_lines()
        return [call.args[1] for call in run.call_args_list]

    pilot.save(shared, "Written")
    few = questions()
    for number in range(5):
        pilot.git(shared, "checkout", "-b", f"branch-{number}")
        pilot.commit(shared, {f"{number}.py": "work\n"})
        pilot.save(shared, f"Lesson {number}")
        pilot.git(shared, "checkout", "main")
    many = questions()
    assert len(many) <= len(few)
    assert "for-each-ref" not in many


def test_a_line_goes_to_the_worktree_of_its_own_branch_before_one_with_later_edits(pilot, shared):
    pilot.git(shared, "switch", "-c", "cents")
    pilot.commit(shared, {"tax.py": "RATE = 19\n"})
    pilot.save(shared, "Mine")
    stacked = pilot.folder / "stacked"
    pilot.git(shared, "worktree", "add", "-b", "stacked", stacked)
    pilot.search(stacked, "")
    edit(shared)
    os.utime(shared / "cart.py", (1, 1))
    edit(stacked)
    write_lines()
    assert (written(shared), written(stacked)) == (["Mine"], [])


def test_nothing_is_added_to_a_day_file_that_a_stash_left_in_conflict(pilot, shared):
    (shared / ".pilot/.gitattributes").unlink()
    pilot.save(shared, "One")
    write_lines()
    pilot.commit(shared)
    [day_file] = shared.glob(".pilot/memories/*/*")
    line = day_file.read_text()
    day_file.write_text(f"{line}\n\n")
    pilot.git(shared, "stash")
    pilot.commit(shared, {str(day_file): f"{line} \n"})
    pilot.git(shared, "stash", "pop", check=False)
    edit(shared)
    pilot.save(shared, "Two")
    write_lines()
    assert "Two" not in day_file.read_text()
