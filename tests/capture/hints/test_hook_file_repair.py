"""The hooks' files, after they were emptied, cut, overwritten or deleted."""

import pytest

from capture.hints import saved_hints
from memories.models import Change
from tests.support.damage import cut, delete, empty, garble
from tests.support.machine import claude_lines
from tests.support.sessions import LIMIT

HOOK_FILES = ["openings.json", "handoffs.json", "known-errors"]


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

        assert saved_hints.repair_hook_files() == [name]
        assert (pilot.data / name).read_bytes() == content


def test_valid_files_are_not_worked_out_again(hook_files, monkeypatch):
    for name in HOOK_FILES:
        monkeypatch.setitem(saved_hints.WRITERS, name, lambda: pytest.fail("It was written again."))

    assert saved_hints.repair_hook_files() == []


@pytest.mark.parametrize("content", [b"{}", b"[]", b"7"])
def test_saving_only_changed_start_hints_does_not_build_on_a_damaged_file(pilot, hook_files, content):
    path = pilot.data / "openings.json"
    path.write_bytes(content)

    saved_hints.save_hook_files(since=Change.objects.latest("pk").pk)

    assert path.read_bytes() == hook_files["openings.json"]
