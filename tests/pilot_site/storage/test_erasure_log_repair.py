"""The erasure log, after it was emptied, cut, overwritten or deleted."""

import shutil

import pytest

from capture.evidence import erasure_log
from capture.models import Evidence
from memories.models import Project
from pilot_site.storage import repair
from tests.support.damage import cut, delete, empty, garble

SECRET = "The manatee opens the safe"


@pytest.fixture
def reported(monkeypatch):
    """The names of the files that are logged as damaged."""
    names = []
    monkeypatch.setattr(repair.logger, "warning", lambda message, name: names.append(name))
    return names


def erased_in(project):
    erased = set()
    for entry in erasure_log.project_erasures(project):
        erased |= entry.digests | entry.sessions | entry.memories
    return erased


@pytest.mark.parametrize("damage", [delete, empty, cut, garble])
def test_a_damaged_erasure_log_gets_its_entries_back(pilot, shop, damage, reported):
    pilot.tell(shop, SECRET)
    memory = pilot.save(shop, "The dugong has the key")
    pilot.cli("forget", "s1")
    pilot.cli("forget", memory["id"], "--purge")
    project = Project.objects.get()
    before = erased_in(project)
    damage(erasure_log.log_path())

    repair.repair_all_files()

    assert "erased.jsonl" in reported
    project.refresh_from_db()
    assert erased_in(project) == before


def test_a_repaired_erasure_log_is_left_alone(pilot, shop, reported):
    pilot.tell(shop, SECRET)
    pilot.cli("forget", "e1")
    empty(erasure_log.log_path())
    repair.repair_all_files()
    reported.clear()

    repair.repair_all_files()

    assert reported == []


def test_a_repaired_log_keeps_the_time_of_a_whole_projects_erasure(pilot, shop):
    pilot.tell(shop, SECRET)
    project = Project.objects.get()
    erasure = erasure_log.Erasure(is_whole_project=True)
    erasure_log.record_erasure(project, erasure)
    delete(erasure_log.log_path())

    [rebuilt] = erasure_log.project_erasures(project)

    assert rebuilt.is_whole_project
    assert rebuilt.at == erasure.at


@pytest.mark.parametrize("damage", [delete, empty, cut])
def test_an_erasure_after_the_log_was_shortened_is_applied(pilot, shop, damage):
    """The second entry is the longer one, so the log grows past where the project had read to."""
    pilot.tell(shop, "A first thought")
    pilot.tell(shop, SECRET, "And the walrus has the code", session="s2")
    pilot.cli("forget", "e1")
    damage(erasure_log.log_path())

    pilot.cli("forget", "s2")

    assert not Evidence.objects.exists()


def test_an_erased_text_stays_out_of_a_restore_after_the_log_was_emptied(pilot, shop, other):
    pilot.tell(shop, SECRET, "Totals are cents")
    backup = pilot.home / "backup.zip"
    pilot.cli("backup", backup)
    pilot.cli("forget", "e1")
    empty(erasure_log.log_path())
    repair.repair_all_files()

    shutil.copy(erasure_log.log_path(), other.data)  # the history is lost, and the log is all that is left
    other.run("restore", backup)

    assert other.sql("SELECT text FROM capture_evidence") == [("Totals are cents",)]
