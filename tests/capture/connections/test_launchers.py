"""The scripts that agents' hooks and MCP entries run."""

import shlex
import shutil
import subprocess
import sys

import pytest

from capture.connections import launchers
from pilot_site import tasks

BAD_PAYLOADS = {
    "empty": b"",
    "array": b"[1]",
    "not text": b"\xff{",
    "wrong type": b'{"session_id": 1}',
    "too deep": b"[" * 100_000,
}


@pytest.fixture
def launcher():
    launchers.write_launchers()
    return launchers.launcher_path("hook")


def run_hook(payload):
    done = subprocess.run(launchers.hook_line("claude"), shell=True, input=payload, capture_output=True)
    return done.returncode, done.stdout, done.stderr


def replace_in(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_launcher_keeps_the_other_sides_python(launcher):
    replace_in(launcher, sys.executable, "/in/container/python")
    launchers.write_launchers()
    assert f"exec {shlex.quote(sys.executable)}" in launcher.read_text()
    assert "exec /in/container/python" in launcher.read_text()


@pytest.fixture
def other_python(pilot, launcher):
    """That of a second installation, from which `connect` was run last."""
    python = pilot.write("pipx/bin/python", "")
    replace_in(launcher, sys.executable, str(python))
    return python


def test_a_running_server_leaves_a_launcher_of_another_installation(launcher, other_python):
    connected = launcher.read_text()
    tasks.repair_files.call_local()
    assert launcher.read_text() == connected


def test_a_running_server_takes_over_from_an_installation_that_is_gone(launcher, other_python):
    other_python.unlink()
    tasks.repair_files.call_local()
    assert f"exec {shlex.quote(sys.executable)}" in launcher.read_text()


def test_a_running_server_repairs_a_launcher_that_lost_its_last_lines(launcher):
    whole = launcher.read_text()
    launcher.write_text(whole[: whole.index("-m pilot_site")])
    tasks.repair_files.call_local()
    assert launcher.read_text() == whole


def test_a_server_that_starts_points_the_launchers_at_itself(pilot, launcher, other_python):
    pilot.run("start")
    assert str(other_python) not in launcher.read_text()


def test_a_launcher_that_is_not_executable_is_a_fault(launcher):
    launcher.chmod(0o600)
    assert "not executable" in launchers.launcher_fault("hook")


def test_a_launcher_gets_its_execute_bit_back(launcher):
    launcher.chmod(0o600)
    launchers.write_launchers()
    assert launcher.stat().st_mode & 0o777 == 0o700


def test_a_launcher_whose_installation_is_gone_is_a_fault(launcher):
    replace_in(launcher, "__main__.py", "deleted.py")
    assert "deleted.py, which has moved or gone" in launchers.launcher_fault("hook")


def test_a_launcher_asks_python_for_a_package_that_has_moved(pilot, launcher):
    python = pilot.write("python", '#!/bin/sh\necho "$@"\n')
    python.chmod(0o755)
    replace_in(launcher, sys.executable, str(python))
    replace_in(launcher, "__main__.py", "moved.py")
    done = subprocess.run([launcher, "claude"], capture_output=True, text=True)
    assert done.stdout == f"-I -m pilot_site hook {pilot.data} claude\n"


@pytest.mark.parametrize("name", BAD_PAYLOADS)
def test_a_hook_is_silent_whatever_it_is_given(launcher, name):
    assert run_hook(BAD_PAYLOADS[name]) == (0, b"", b"")


def test_a_hook_is_silent_with_its_installation_gone(launcher):
    replace_in(launcher, sys.executable, "/deleted/python")
    assert run_hook(b"{}") == (0, b"", b"")


def test_a_hook_does_not_bring_back_a_deleted_data_folder(pilot, launcher):
    shutil.rmtree(pilot.data)
    assert run_hook(b"{}") == (0, b"", b"")
    assert not pilot.data.exists()
