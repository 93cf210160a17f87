"""What the hook writes down and what it asks the server. It runs in this process, and the test is the server."""

import json
import os

import pytest

from capture.client import agent_environment, agent_process, excluded_folders, hook, known_errors, server

VARIABLES = agent_environment.NotedVariables(plain=["BASE_URL", "AWS_*"], secret=["API_KEY", "AWS_SECRET"])
KNOWN_ERRORS = "? no\n? \nno space left \nno such file \n"


class Server:
    def __init__(self):
        self.questions = []
        self.credentials = []
        self.starts = 0
        self.is_up = True
        self.status = 200
        self.answer = {"text": "A hint"}

    def call(self, data, method, path, body, timeout):
        if not self.is_up:
            raise ConnectionRefusedError
        if path == "/agent-process":
            return 200, json.dumps({agent_process.IDENTITY: "the agent"}).encode()
        assert (method, path) == ("POST", "/context")
        self.questions.append(json.loads(body))
        return self.status, json.dumps(self.answer).encode()

    def send_credentials(self, data, environment, agent, session, cwd):
        self.credentials.append((agent, session, cwd, environment["HOME"]))

    def start_in_background(self, data):
        self.starts += 1


@pytest.fixture(autouse=True)
def served(monkeypatch):
    fake = Server()
    monkeypatch.setattr(server, "call_api", fake.call)
    monkeypatch.setattr(server, "start_in_background", fake.start_in_background)
    monkeypatch.setattr(server, "send_credentials", fake.send_credentials)
    return fake


@pytest.fixture
def fire(pilot):
    """Returns the context that the hook adds."""

    def run(event, **fields):
        payload = {"hook_event_name": event, "session_id": "s1", "cwd": str(pilot.home)} | fields
        output = hook.handle_payload(str(pilot.data), "claude", payload)
        if not output:
            return ""
        specific = json.loads(output)["hookSpecificOutput"]
        assert specific["hookEventName"] == event
        return specific["additionalContext"]

    return run


@pytest.fixture
def after_command(pilot, fire):
    (pilot.data / known_errors.FILE).write_text(KNOWN_ERRORS)

    def run(**fields):
        command = {"tool_name": "Bash", "tool_input": {"command": "make"}}
        return fire("PostToolUse", **command | fields)

    return run


def notes(pilot):
    return sorted(pilot.data.glob("spool/*"))


def test_a_prompts_note_has_none_of_its_text(pilot, fire):
    fire("UserPromptSubmit", prompt="zanzibar")
    [note] = notes(pilot)
    assert "zanzibar" not in note.read_text()


def test_only_the_user_can_read_a_note(pilot, fire):
    fire("Stop")
    [note] = notes(pilot)
    assert note.stat().st_mode & 0o777 == 0o600


def test_a_repeated_event_replaces_its_note(pilot, fire):
    fire("Stop", transcript_path="/the/first/transcript")
    fire("Stop", transcript_path="/second")
    [note] = notes(pilot)
    assert json.loads(note.read_text())["transcript"] == "/second"


def test_each_session_event_and_subagent_has_a_note_of_its_own(pilot, fire):
    fire("Stop")
    fire("Stop", session_id="s2")
    fire("SessionEnd")
    fire("Stop", agent_id="helper")
    assert len(notes(pilot)) == 4


def test_a_session_id_cannot_lead_a_note_out_of_the_spool(pilot, fire):
    fire("Stop", session_id="../../é" + "x" * 400)
    [note] = notes(pilot)
    assert note.name.isascii()


@pytest.mark.parametrize("field", ["session_id", "hook_event_name", "cwd"])
def test_an_event_that_lacks_a_field_leaves_no_note(pilot, fire, field):
    fire("Stop", **{field: ""})
    assert not notes(pilot)


@pytest.mark.parametrize(("is_running", "second"), [(False, hook.OVERFLOW_NOTE), (True, "claude-s2--Stop.json")])
def test_the_spool_is_bounded_while_no_server_runs(pilot, fire, monkeypatch, is_running, second):
    monkeypatch.setattr(hook, "MAX_NOTES", 1)
    monkeypatch.setattr(server, "is_data_folder_locked", lambda data: is_running)
    fire("Stop")
    fire("Stop", session_id="s2")
    assert {note.name for note in notes(pilot)} == {"claude-s1--Stop.json", second}


@pytest.mark.parametrize(("event", "names_it"), [("SessionStart", True), ("UserPromptSubmit", True), ("Stop", False)])
def test_the_start_of_a_turn_names_the_agents_process(pilot, fire, event, names_it):
    fire(event)
    [note] = notes(pilot)
    assert ("process" in json.loads(note.read_text())) == names_it


def test_a_note_has_the_accounts_variables_without_their_secrets(pilot, fire, monkeypatch):
    (pilot.data / agent_environment.FILE).write_text('{"claude": {"plain": ["BASE_URL"], "secret": ["API_KEY"]}}')
    monkeypatch.setenv("BASE_URL", "https://gateway.example")
    monkeypatch.setenv("API_KEY", "zanzibar")
    fire("Stop")
    [note] = notes(pilot)
    noted = json.loads(json.loads(note.read_text())["surroundings"])
    assert noted == {"BASE_URL": "https://gateway.example", "API_KEY": agent_environment.WITHHELD}


def test_a_secret_is_withheld_even_if_a_plain_prefix_covers_it():
    noted = VARIABLES.note({"BASE_URL": "", "OTHER": "x", "AWS_SECRET": "zanzibar", "AWS_REGION": "eu"})
    assert noted == {"AWS_SECRET": agent_environment.WITHHELD, "AWS_REGION": "eu"}


@pytest.mark.parametrize(
    ("address", "noted"),
    [
        ("https://host/v1", "https://host/v1"),
        ("https://host/a-long-part-with-no-digit", "https://host/a-long-part-with-no-digit"),
        ("/certs/a:b@c.pem", "/certs/a:b@c.pem"),
        ("dev@example.com", "dev@example.com"),
        ("https://dev:p@ss@host/v1", "withheld:host/v1"),
        ("dev:pass@proxy:3128", "withheld:proxy:3128"),
        ("https://host/v1?key=a?b", "withheld:host/v1"),
        ("https://host/0123456789abcdefghij/v1", "withheld:host/v1"),
    ],
)
def test_an_address_is_noted_without_what_may_be_a_credential(address, noted):
    assert VARIABLES.note({"BASE_URL": address}) == {"BASE_URL": noted}


def test_the_end_of_a_turn_sends_the_sessions_environment(pilot, fire, served):
    fire("Stop")
    assert served.credentials == [("claude", "s1", str(pilot.home), os.environ["HOME"])]


def test_a_prompt_is_sent_cut_to_its_limit(pilot, fire, served):
    assert fire("UserPromptSubmit", prompt="x" * 9000) == "A hint"
    session = {"agent": "claude", "session": "s1", "cwd": str(pilot.home), "signs": "true"}
    assert served.questions == [session | {"prompt": "x" * hook.MAX_PROMPT_CHARS}]


@pytest.mark.parametrize(("source", "context"), [("startup", "A hint"), ("resume", ""), ("fork", "")])
def test_only_a_new_session_gets_the_start_hint(fire, source, context):
    assert fire("SessionStart", source=source) == context


@pytest.mark.parametrize(("given", "sent"), [("helper", "helper"), ("", hook.UNNAMED_SUBAGENT)])
def test_a_subagent_asks_as_a_subagent(fire, served, given, sent):
    fire("SubagentStart", agent_id=given)
    assert served.questions[0]["subagent"] == sent


def test_an_error_from_the_server_is_not_shown_to_the_agent(fire, served):
    served.status = 500
    assert fire("UserPromptSubmit", prompt="Hello") == ""


def test_each_hint_that_arrives_adds_its_log_entry(pilot, fire, served):
    for receipt in ("first", "second"):
        served.answer["receipt"] = receipt
        fire("UserPromptSubmit", prompt="Hello")
    assert (pilot.data / "receipts.jsonl").read_text() == "first\nsecond\n"


@pytest.mark.parametrize("event", ["UserPromptSubmit", "SessionStart", "SubagentStart"])
def test_a_server_that_is_down_is_started(fire, served, event):
    served.is_up = False
    fire(event, prompt="Hello")
    assert served.starts == 1


@pytest.mark.parametrize(
    ("event", "context"), [("SessionStart", "History.\nCarry on."), ("SubagentStart", "For subagents.")]
)
def test_with_the_server_down_the_saved_hints_are_given(pilot, fire, served, event, context):
    served.is_up = False
    home = str(pilot.home)
    (pilot.data / "openings.json").write_text(json.dumps({home: "History.", f"subagent {home}": "For subagents."}))
    (pilot.data / "handoffs.json").write_text(json.dumps({home: {"text": "Carry on.", "until": 1e12}}))
    assert fire(event) == context


def test_a_start_waits_for_the_server_if_the_last_session_here_was_left_open(pilot, fire, served, monkeypatch):
    served.is_up = False
    monkeypatch.setattr(server, "start_in_background", lambda data: setattr(served, "is_up", True))
    monkeypatch.setattr(hook, "COLD_START_SECONDS", 60)
    left_open = {"session": "s0", "is_open": True, "until": 1e12}
    (pilot.data / "handoffs.json").write_text(json.dumps({str(pilot.home): left_open}))
    assert fire("SessionStart") == "A hint"


def test_a_known_error_is_sent_with_its_command_and_every_stream(after_command, served):
    after_command(tool_response={"stdout": "Building", "stderr": "No space left"}, error="Exit 2", agent_id="helper")
    [question] = served.questions
    assert (question["command"], question["subagent"]) == ("make", "helper")
    assert question["output"] == "Building\nNo space left\nExit 2"


def test_a_long_output_is_sent_as_its_head_and_tail(after_command, served):
    after_command(tool_response="head" + "." * 100_000 + "no space left")
    output = served.questions[0]["output"]
    assert (output[:4], output[-4:], len(output)) == ("head", "left", hook.MAX_OUTPUT_CHARS + 1)


def test_another_tools_output_is_never_sent(after_command, served):
    after_command(tool_name="Read", tool_response="no space left")
    assert not served.questions


@pytest.mark.parametrize(
    ("output", "is_sent"),
    [
        ("Error: NO such FILE", True),
        ("no\x1b[1;31m such \x1b[0mfile", True),
        ("x\\nno such \\u001b[31mfile", True),
        ("ошибка", True),
        ("no such\nfile", False),
        ("no such thing", False),
    ],
)
def test_an_output_is_sent_only_if_one_line_has_a_known_errors_words(after_command, output, is_sent):
    assert bool(after_command(tool_response=output)) == is_sent


@pytest.mark.parametrize(
    ("cwd", "is_covered"), [("/secret", True), ("/secret/a", True), ("/clone", True), ("/secrets", False)]
)
def test_an_excluded_entry_covers_its_folder_and_checkouts_by_whole_names(pilot, cwd, is_covered):
    entry = {"folder": "/secret/", "checkouts": ["/clone"]}
    (pilot.data / excluded_folders.FILE).write_text(json.dumps({"entries": [entry]}))
    assert excluded_folders.is_excluded(str(pilot.data), cwd) == is_covered


def test_a_start_does_not_wait_for_the_server_if_nothing_here_was_left_open(fire, served, monkeypatch):
    served.is_up = False
    monkeypatch.setattr(server, "start_in_background", lambda data: setattr(served, "is_up", True))
    assert fire("SessionStart") == ""
