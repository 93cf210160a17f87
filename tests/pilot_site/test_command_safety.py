"""No command destroys what it did not make, and asking stores nothing."""

import sqlite3
from contextlib import closing

import pytest
from django.core.management import CommandError

from memories.models import FormerId, Memory, Project
from tests.support.machine import archive_line, claude_lines


@pytest.fixture
def export(pilot, shop):
    pilot.save(shop, "Queues use Redis")
    pilot.cli("export_memories", pilot.home / "all.jsonl", "--project", shop)
    return pilot.home / "all.jsonl"


@pytest.mark.parametrize("is_project", [True, False])
def test_an_export_from_elsewhere_leaves_an_earlier_one(pilot, export, is_project):
    folder = pilot.repository("blog") if is_project else pilot.home
    with pytest.raises(CommandError, match=r"lacks|holds nothing"):
        pilot.cli("export_memories", export, "--project", folder)
    assert "Redis" in export.read_text()


def test_an_export_replaces_its_own_earlier_one(pilot, shop, export):
    pilot.save(shop, "Money is cents")
    pilot.cli("export_memories", export, "--project", shop)
    assert "cents" in export.read_text()


def test_an_export_does_not_replace_a_day_file(pilot, shop):
    pilot.commit(shop, {".pilot/memories/a@example.com/2026-08-10.jsonl": archive_line("a")})
    with pytest.raises(CommandError, match="not an export"):
        pilot.cli("export_memories", shop / ".pilot/memories/a@example.com/2026-08-10.jsonl", "--project", shop)


def test_an_export_keeps_excerpts_and_former_ids(pilot, shop, capture, other):
    pilot.provider("claude")
    capture(pilot.write("s1.jsonl", claude_lines(("user", "LESSON cents"), ("agent", "Noted."))))
    memory = Memory.objects.get()
    FormerId.objects.create(pk=41, memory=memory)
    pilot.cli("export_memories", pilot.home / "all.jsonl", "--project", shop)
    other.run("import_memories", pilot.home / "all.jsonl", "--project", other.repository())
    columns = "SELECT digest, kind, excerpt, session FROM memories_source"
    assert other.sql(columns) == pilot.sql(columns) != []
    assert f"#{memory.pk} cents" in other.run("show", 41).stdout


def stored(pilot):
    with closing(sqlite3.connect(pilot.data / "history.sqlite3")) as db:
        return list(db.iterdump())


@pytest.mark.parametrize("command", ["share on", "knowledge recover", "import_transcripts"])
@pytest.mark.parametrize("kind", ["plain", "new", "known"])
def test_a_dry_run_stores_nothing(pilot, shop, command, kind):
    folder = pilot.home if kind == "plain" else shop
    if kind == "known":
        pilot.save(shop, "Money is cents")
    pilot.commit(shop, {".pilot/memories/a@example.com/2026-08-10.jsonl": archive_line("a")})
    pilot.write(".claude/projects/shop/s1.jsonl", claude_lines(("user", "Add refunds"), cwd=folder))
    before = stored(pilot)
    pilot.cli(*command.split(), "--dry-run", "--project", folder)
    assert stored(pilot) == before


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/sharing", None),
        ("PUT", "/sharing", {"enabled": False}),
        ("PUT", "/sharing", {"enabled": True}),
        ("POST", "/context", {"agent": "other", "session": "s1"}),
        ("POST", "/context", {"agent": "other", "session": "s1", "prompt": "Why do refunds double?"}),
        ("POST", "/context", {"agent": "other", "session": "s1", "command": "make", "output": "error: no rule"}),
        ("PUT", "/memories/7/sharing", {"shared": False}),
        ("DELETE", "/sessions/this", None),
        ("GET", "/timeline", None),
        ("GET", "/memories", None),
        ("GET", "/knowledge/a", None),
    ],
)
def test_a_request_about_a_plain_folder_makes_no_project(pilot, method, path, body):
    assert pilot.api(method, path, body, cwd=pilot.home).status_code < 500
    assert not Project.objects.exists()


@pytest.mark.parametrize(
    "command", ["share now", "share off", "share add --imported", "knowledge validate", "knowledge export out"]
)
def test_a_command_on_a_plain_folder_makes_no_project(pilot, command):
    with pytest.raises(CommandError, match="holds nothing"):
        pilot.cli(*command.split())
    assert not Project.objects.exists()


def test_a_rule_for_everywhere_is_told_in_a_folder_that_is_no_project(pilot, shop):
    pilot.save(shop, "Never force-push", rule=True, everywhere=True)
    assert "Never force-push" in pilot.context(pilot.home)
