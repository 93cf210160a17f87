"""When concept files are read into the database, and when they are left unopened."""

import os
import sys

import pytest
from django.core.management import call_command

from knowledge.bundles import sync
from knowledge.models import Concept
from pilot_site.erasure import retention
from tests.support.bundles import get, write_concept
from tests.support.machine import eventually


def test_a_deleted_concept_is_no_longer_found(pilot, shop):
    file = write_concept(shop, "a.md", "zebra")
    assert pilot.titles(shop, "zebra") == ["a"]
    file.unlink()
    assert pilot.titles(shop, "zebra") == []


def test_a_concept_without_a_time_is_dated_by_its_file(pilot, shop):
    file = write_concept(shop, "a.md", "zebra")
    os.utime(file, (0, 1_600_000_000))
    [row] = pilot.search(shop, "zebra")
    assert row["created_at"] == "2020-09-13T12:26:40.000Z"


def search_for_zebras(pilot, shop):
    return pilot.ok("GET", "/search", cwd=shop, query="zebra", scope="knowledge")


@pytest.fixture
def too_many_to_read_at_once(shop, monkeypatch):
    monkeypatch.setattr(sync, "INLINE_FILES", 1)
    write_concept(shop, "a.md", "zebra")
    write_concept(shop, "b.md", "zebra")


def test_the_server_reads_a_few_changed_files_at_once(pilot, shop, queue):
    write_concept(shop, "a.md", "zebra")
    assert len(search_for_zebras(pilot, shop)["results"]) == 1
    assert "synchronize" not in queue.waiting()


def test_the_server_queues_many_changed_files(pilot, shop, queue, too_many_to_read_at_once):
    answer = search_for_zebras(pilot, shop)
    assert answer["results"] == []
    assert "still being read" in " ".join(answer["notices"])
    queue.drain()
    assert len(search_for_zebras(pilot, shop)["results"]) == 2


def test_a_command_reads_many_changed_files_at_once(pilot, shop, too_many_to_read_at_once):
    answer = search_for_zebras(pilot, shop)
    assert len(answer["results"]) == 2
    assert "still being read" not in " ".join(answer["notices"])


@pytest.mark.slow
def test_a_real_server_reads_many_changed_files_in_the_background(pilot, shop):
    def search():
        _, answer = pilot.http("GET", "/search", cwd=shop, query="zebra")
        return answer

    for number in range(sync.INLINE_FILES + 10):
        write_concept(shop, f"c{number}.md", "zebra")
    pilot.run("start")
    assert "still being read" in search()["notices"][0]
    eventually(lambda: search()["results"])


def watch_concept_files():
    """A list that gets each concept file or folder which this process opens from now on."""
    opened = []

    def note(event, arguments):
        if event in ("open", "os.scandir") and ".pilot/knowledge" in str(arguments[0]):
            opened.append(arguments[0])

    sys.addaudithook(note)
    return opened


def do_routine_work(pilot, shop):
    finding = {"type": "bugfix", "title": "zebra", "narrative": "", "evidence": [1], "files": [".pilot/knowledge/a.md"]}
    pilot.provider("claude", findings=[finding])
    pilot.tell(shop, "The zebra in .pilot/knowledge/a.md")
    for command in ("flush", "status", "reindex", "backup"):
        pilot.cli(command)
    pilot.cli("share", "on", "--project", shop)
    pilot.cli("export_memories", "x.jsonl", "--project", shop)
    pilot.cli("import_memories", "x.jsonl", "--project", shop)
    retention.prune_expired_data()
    pilot.context(shop, prompt="what about zebra stripes here")
    console = pilot.browser()
    for page in ("/", "/?q=zebra", "/status/"):
        assert console.get(page).status_code == 200


def test_routine_work_opens_no_concept(pilot, shop):
    write_concept(shop, "a.md", "zebra")
    assert pilot.search(shop, "zebra")
    write_concept(shop, "b.md", "zebra")
    opened = watch_concept_files()
    do_routine_work(pilot, shop)
    assert opened == []
    assert len(search_for_zebras(pilot, shop)["results"]) == 2
    assert opened != []


def test_rows_from_before_the_upgrade_are_read_again(pilot, shop):
    write_concept(shop, "one.md", front="sources: [two.md]\nstale_after: 2020-01-01")
    write_concept(shop, "two.md")
    get(pilot, shop, "two")
    before = list(Concept.objects.values("pk", "path", "body", "stale_after"))
    call_command("migrate", "knowledge", "0001", verbosity=0)
    call_command("migrate", "knowledge", verbosity=0)
    assert list(Concept.objects.values("pk", "path", "body", "stale_after")) == before
    assert get(pilot, shop, "two")["backlinks"] == ["one"]
