"""What a person is told about their lines: how many were written, how many wait, and why."""

import pytest

from memories.sharing import target_checkouts
from tests.support.team import break_git, edit, learn_on_a_branch, write_lines, written


def share(pilot, folder, action):
    return pilot.cli("share", action, "--project", folder).splitlines()


def reasons(pilot, folder):
    return pilot.ok("GET", "/sharing", cwd=folder)["waiting_because"]


def test_turning_the_switch_on_says_what_goes_and_what_was_written(pilot, shop):
    first = pilot.save(shop, "First")
    second = pilot.save(shop, "Second")
    assert share(pilot, shop, "on") == [
        "This shares 2 existing memories, and all new ones that are not personal, through the repository.",
        f"  #{second['id']} Second",
        f"  #{first['id']} First",
        "To keep one to yourself: `pilot-memory share personal ID`.",
        "Team sharing is on. Wrote 2 lines under .pilot/memories/ for you to commit.",
        "Commit .pilot/ soon, so that it is not in the way of a coworker's.",
    ]


def test_turning_the_switch_off_deletes_nothing_and_writes_no_more(pilot, shop):
    pilot.save(shop, "Before")
    share(pilot, shop, "on")
    pilot.save(shop, "After")
    said = share(pilot, shop, "off")
    assert said == ["Team sharing is off. Nothing was deleted, and coworkers' memories are still read."]
    assert written(shop) == ["Before"]


def test_lines_that_were_written_earlier_are_counted_apart(pilot, shop):
    pilot.save(shop, "Earlier")
    share(pilot, shop, "on")
    pilot.save(shop, "Later")
    assert share(pilot, shop, "now") == [
        "Team sharing is on. Wrote 1 line under .pilot/memories/ for you to commit.",
        "1 written earlier, and not on the default branch yet.",
    ]


def test_the_state_counts_written_and_waiting_lines(pilot, shop):
    pilot.save(shop, "Written")
    share(pilot, shop, "on")
    pilot.save(shop, "One")
    pilot.save(shop, "Two")
    edit(shop)
    assert pilot.ok("GET", "/sharing", cwd=shop) == {
        "enabled": True,
        "waiting": 2,
        "shareable": 2,
        "on_their_way": 1,
        "team_shares": True,
        "problem": None,
        "written": 0,
        "waiting_because": {target_checkouts.READY: 2},
        "notices": [],
    }


@pytest.mark.parametrize(("memories", "count"), [([], ""), (["One"], "1 waiting: ")])
def test_a_problem_is_named_once(pilot, shared, memories, count):
    (shared / ".gitignore").write_text(".pilot/\n")
    for title in memories:
        pilot.save(shared, title)
    obstacle = "Git ignores .pilot/memories/, so coworkers would get nothing. Take .pilot/ out of .gitignore."
    assert share(pilot, shared, "now") == ["Team sharing is on.", count + obstacle]


def test_lines_of_unmerged_work_are_said_to_stay_local(pilot, shared):
    learn_on_a_branch(pilot, shared)
    assert share(pilot, shared, "now") == ["Team sharing is on.", f"1 waiting: {target_checkouts.NOT_MERGED}"]


def test_a_preview_counts_unmerged_memories_apart(pilot, shop):
    learn_on_a_branch(pilot, shop)
    shown = pilot.cli("share", "on", "--dry-run", "--project", shop)
    assert "This shares 0 existing memories" in shown
    assert "Not merged, so they stay local: 1." in shown


def test_work_that_is_merged_only_on_the_remote_waits_for_a_pull(pilot, shared):
    learn_on_a_branch(pilot, shared)
    pilot.git(shared, "update-ref", "refs/remotes/origin/main", "decimal")
    assert reasons(pilot, shared) == {target_checkouts.NOT_PULLED: 1}


@pytest.mark.parametrize(
    ("commands", "reason"),
    [
        ([], target_checkouts.CLEAN),
        (["checkout --detach"], target_checkouts.NO_BRANCH),
        (["bisect start"], target_checkouts.BUSY),
        (["checkout --detach", "bisect start"], target_checkouts.BUSY),
        (["config user.email "], "Team sharing needs an author. Set one with `git config user.email you@example.com`."),
    ],
)
def test_the_state_says_what_a_line_waits_for(pilot, shared, commands, reason):
    pilot.save(shared, "One")
    for command in commands:
        pilot.git(shared, *command.split(" "))
    assert reasons(pilot, shared) == {reason: 1}


def test_the_state_quotes_a_git_command_that_fails(pilot, shared):
    pilot.save(shared, "One")
    break_git(pilot, "status")
    assert reasons(pilot, shared) == {f"git status failed in {shared}: fatal: broken": 1}


def test_share_now_quotes_a_git_command_that_fails(pilot, shared):
    pilot.save(shared, "One")
    break_git(pilot, "for-each-ref")
    assert share(pilot, shared, "now")[1:] == [f"1 waiting: git for-each-ref failed in {shared}: fatal: broken"]


def test_lines_wait_for_a_change_if_their_day_file_is_tracked(pilot, shared):
    pilot.save(shared, "Sent")
    write_lines()
    pilot.commit(shared)
    pilot.save(shared, "One")
    pilot.save(shared, "Two")
    (shared / "notes.txt").touch()  # which, unlike a change to the day file, would not stop a rebase
    assert write_lines().waiting == {target_checkouts.CLEAN: 2}
