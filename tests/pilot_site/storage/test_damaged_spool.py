"""The spool, after it was deleted or a note in it was damaged."""

import shutil

import pytest

from capture.client import hook
from pilot_site.storage import repair
from tests.support.machine import claude_lines


def test_a_deleted_spool_folder_is_made_again(pilot):
    shutil.rmtree(pilot.data / "spool")

    repair.repair_all_files()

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
