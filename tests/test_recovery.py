"""Recovering from a damaged history, as the manual says to."""

import shutil

import pytest
from django.core.management import CommandError
from django.db import connection

from pilot_site import backup_files

GARBAGE = b"garbage" * 1000


def put(pilot, folder, name, body, **fields):
    concept = {"cwd": folder, "type": "Note", "title": name, "body": body, "scope": "personal"}
    return pilot.ok("PUT", f"/knowledge/{name}", concept | fields)


def body_of(pilot, folder, name):
    return pilot.ok("GET", f"/knowledge/{name}", cwd=folder)["body"].strip()


@pytest.fixture
def backup(pilot, shop):
    pilot.save(shop, "Cents")
    put(pilot, shop, "old", "first draft")
    pilot.cli("backup")
    return backup_files.kept()[-1]


@pytest.fixture
def history(pilot):
    return pilot.data / "history.sqlite3"


@pytest.fixture
def begin_anew(history, empty_history):
    """What moving the history aside leads to, without the time that the migrations take."""

    def replace():
        connection.close()
        shutil.copy(empty_history / history.name, history)

    return replace


@pytest.mark.parametrize("command", ["doctor", "start"])
def test_a_damaged_history_is_left_as_it_is_with_a_remedy(pilot, backup, history, command):
    connection.close()
    history.write_bytes(GARBAGE)
    done = pilot.run(command, check=False)
    assert done.returncode == 1
    assert f"pilot-memory restore {backup}" in done.stdout + done.stderr
    assert history.read_bytes() == GARBAGE


@pytest.mark.slow
def test_only_a_real_restore_begins_a_new_history(pilot, shop, backup, history):
    connection.close()
    history.rename(pilot.home / "aside")
    with pytest.raises(CommandError, match="no file"):
        pilot.cli("restore", "typo.zip")
    pilot.cli("restore", backup, "--dry-run")
    with pytest.raises(CommandError, match="missing"):
        pilot.cli("status")
    pilot.cli("restore", backup)
    assert pilot.titles(shop, "cents") == ["Cents"]


def test_a_personal_concept_keeps_its_edit_from_after_the_backup(pilot, shop, backup, begin_anew):
    revision = pilot.ok("GET", "/knowledge/old", cwd=shop)["revision"]
    put(pilot, shop, "old", "second draft", expected_revision=revision)
    begin_anew()
    pilot.cli("restore", backup)
    assert body_of(pilot, shop, "old") == "second draft"


def test_a_personal_concept_from_after_the_backup_is_found(pilot, shop, backup, begin_anew):
    put(pilot, shop, "new", "zebra")
    begin_anew()
    pilot.cli("restore", backup)
    assert pilot.titles(shop, "zebra") == ["new"]


def test_a_project_from_after_the_backup_has_its_personal_concepts(pilot, backup, begin_anew):
    later = pilot.repository("later")
    put(pilot, later, "new", "zebra")
    begin_anew()
    pilot.cli("restore", backup)
    assert body_of(pilot, later, "new") == "zebra"


def test_personal_concepts_outlive_a_history_that_had_no_backup(pilot, shop, begin_anew):
    put(pilot, shop, "new", "zebra")
    begin_anew()
    assert pilot.titles(shop, "zebra") == ["new"]


def test_another_project_does_not_get_them(pilot, shop, begin_anew):
    put(pilot, shop, "new", "zebra")
    begin_anew()
    assert pilot.titles(pilot.repository("other"), "zebra") == []


def test_a_folder_from_before_signs_were_recorded_is_known_by_the_backup(pilot, shop, backup, begin_anew):
    put(pilot, shop, "new", "zebra")
    shutil.rmtree(pilot.data / "owners")
    begin_anew()
    pilot.cli("restore", backup)
    assert body_of(pilot, shop, "new") == "zebra"
