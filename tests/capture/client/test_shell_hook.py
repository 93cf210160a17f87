"""The installed hook line after a shell command, as a real process."""

import json
import shutil
import subprocess
from functools import partial

import pytest

from capture.connections import config_files
from capture.traps import learner
from tests.support.agents.stand_in import client_command
from tests.support.machine import eventually

ERROR = "sh: python: command not found"
SETTINGS = ".claude/settings.json"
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
    learner.learn_from_new_evidence()
    pilot.cli("flush")
    (pilot.data / "server.starting").touch()


def test_each_kind_of_failure_gets_one_hint_with_nothing_written_down(pilot, shop, known):
    pilot.run("start")
    for session, (agent, event, fields) in PAYLOADS.items():
        run = partial(pilot.hook, event, shop, agent, session, **COMMAND, **fields)
        assert "came up in 2 earlier sessions" in eventually(run), session
        assert not run(), session
    assert not pilot.files_holding("zanzibar")
    assert not list((pilot.data / "spool").iterdir())


def test_with_the_server_down_it_is_silent(pilot, shop, known):
    assert pilot.hook("PostToolUse", shop, "codex", **COMMAND, tool_response=ERROR) == ""


def test_with_the_data_folder_gone_it_is_silent(pilot, shop):
    pilot.cli("connect", "codex")
    shutil.rmtree(pilot.data)
    assert pilot.hook("PostToolUse", shop, "codex", **COMMAND, tool_response=ERROR) == ""


def test_with_no_known_error_it_starts_nothing(pilot, shop):
    pilot.cli("connect", "claude")
    (pilot.data / "bin/pilot-hook").write_text(f"#!/bin/sh\n: > {pilot.home}/ran\n")
    pilot.hook("PostToolUse", shop, **COMMAND)
    assert not (pilot.home / "ran").exists()


def run_on_harmless_output(pilot):
    """Returns the modules that the hook imported."""
    (pilot.data / "known-errors").write_text("python\npython command not found \n")
    python, *arguments = client_command("hook", pilot.data, "codex")
    payload = {
        "session_id": "s",
        "cwd": str(pilot.home),
        "hook_event_name": "PostToolUse",
        "tool_response": "python: 0 errors",
        **COMMAND,
    }
    command = [python, "-X", "importtime", *arguments]
    done = subprocess.run(command, input=json.dumps(payload), capture_output=True, text=True)
    return set(done.stderr.split())


def test_output_with_no_known_error_starts_no_server(pilot):
    run_on_harmless_output(pilot)
    assert not (pilot.data / "server.starting").exists()


def test_output_with_no_known_error_needs_no_slow_import(pilot):
    imported = run_on_harmless_output(pilot)
    assert "capture.client.known_errors" in imported
    assert imported.isdisjoint({"re", "json", "typing"})


def test_a_subagent_gets_the_traps_with_the_server_down(pilot, shop, known):
    note = pilot.hook("SubagentStart", shop, agent_id="a1")
    assert ERROR in note
    assert "Pilot has history" not in note


def read_settings(pilot):
    return json.loads((pilot.home / SETTINGS).read_text())


def test_the_only_tool_hooks_are_those_after_a_read_and_a_shell_command(pilot):
    pilot.cli("connect", "claude")
    matchers = {}
    for event, groups in read_settings(pilot)["hooks"].items():
        if "Tool" in event:
            matchers[event] = [group["matcher"] for group in groups]
    assert matchers == {"PostToolUse": ["Read", "PowerShell", "Bash"], "PostToolUseFailure": ["PowerShell", "Bash"]}


def test_a_powershell_command_gets_the_hint(pilot, shop, known):
    pilot.run("start")
    call = COMMAND | {"tool_name": "PowerShell", "tool_response": {"stdout": "", "stderr": ERROR}}

    assert "came up in 2 earlier sessions" in eventually(lambda: pilot.hook("PostToolUse", shop, **call))


def test_hooks_for_bash_alone_are_kept_and_the_others_added(pilot):
    pilot.provider("claude")
    pilot.cli("connect", "claude")
    settings = read_settings(pilot)
    bash = settings["hooks"]["PostToolUse"][-1]
    settings["hooks"]["PostToolUse"] = [bash]
    pilot.write(SETTINGS, json.dumps(settings))
    assert "pilot-memory connect claude" in pilot.cli("status")

    pilot.cli("connect", "claude")

    groups = read_settings(pilot)["hooks"]["PostToolUse"]
    assert [group["matcher"] for group in groups] == ["Bash", "Read", "PowerShell"]
    assert "pilot-memory connect claude" not in pilot.cli("status")


@pytest.fixture
def old_hooks(pilot):
    """Claude Code is connected as the first release left it."""
    pilot.provider("claude")
    pilot.cli("connect", "claude")
    settings = read_settings(pilot)
    settings["hooks"] = {event: settings["hooks"][event] for event in config_files.CAPTURE_EVENTS}
    pilot.write(SETTINGS, json.dumps(settings))
    return settings["hooks"]


def test_after_an_upgrade_pilot_says_that_connect_adds_the_new_hooks(pilot, shop, old_hooks):
    status = pilot.cli("status")
    assert "Code: connected" in status
    for page in (status, pilot.cli("doctor"), pilot.browser().get("/").text):
        assert "connect claude" in page
        assert "adds them" in page


def test_connect_adds_the_new_hooks_without_moving_an_old_one(pilot, old_hooks):
    assert "added hooks for SubagentStart, PostToolUse, PostToolUseFailure" in pilot.cli("connect", "claude")
    assert old_hooks.items() <= read_settings(pilot)["hooks"].items()
    assert not pilot.status()["needs_attention"]
