"""What Pilot learns from the process of the agent that runs a hook."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from capture.client import agent_process, hook, session_files
from capture.models import Session
from capture.registry import OPTION, PROGRAM, WITHHELD
from memories.system import processes
from tests.support.machine import claude_lines, codex_lines, eventually
from tests.support.sessions import WORK

XARGS = shutil.which("xargs", path=os.defpath)
# Nothing in a rollout tells this profile from the base configuration.
CORP = 'openai_base_url = "https://corp.example"'
PATIENT_HOOK = """
import sys; sys.path.insert(0, {root!r})
from capture.client import agent_process, hook
agent_process.SERVER_SECONDS, agent_process.HELPER_SECONDS = 60, 0
hook.main({data!r}, {agent!r})
"""


class Agent:
    """A process with an agent's name, which runs the installed hook line in a shell whenever it is told to."""

    def __init__(self, pilot, cwd, name, *arguments, variables=(), line=""):
        self.pilot = pilot
        lines = claude_lines(*WORK, cwd=cwd)
        if name == "codex":
            lines = codex_lines(("user", "LESSON cents"), cwd=cwd, model_provider="openai")
        self.payload = {"session_id": "s1", "cwd": str(cwd), "transcript_path": str(pilot.write("s1.jsonl", lines))}
        script = f"unset CLAUDE_CODE_OAUTH_TOKEN; <payload {line or pilot.hook_line(name)}; echo done"
        command = [name, "-n1", "sh", "-c", script, *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen(command, executable=XARGS, env=pilot.env | dict(variables), **pipes)

    def fire(self, *events):
        for event in events:
            self.pilot.write("payload", json.dumps(self.payload | {"hook_event_name": event}))
            self.process.stdin.write(b"go\n")
            assert b"done\n" in iter(self.process.stdout.readline, b"")
        return self

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def start(pilot, shop):
    """Starts an agent on a machine whose server stays down, unless the test starts it."""
    agents = []

    def run(name, *arguments, **options):
        pilot.provider(name)
        pilot.cli("connect", name)
        (pilot.data / "server.starting").touch()
        agents.append(Agent(pilot, shop, name, *arguments, **options))
        return agents[-1]

    yield run
    for agent in agents:
        if agent.process.returncode is None:
            agent.kill()


@pytest.fixture
def corp(pilot):
    pilot.write(".codex/corp.config.toml", CORP)


def noted(pilot):
    [note] = pilot.data.glob("spool/*.json")
    return json.loads(json.loads(note.read_text())["surroundings"])


def went_to_corp(pilot):
    [request] = eventually(pilot.requests)
    return "corp.example" in " ".join(request["arguments"])


def fire_unseen(pilot, agent, event, monkeypatch, seconds=0):
    """Runs the hook here, with no server, and by default no time for the process that would look in its place."""
    monkeypatch.setattr(agent_process, "HELPER_SECONDS", seconds)
    monkeypatch.setattr("capture.client.server.send_credentials", lambda *arguments: None)
    hook.handle_payload(str(pilot.data), "codex", agent.payload | {"hook_event_name": event})


def test_a_crash_is_noticed_at_once(pilot, shop, start):
    agent = start("claude").fire("UserPromptSubmit")
    assert "cut short" not in pilot.context(shop)
    agent.kill()
    assert "cut short" in pilot.context(shop)


def test_a_later_process_with_the_agents_id_is_not_the_agent(pilot, shop, start):
    agent = start("claude").fire("UserPromptSubmit")
    pilot.cli("sessions", "--project", shop)
    identity = Session.objects.get().process
    Session.objects.update(process=identity.replace(f" {agent.process.pid} ", f" {os.getpid()} "))
    assert "cut short" in pilot.context(shop)


def test_a_process_that_an_earlier_release_noted_is_still_watched(pilot, shop, start, capture):
    agent = start("claude")
    identity = f"{processes.pid_namespace()} {agent.process.pid} 123456"
    capture(agent.payload["transcript_path"], event="UserPromptSubmit", process=identity)
    assert pilot.sessions(shop)[0]["state"] == "open"
    agent.kill()
    assert pilot.sessions(shop)[0]["state"] == "cut_short"


def test_a_profile_is_known_although_the_agent_ended_before_any_server_ran(pilot, start, corp):
    start("codex", "--profile", "corp").fire("SessionStart", "Stop").kill()
    pilot.cli("flush")
    assert went_to_corp(pilot)


def test_a_running_server_looks_at_the_agent_itself(pilot, start, corp):
    code = PATIENT_HOOK.format(root=str(pilot.source), data=str(pilot.data), agent="codex")
    agent = start("codex", "--profile", "corp", line=f"{sys.executable} -IS {pilot.write('hook.py', code)}")
    pilot.run("start")
    agent.fire("SessionStart", "SessionEnd")
    assert went_to_corp(pilot)


def test_a_server_refuses_to_look_at_a_process_of_another_container(pilot):
    question = {"agent": "codex", "pid": os.getpid(), "pid_namespace": "pid:[1]"}
    assert "another container" in pilot.api("POST", "/agent-process", question).json()["detail"]


def test_a_session_that_is_resumed_under_a_profile_goes_there(pilot, start, corp):
    start("codex").fire("SessionStart")
    start("codex", "--profile", "corp").fire("SessionStart", "Stop")
    pilot.cli("flush")
    assert went_to_corp(pilot)


def test_a_session_whose_agent_was_never_seen_waits_and_status_says_why(pilot, start, monkeypatch):
    fire_unseen(pilot, start("codex"), "Stop", monkeypatch)
    pilot.cli("flush")
    assert not pilot.requests()
    assert "could not see how Codex was started" in pilot.cli("status")


def test_a_waiting_session_goes_on_once_a_hook_has_seen_its_agent(pilot, start, corp, monkeypatch):
    agent = start("codex", "--profile", "corp")
    fire_unseen(pilot, agent, "Stop", monkeypatch)
    pilot.cli("flush")
    agent.fire("UserPromptSubmit", "Stop")
    pilot.cli("flush")
    assert went_to_corp(pilot)


def test_a_later_hook_need_not_look_again(pilot, start, corp, monkeypatch):
    agent = start("codex", "--profile", "corp").fire("Stop")
    fire_unseen(pilot, agent, "Stop", monkeypatch)
    assert noted(pilot)[f"{OPTION}--profile"] == "corp"


@pytest.mark.parametrize("seconds", [0, 60], ids=["sees nothing", "sees another process"])
def test_a_hook_that_outlives_its_agent_leaves_the_account_as_it_was(pilot, start, corp, monkeypatch, seconds):
    agent = start("codex", "--profile", "corp").fire("SessionStart")
    agent.kill()
    fire_unseen(pilot, agent, "SessionEnd", monkeypatch, seconds)
    pilot.cli("flush")
    assert went_to_corp(pilot)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["-p", "corp", "a private prompt"], {"-p": "corp"}),
        (["-pcorp"], {"-p": "corp"}),
        (["--profile=a=b"], {"--profile": "a=b"}),
        (["-c", "model_provider = a=b", "-c", "other=1"], {"-c model_provider": "a=b"}),
    ],
)
def test_only_the_options_that_choose_an_account_are_noted(pilot, start, arguments, options):
    start("codex", *arguments).fire("Stop")
    found = {name.removeprefix(OPTION): value for name, value in noted(pilot).items() if name.startswith(OPTION)}
    assert found == options


def test_the_agents_program_is_noted(pilot, start):
    start("codex").fire("Stop")
    assert os.path.samefile(noted(pilot)[PROGRAM], XARGS)


def test_a_credential_on_the_command_line_reaches_no_file(pilot, start):
    start("codex", "-c", 'model_providers.corp={experimental_bearer_token="zanzibar"}').fire("Stop")
    assert noted(pilot)[f"{OPTION}-c model_providers.corp"] == WITHHELD
    assert not pilot.files_holding("zanzibar")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS hides the environment of its own programs, such as xargs.")
def test_a_token_that_the_agent_hides_from_its_hook_is_known_to_exist(pilot, start):
    start("claude", variables={"CLAUDE_CODE_OAUTH_TOKEN": "work"}).fire("Stop")
    assert noted(pilot)["CLAUDE_CODE_OAUTH_TOKEN"] == WITHHELD


def test_what_was_saved_of_a_process_is_deleted_in_time(pilot, start):
    start("codex").fire("Stop")
    [saved] = (pilot.data / session_files.AGENT_PROCESSES).iterdir()
    os.utime(saved, (0, 0))
    pilot.cli("flush")
    assert not saved.exists()


def test_a_new_sessions_agent_is_looked_at_only_by_its_next_hook(pilot, start, corp):
    agent = start("codex", "--profile", "corp")
    agent.payload["source"] = "startup"
    agent.fire("SessionStart")
    assert PROGRAM not in noted(pilot)
    agent.fire("UserPromptSubmit").kill()
    pilot.cli("flush")
    assert went_to_corp(pilot)
