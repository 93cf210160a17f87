"""Capture's small files in the data folder, after they were emptied, cut, overwritten or deleted."""

import shutil

import pytest

from capture.client import hook
from capture.evidence import erasure_log
from capture.hints import saved_hints
from capture.models import Evidence
from memories.models import Change, Project
from tests.support.machine import claude_lines
from tests.support.transcripts import LIMIT

SECRET = "The manatee opens the safe"
HOOK_FILES = ["openings.json", "handoffs.json", "known-errors"]


def delete(path):
    path.unlink()


def empty(path):
    path.write_bytes(b"")


def cut(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])


def garble(path):
    path.write_bytes(b"\xff" * path.stat().st_size)


@pytest.fixture
def hook_files(pilot, capture):
    """A history that puts something in each of them."""
    failure = ("Bash", {"command": "python app.py"}, "sh: python: command not found", True)
    capture(pilot.write("s1.jsonl", claude_lines(("user", "Add refunds"), failure, LIMIT)))
    return {name: (pilot.data / name).read_bytes() for name in HOOK_FILES}


@pytest.mark.parametrize("damage", [delete, empty, cut, garble])
def test_a_damaged_hook_file_is_written_again(pilot, hook_files, damage):
    for name, content in hook_files.items():
        damage(pilot.data / name)

        assert saved_hints.repair_files() == [name]
        assert (pilot.data / name).read_bytes() == content


def test_sound_files_are_not_worked_out_again(hook_files, monkeypatch):
    for name in HOOK_FILES:
        monkeypatch.setitem(saved_hints.WRITERS, name, lambda: pytest.fail("It was written again."))

    assert saved_hints.repair_files() == []


@pytest.mark.parametrize("content", [b"{}", b"[]", b"7"])
def test_saving_only_changed_openings_does_not_build_on_a_damaged_file(pilot, hook_files, content):
    path = pilot.data / "openings.json"
    path.write_bytes(content)

    saved_hints.save_hook_files(since=Change.objects.latest("pk").pk)

    assert path.read_bytes() == hook_files["openings.json"]


def test_a_deleted_spool_folder_is_made_again(pilot):
    shutil.rmtree(pilot.data / "spool")

    assert "spool" in saved_hints.repair_files()
    assert (pilot.data / "spool").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "content", [b"", b'{"agent": "cla', b"\xff\x00", b"[]", b'{"agent": 7}', b"[" * 100_000], ids=len
)
def test_a_damaged_note_holds_up_no_other(pilot, shop, capture, content):
    (pilot.data / "spool/damaged.json").write_bytes(content)

    capture(pilot.write("s1.jsonl", claude_lines(("user", "Add refunds"))))

    assert pilot.search(shop, "refunds")
    assert pilot.status()["lost_notes"] == ["damaged"]


def test_a_damaged_note_does_not_stop_the_tools(pilot, shop):
    note = {"agent": "claude", "session": "s1", "subagent": "", "event": "Stop", "cwd": str(shop)}
    hook.leave_note(str(pilot.data), note)
    (pilot.data / "spool/damaged.json").write_bytes(b"[" * 100_000)

    found = pilot.ok("POST", "/whereabouts", {"cwd": pilot.home, "agent": "claude", "session": "s1"})

    assert found["cwd"] == str(shop)


@pytest.mark.parametrize("damage", [delete, empty, cut, garble])
def test_a_damaged_erasure_log_gets_its_entries_back(pilot, shop, damage):
    pilot.tell(shop, SECRET)
    memory = pilot.save(shop, "The dugong has the key")
    pilot.cli("forget", "s1")
    pilot.cli("forget", memory["id"], "--purge")
    project = Project.objects.get()
    before = erased_in(project)
    damage(erasure_log.log_path())

    assert "erased.jsonl" in saved_hints.repair_files()

    project.refresh_from_db()
    assert erased_in(project) == before


def erased_in(project):
    erased = set()
    for entry in erasure_log.project_erasures(project):
        erased |= entry.digests | entry.sessions | entry.memories
    return erased


def test_a_mended_erasure_log_is_left_alone(pilot, shop):
    pilot.tell(shop, SECRET)
    pilot.cli("forget", "e1")
    empty(erasure_log.log_path())
    saved_hints.repair_files()

    assert saved_hints.repair_files() == []


def test_a_mended_log_keeps_the_time_of_a_whole_projects_erasure(pilot, shop):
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
    saved_hints.repair_files()

    shutil.copy(erasure_log.log_path(), other.data)  # the history is lost, and the log is all that is left
    other.run("restore", backup)

    assert other.sql("SELECT text FROM capture_evidence") == [("Totals are cents",)]
