"""What Pilot leaves to the user's own work: memory, the processor and the disk."""

import gc
import os
import subprocess
import sys

import psutil
import pytest
from django.conf import settings
from django.db import connection

from memories.index import index_file
from memories.search.ranking import Candidates
from pilot_site.server import footprint
from tests.support.machine import eventually

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Only there does each thread have its own niceness.")


def niceness(pid):
    return os.getpriority(os.PRIO_PROCESS, pid)


def threads_below_ours(pid):
    return [thread.id for thread in psutil.Process(pid).threads() if niceness(thread.id) > niceness(os.getpid())]


@pytest.mark.slow
def test_a_server_that_only_agents_use_loads_neither_the_console_nor_the_editor(pilot, shop):
    log = pilot.home / "imports.txt"
    with open(log, "w") as file:
        environment = pilot.env | {"PYTHONVERBOSE": "1"}
        server = subprocess.Popen(pilot.command("serve"), env=environment, stdout=file, stderr=file)
    eventually((pilot.data / "server.json").exists)

    status, _ = pilot.http("GET", "/search", cwd=shop, query="cents")

    imported = {line.split("'")[1] for line in log.read_text().splitlines() if line.startswith("import '")}
    server.kill()
    server.wait()
    assert status == 200
    assert "memories.search.engine" in imported
    assert imported.isdisjoint({"pilot_site.urls", "memories.admin", "markdown", "rapidfuzz"})


def test_a_search_frees_its_candidates_without_waiting_for_the_collector(pilot, shop):
    for session in range(10):
        pilot.tell(shop, f"Prices are kept in cents, take {session}", session=str(session))
    gc.collect()
    gc.disable()
    try:
        pilot.search(shop, "cents", limit=1)
        left = [found for found in gc.get_objects() if type(found) is Candidates]
    finally:
        gc.enable()
    assert left == []


@linux_only
@pytest.mark.slow
def test_a_server_lowers_only_the_thread_that_builds_vectors(pilot, shop, model):
    pilot.save(shop, "Prices are kept in cents")
    pilot.run("start")

    eventually(lambda: pilot.http("GET", "/status")[1]["vectors"]["done"])

    pid = pilot.address()["pid"]
    [lowered] = threads_below_ours(pid)
    assert lowered != pid


def test_the_write_ahead_log_shrinks_after_a_large_write(pilot, shop):
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA journal_mode = wal")
        cursor.execute("CREATE TABLE large AS SELECT zeroblob(8000000) AS filler")
    log = settings.HISTORY_FILE.with_name("history.sqlite3-wal")
    largest = log.stat().st_size

    pilot.save(shop, "Prices are kept in cents")

    assert log.stat().st_size < largest / 2


@pytest.mark.parametrize(("prompts", "are_kept"), [(1, True), (200, False)])
def test_only_connections_that_have_written_much_are_closed(pilot, shop, prompts, are_kept):
    pilot.tell(shop, *(f"Keep price {number} in cents" for number in range(prompts)))
    pilot.search(shop, "cents")
    history = connection.connection
    index = index_file.connect_to_index()

    footprint.close_busy_connections()

    assert (connection.connection is history) == are_kept
    assert (index_file.connect_to_index() is index) == are_kept
