"""Each place that redacts for itself, tried with text that no earlier step has redacted."""

import logging

from memories.models import Memory
from pilot_site.storage import data_folder

SECRET = "ghp_Zx81Qw9LmN4vB7cK2pRt6YhU3sDf5GjA0eWi"


def test_a_shared_line_is_redacted_again(pilot, shop):
    pilot.save(shop, "Deploying")
    lists = {name: [SECRET] for name in ("facts", "tags", "errors", "files_read", "files_modified")}
    Memory.objects.update(title=SECRET, subtitle=SECRET, narrative=SECRET, **lists)  # as an earlier release stored it
    pilot.cli("share", "on", "--project", shop)
    [archive] = shop.glob(".pilot/memories/*/*.jsonl")
    line = archive.read_text()
    assert line.count("[REDACTED]") == 8
    assert SECRET not in line


def test_the_log_is_redacted(pilot):
    data_folder.start_logging()
    logging.getLogger("capture").warning("Could not read %s", SECRET)
    assert (pilot.data / "logs/pilot.log").read_text().endswith("Could not read [REDACTED]\n")


def test_imported_knowledge_is_redacted(pilot, shop):
    concept = f"---\ntype: Runbook\ntitle: Deploy\ndescription: {SECRET}\n---\nUse {SECRET} here.\n"
    pilot.cli("knowledge", "import", pilot.write("bundle/deploy.md", concept).parent, "--project", shop)
    assert "Use [REDACTED] here." in pilot.cli("knowledge", "show", "deploy", "--project", shop)
    assert not pilot.files_holding(SECRET)
