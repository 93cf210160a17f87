"""Which running servers are replaced: older releases, and those whose code has been pulled since."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from pilot_site import __version__, tasks
from pilot_site.server import control
from pilot_site.server.watchdog import ServerLock
from pilot_site.storage import installation
from tests.support.machine import ROOT, eventually


@pytest.fixture
def checkout(pilot):
    """A copy of Pilot's source, which a test may change."""
    root = pilot.folder / "checkout"
    for name in ("pilot_site", "memories", "capture", "knowledge", "templates"):
        shutil.copytree(ROOT / name, root / name)
    return root


def run_from(root, command):
    subprocess.run([sys.executable, "-I", root / "pilot_site/__main__.py", command], check=True, capture_output=True)


@pytest.mark.slow
def test_a_newer_installation_replaces_the_running_server(pilot, checkout):
    pilot.run("start")
    (checkout / "pilot_site/__init__.py").write_text('__version__ = "99.0.0"\n')
    run_from(checkout, "start")
    assert pilot.address()["version"] == "99.0.0"


@pytest.mark.slow
def test_another_installation_of_the_same_version_leaves_it_running(pilot, checkout):
    pilot.run("start")
    first = pilot.address()["pid"]
    run_from(checkout, "start")
    assert pilot.address()["pid"] == first


@pytest.mark.slow
def test_a_command_replaces_the_server_after_a_pull_that_kept_the_version(pilot, checkout):
    run_from(checkout, "start")
    first = pilot.address()["pid"]
    with open(checkout / "memories/store/actions.py", "a") as module:
        module.write("# pulled\n")
    run_from(checkout, "sessions")
    assert pilot.address()["pid"] != first


@pytest.mark.slow
def test_a_server_that_restarts_after_a_pull_starts_its_successor(pilot, checkout):
    run_from(checkout, "start")
    first = pilot.address()["pid"]
    (checkout / "templates/404.html").write_text("Pulled")
    os.kill(first, tasks.RESTART_SIGNAL)  # as its sweep does
    assert eventually(lambda: (control.server_address() or {}).get("pid", first) != first)


@pytest.mark.slow
def test_stop_after_a_pull_starts_no_successor(pilot, checkout):
    run_from(checkout, "start")
    (checkout / "templates/404.html").write_text("Pulled")
    run_from(checkout, "stop")
    assert not pilot.processes()


@pytest.mark.slow
def test_any_command_replaces_a_server_of_an_older_release(pilot):
    pilot.run("start")
    older = pilot.address() | {"version": "0.1.0"}
    (pilot.data / "server.json").write_text(json.dumps(older))
    pilot.run("status")
    assert pilot.address()["pid"] != older["pid"]


class TestAServerInAContainerThatSharesTheDataFolder:
    @pytest.fixture
    def bystander(self, pilot):
        """The process that has the server's id on this side."""
        with subprocess.Popen(["sleep", "60"]) as process:
            lock = ServerLock()
            address = control.ServerAddress(
                url="http://127.0.0.1:0",
                token="token",
                pid=process.pid,
                pid_namespace="pid:[1]",
                version=__version__,
                source=str(installation.ROOT),
                fingerprint="of other files",
            )
            lock.publish(address)
            yield process
            lock.release()
            process.kill()

    def test_stop_ends_no_process_here(self, pilot, bystander):
        done = pilot.run("stop", check=False)
        assert bystander.poll() is None
        assert "Stop it there" in done.stderr

    def test_it_is_not_outdated_for_having_other_files_at_the_same_path(self, bystander):
        assert not control.is_server_outdated(control.server_address())
