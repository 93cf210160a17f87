"""Notes and transcript lines that cannot be read are made up for, or else counted and named."""

import errno
import os
import shutil
from types import SimpleNamespace

import pytest

from capture.client import hook
from capture.models import Evidence
from tests.support.machine import claude_lines

NOTE = {"agent": "claude", "session": "s1", "subagent": "", "event": "Stop"}


@pytest.fixture
def transcript(pilot, shop):
    return pilot.write(".claude/projects/shop/s1.jsonl", claude_lines(("user", "Add refunds"), cwd=shop))


def leave_note_on_a_full_disk(pilot, monkeypatch, shop):
    def write(file, content):
        if content:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):
        patched.setattr(os, "write", write)
        hook.leave_note(str(pilot.data), NOTE | {"cwd": str(shop)})


def test_a_session_that_ran_on_a_full_disk_is_read_afterwards(pilot, shop, transcript, monkeypatch):
    leave_note_on_a_full_disk(pilot, monkeypatch, shop)
    pilot.cli("flush")
    assert pilot.titles(shop, "refunds") == ["Add refunds"]


def test_a_lost_note_whose_session_is_not_found_is_named(pilot, shop, monkeypatch):
    leave_note_on_a_full_disk(pilot, monkeypatch, shop)
    pilot.cli("flush")
    assert "1 hook's note: claude-s1--Stop" in pilot.cli("status")


def test_a_later_note_of_the_session_makes_up_for_a_lost_one(pilot, shop, capture, monkeypatch):
    leave_note_on_a_full_disk(pilot, monkeypatch, shop)
    pilot.cli("flush")
    capture(pilot.write("s1.jsonl", claude_lines(("user", "Add refunds"))))
    assert pilot.status()["lost_notes"] == []


def test_a_lost_note_lets_no_excluded_session_in(pilot, shop, transcript, monkeypatch):
    leave_note_on_a_full_disk(pilot, monkeypatch, shop)
    pilot.cli("disconnect", "--project", shop)
    pilot.cli("flush")
    assert not Evidence.objects.exists()


def test_status_names_a_full_disk(pilot, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    said = pilot.cli("status")
    assert f"The disk that holds {pilot.data} is full" in said
    assert "still kept" not in said


@pytest.mark.parametrize(
    ("damage", "cause"), [(b"caf\xe9\n", "not UTF-8"), (b'{"type": "assis', "the last line is unfinished")]
)
def test_a_skipped_line_is_named_by_the_import_and_by_status(pilot, shop, transcript, damage, cause):
    transcript.write_bytes(transcript.read_bytes() + damage)
    assert f"1 unreadable line in {transcript}: {cause}" in pilot.run("import_transcripts", transcript).stderr
    assert f"{transcript}: 1 ({cause}" in pilot.cli("status")


def test_a_line_that_is_finished_later_is_not_counted(pilot, capture, transcript):
    whole = claude_lines(("user", "Add refunds"), ("agent", "Added"))
    for text in (whole[:-20], whole):
        transcript.write_text(text)
        capture(transcript)
    assert pilot.status()["unreadable_transcript_lines"] == 0
    assert Evidence.objects.count() == 2


def test_an_import_names_a_file_that_it_cannot_read(pilot, shop, transcript):
    transcript.write_text(transcript.read_text(), encoding="utf-16")
    assert f"{transcript} is UTF-16" in pilot.run("import_transcripts", cwd=shop).stderr
