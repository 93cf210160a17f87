"""Putting generated copies of memories back into day files."""

import hashlib
import itertools
import json
import os
import sys

import pytest
from django.db import connection

from tests.support.bundles import write_file
from tests.support.machine import archive_line

KILLED = 9


def fenced_copy(uid, extra="", front="", **fields):
    line = archive_line(uid, **fields)
    body = f"# Lesson {uid}\n\nThe story of {uid}.\n{extra}\n```json\n{line}```\n"
    return f"---\ntype: bugfix\ntitle: Lesson {uid}\n{front}---\n\n{body}"


def checksummed_copy(uid):
    body = "Any wording that the converter liked.\n"
    checksum = hashlib.sha256(body.encode()).hexdigest()
    return f"---\ntype: Memory\nsha256: {checksum}\nrecord: {archive_line(uid)}---\n{body}"


def flat_copy(uid):
    record = json.loads(archive_line(uid))
    yaml = "".join(f"{key}: {json.dumps(value)}\n" for key, value in record.items())
    return f"---\n{yaml}---\nThe story of {uid}.\n"


@pytest.fixture
def copies(shop):
    """Three unchanged copies, three that someone edited, and a concept that is no copy."""
    write_file(shop, "a.md", fenced_copy("a"))
    write_file(shop, "b.md", checksummed_copy("b"))
    write_file(shop, "c.md", flat_copy("c"))
    write_file(shop, "added.md", fenced_copy("d", extra="My note.\n"))
    write_file(shop, "verified.md", fenced_copy("e", front="verified: {by: 'human:a'}\n"))
    write_file(shop, "reworded.md", checksummed_copy("f") + "More.\n")
    write_file(shop, "own.md", "---\ntype: Note\n---\nschemaVersion")


def check_recovered(shop):
    left = sorted(path.stem for path in shop.glob(".pilot/knowledge/*"))
    assert left == ["added", "own", "reworded", "verified"]
    day_file = shop / ".pilot/memories/other@example.com/2026-08-10.jsonl"
    uids = [json.loads(line)["uid"] for line in day_file.read_text().splitlines()]
    assert sorted(uids) == list("abcdef")


def test_recovery_removes_only_unchanged_copies(pilot, shop, copies):
    pilot.cli("knowledge", "sync", "--project", shop)
    check_recovered(shop)
    assert len(pilot.titles(shop, scope="memories")) == 6


def test_a_second_recovery_changes_nothing(pilot, shop, copies):
    pilot.cli("knowledge", "recover", "--project", shop)
    pilot.cli("knowledge", "recover", "--project", shop)
    check_recovered(shop)


def test_a_dry_run_only_reports(pilot, shop, copies):
    report = pilot.json("knowledge", "recover", "--dry-run", "--project", shop)
    assert report["removed"] == ["a.md", "b.md", "c.md"]
    assert (shop / ".pilot/knowledge/a.md").exists()
    assert not (shop / ".pilot/memories").exists()


def test_a_copy_must_say_exactly_what_its_record_says(pilot, shop):
    lists = {"exact": "- A\n- B", "reordered": "- B\n- A", "emphasised": "- **A**\n- B", "shortened": "- A"}
    for name, facts in lists.items():
        write_file(shop, f"{name}.md", fenced_copy(name, extra=f"\n## Facts\n{facts}\n", facts=["A", "B"]))
    assert pilot.json("knowledge", "recover", "--project", shop)["removed"] == ["exact.md"]


def die_at_file_operation(step):
    """End this process when it comes to that operation, counting those on files under .pilot/."""
    steps = itertools.count()

    def count(event, arguments):
        if ".pilot/" in str(arguments[:1]) and next(steps) >= step:
            os._exit(KILLED)

    sys.addaudithook(count)


@pytest.mark.parametrize("step", range(0, 36, 2))
@pytest.mark.slow
def test_recovery_can_be_killed_at_any_step(pilot, shop, copies, step):
    pilot.titles(shop, scope="memories")
    connection.close()
    child = os.fork()
    if child == 0:
        die_at_file_operation(step)
        pilot.cli("knowledge", "recover", "--project", shop)
        os._exit(0)
    _, status = os.waitpid(child, 0)
    assert os.waitstatus_to_exitcode(status) == KILLED
    pilot.cli("knowledge", "recover", "--project", shop)
    check_recovered(shop)
