"""A decision whose work was thrown away, or never merged, does not replace the one that stands."""

import subprocess

import pytest

from capture.client import saved_hints
from memories.git import repos
from tests.conftest import OUTSIDE, need
from tests.support.machine import TOOLS

CENTS = "Money is integer cents"
DECIMAL = "Money is Decimal now"
DECIMAL_CODE = {"money.py": "from decimal import Decimal\n"}


# Every test runs with both of Git's formats for refs. With reftable, only the tests marked so are in the quick suite.
quick_in_both_formats = pytest.mark.parametrize("shop", ["files", "reftable"], indirect=True)


@pytest.fixture(params=["files", pytest.param("reftable", marks=pytest.mark.slow)])
def shop(request, pilot, tmp_path):
    if request.param == "reftable":
        newer_git = OUTSIDE.get("REFTABLE_GIT") or TOOLS["git"]
        trial = subprocess.run([newer_git, "init", "-q", "--ref-format=reftable", tmp_path], env=pilot.env)
        need(trial.returncode == 0, "Git 2.45 or later, on the PATH or named in REFTABLE_GIT")
        (pilot.bin / "git").unlink()
        (pilot.bin / "git").symlink_to(newer_git)
        pilot.env["GIT_DEFAULT_REF_FORMAT"] = "reftable"
    folder = pilot.repository()
    pilot.commit(folder, {"money.py": "CENTS = 100\n"})
    return folder


@pytest.fixture
def standing(pilot, shop):
    return pilot.save(shop, CENTS, files=["money.py"])["id"]


def decide(pilot, shop, standing):
    return pilot.save(shop, DECIMAL, files=["money.py"], supersedes=[standing])["id"]


def current(pilot, shop):
    return [row["title"] for row in pilot.search(shop, "money") if not row["unmerged"]]


@pytest.mark.parametrize("branch", ["main", "feature"])
@quick_in_both_formats
def test_a_reset_that_drops_its_commit_brings_the_standing_decision_back(pilot, shop, standing, branch):
    pilot.git(shop, "checkout", "-B", branch)
    pilot.commit(shop, {"tax.py": "RATE = 19\n"})
    pilot.commit(shop, DECIMAL_CODE)
    decide(pilot, shop, standing)
    pilot.git(shop, "reset", "--hard", "HEAD~1")
    assert current(pilot, shop) == [CENTS]


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_reset_of_the_edits_that_it_was_learned_with_discards_it(pilot, shop, standing, is_committed):
    start = pilot.git(shop, "rev-parse", "HEAD")
    (shop / "money.py").write_text(DECIMAL_CODE["money.py"])
    decide(pilot, shop, standing)
    if is_committed:
        pilot.commit(shop)
    pilot.git(shop, "reset", "--hard", start)
    assert current(pilot, shop) == [CENTS]


def test_stashed_edits_are_not_discarded(pilot, shop, standing):
    (shop / "money.py").write_text(DECIMAL_CODE["money.py"])
    decide(pilot, shop, standing)
    pilot.git(shop, "stash")
    pilot.search(shop, "money")
    pilot.git(shop, "stash", "pop")
    assert current(pilot, shop) == [DECIMAL]


def test_work_that_is_committed_again_is_current_again(pilot, shop, standing):
    pilot.commit(shop, DECIMAL_CODE)
    decide(pilot, shop, standing)
    pilot.git(shop, "reset", "--soft", "HEAD~1")
    pilot.search(shop, "money")
    pilot.commit(shop, {"tax.py": "RATE = 19\n"})
    assert current(pilot, shop) == [DECIMAL]


def test_a_reset_of_other_work_leaves_an_amended_commit_alone(pilot, shop, standing):
    pilot.commit(shop, DECIMAL_CODE)
    decide(pilot, shop, standing)
    (shop / "money.py").write_text("import decimal\n")
    pilot.git(shop, "commit", "-a", "--amend", "--no-edit")
    pilot.commit(shop, {"tax.py": "RATE = 19\n"})
    pilot.git(shop, "reset", "--hard", "HEAD~1")
    assert current(pilot, shop) == [DECIMAL]


TWEAKED = {"money.py": "from decimal import Decimal, ROUND_UP\n"}


@pytest.mark.parametrize("is_committed_again", [False, True])
def test_a_squash_discards_nothing(pilot, shop, standing, is_committed_again):
    pilot.commit(shop, DECIMAL_CODE)
    decide(pilot, shop, standing)
    pilot.commit(shop, TWEAKED)
    pilot.git(shop, "reset", "--soft", "HEAD~2")
    if is_committed_again:
        pilot.commit(shop)
    assert current(pilot, shop) == [DECIMAL]


@quick_in_both_formats
def test_a_rebase_that_drops_its_commit_discards_it(pilot, shop, standing):
    pilot.commit(shop, DECIMAL_CODE)
    decide(pilot, shop, standing)
    pilot.commit(shop, {"tax.py": "RATE = 19\n"})
    pilot.git(shop, "rebase", "--onto", "HEAD~2", "HEAD~1")
    assert current(pilot, shop) == [CENTS]


def test_edits_that_were_committed_and_reset_to_another_commit_are_discarded(pilot, shop, standing):
    pilot.git(shop, "checkout", "-b", "upstream")
    pilot.commit(shop, {"tax.py": "RATE = 19\n"})
    pilot.git(shop, "checkout", "main")
    (shop / "money.py").write_text(DECIMAL_CODE["money.py"])
    decide(pilot, shop, standing)
    pilot.commit(shop)
    pilot.git(shop, "reset", "--hard", "upstream")
    assert current(pilot, shop) == [CENTS]


def test_edits_that_were_restored_away_are_discarded_until_they_are_committed(pilot, shop, standing):
    (shop / "money.py").write_text(DECIMAL_CODE["money.py"])
    decide(pilot, shop, standing)
    pilot.git(shop, "restore", ".")
    pilot.commit(shop, {"tax.py": "RATE = 19\n"})
    assert current(pilot, shop) == [CENTS]
    pilot.commit(shop, DECIMAL_CODE)
    assert current(pilot, shop) == [DECIMAL]


def test_a_merge_that_is_reset_no_longer_counts(pilot, shop, standing):
    pilot.git(shop, "checkout", "-b", "decimal")
    pilot.commit(shop, DECIMAL_CODE)
    decide(pilot, shop, standing)
    pilot.git(shop, "checkout", "main")
    pilot.git(shop, "merge", "decimal")
    assert current(pilot, shop) == [DECIMAL]
    pilot.git(shop, "reset", "--hard", "HEAD~1")
    assert current(pilot, shop) == [CENTS]


def test_sharing_it_on_purpose_overrides_the_reset_for_good(pilot, shop, standing):
    pilot.commit(shop, DECIMAL_CODE)
    decision = decide(pilot, shop, standing)
    pilot.git(shop, "reset", "--hard", "HEAD~1")
    pilot.search(shop, "money")
    pilot.cli("share", "add", decision)
    pilot.commit(shop, {"tax.py": "RATE = 19\n"})
    assert current(pilot, shop) == [DECIMAL]


def test_a_finding_that_is_distilled_after_the_reset_is_of_the_discarded_work(pilot, shop, standing):
    pilot.commit(shop, DECIMAL_CODE)
    pilot.tell(shop, "Use Decimal from now on")
    pilot.git(shop, "reset", "--hard", "HEAD~1")
    pilot.provider("claude", findings=[{"type": "decision", "title": DECIMAL, "narrative": "", "evidence": [1]}])
    pilot.cli("flush")
    assert [row["unmerged"] for row in pilot.search(shop, "money") if row["title"] == DECIMAL] == [True]


@quick_in_both_formats
def test_edits_follow_their_new_branch(pilot, shop, standing):
    (shop / "money.py").write_text(DECIMAL_CODE["money.py"])
    decide(pilot, shop, standing)
    pilot.git(shop, "checkout", "-b", "decimal")
    pilot.commit(shop)
    pilot.git(shop, "checkout", "main")
    assert current(pilot, shop) == [CENTS]


def test_work_in_a_removed_worktree_whose_branch_is_not_known_is_not_merged(pilot, shop, standing):
    pilot.save(shop, DECIMAL, files=[".claude/worktrees/gone/money.py"], supersedes=[standing])
    assert current(pilot, shop) == [CENTS]


@quick_in_both_formats
def test_a_default_branch_of_an_unusual_name_is_found(pilot, shop):
    pilot.git(shop, "branch", "-m", "stable")
    pilot.git(shop, "checkout", "-b", "feature")
    assert repos.repository_at(shop).default_branch() == "stable"


@quick_in_both_formats
def test_a_hook_finds_its_branch_with_no_server(pilot, shop):
    assert saved_hints.GitLocation(str(shop)).branch() == "main"


@pytest.fixture
def moved(pilot, shop, standing):
    """A new project in the same repository, with an export that has a correction from a branch."""
    pilot.git(shop, "checkout", "-b", "decimal")
    pilot.commit(shop, DECIMAL_CODE)
    decide(pilot, shop, standing)
    pilot.git(shop, "checkout", "main")
    pilot.cli("export_memories", pilot.home / "all.jsonl", "--project", shop)
    copy = pilot.folder / "copy"
    pilot.git(pilot.folder, "clone", shop, copy)
    pilot.git(copy, "remote", "set-url", "origin", "https://example.com/copy.git")
    pilot.cli("import_memories", pilot.home / "all.jsonl", "--project", copy)
    return copy


def test_an_imported_correction_of_unmerged_work_replaces_nothing(pilot, moved):
    assert current(pilot, moved) == [CENTS]


def test_an_imported_correction_holds_once_its_work_is_merged(pilot, moved):
    pilot.git(moved, "merge", "origin/decimal")
    assert current(pilot, moved) == [DECIMAL]
