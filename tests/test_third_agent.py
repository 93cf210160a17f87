"""A made-up agent with hooks and transcripts that is no provider. It is all that docs/agents.md asks for."""

import json
import re

import pytest

from capture import agents, events
from capture.transcripts.reader import Header, Reader, text, thread_of
from pilot_site.agents import registry
from pilot_site.agents.base import Integration
from pilot_site.client import hook
from tests.machine import ROOT


class WrenReader(Reader):
    @staticmethod
    def header(entry, path):
        if session := text(entry.get("wren")):
            return Header("wren", session, thread_of(path), text(entry.get("folder")))
        return None

    @staticmethod
    def history(home):
        return home.glob("chats/*.jsonl")

    def events(self, entry):
        self.state["recognised"] = True
        yield from events.said(f"{entry['wren']} {entry['n']}", "prompt", text(entry.get("said")))


class Wren(Integration):
    name = "wren"
    title = "Wren"
    home_variable = "WREN_HOME"
    home_name = ".wren"
    reader = WrenReader

    def paths(self, surroundings):
        settings = self.home(surroundings) / "settings.json"
        return settings, settings


@pytest.fixture
def chat(pilot, shop):
    registry.register(Wren())
    line = {"wren": "w1", "n": 1, "folder": str(shop), "said": "LESSON cents"}
    yield pilot.write(".wren/chats/w1.jsonl", json.dumps(line) + "\n")
    for table in (registry.INTEGRATIONS, agents.AGENTS, agents.READERS):
        del table["wren"]


def test_it_is_found_connected_and_disconnected_in_its_own_file(pilot, chat):
    assert "Wren: added hooks" in pilot.cli("connect")
    settings = json.loads((pilot.home / ".wren/settings.json").read_text())
    assert settings.keys() == {"hooks", "mcpServers"} and settings["mcpServers"]["pilot"]["args"] == ["wren"]
    pilot.cli("disconnect")
    assert [path.name for path in (pilot.home / ".wren").iterdir()] == ["chats"]


def test_it_is_an_agent_and_no_provider_in_status_and_doctor(pilot, chat):
    pilot.cli("connect", "wren")
    assert "Wren: connected" in pilot.cli("status")
    assert "wren" not in [provider["name"] for provider in pilot.status()["providers"]]
    assert [check["level"] for check in pilot.json("doctor")["checks"] if "Wren" in check["name"]] == ["ok"]


def test_its_session_is_captured_and_distilled_by_a_default_account(pilot, shop, chat, monkeypatch):
    monkeypatch.setattr("pilot_site.client.lending.lend", lambda *arguments: None)  # no server knows this agent
    pilot.provider("codex")
    pilot.cli("connect")
    payload = {"session_id": "w1", "hook_event_name": "Stop", "cwd": str(shop), "transcript_path": str(chat)}
    hook.handle(str(pilot.data), "wren", payload)
    pilot.cli("flush")
    assert [(row["title"], row["agent"]) for row in pilot.search(shop, "")] == [("cents", "wren")]


def test_its_past_sessions_are_imported(pilot, shop, chat):
    pilot.cli("import_transcripts", "--project", shop, "--history-only")
    assert [row["agent"] for row in pilot.sessions(shop)] == ["wren"]


def test_no_code_outside_an_agents_own_files_names_it():
    paths = [path for app in ("capture", "knowledge", "memories", "pilot_site") for path in (ROOT / app).rglob("*.py")]
    shared = [path for path in paths if not path.name.startswith(("claude", "codex", "registry"))]
    lines = [line for path in shared for line in path.read_text().splitlines()]
    code = [line.partition("# ")[0] for line in lines if not re.match(r"from \S+ import (\w+) as \1$", line)]
    assert not [line for line in code if re.search("claude|codex", line, re.IGNORECASE)]
