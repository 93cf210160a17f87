"""The installed hook line after a shell command, as a real process."""

import json
import shutil
import subprocess
import sys

import pytest

from capture.traps import learning
from pilot_site.agents import configs
from tests.machine import ROOT, eventually

ERROR = "sh: python: command not found"
COMMAND = {"tool_name": "Bash", "tool_input": {"command": "python a.py | tail"}}
PAYLOADS = {
    "claude failure": ("claude", "PostToolUseFailure", {"error": f"Exit code 127\n{ERROR}"}),
    "claude pipe": ("claude", "PostToolUse", {"tool_response": {"stdout": "", "stderr": ERROR}}),
    "claude subagent": ("claude", "PostToolUseFailure", {"error": ERROR, "agent_id": "a1"}),
    "codex": ("codex", "PostToolUse", {"tool_response": f"zanzibar\n{ERROR}\n"}),
    "20 MB": ("codex", "PostToolUse", {"tool_response": "filler\n" * 3_000_000 + ERROR}),
}


@pytest.fixture
def known(pilot, shop):
    for agent in ("claude", "codex"):
        pilot.cli("connect", agent)
    for session in "ab":
        pilot.post(shop, ("command", f"$ python a.py\n{ERROR}", True), session=session)
    learning.catch_up()
    pilot.cli("flush")
    (pilot.data / "server.starting").touch()


def test_each_agent_gets_the_hint_once_and_no_output_is_written(pilot, shop, known):
    pilot.run("start")
    for session, (agent, event, fields) in PAYLOADS.items():

        def run(agent=agent, event=event, fields=fields, session=session):
            return pilot.hook(event, shop, agent, session, **COMMAND, **fields)

        assert "came up in 2 earlier sessions" in eventually(run) and not run(), session
    assert not pilot.files_holding("zanzibar") and not list((pilot.data / "spool").iterdir())


def test_with_the_server_down_or_the_data_folder_gone_it_is_silent(pilot, shop, known):
    assert pilot.hook("PostToolUse", shop, "codex", **COMMAND, tool_response=ERROR) == ""
    shutil.rmtree(pilot.data)
    assert pilot.hook("PostToolUse", shop, "codex", **COMMAND, tool_response=ERROR) == ""


def test_with_no_known_error_it_starts_nothing(pilot, shop):
    pilot.cli("connect", "claude")
    (pilot.data / "bin/pilot-hook").write_text(f"#!/bin/sh\n: > {pilot.home}/ran\n")
    pilot.hook("PostToolUse", shop, **COMMAND)
    assert not (pilot.home / "ran").exists()


def test_output_with_no_known_error_needs_no_server_and_no_slow_import(pilot, shop, known):
    (pilot.data / "server.starting").unlink()
    entry = [
        sys.executable,
        "-I",
        "-S",
        "-X",
        "importtime",
        ROOT / "pilot_site/__main__.py",
        "hook",
        pilot.data,
        "codex",
    ]
    payload = {
        "session_id": "s",
        "cwd": str(shop),
        "hook_event_name": "PostToolUse",
        "tool_response": "python: 0 errors",
    }
    imported = subprocess.run(entry, input=json.dumps(payload | COMMAND), capture_output=True, text=True).stderr.split()
    assert "pilot_site.client.known_errors" in imported and not {"re", "json", "typing"} & set(imported)
    assert not (pilot.data / "server.starting").exists()


def test_a_subagent_gets_the_traps_with_the_server_down(pilot, shop, known):
    note = pilot.hook("SubagentStart", shop, agent_id="a1")
    assert ERROR in note and "Pilot has history" not in note


def test_only_shell_commands_have_a_hook_and_only_after_they_have_run(pilot):
    pilot.cli("connect", "claude")
    hooks = json.loads((pilot.home / ".claude/settings.json").read_text())["hooks"]
    matchers = {event: groups[0]["matcher"] for event, groups in hooks.items() if "Tool" in event}
    assert matchers == {"PostToolUse": "Bash", "PostToolUseFailure": "Bash"}


def test_after_an_upgrade_pilot_says_that_connect_adds_the_new_hooks_and_moves_no_old_one(pilot, shop):
    pilot.provider("claude")
    pilot.cli("connect", "claude")
    path = pilot.home / ".claude/settings.json"
    settings = json.loads(path.read_text())
    settings["hooks"] = old = {event: settings["hooks"][event] for event in configs.EVENTS}
    path.write_text(json.dumps(settings))
    pages = [pilot.cli("status"), pilot.cli("doctor"), pilot.browser().get("/").text]
    assert all("connect claude" in page and "adds them" in page for page in pages) and "Code: connected" in pages[0]
    assert "added hooks for SubagentStart, PostToolUse, PostToolUseFailure" in pilot.cli("connect", "claude")
    assert old.items() <= json.loads(path.read_text())["hooks"].items() and not pilot.status()["needs_attention"]
