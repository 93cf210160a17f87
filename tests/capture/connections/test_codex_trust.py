"""Whether Codex will run Pilot's hooks: the approvals in its configuration, and then its own answer to `hooks/list`."""

import json
import os
import re
import sys

import pytest

from capture.agents.codex import integration
from capture.connections import launchers

APP_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = {"data": [{"hooks": HOOKS}]} if request["method"] == "hooks/list" else {}
        print(json.dumps({"method": "a notification"}))
        print(json.dumps({"id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture(autouse=True)
def connected(pilot):
    pilot.provider("codex")
    pilot.cli("connect", "codex")


def approve(pilot, except_for=""):
    """Record approvals as Codex does, with each event in snake case."""
    hooks_file = pilot.home / ".codex/hooks.json"
    with open(pilot.home / ".codex/config.toml", "a") as config:
        for event in json.loads(hooks_file.read_text())["hooks"].keys() - {except_for}:
            snake_case = re.sub(r"\B([A-Z])", r"_\1", event).lower()
            config.write(f'\n[hooks.state."{hooks_file}:{snake_case}:0:0"]\ntrusted_hash = "sha256:1"\n')


def install_codex(pilot, source):
    (pilot.bin / "codex").write_text(f"#!{sys.executable} -IS\n{source}")


def answer_with(pilot, **fields):
    """Have Codex list one hook of Pilot's, beside an untrusted one of the user's."""
    pilots = {"command": launchers.hook_line("codex"), "eventName": "stop", "trustStatus": "trusted"} | fields
    users = {"command": "say done", "eventName": "stop", "trustStatus": "untrusted"}
    install_codex(pilot, APP_SERVER.replace("HOOKS", repr([pilots, users])))


def obstacles(pilot):
    return list(integration.Codex().hook_obstacles(os.environ, pilot.folder))


@pytest.mark.parametrize(("event", "is_fatal"), [("SessionEnd", True), ("PostToolUse", False)])
def test_a_missing_approval_is_fatal_only_if_capture_needs_the_hook(pilot, event, is_fatal):
    approve(pilot, except_for=event)
    [obstacle] = obstacles(pilot)
    assert "not approved" in obstacle.finding
    assert obstacle.is_fatal == is_fatal


@pytest.mark.parametrize("status", ["trusted", "managed"])
def test_hooks_that_codex_trusts_have_no_obstacle(pilot, status):
    approve(pilot)
    answer_with(pilot, trustStatus=status)
    assert obstacles(pilot) == []


@pytest.mark.parametrize(
    ("hook", "is_fatal"),
    [
        ({"trustStatus": "modified"}, True),
        ({"enabled": False}, True),
        ({"trustStatus": "modified", "eventName": "postToolUse"}, False),
    ],
)
def test_codex_can_overrule_an_approval_that_is_on_record(pilot, hook, is_fatal):
    approve(pilot)
    answer_with(pilot, **hook)
    [obstacle] = obstacles(pilot)
    assert "changed since they were approved" in obstacle.finding
    assert obstacle.is_fatal == is_fatal


@pytest.mark.parametrize("source", ["raise SystemExit(2)", "import time; time.sleep(60)"], ids=["exits", "hangs"])
def test_a_codex_that_does_not_answer_is_only_a_warning(pilot, monkeypatch, source):
    monkeypatch.setattr(integration, "APP_SERVER_SECONDS", 0.1)
    approve(pilot)
    install_codex(pilot, source)
    [obstacle] = obstacles(pilot)
    assert "could not be asked" in obstacle.finding
    assert not obstacle.is_fatal
