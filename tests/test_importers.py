import sqlite3

import pytest
from django.core.management import CommandError

from tests.machine import archive_line


@pytest.fixture
def store(pilot):
    """An observations database that its own tool still has open, with rows only in the WAL."""
    db = sqlite3.connect(path := pilot.home / "any name.db", isolation_level=None)
    db.executescript("""
        PRAGMA journal_mode = WAL;
        CREATE TABLE observations (id INTEGER PRIMARY KEY, memory_session_id, project, text, type, title, facts,
            files_modified, created_at, created_at_epoch, merged_into_project);
        CREATE TABLE sdk_sessions (memory_session_id, platform_source);
        CREATE TABLE session_summaries (id INTEGER PRIMARY KEY, memory_session_id, project, request, learned);
        INSERT INTO sdk_sessions VALUES ('m', 'codex');
        INSERT INTO session_summaries VALUES (1, 'm', 'shop', 'Fix totals', 'Floats lose cents');
        INSERT INTO observations VALUES
            (3, 'm', 'shop/tree', NULL, 'bugfix', 'Cents', '["a fact"]', 'cart.py', NULL, 1786358968035, NULL),
            (7, 'm', 'old', 'Only text', 'odd', NULL, NULL, NULL, '2025-01-02T03:04:05Z', NULL, 'shop'),
            (8, 'm', 'shop', 'A key leaked', 'security_note', NULL, NULL, NULL, NULL, 1, NULL),
            (9, 'm', 'later', 'Waiting', 'change', NULL, NULL, NULL, NULL, 1, NULL),
            (1000001, 'm', 'shop', 'Clashing', 'change', NULL, NULL, NULL, NULL, 1, NULL);
    """)
    yield path
    db.close()


def test_an_observations_database_keeps_its_ids(pilot, shop, store):
    pilot.save(shop, "Mine")
    report = pilot.json("import_memories", store)
    assert (report["added"], report["unplaced"], list(report["collisions"])) == (6, ["later"], ["1000001"])
    assert pilot.json("show", report["collisions"]["1000001"])["title"] == "Clashing"
    cents, text, key = pilot.json("show", 3, 7, 8)
    assert (cents["facts"], cents["files"], cents["agent"]) == (["a fact"], ["cart.py"], "codex")
    assert (cents["created_at"], text["type"], key["personal"]) == ("2026-08-10T10:49:28.035Z", "odd", True)
    assert pilot.search(shop, "floats")[0]["personal"] and pilot.titles(shop, "only text") == ["Only text"]
    assert pilot.titles(pilot.repository("later")) == ["Waiting"]
    assert pilot.json("import_memories", store)["added"] == 0


def test_an_ambiguous_name_is_not_guessed(pilot, shop, store):
    for folder in (shop, pilot.repository("second/shop")):
        pilot.titles(folder)
    assert "shop" in pilot.json("import_memories", store)["unplaced"] and not pilot.titles(shop)


@pytest.mark.slow
def test_export_round_trips(pilot, shop, other):
    old = pilot.save(shop, "Old", "Line\u2028two", facts=["é"], files=["cart.py"], personal=True)
    pilot.cli("forget", pilot.save(shop, "New", supersedes=[old["id"]])["id"])
    pilot.cli("export_memories", first := pilot.home / "first.jsonl", "--project", shop)
    theirs = other.repository()
    other.run("import_memories", first, "--project", theirs)
    other.run("export_memories", second := other.home / "second.jsonl", "--project", theirs)
    assert first.read_bytes() == second.read_bytes()
    assert other.sql("SELECT id, status, personal FROM memories_memory") == [
        (1000001, "superseded", 1),
        (1000002, "retracted", 1),
    ]


def test_bad_files_are_named(pilot, shop):
    (path := pilot.home / "a.jsonl").write_text(archive_line("a") + "{\n" + archive_line("b", createdAt="01/02/2026"))
    problems = pilot.json("import_memories", pilot.home, "--project", shop)["problems"]
    assert [problem.split(": ")[0] for problem in problems] == [f"{path}:2", f"{path}:3"]
    with pytest.raises(CommandError, match="no observations table"):
        pilot.cli("import_memories", pilot.data / "history.sqlite3")
