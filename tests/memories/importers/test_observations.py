"""`import_memories` from an observations database."""

import sqlite3

import pytest
from django.core.management import CommandError

from memories.models import Memory

FIRST_OWN_ID = 1000001


@pytest.fixture
def database(pilot):
    """An observations database that its own tool still has open, with rows only in the WAL."""
    path = pilot.home / "any name.db"
    db = sqlite3.connect(path, isolation_level=None)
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


@pytest.fixture
def report(pilot, database):
    return pilot.json("import_memories", database)


def test_an_observation_is_stored_under_its_own_id(report):
    memory = Memory.objects.get(pk=3)
    assert memory.title == "Cents"
    assert memory.facts == ["a fact"]
    assert memory.files == ["cart.py"]
    assert memory.agent == "codex"
    assert memory.created_at.isoformat() == "2026-08-10T10:49:28.035000+00:00"


def test_a_row_of_an_older_version_is_read_by_its_text(report):
    memory = Memory.objects.get(pk=7)
    assert (memory.title, memory.type, memory.project.name) == ("Only text", "odd", "shop")


def test_only_sensitive_kinds_of_row_are_personal(report):
    personal = Memory.objects.filter(personal=True).values_list("title", flat=True)
    assert set(personal) == {"Fix totals", "A key leaked"}


def test_a_rows_uid_is_the_same_in_every_release(report):
    assert Memory.objects.get(pk=3).uid.startswith("5c0212f2d3f4b17a")


def test_an_id_that_is_taken_gives_way_to_a_new_one(pilot, shop, database):
    pilot.save(shop, "Mine")
    collisions = pilot.json("import_memories", database)["collisions"]
    clashing = Memory.objects.get(title="Clashing")
    assert collisions == {str(FIRST_OWN_ID): clashing.pk}


def test_rows_wait_for_a_checkout_of_their_name(pilot, report):
    assert "later" in report["unplaced"]
    assert pilot.titles(pilot.repository("later")) == ["Waiting"]


def test_a_second_import_adds_nothing(pilot, database, report):
    again = pilot.json("import_memories", database)
    assert (report["added"], again["added"], again["already_here"]) == (6, 0, 6)


def test_an_ambiguous_name_is_not_guessed(pilot, shop, database):
    for folder in (shop, pilot.repository("second/shop")):
        pilot.titles(folder)
    assert "shop" in pilot.json("import_memories", database)["unplaced"]
    assert not pilot.titles(shop)


def test_a_database_of_another_kind_is_refused(pilot):
    with pytest.raises(CommandError, match="no observations table"):
        pilot.cli("import_memories", pilot.data / "history.sqlite3")
