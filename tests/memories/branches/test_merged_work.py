"""Whether the work that a memory came from is merged, and what follows from that."""

import json

import pytest

from memories.branches import tracker
from memories.models import Memory, Project
from tests.support.machine import archive_line, claude_lines
from tests.support.team import edit, learn_on_a_branch, start_sharing, write_lines, written


@pytest.fixture
def shared(pilot, shop):
    return start_sharing(pilot, shop)


@pytest.fixture
def learned(pilot, shared):
    return learn_on_a_branch(pilot, shared)


def is_unmerged(pilot, folder, memory):
    return pilot.ok("GET", f"/memories/{memory['id']}", cwd=folder)["unmerged"]


def merge(pilot, folder, style, branch="decimal"):
    pilot.commit(folder, {"meanwhile.py": "main has moved on\n"})
    if style == "rebase":
        pilot.git(folder, "cherry-pick", f"main..{branch}")
    else:
        pilot.git(folder, "merge", f"--{style}", "--no-edit", branch)
        pilot.commit(folder)
    pilot.git(folder, "branch", "-D", branch)


@pytest.mark.parametrize("style", ["no-ff", "squash", "rebase"])
def test_a_merged_branchs_memory_rides_with_the_next_branch(pilot, shared, learned, style):
    merge(pilot, shared, style)
    pilot.commit(shared, {"money.py": "changed again\n"})
    pilot.git(shared, "checkout", "-b", "next")
    edit(shared)
    write_lines()
    assert written(shared) == ["Money is Decimal"]
    assert not is_unmerged(pilot, shared, learned)


@pytest.mark.parametrize("fate", ["kept", "deleted", "half taken", "name used again", "reset"])
def test_an_unmerged_branchs_memory_is_marked_and_stays_local(pilot, shared, learned, fate):
    if fate == "half taken":
        pilot.git(shared, "cherry-pick", "decimal")
    if fate not in ("kept", "reset"):
        pilot.git(shared, "branch", "-D", "decimal")
    if fate in ("name used again", "reset"):
        pilot.git(shared, "checkout", "-B", "decimal")
        pilot.commit(shared, {"money.py": "CENTS = 1000\n"})
        pilot.git(shared, "checkout", "main")
        merge(pilot, shared, "squash")
    pilot.cli("share", "now", "--project", shared)
    assert written(shared) == []
    assert [row["unmerged"] for row in pilot.search(shared, "decimal")] == [True]


def test_commits_that_came_and_went_between_two_looks_are_found(pilot, shared):
    pilot.git(shared, "checkout", "-b", "decimal")
    edit(shared)
    memory = pilot.save(shared, "Money is Decimal")
    pilot.commit(shared)
    pilot.git(shared, "checkout", "main")
    merge(pilot, shared, "squash")
    assert not is_unmerged(pilot, shared, memory)


def test_edits_that_were_never_committed_are_not_merged(pilot, shared):
    pilot.git(shared, "checkout", "-b", "idea")
    edit(shared)
    memory = pilot.save(shared, "An idea")
    pilot.git(shared, "checkout", "-f", "main")
    pilot.git(shared, "branch", "-d", "idea")
    assert is_unmerged(pilot, shared, memory)


@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_branch_that_only_looked_has_nothing_to_merge_once_it_is_deleted(pilot, shared, is_deleted):
    pilot.git(shared, "checkout", "-b", "question")
    memory = pilot.save(shared, "An answer")
    pilot.git(shared, "checkout", "main")
    if is_deleted:
        pilot.git(shared, "branch", "-d", "question")
    assert is_unmerged(pilot, shared, memory) != is_deleted


@pytest.mark.parametrize("first", ["main", "wip"])
def test_edits_take_their_correction_along_to_the_branch_that_they_are_given(pilot, shared, first):
    old = pilot.save(shared, "Money is cents")
    pilot.git(shared, "checkout", "-B", first)
    edit(shared)
    pilot.save(shared, "Money is Decimal", supersedes=[old["id"]])
    pilot.git(shared, "checkout", "-b", "decimal")
    pilot.commit(shared)
    pilot.git(shared, "checkout", "main")
    assert [row["unmerged"] for row in pilot.search(shared, "money")] == [False, True]
    merge(pilot, shared, "squash")
    assert pilot.titles(shared, "money") == ["Money is Decimal"]


def test_edits_that_are_committed_on_the_default_branch_are_merged(pilot, shared):
    edit(shared)
    memory = pilot.save(shared, "One")
    pilot.commit(shared)
    pilot.git(shared, "checkout", "-b", "next")
    pilot.commit(shared, {"next.py": ""})
    pilot.git(shared, "checkout", "main")
    assert not is_unmerged(pilot, shared, memory)


def test_more_edits_on_a_merged_branch_are_new_work(pilot, shared, learned):
    pilot.git(shared, "merge", "decimal")
    pilot.git(shared, "checkout", "decimal")
    edit(shared)
    later = pilot.save(shared, "A later idea")
    pilot.commit(shared)
    pilot.git(shared, "checkout", "main")
    assert [is_unmerged(pilot, shared, memory) for memory in (learned, later)] == [False, True]


def test_a_local_merge_that_is_reset_was_no_merge(pilot, shared, learned):
    pilot.git(pilot.folder, "clone", "--bare", shared, "remote.git")
    pilot.git(shared, "remote", "add", "-f", "origin", pilot.folder / "remote.git")
    pilot.git(shared, "merge", "decimal")
    assert not is_unmerged(pilot, shared, learned)
    pilot.git(shared, "reset", "--hard", "origin/main")
    assert is_unmerged(pilot, shared, learned)


def test_squashing_a_branch_by_hand_does_not_end_its_work(pilot, shared, learned):
    pilot.git(shared, "checkout", "decimal")
    pilot.git(shared, "reset", "--soft", "main")
    pilot.commit(shared)
    pilot.commit(shared, {"tax.py": "RATE = 20\n"})
    assert not is_unmerged(pilot, shared, learned)


@pytest.mark.parametrize("is_merged", [True, False])
def test_a_partial_clone_tells_a_squash_by_its_hashes(pilot, shared, is_merged):
    pilot.git(shared, "config", "uploadpack.allowFilter", "true")
    clone = pilot.folder / "partial"
    pilot.git(pilot.folder, "clone", "--filter=blob:none", f"file://{shared}", clone)
    pilot.git(clone, "checkout", "-b", "decimal")
    pilot.commit(clone, {"money.py": "Decimal\n"})
    memory = pilot.save(clone, "Money is Decimal")
    for text in ("Decimal\n" if is_merged else "other\n", "second\n", "third\n"):
        pilot.commit(shared, {"money.py": text})
    pilot.git(clone, "checkout", "main")
    pilot.git(clone, "pull")
    assert is_unmerged(pilot, clone, memory) != is_merged
    assert tracker.refresh_works(Project.objects.get(memory=memory["id"]))


@pytest.mark.parametrize(
    ("start", "naming"), [(("-b", "temporary"), ("branch", "-m")), (("--detach",), ("checkout", "-b"))]
)
def test_work_is_followed_when_it_gets_its_name_later(pilot, shared, start, naming):
    tree = pilot.folder / "tree"
    pilot.git(shared, "worktree", "add", *start, tree)
    edit(tree)
    memory = pilot.save(tree, "Money is Decimal")
    pilot.git(tree, *naming, "decimal")
    pilot.commit(tree)
    assert is_unmerged(pilot, shared, memory)
    pilot.git(shared, "worktree", "remove", "--force", tree)
    merge(pilot, shared, "squash")
    assert not is_unmerged(pilot, shared, memory)


def test_a_branch_that_is_built_on_the_work_may_carry_its_memory(pilot, shared, learned):
    pilot.git(shared, "checkout", "-b", "stacked", "decimal")
    edit(shared)
    write_lines()
    assert written(shared) == ["Money is Decimal"]


@pytest.mark.parametrize("is_merged", [True, False])
def test_a_memory_that_is_distilled_after_its_branch_is_gone_follows_it(pilot, shared, capture, is_merged):
    pilot.provider("claude", signed_out=True)
    pilot.git(shared, "checkout", "-b", "decimal")
    capture(pilot.write("a.jsonl", claude_lines(("user", "LESSON decimal"), cwd=shared, gitBranch="decimal")))
    pilot.commit(shared, {"money.py": "Decimal\n"})
    pilot.git(shared, "checkout", "main")
    if is_merged:
        merge(pilot, shared, "squash")
    else:
        pilot.git(shared, "branch", "-D", "decimal")
    pilot.provider("claude")
    pilot.cli("flush")
    assert [row["unmerged"] for row in pilot.search(shared, "", scope="memories")] == [not is_merged]


def test_a_squash_is_seen_in_a_shallow_clone(pilot, shared):
    shallow = pilot.folder / "shallow"
    pilot.git(pilot.folder, "clone", "--depth=1", f"file://{shared}", shallow)
    pilot.git(shallow, "checkout", "-b", "decimal")
    pilot.commit(shallow, {"money.py": "Decimal\n"})
    memory = pilot.save(shallow, "Money is Decimal")
    pilot.git(shallow, "push", "origin", "decimal")
    merge(pilot, shared, "squash")
    pilot.git(shallow, "fetch", "--depth=1")
    pilot.git(shallow, "checkout", "-b", "next", "origin/main")
    assert not is_unmerged(pilot, shallow, memory)


@pytest.mark.parametrize("remote", ["upstream", "company"])
def test_a_merge_is_seen_on_a_remote_of_another_name(pilot, shared, remote):
    clone = pilot.folder / "clone"
    pilot.git(pilot.folder, "clone", "--origin", remote, shared, clone)
    pilot.git(clone, "checkout", "-b", "decimal")
    pilot.commit(clone, {"money.py": "Decimal\n"})
    memory = pilot.save(clone, "Money is Decimal")
    pilot.git(clone, "push", remote, "decimal")
    merge(pilot, shared, "squash")
    pilot.git(clone, "fetch")
    pilot.git(clone, "checkout", "-b", "next", f"{remote}/main")
    assert not is_unmerged(pilot, clone, memory)


def test_an_unmerged_correction_holds_only_on_its_branch_until_it_is_merged(pilot, shared):
    old = pilot.save(shared, "Money is cents")
    tree = pilot.folder / "tree"
    pilot.git(shared, "worktree", "add", "-b", "decimal", tree)
    pilot.commit(tree, {"money.py": "Decimal\n"})
    pilot.save(tree, "Money is Decimal", supersedes=[old["id"]])
    assert pilot.titles(tree, "money") == ["Money is Decimal"]
    assert pilot.titles(shared, "money is decimal") == ["Money is cents", "Money is Decimal"]
    pilot.git(shared, "merge", "decimal")
    assert pilot.titles(shared, "money") == ["Money is Decimal"]


def test_pages_of_the_newest_have_each_memory_once_beside_an_unmerged_correction(pilot, shared):
    first, *_ = [pilot.save(shared, f"Lesson {number}") for number in range(30)]
    pilot.git(shared, "checkout", "-b", "rejected")
    pilot.commit(shared, {"money.py": "Decimal\n"})
    pilot.save(shared, "Otherwise", supersedes=[first["id"]])
    pilot.git(shared, "checkout", "main")
    titles = []
    for offset in range(0, 40, 10):
        titles += pilot.titles(shared, offset=offset)
    assert len(titles) == len(set(titles)) == 31


def test_an_agents_forgetting_on_a_rejected_branch_does_not_reach_the_team(pilot, shared):
    old = pilot.save(shared, "Money is cents")
    write_lines()
    pilot.commit(shared)
    pilot.git(shared, "checkout", "-b", "decimal")
    pilot.commit(shared, {"money.py": "Decimal\n"})
    assert pilot.ok("DELETE", f"/memories/{old['id']}", cwd=shared)["status"] == "retracted"
    pilot.git(shared, "checkout", "main")
    pilot.cli("share", "now", "--project", shared)
    assert written(shared) == pilot.titles(shared) == ["Money is cents"]


def test_a_coworkers_pull_request_supersedes_nothing_in_another_checkout(pilot, shop):
    pilot.commit(shop, {".pilot/memories/a/2026-01-01.jsonl": archive_line("old")})
    review = pilot.folder / "review"
    pilot.git(shop, "worktree", "add", review)
    pilot.commit(review, {".pilot/memories/b/2026-01-02.jsonl": archive_line("new", supersedes=["old"])})
    assert pilot.titles(review) == ["Lesson new"]
    assert {row["uid"]: row["unmerged"] for row in pilot.search(shop, "")} == {"old": False, "new": True}


def test_agents_are_told_that_a_memory_is_unmerged(pilot, shared, learned):
    assert "unmerged: decimal" in pilot.tool(shared, "search", query="decimal")


def test_its_author_can_share_an_unmerged_memory_on_purpose(pilot, shared, learned):
    pilot.cli("share", "add", learned["id"])
    write_lines()
    assert written(shared) == ["Money is Decimal"]


@pytest.mark.slow
def test_a_backup_keeps_a_memory_unmerged(pilot, shared, learned, other):
    backup = pilot.home / "backup.zip"
    pilot.cli("backup", backup)
    other.run("restore", backup)
    assert json.loads(other.run("show", learned["id"], "--json").stdout)["unmerged"]


def test_a_line_of_the_first_release_finds_its_work_before_it_goes(pilot, shared, learned):
    Memory.objects.update(work=None, is_placed=False)
    pilot.cli("share", "now", "--project", shared)
    assert written(shared) == []


def test_a_branch_is_followed_although_git_failed_at_its_first_memory(pilot, shared, monkeypatch):
    pilot.git(shared, "checkout", "-b", "decimal")
    with monkeypatch.context() as patch:
        patch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        memory = pilot.save(shared, "Money is Decimal")
    pilot.commit(shared, {"money.py": "Decimal\n"})
    pilot.git(shared, "checkout", "main")
    merge(pilot, shared, "squash")
    assert not is_unmerged(pilot, shared, memory)
