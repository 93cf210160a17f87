"""Importing a project's past sessions from the agents' homes."""

import pytest

from capture.importers import past_sessions
from capture.models import Evidence, Transcript
from capture.providers import spend
from capture.synthesis import backlog
from memories.models import Checkout, Memory
from tests.support.machine import claude_lines, codex_lines, eventually

COUPONS = ("user", "Why do coupons stack?")
LESSON = ("user", "LESSON cents")


@pytest.fixture
def past(pilot, shop):
    """Writes a transcript in Claude Code's home."""

    def write(name, *steps, cwd=shop, **fields):
        lines = claude_lines(*steps, session=name, cwd=cwd, **fields)
        return pilot.write(f".claude/projects/x/{name}.jsonl", lines)

    return write


@pytest.fixture
def run_import(pilot, shop):
    def run(*options):
        return pilot.cli("import_transcripts", "--project", shop, *options)

    return run


def prune_as_release_0_1():
    """It deleted evidence once that was distilled, and its readers had no edition."""
    Evidence.objects.all().delete()
    Transcript.objects.update(state={"recognised": True})


def write_rollout(pilot, name, remote):
    """Of a Codex session in a folder that is gone."""
    lines = codex_lines(("user", name), thread=name, cwd=f"/gone/{name}/shop", git={"repository_url": remote})
    pilot.write(f".codex/sessions/rollout-{name}.jsonl", lines)


def test_everything_is_searchable_before_any_of_it_can_be_distilled(pilot, shop, past, run_import, monkeypatch):
    monkeypatch.setattr(backlog, "WINDOW_BYTES", 1)
    pilot.provider("claude")
    spend.record_call("claude", spend.DAILY_TOKENS)
    for name in "abc":
        past(name, ("user", f"Why do coupons stack in {name}?"))

    report = run_import()

    assert "3 sessions searchable" in report
    assert len(pilot.search(shop, "coupons")) == 3
    assert not pilot.requests()


def test_history_only_spends_nothing(pilot, past, run_import):
    pilot.provider("claude")
    past("a", LESSON)

    run_import("--history-only")
    pilot.cli("flush")

    assert not pilot.requests()
    assert not pilot.status()["needs_attention"]


def test_what_was_imported_as_history_can_be_distilled_later(pilot, shop, past, run_import):
    pilot.provider("claude")
    past("a", LESSON)
    run_import("--history-only")

    run_import()
    pilot.cli("flush")

    assert pilot.titles(shop) == ["cents"]


@pytest.mark.slow
def test_distilling_follows_in_the_background(pilot, shop, past):
    pilot.provider("claude")
    past("a", LESSON)

    done = pilot.run("import_transcripts", cwd=shop)

    assert "Reading: 100%" in done.stderr
    assert eventually(lambda: pilot.sql("SELECT title FROM memories_memory")) == [("cents",)]


def test_a_session_larger_than_the_window_is_distilled_to_its_end(pilot, shop, past, run_import, monkeypatch):
    monkeypatch.setattr(backlog, "WINDOW_BYTES", 60_000)
    pilot.provider("claude")
    long_prompts = [("user", f"{number} " + "reason " * 1000) for number in range(25)]
    past("a", *long_prompts, ("user", "LESSON last"))

    run_import()
    pilot.cli("flush")

    assert pilot.titles(shop) == ["last"]
    assert not pilot.status()["transcripts_to_import"]


def test_what_an_earlier_release_pruned_comes_back_unpaid(pilot, shop, past, run_import):
    pilot.provider("claude")
    past("a", COUPONS)
    run_import()
    pilot.cli("flush")
    prune_as_release_0_1()
    past("a", COUPONS, ("user", "And what of refunds?"))

    run_import()
    pilot.cli("flush")

    assert pilot.search(shop, "coupons")
    _, second = pilot.requests()
    _, _, evidence = second["text"].partition("EVIDENCE")
    assert "coupons" not in evidence


@pytest.mark.parametrize("session", ["a", ""])
def test_nothing_comes_back_that_a_purge_of_release_0_1_may_have_taken(pilot, shop, past, run_import, session):
    secret = "The manatee opens the safe"
    past("a", ("user", secret))
    run_import()
    memory = pilot.save(shop, secret, session=session)
    pilot.cli("forget", memory["id"])
    Memory.objects.update(purged=True, title="")
    prune_as_release_0_1()

    report = run_import()

    assert "may repeat a purged memory" in report
    assert not Evidence.objects.exists()


def test_a_removed_codex_worktree_is_known_by_its_remote(pilot, shop, run_import):
    pilot.git(shop, "remote", "add", "origin", "https://example.com/acme/shop.git")
    write_rollout(pilot, "ours", remote="git@example.com:acme/shop")
    write_rollout(pilot, "theirs", remote="https://example.com/acme/other")

    report = run_import()

    [row] = pilot.sessions(shop)
    assert (row["goal"], row["checkout"]) == ("ours", "/gone/ours/shop")
    assert "Left out" not in report


def test_a_removed_claude_worktree_is_known_by_its_branch_if_its_name_agrees(pilot, shop, past, run_import):
    worktree = pilot.folder / "shop-tax"
    pilot.git(shop, "worktree", "add", "-b", "tax", worktree)
    pilot.git(shop, "worktree", "remove", worktree)
    past("a", ("user", "Add the tax"), cwd=worktree, gitBranch="tax")

    run_import()

    assert pilot.search(shop, "tax")


def test_it_says_what_it_could_not_place(pilot, shop, past, run_import):
    past("a", ("user", "Somewhere"), cwd="/gone/shop")

    report = run_import()

    assert "/gone/shop (1)" in report
    assert not pilot.sessions(shop)


def test_a_checkout_whose_row_was_pruned_since_the_plan_gets_its_sessions(pilot, shop, past):
    plan = past_sessions.plan_import([past("a", COUPONS)], checkout=None, store=True)
    Checkout.objects.all().delete()

    past_sessions.store_sessions(plan)

    assert pilot.search(shop, "coupons")
