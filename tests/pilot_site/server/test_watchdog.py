"""A running server keeps its lock, its address and its queue, and stops if it loses its history."""

import json
import subprocess

import psutil
import pytest

from pilot_site.server import control
from pilot_site.storage import repair, task_queue
from tests.support.damage import delete, empty
from tests.support.machine import claude_lines, eventually

pytestmark = pytest.mark.slow

LARGE = ("history.sqlite3", "backups/")


def cut(path):
    with open(path, "r+b") as file:
        file.truncate(path.stat().st_size // 2)


def overwrite(path):
    path.write_bytes(b"\xffgarbage" * 3)


def small_files(pilot):
    paths = []
    for path in pilot.data.rglob("*"):
        name = str(path.relative_to(pilot.data))
        if path.is_file() and not name.startswith(LARGE):
            paths.append(path)
    return paths


def is_captured(pilot, shop, words):
    transcript = pilot.write(f"{words}.jsonl", claude_lines(("user", words), session=words))
    pilot.hook("Stop", shop, session=words, transcript_path=transcript)
    return eventually(lambda: pilot.sql(f"SELECT 1 FROM capture_evidence WHERE text = '{words}'"), seconds=20)


def search_as_an_agent(pilot, shop, query):
    call = {"name": "search", "arguments": {"query": query}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    bridge = [pilot.data / "bin/pilot-mcp", "claude"]
    done = subprocess.run(bridge, input=request + "\n", env=pilot.env, cwd=shop, capture_output=True, text=True)
    return done.stdout


@pytest.fixture
def server(pilot, shop):
    pilot.provider("claude")
    pilot.cli("connect", "claude")
    pilot.save(shop, "Totals use cents")
    pilot.run("start")
    assert is_captured(pilot, shop, "before")
    return psutil.Process(pilot.address()["pid"])


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("damage", [empty, cut, overwrite, delete])
def test_capture_and_the_tools_outlast_damage_to_every_small_file(pilot, shop, server, damage):
    for path in small_files(pilot):
        if path.exists():  # a journal comes and goes
            damage(path)
    eventually(lambda: control.server_address() and task_queue.is_queue_valid())
    repair.repair_all_files()  # as the next sweep would, up to a minute from now
    assert is_captured(pilot, shop, "after")
    assert "Totals use cents" in search_as_an_agent(pilot, shop, "totals")
    assert pilot.address()["pid"] == server.pid


def test_a_deleted_lock_leaves_one_server(pilot, shop, server):
    (pilot.data / "server.lock").unlink()
    pilot.hook("SessionStart", shop)
    pilot.run("start")
    eventually(lambda: len(pilot.processes()) == 1)
    assert pilot.http("GET", "/status")[0] == 200


def test_a_server_stops_sooner_than_write_to_a_deleted_history(pilot, server):
    (pilot.data / "history.sqlite3").unlink()
    assert eventually(lambda: has_ended(server))


def test_doctor_reports_what_the_server_cannot_put_back(pilot, server):
    server.suspend()
    empty(pilot.data / "server.json")
    done = pilot.run("doctor", check=False)
    assert done.returncode == 1
    assert "server.json is missing or damaged" in done.stdout


def test_doctor_reports_a_queue_that_stays_damaged(pilot, server):
    queue = pilot.data / "queue.sqlite3"
    (pilot.data / "queue.new").mkdir()  # in the way of the new one
    overwrite(queue)
    assert "queue is damaged" in pilot.run("doctor", check=False).stdout
