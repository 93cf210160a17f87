"""The installed hook lines after a file was read, as real processes."""

import json
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.client import read_files
from tests.support.machine import eventually

LESSON = "Discounts are rounded down"
ODD_NAMES = ["a b/$(touch ran) *.py", "größe/価格.py", "a/b/c/d/e/f.py", 'it\'s "new".py', "-n"]


def read_call(path):
    return {"tool_name": "Read", "tool_input": {"file_path": str(path)}, "tool_response": {"content": "x\n" * 100_000}}


@pytest.fixture
def starts_python(pilot, shop):
    """Runs the line after Claude Code's Read, and returns whether it got as far as the launcher."""
    pilot.cli("connect", "claude")
    pilot.write("received", "")

    def run(name, session="new"):
        (pilot.data / "bin/pilot-hook").write_text(f"#!/bin/sh\ncommand -p cat > {pilot.home}/received\n")
        pilot.write("received", "")
        payload = json.dumps({"session_id": session, **read_call(shop / name)}, ensure_ascii=False)
        line = pilot.hook_line("claude", "PostToolUse", "Read")
        subprocess.run(line, shell=True, input=payload.encode(), env=pilot.env, cwd=shop, check=True)
        received = (pilot.home / "received").read_text()
        assert received in ("", payload)
        return bool(received)

    return run


def test_no_python_starts_for_a_file_with_nothing_to_say(pilot, shop, starts_python):
    pilot.save(shop, LESSON, files=["src/cart.py"])

    assert starts_python("src/cart.py")
    assert not starts_python("src/other.py")
    assert not starts_python("tests/cart.py")


@pytest.mark.parametrize("name", ODD_NAMES)
def test_a_name_stays_text(pilot, shop, starts_python, name):
    pilot.save(shop, LESSON, files=[name])

    assert starts_python(name)
    assert not (shop / "ran").exists()


def test_no_python_starts_for_a_file_that_only_this_session_edited(pilot, shop, starts_python):
    pilot.post(shop, ("edit", "Edited cart.py"), session="first", files=["cart.py"])

    assert not starts_python("cart.py", session="first")
    assert starts_python("cart.py", session="second")


def test_no_python_starts_once_the_memory_is_forgotten(pilot, shop, starts_python):
    pilot.cli("forget", pilot.save(shop, LESSON, files=["cart.py"])["id"])

    assert not starts_python("cart.py")


def test_with_the_data_folder_gone_it_is_silent(pilot, shop):
    pilot.cli("connect", "claude")
    shutil.rmtree(pilot.data)

    assert pilot.hook("PostToolUse", shop, **read_call(shop / "cart.py")) == ""


def test_both_ways_of_reading_get_the_hint_although_no_error_is_known(pilot, shop):
    pilot.cli("connect", "claude")
    pilot.cli("connect", "codex")
    pilot.save(shop, LESSON, files=["cart.py"])
    pilot.run("start")
    through_shell = {"tool_name": "Bash", "tool_input": {"command": "sed -n 1,9p cart.py"}, "tool_response": "def"}

    assert LESSON in eventually(lambda: pilot.hook("PostToolUse", shop, "claude", "a", **read_call(shop / "cart.py")))
    assert LESSON in eventually(lambda: pilot.hook("PostToolUse", shop, "codex", "b", **through_shell))


@given(st.lists(st.sampled_from(["cat", "cd", __file__, " ", "'", '"', ";", "|", "\n", "\0", "\ud800", ">"])))
def test_any_command_gives_only_files_that_exist(pieces):
    assert set(read_files.files_read_by("".join(pieces), "/")) <= {__file__}
