"""A server that is alive but answers nothing is replaced."""

import os
import signal

import pytest

from capture.client import server
from pilot_site.mcp import api_client, tools
from tests.support.machine import eventually


@pytest.fixture
def hung(pilot, shop):
    pilot.provider("claude")
    pilot.run("connect", "claude")
    pilot.run("start")
    pilot.save(shop, "Refunds need the ledger lock")
    pid = pilot.address()["pid"]
    os.kill(pid, signal.SIGSTOP)
    return pid


@pytest.mark.slow
def test_a_tool_gets_its_answer_although_the_server_hangs(pilot, shop, hung, monkeypatch):
    monkeypatch.setattr(server, "HUNG_SECONDS", 1)
    api = api_client.ApiClient(str(pilot.data), "claude", str(shop))
    assert "ledger lock" in tools.TOOLS["search"].call(api, {"query": "refunds"})


@pytest.mark.slow
def test_a_command_replaces_a_server_that_hangs(pilot, hung):
    pilot.run("status")
    assert pilot.address()["pid"] != hung


@pytest.mark.slow
def test_a_hook_has_a_server_that_hangs_replaced(pilot, shop, hung):
    pilot.hook("UserPromptSubmit", shop, prompt="Why do refunds double?")
    assert eventually(lambda: (pilot.data / "server.json").exists() and pilot.address()["pid"] != hung)
