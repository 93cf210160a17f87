"""Recovering from a damaged history, as the manual says to."""

import shutil

import pytest
from django.core.management import CommandError
from django.db import connection

from capture.models import Provider
from capture.providers import installations
from pilot_site.storage import backup_files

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
    return backup_files.local_backups()[-1]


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


@pytest.fixture
def connect(pilot, monkeypatch):
    """In the standard home, or in another."""
    pilot.provider("claude")
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")

    def run(command="connect", home=None, **variables):
        if home:
            variables["CLAUDE_CONFIG_DIR"] = str(pilot.home / home)
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return pilot.cli(command, "claude")

    return run


@pytest.fixture
def recover(pilot, begin_anew):
    """Lose the history just after a backup. `meanwhile` happens before the restore."""

    def run(meanwhile=lambda: None):
        pilot.cli("backup")
        begin_anew()
        meanwhile()
        pilot.cli("restore", backup_files.local_backups()[-1])

    return run


def endpoints_that_distil(pilot, shop):
    pilot.tell(shop, "LESSON cents")
    pilot.cli("flush")
    return [request["environment"].get("ANTHROPIC_BASE_URL") for request in pilot.requests()]


def test_the_gateway_that_connect_noted_is_still_used(pilot, shop, connect, recover):
    connect(ANTHROPIC_BASE_URL="https://gateway.example")
    recover()
    assert endpoints_that_distil(pilot, shop) == ["https://gateway.example"]


def test_a_later_connect_counts_for_more_than_the_backup(pilot, shop, connect, recover):
    connect(ANTHROPIC_BASE_URL="https://old.example")
    recover(meanwhile=lambda: connect(ANTHROPIC_BASE_URL="https://new.example"))
    assert endpoints_that_distil(pilot, shop) == ["https://new.example"]


def test_a_second_home_is_still_connected(pilot, connect, recover):
    connect()
    connect(home="work")
    recover()
    assert f"still connected in {pilot.home / 'work'}" in connect("disconnect")


def test_a_home_that_has_lost_its_hooks_is_not_connected_again(pilot, connect, recover):
    connect()
    connect(home="work")
    recover(meanwhile=lambda: shutil.rmtree(pilot.home / "work"))
    assert "still connected" not in connect("disconnect")


def test_another_machines_standard_home_is_not_connected_here(pilot, connect, recover):
    connect()
    Provider.objects.filter(name="claude").update(homes={"/Users/dev/.claude": {"PATH": "/usr/bin"}})
    recover()
    assert "still connected" not in connect("disconnect")


def test_one_disconnected_home_of_two_stays_disconnected(pilot, shop, connect, recover):
    connect(home="work")
    connect()
    connect("disconnect")
    recover()
    assert endpoints_that_distil(pilot, shop) == []


def test_an_agent_that_was_left_out_stays_so_although_it_has_been_probed(pilot, shop, recover):
    pilot.provider("claude")
    installations.disallow_agent("claude")
    recover(meanwhile=lambda: Provider.objects.create(name="claude"))
    assert endpoints_that_distil(pilot, shop) == []


def test_an_agent_that_was_left_out_and_then_connected_stays_connected(pilot, shop, connect, recover):
    installations.disallow_agent("claude")
    recover(meanwhile=lambda: connect(ANTHROPIC_BASE_URL="https://gateway.example"))
    assert endpoints_that_distil(pilot, shop) == ["https://gateway.example"]


def test_an_agent_that_was_disconnected_since_gets_no_home_back(pilot, connect, recover):
    connect()
    connect(home="work")
    recover(meanwhile=lambda: connect("disconnect"))
    assert "still connected" not in connect("disconnect")
