"""What an idle server stays for. This process is the server, and the quiet half hour takes no time."""

import os
import subprocess

import pytest

from capture.providers import keyring
from capture.synthesis import pipeline
from memories.lib import jobs
from memories.system import process_details
from pilot_site.server import idle
from tests.support.machine import claude_lines

INITIALIZE = b'{"jsonrpc": "2.0", "id": 1, "method": "initialize"}\n'
PING = b'{"jsonrpc": "2.0", "id": 2, "method": "ping"}\n'
GATEWAY = "https://gateway.example"


@pytest.fixture
def quiet(monkeypatch):
    """Lets the half hour pass."""

    def wait():
        monkeypatch.setattr(idle._use, "last_at", idle._use.last_at - idle.QUIET_SECONDS)

    wait()
    return wait


@pytest.fixture
def agent():
    with subprocess.Popen(["sleep", "60"]) as process:
        process.identity = process_details.process_identity(process_details.first_beyond_shells(process.pid))
        yield process
        process.kill()


@pytest.fixture
def session(pilot, capture):
    def run(**note):
        capture(pilot.write("s1.jsonl", claude_lines(("user", "LESSON cents"))), **note)

    return run


def test_it_leaves_after_the_quiet_time(quiet):
    assert idle.may_leave()


def test_one_that_was_told_to_stay_does(quiet):
    idle.stay_file().touch()
    assert not idle.may_leave()


def test_a_call_of_the_api_is_use(pilot, quiet):
    pilot.status()
    assert not idle.may_leave()


def test_a_page_of_the_console_is_use(pilot, quiet):
    browser = pilot.browser()
    quiet()
    browser.get("/status/")
    assert not idle.may_leave()


def test_a_page_that_was_signed_out_is_not_use(pilot, quiet):
    browser = pilot.browser()
    browser.cookies.clear()
    quiet()
    browser.get("/status/")
    assert idle.may_leave()


def test_the_ping_of_a_command_is_not_use(pilot, quiet):
    pilot.ok("GET", "/ping")
    assert idle.may_leave()


def test_it_stays_during_a_long_request(pilot, quiet, monkeypatch):
    def distil():
        return pipeline.SynthesisOutcome(stopped_because=str(idle.may_leave()))

    monkeypatch.setattr(pipeline, "distil_due_batches", distil)
    assert pilot.ok("POST", "/distil")["stopped_because"] == "False"


def test_it_stays_while_a_job_is_under_way(quiet):
    with jobs.hold_lock("vectors"):
        assert not idle.may_leave()
    assert idle.may_leave()


def test_it_stays_while_an_agent_runs(quiet, session, agent):
    session(event="UserPromptSubmit", process=agent.identity)
    assert not idle.may_leave()


def test_it_leaves_after_an_agent_has_died_without_a_word(quiet, session, agent):
    session(event="UserPromptSubmit", process=agent.identity)
    agent.kill()
    agent.wait()
    assert idle.may_leave()


def test_a_process_that_it_cannot_see_does_not_keep_it(quiet, session):
    session(event="UserPromptSubmit", process=f"pid:[1] {os.getpid()} #1")
    assert idle.may_leave()


@pytest.mark.parametrize(("client", "may_leave"), [("claude", False), ("mcp", True)])
def test_an_agents_bridge_keeps_it_but_not_an_editors(pilot, quiet, client, may_leave):
    pilot.cli("connect", "claude")
    (pilot.data / "server.starting").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([pilot.data / "bin/pilot-mcp", client], **pipes) as bridge:
        for message in (INITIALIZE, PING):
            bridge.stdin.write(message)
            bridge.stdout.readline()
        assert idle.may_leave() == may_leave
    quiet()
    assert idle.may_leave()


@pytest.mark.parametrize(
    ("failure", "may_leave"), [("overloaded", False), ("usage_limit", False), ("auth", True), (None, True)]
)
def test_evidence_keeps_it_if_a_retry_may_help(pilot, quiet, session, failure, may_leave):
    if failure:
        pilot.provider("claude", replay=failure)
    pilot.cli("connect", "claude")
    session()
    assert pipeline.pending_evidence().exists()
    assert idle.may_leave() == may_leave


@pytest.mark.parametrize("has_key", [True, False])
def test_evidence_that_needs_a_credential_keeps_only_a_server_that_has_it(pilot, shop, quiet, session, has_key):
    pilot.provider("claude", replay="connection_refused")
    pilot.cli("connect", "claude")
    if has_key:
        environment = pilot.env | {"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_AUTH_TOKEN": "key"}
        keyring.add_credentials(keyring.Credentials("claude", "s1", str(shop), environment))
    home = pilot.env["CLAUDE_CONFIG_DIR"]
    noted = f'"CLAUDE_CONFIG_DIR": "{home}", "ANTHROPIC_BASE_URL": "{GATEWAY}", "ANTHROPIC_AUTH_TOKEN": "withheld:"'
    session(surroundings=f"{{{noted}}}")
    assert idle.may_leave() != has_key
