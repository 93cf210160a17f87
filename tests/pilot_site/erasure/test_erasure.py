"""Erased text is left nowhere, and nothing brings it back."""

import shutil

import pytest
from django.core.management import CommandError
from django.db import connection

from pilot_site.mcp import api_client
from tests.support.findings import distil
from tests.support.machine import archive_line, claude_lines

SECRET = "zanzibar"
STEPS = [("user", f"LESSON {SECRET} opens the vault"), ("agent", "The lights are off.")]
ERASURES = {
    "evidence": lambda shop: ["e1"],
    "session": lambda shop: ["s1"],
    "memory": lambda shop: [1000001, "--purge"],
    "project": lambda shop: ["--project", shop, "--all", "--yes"],
}


@pytest.fixture
def transcript(pilot, shop, capture):
    """A session that was distilled, indexed and cut short, so that its words are in every place that holds any."""
    pilot.provider("claude")
    limit = {"type": "assistant", "isApiErrorMessage": True, "message": {"content": "Limit"}}
    path = pilot.write("s1.jsonl", claude_lines(*STEPS, limit, cwd=shop))
    capture(path)
    assert len(pilot.search(shop, SECRET)) == 2
    assert len(pilot.files_holding(SECRET)) >= 3
    return path


@pytest.fixture(params=ERASURES)
def erase(request, pilot, shop, transcript):
    return lambda: pilot.cli("forget", *ERASURES[request.param](shop))


def back_up(pilot, name="backup.zip"):
    path = pilot.home / name
    pilot.cli("backup", path)
    return path


def lose_the_history(pilot):
    connection.close()
    for path in pilot.data.glob("history.sqlite3*"):
        path.unlink()


def test_the_text_is_left_nowhere(pilot, shop, erase):
    erase()
    assert not pilot.files_holding(SECRET)
    assert not pilot.search(shop, SECRET, include_inactive=True)


@pytest.mark.slow
def test_only_the_backups_that_hold_it_are_named(pilot, shop, other, erase):
    empty = pilot.data / "backups/empty.zip"
    other.run("backup", empty)
    full = back_up(pilot, "full.zip")
    said = erase()
    assert str(full) in said
    assert str(empty) not in said


def test_no_import_or_restore_brings_it_back(pilot, shop, transcript, erase):
    backup = back_up(pilot)
    erase()
    pilot.cli("restore", backup)
    forked_lines = transcript.read_text().replace('"sessionId": "s1"', '"sessionId": "fork"')
    fork = pilot.write("fork.jsonl", forked_lines)
    pilot.cli("import_transcripts", transcript, fork)
    assert not pilot.files_holding(SECRET)


@pytest.mark.slow
def test_it_stays_erased_when_the_history_is_recovered_from_an_earlier_backup(pilot, shop, transcript, erase):
    backup = back_up(pilot)
    erase()
    lose_the_history(pilot)
    pilot.cli("restore", backup)
    pilot.cli("import_transcripts", transcript)
    assert not pilot.files_holding(SECRET)


@pytest.mark.slow
def test_it_stays_erased_when_the_history_is_begun_afresh(pilot, shop, transcript, erase):
    erase()
    lose_the_history(pilot)
    pilot.cli("import_transcripts", transcript)
    assert not pilot.files_holding(SECRET)


@pytest.mark.slow
def test_erasing_after_a_recovery_reaches_the_old_index(pilot, shop, erase):
    backup = back_up(pilot)
    lose_the_history(pilot)
    pilot.cli("restore", backup)
    erase()
    assert not pilot.files_holding(SECRET)


@pytest.mark.slow
def test_restoring_a_later_backup_erases_it_here_too(pilot, shop, other, erase):
    before = back_up(pilot, "before.zip")
    erase()
    after = back_up(pilot, "after.zip")
    other.run("restore", before)
    assert SECRET in other.run("search", SECRET, cwd=shop).stdout
    other.run("restore", after)
    for path in other.data.rglob("*"):
        if path.is_file():
            assert SECRET.encode() not in path.read_bytes(), path


def test_a_damaged_history_in_the_data_folder_is_named(pilot, shop):
    pilot.tell(shop, SECRET)
    aside = pilot.data / "history.sqlite3.damaged"
    aside.touch()
    assert str(aside) in pilot.cli("forget", "e1")


def test_erasing_evidence_leaves_the_rest_of_its_session(pilot, shop, transcript):
    pilot.cli("forget", "e1")
    assert pilot.sessions(shop)[0]["last_reply"] == "The lights are off."


@pytest.fixture
def with_two_sources(pilot, shop):
    pilot.tell(shop, SECRET, "The vault is slow")
    return distil(title="Vault", evidence=[1, 2])


def test_a_memory_with_another_source_loses_only_its_excerpt(pilot, shop, with_two_sources):
    pilot.ok("DELETE", "/memories/e1")
    assert pilot.titles(shop) == ["Vault"]
    assert not pilot.files_holding(SECRET)


def test_a_memory_with_another_source_is_named(pilot, with_two_sources):
    erased = pilot.ok("DELETE", "/memories/e1")
    assert erased["memories"] == []
    assert erased["copies"]["memories"] == [with_two_sources.pk]


def test_the_same_words_in_another_session_are_named(pilot, shop):
    for session in ("s1", "s2"):
        pilot.tell(shop, "The door code is zanzibar", session=session)
    assert "Other evidence with the same words: e2" in pilot.cli("forget", "e1")


def test_what_comes_later_in_an_erased_session_is_ignored(pilot, shop, transcript, capture):
    pilot.ok("DELETE", "/sessions/s1", cwd=shop)
    capture(pilot.write("s1.jsonl", claude_lines(*STEPS, ("user", "Later"))))
    assert pilot.tell(shop, "Posted", agent="claude")["accepted"] == 0
    assert not pilot.sessions(shop)
    assert not pilot.sql("SELECT 1 FROM capture_evidence")


def test_nothing_is_stored_from_a_call_whose_evidence_was_erased_meanwhile(pilot, shop, monkeypatch):
    def ask(provider, request, *account):
        if SECRET not in request.text:
            return {"findings": []}
        pilot.cli("forget", "e1")
        return {"findings": [{"type": "bugfix", "title": SECRET, "narrative": "", "evidence": [1]}]}

    pilot.provider("claude")
    monkeypatch.setattr("capture.providers.calls.ask_provider", ask)
    pilot.tell(shop, SECRET, "Something else")
    pilot.cli("flush")
    assert not pilot.files_holding(SECRET)
    assert not pilot.status()["pending_evidence"]


@pytest.mark.parametrize("text", [f"Remember that {SECRET} opens the vault", f"PIN {SECRET}"])
def test_a_purge_takes_pending_evidence_that_repeats_the_memory(pilot, shop, text):
    pilot.tell(shop, text)
    pilot.cli("forget", pilot.save(shop, text)["id"], "--purge")
    assert not pilot.files_holding(SECRET)


def test_a_stash_that_holds_a_line_is_named(pilot, shop):
    memory = pilot.save(shop, SECRET)
    pilot.cli("share", "on", "--project", shop)
    pilot.git(shop, "stash", "--include-untracked")
    assert f"stash@{{0}} in {shop}" in pilot.cli("forget", memory["id"], "--purge")


def test_a_project_is_erased_only_when_that_is_confirmed(pilot, shop):
    pilot.tell(shop, SECRET)
    with pytest.raises(CommandError, match="--yes"):
        pilot.cli("forget", "--project", shop, "--all")
    assert pilot.sessions(shop)


def save_concept(pilot, project, body):
    pilot.cli("knowledge", "save", "note", "--type", "Note", "--body", body, "--project", project)
    assert pilot.search(project, body)


def test_a_restore_does_not_bring_back_an_erased_projects_concepts(pilot, shop):
    save_concept(pilot, shop, SECRET)
    backup = back_up(pilot)
    pilot.cli("forget", "--project", shop, "--all", "--yes")
    pilot.cli("restore", backup)
    assert not pilot.files_holding(SECRET)


def test_erasing_a_project_takes_only_its_own_concepts(pilot, shop):
    kept = pilot.repository("kept")
    save_concept(pilot, shop, SECRET)
    save_concept(pilot, kept, "harmless")
    pilot.cli("forget", "--project", shop, "--all", "--yes")
    assert not pilot.files_holding(SECRET)
    assert pilot.search(kept, "harmless")


def test_erasing_a_project_takes_nothing_from_the_team(pilot, shop):
    pilot.commit(shop, {".pilot/memories/other@example.com/2026-08-10.jsonl": archive_line("theirs")})
    pilot.save(shop, "Mine")
    pilot.cli("share", "on", "--project", shop)
    pilot.commit(shop)
    assert pilot.git(shop, "log", "-1", "--format=%h") in pilot.cli("forget", "--project", shop, "--all", "--yes")
    assert pilot.titles(shop) == ["Lesson theirs"]
    assert not pilot.git(shop, "status", "--porcelain")


def test_a_project_whose_folder_is_gone_can_be_erased(pilot, shop):
    pilot.tell(shop, SECRET)
    shutil.rmtree(shop)
    pilot.cli("forget", "--project", shop, "--all", "--yes")
    assert not pilot.files_holding(SECRET)


def test_an_agent_erases_the_session_that_it_names(pilot, shop):
    pilot.tell(shop, "Mine", session="mine")
    pilot.tell(shop, "Theirs", session="theirs")
    assert pilot.tool(shop, "forget_memory", id="this session", session="mine").startswith("Erased s1: 1 piece")
    assert pilot.titles(shop) == ["Theirs"]


def test_an_id_from_before_a_clear_does_not_erase_the_wrong_session(pilot, shop, capture):
    capture(pilot.write("old.jsonl", claude_lines(("user", "Old"), session="old")), session="old", event="SessionEnd")
    capture(pilot.write("new.jsonl", claude_lines(("user", "New"), session="new")), session="new")
    pilot.tool(shop, "forget_memory", id="this session", agent="claude", session="old")
    assert pilot.titles(shop) == ["Old"]


def test_an_agent_that_might_mean_either_of_two_sessions_erases_neither(pilot, shop):
    pilot.tell(shop, "Mine", session="mine")
    pilot.tell(shop, "Theirs", session="theirs")
    with pytest.raises(api_client.ToolError, match='s2 "Theirs"; s1 "Mine"'):
        pilot.tool(shop, "forget_memory", id="this session")
    assert len(pilot.sessions(shop)) == 2


def test_a_memory_that_was_saved_in_an_erased_session_is_named(pilot, shop):
    pilot.tell(shop, "Mine", session="mine")
    pilot.tool(shop, "save_memory", session="mine", type="decision", title="Kept on purpose", narrative="")
    assert ": 1000001" in pilot.tool(shop, "forget_memory", id="this session", session="mine")
