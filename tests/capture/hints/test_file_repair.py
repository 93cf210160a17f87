"""The hooks' files and the spool, after they were emptied, cut, overwritten or deleted."""

import shutil

import pytest

from capture.client import hook
from capture.hints import saved_hints
from memories.models import Change
from tests.support.machine import claude_lines
from tests.support.transcripts import LIMIT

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


def test_valid_files_are_not_worked_out_again(hook_files, monkeypatch):
    for name in HOOK_FILES:
        monkeypatch.setitem(saved_hints.WRITERS, name, lambda: pytest.fail("It was written again."))

    assert saved_hints.repair_files() == []


@pytest.mark.parametrize("content", [b"{}", b"[]", b"7"])
def test_saving_only_changed_start_hints_does_not_build_on_a_damaged_file(pilot, hook_files, content):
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
