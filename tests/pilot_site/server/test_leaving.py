"""A real server that leaves when it is idle, and comes back."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from pilot_site import tasks
from pilot_site.server import control, idle
from tests.support import team
from tests.support.machine import ROOT, claude_lines, eventually

pytestmark = pytest.mark.slow

# A server as a hook starts it. Its half hour is over once the test has made the file `later`.
SERVER = """
import os, sys, time
sys.path.insert(0, {root!r})
os.environ["DJANGO_SETTINGS_MODULE"] = "pilot_site.settings"
import django
django.setup()
from pilot_site import cli
from pilot_site.server import idle, watchdog

class Clock:
    def monotonic():
        return time.monotonic() + idle.QUIET_SECONDS * os.path.exists("later")

idle.time = Clock
watchdog.GRACE_SECONDS = {grace}
sys.argv = ["pilot-memory", "serve", "--background"]
cli.main()
"""
SEARCH = {"id": 1, "method": "tools/call", "params": {"name": "search", "arguments": {"query": "cents"}}}


@pytest.fixture
def start(pilot):
    servers = []

    def run(grace=0.1):
        code = SERVER.format(root=str(ROOT), grace=grace)
        servers.append(subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.DEVNULL))
        eventually(control.server_address)
        return servers[-1]

    yield run
    for server in servers:
        server.kill()
        server.wait()


@pytest.fixture
def leaving(pilot, start):
    """A server that has withdrawn its address, and still holds the data folder."""
    pilot.cli("connect", "claude")
    server = start(grace=5)
    server.address = pilot.address()
    pilot.write("later", "")
    eventually(lambda: not control.server_address())
    return server


def search_through_bridge(pilot, folder):
    """Return the bridge, which is still running, and its reply."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    bridge = psutil.Popen([pilot.data / "bin/pilot-mcp", "claude"], cwd=folder, **pipes)
    bridge.stdin.write(json.dumps(SEARCH).encode() + b"\n")
    return bridge, json.loads(bridge.stdout.readline())["result"]


def test_no_process_is_left(pilot, start):
    server = start()
    pilot.write("later", "")
    assert server.wait(60) == 0
    assert not pilot.processes()


def test_it_writes_the_lines_that_are_due_before_it_leaves(pilot, shop, start):
    shared = team.start_sharing(pilot, shop)
    server = start()
    pilot.save(shared, "Use cents")
    (shared / "cart.py").write_text("changed")
    pilot.write("later", "")
    server.wait(60)
    assert "Use cents" in next(shared.glob(".pilot/memories/*/*.jsonl")).read_text()


def test_a_hook_that_comes_as_it_leaves_brings_the_next_server(pilot, shop, leaving):
    transcript = pilot.write("s1.jsonl", claude_lines(("user", "Why is it slow?")))
    pilot.hook("UserPromptSubmit", shop, transcript_path=transcript, prompt="Why is it slow?")
    assert eventually(control.server_address)["pid"] != leaving.pid


def test_a_credential_that_is_sent_as_it_leaves_reaches_the_next_server(pilot, shop, leaving):
    pilot.provider("claude")
    pilot.env |= {"ANTHROPIC_BASE_URL": "https://gateway.example", "ANTHROPIC_AUTH_TOKEN": "key"}
    pilot.hook("SessionEnd", shop, transcript_path=pilot.write("s1.jsonl", claude_lines(("user", "LESSON cents"))))
    assert eventually(lambda: pilot.sql("SELECT title FROM memories_memory"), seconds=60) == [("cents",)]


def test_a_tool_call_that_comes_as_it_leaves_is_answered(pilot, shop, leaving):
    bridge, result = search_through_bridge(pilot, shop)
    bridge.communicate()
    assert not result["isError"]


def test_a_request_that_was_on_its_way_makes_it_stay(pilot, leaving, monkeypatch):
    monkeypatch.setattr(pilot, "address", lambda: leaving.address)
    pilot.http("POST", "/wake")
    assert eventually(control.server_address)["pid"] == leaving.pid


def test_a_server_that_a_tool_call_started_is_no_descendant_of_the_bridge(pilot, shop):
    pilot.cli("connect", "claude")
    bridge, _ = search_through_bridge(pilot, shop)
    descendants = bridge.children(recursive=True)
    bridge.communicate()
    assert pilot.address()["pid"] not in [process.pid for process in descendants]


def test_start_makes_a_running_server_stay(pilot, start):
    start()
    assert "until it is idle" in pilot.run("status").stdout
    pilot.run("start")
    assert "until `pilot-memory stop`" in pilot.run("status").stdout


@pytest.mark.parametrize(("command", "stays"), [(["start"], True), (["open", "--print"], False)])
def test_a_successor_stays_if_the_server_did(pilot, command, stays):
    pilot.run(*command)
    first = pilot.address()["pid"]
    os.kill(first, tasks.RESTART_SIGNAL)
    eventually(lambda: (control.server_address() or {}).get("pid", first) != first)
    assert idle.stay_file().exists() == stays


def test_serve_stays_and_the_server_after_it_does_not(pilot):
    with subprocess.Popen(pilot.command("serve"), stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        stayed = idle.stay_file().exists()
        server.terminate()
    assert (stayed, idle.stay_file().exists()) == (True, False)
