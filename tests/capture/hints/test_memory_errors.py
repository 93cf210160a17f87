"""The errors that a memory names, by which it is offered after a command."""

import json

from tests.support import findings
from tests.support.sessions import failing

UV = "Always use uv, never pip"


def test_only_errors_that_occur_in_what_a_finding_cites_are_kept(project):
    project.post(failing("make", "no rule for ui"))

    memory = findings.distil(errors=["no  rule for ui", "invented error"])

    assert memory.errors == ["no  rule for ui"]


def test_a_duplicate_can_give_a_memory_its_error(pilot, project):
    project.save(UV)
    project.post(failing("pip", "pip is not installed"))

    findings.distil(title=UV, narrative="", errors=["pip is not installed"])

    [row] = pilot.search(project.folder, "")
    assert pilot.json("show", row["id"])["errors"] == ["pip is not installed"]


def test_a_shared_line_carries_a_rule_with_its_errors(pilot, shop):
    pilot.save(shop, "Use uv", rule=True, errors=[f"{shop}/a.py: no pip"])

    pilot.cli("share", "on", "--project", shop)

    [archive] = shop.glob(".pilot/memories/*/*.jsonl")
    line = json.loads(archive.read_text())
    assert line["rule"] is True
    assert line["errors"] == ["a.py: no pip"]


def test_a_corrected_rule_keeps_its_errors(pilot, project):
    project.save("Use uv", rule=True, errors=["pip is not installed"])

    form = {"type": "bugfix", "title": "Use uv only", "rule": "on"}
    pilot.browser().post("/memories/1000001/correct/", form)

    assert "Use uv only" in project.context()
    assert pilot.json("show", 1000002)["errors"] == ["pip is not installed"]
