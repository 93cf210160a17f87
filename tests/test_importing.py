import pytest

from capture import importing, spend
from capture.models import Evidence, Transcript
from memories.models import Memory
from tests.machine import claude_lines, codex_lines, eventually

REMOTE = "https://example.com/acme/shop.git"


@pytest.fixture
def past(pilot, shop):
    def write(name, *steps, cwd=shop, **fields):
        return pilot.write(f".claude/projects/x/{name}.jsonl", claude_lines(*steps, session=name, cwd=cwd, **fields))

    return write


def run(pilot, shop, *options):
    return pilot.cli("import_transcripts", "--project", shop, *options)


def test_everything_is_searchable_at_once_whatever_the_window_and_the_ceiling(pilot, shop, past, monkeypatch):
    monkeypatch.setattr(importing, "WINDOW_BYTES", 1)
    pilot.provider("claude")
    spend.record("claude", spend.DAILY_TOKENS)
    for name in "abc":
        past(name, ("user", f"Why do coupons stack in {name}?"))
    assert "3 sessions searchable" in run(pilot, shop)
    assert len(pilot.search(shop, "coupons")) == 3 and not pilot.requests()


def test_history_only_spends_nothing_until_it_is_asked_to(pilot, shop, past):
    pilot.provider("claude")
    past("a", ("user", "LESSON cents"))
    run(pilot, shop, "--history-only")
    pilot.cli("flush")
    assert not pilot.requests() and not pilot.status()["needs_attention"]
    run(pilot, shop)
    pilot.cli("flush")
    assert pilot.titles(shop) == ["cents"]


@pytest.mark.slow
def test_distilling_follows_in_the_background(pilot, shop, past):
    pilot.provider("claude")
    past("a", ("user", "LESSON cents"))
    assert "Reading: 100%" in pilot.run("import_transcripts", cwd=shop).stderr
    assert eventually(lambda: pilot.sql("SELECT title FROM memories_memory")) == [("cents",)]


def test_a_session_larger_than_the_window_is_distilled_to_its_end(pilot, shop, past, monkeypatch):
    monkeypatch.setattr(importing, "WINDOW_BYTES", 60_000)
    pilot.provider("claude")
    past("a", *(("user", f"{number} " + "reason " * 1000) for number in range(40)), ("user", "LESSON last"))
    run(pilot, shop)
    pilot.cli("flush")
    assert pilot.titles(shop) == ["last"] and not pilot.status()["transcripts_to_import"]


def test_what_an_earlier_release_pruned_comes_back_unpaid(pilot, shop, past):
    pilot.provider("claude")
    past("a", ("user", "Why do coupons stack?"))
    run(pilot, shop)
    pilot.cli("flush")
    Evidence.objects.all().delete()
    Transcript.objects.update(state={"recognised": True})
    past("a", ("user", "Why do coupons stack?"), ("user", "And what of refunds?"))
    run(pilot, shop)
    pilot.cli("flush")
    assert pilot.search(shop, "coupons")
    assert "coupons" not in pilot.requests()[1]["text"].partition("EVIDENCE")[2] and len(pilot.requests()) == 2


def test_a_removed_codex_worktree_is_known_by_its_remote(pilot, shop):
    pilot.git(shop, "remote", "add", "origin", REMOTE)
    for name, remote in (("ours", "git@example.com:acme/shop"), ("theirs", "https://example.com/acme/other")):
        lines = codex_lines(("user", name), thread=name, cwd=f"/gone/{name}/shop", git={"repository_url": remote})
        pilot.write(f".codex/sessions/rollout-{name}.jsonl", lines)
    assert "Left out" not in run(pilot, shop)
    assert [(row["goal"], row["checkout"]) for row in pilot.sessions(shop)] == [("ours", "/gone/ours/shop")]


def test_a_removed_claude_worktree_is_known_by_its_branch_and_name(pilot, shop, past):
    pilot.git(shop, "worktree", "add", "-b", "tax", tree := pilot.folder / "shop-tax")
    pilot.git(shop, "worktree", "remove", tree)
    past("a", ("user", "Add the tax"), cwd=tree, gitBranch="tax")
    run(pilot, shop)
    assert pilot.search(shop, "tax")


def test_it_says_what_it_could_not_place(pilot, shop, past):
    past("a", ("user", "Somewhere"), cwd="/gone/shop")
    assert "/gone/shop (1)" in run(pilot, shop) and not pilot.sessions(shop)


@pytest.mark.parametrize("session", ["a", ""])
def test_nothing_comes_back_that_a_purge_of_release_0_1_may_have_taken(pilot, shop, past, session):
    past("a", ("user", "The manatee opens the safe"))
    run(pilot, shop)
    pilot.cli("forget", pilot.save(shop, "The manatee opens the safe", session=session)["id"])
    Memory.objects.update(purged=True, title="")
    Evidence.objects.all().delete()
    Transcript.objects.update(state={"recognised": True})
    assert "may repeat a purged memory" in run(pilot, shop) and not Evidence.objects.exists()
