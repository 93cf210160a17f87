"""The calls that differ between operating systems: locks, detached children and stopping a process."""

import subprocess
import sys
import time

import pytest
from filelock import FileLock

from memories.system import process_control, processes

IGNORES_SIGTERM = "import signal, time; signal.signal(15, signal.SIG_IGN); print(flush=True); time.sleep(60)"


@pytest.fixture
def stubborn_child(tmp_path):
    command = [sys.executable, "-c", IGNORES_SIGTERM]
    with process_control.start_in_group(command, cwd=tmp_path, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        yield child
        child.kill()


def test_a_file_is_locked_only_while_someone_holds_it(tmp_path):
    path = str(tmp_path / "server.lock")
    with FileLock(path):
        assert processes.is_file_locked(path)
    assert not processes.is_file_locked(path)


@pytest.mark.parametrize(("action", "has_failed"), [(lambda: None, False), (lambda: 1 / 0, True)])
def test_a_detached_childs_status_says_whether_it_failed(tmp_path, action, has_failed):
    pid = processes.run_detached(action, str(tmp_path))
    while (status := processes.child_exit_status(pid)) is None:
        time.sleep(0.01)
    assert bool(status) == has_failed


def test_a_process_that_will_not_end_is_killed(stubborn_child):
    assert process_control.stop_process(stubborn_child.pid, seconds=0.5)


def test_a_command_is_found_by_its_folder(stubborn_child, tmp_path):
    assert list(process_control.commands_running_in(str(tmp_path))) == [stubborn_child.args]
