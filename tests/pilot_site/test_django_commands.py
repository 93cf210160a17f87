"""No command erases the history without a question or a backup."""

import json
import zipfile

import pytest
from django.core.management import CommandError
from django.db.migrations.recorder import MigrationRecorder

from pilot_site.storage import backup_files


@pytest.fixture
def cents(pilot, shop):
    return pilot.save(shop, "Cents")


@pytest.fixture
def from_the_future():
    MigrationRecorder.Migration.objects.create(app="memories", name="9999_from_the_future")


@pytest.mark.parametrize("target", ["memories zero", "memories 0001", "capture zero", "capture 0001"])
def test_migrating_backwards_is_refused(pilot, shop, cents, target):
    with pytest.raises(CommandError, match="nothing was changed"):
        pilot.cli("migrate", *target.split())
    assert pilot.titles(shop) == ["Cents"]


@pytest.mark.parametrize("options", ["knowledge zero --fake", "--fake-initial", "memories --prune"])
def test_rewriting_the_record_of_migrations_is_refused(pilot, options):
    with pytest.raises(CommandError, match="Nothing was changed"):
        pilot.cli("migrate", *options.split())


def test_migrating_forwards_makes_a_backup_first(pilot):
    pilot.cli("migrate", "knowledge", "zero")
    assert not backup_files.local_backups()
    pilot.cli("migrate")
    assert len(backup_files.local_backups("before-migration")) == 1


@pytest.mark.parametrize("command", ["migrate", "status"])
def test_a_history_from_a_newer_pilot_is_refused(pilot, from_the_future, command):
    with pytest.raises(CommandError, match="written by a newer Pilot"):
        pilot.cli(command)


def test_a_backup_from_a_newer_pilot_is_refused(pilot, from_the_future):
    backup = backup_files.create_backup(pilot.home / "newer.zip")
    MigrationRecorder.Migration.objects.filter(name="9999_from_the_future").delete()
    with pytest.raises(CommandError, match="made by a newer Pilot"):
        pilot.cli("restore", backup)


def test_loading_rows_over_others_makes_a_backup_first(pilot, cents):
    project = {"model": "memories.project", "pk": 1, "fields": {"name": "overwritten"}}
    pilot.cli("loaddata", pilot.write("rows.json", json.dumps([project])))
    [backup] = backup_files.local_backups("before-loaddata")
    assert backup_files.may_contain(backup, lambda db: ("shop",) in db.execute("SELECT name FROM memories_project"))


def test_an_export_does_not_replace_the_history(pilot, shop, cents):
    with pytest.raises(CommandError, match="data folder"):
        pilot.cli("export_memories", pilot.data / "history.sqlite3", "--project", shop)
    assert pilot.titles(shop) == ["Cents"]


@pytest.mark.parametrize("name", ["history.sqlite3", "history.sqlite3.zip"])
def test_a_dump_does_not_replace_the_history(pilot, shop, cents, name):
    with pytest.raises(CommandError, match="data folder"):
        pilot.cli("dumpdata", "--output", pilot.data / name)
    assert pilot.titles(shop) == ["Cents"]


def test_a_dump_can_be_written_elsewhere(pilot, cents):
    pilot.cli("dumpdata", "memories.memory", "--output", pilot.home / "rows.json")
    assert "Cents" in (pilot.home / "rows.json").read_text()


def test_a_dump_to_the_root_folder_is_refused_in_words(pilot):
    with pytest.raises(CommandError, match="Is a directory"):
        pilot.cli("dumpdata", "--output", "/")


def test_any_command_makes_a_backup_before_it_migrates(pilot):
    pilot.cli("migrate", "knowledge", "zero")
    pilot.cli("status")
    [backup] = backup_files.local_backups("before-migration")
    assert zipfile.is_zipfile(backup)


def test_the_migrations_match_the_models(pilot):
    assert "No changes" in pilot.cli("makemigrations", "--check", "--dry-run")
