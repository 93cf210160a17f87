"""Install each release from the Git history, use it, install this tree over it, and find everything working."""

import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from uv import find_uv_bin

from tests.conftest import OUTSIDE, need
from tests.support.machine import ROOT, Machine, claude_lines, codex_lines, eventually

# One installation of a release serves all its tests, so they stay in one worker.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("upgrade")]

RELEASES = {"0.1.0": "7980194", "0.2.0": "59e2e73"}
UV_CACHE = Path.home() / ".cache/uv"
SWEEP_SECONDS = 180  # the old server looks for a new version once a minute
AGENT_FILES = [".claude/settings.json", ".claude/.claude.json", ".codex/hooks.json", ".codex/config.toml"]
DISTILLED, SUPERSEDED, CORRECTION, RETRACTED = range(1000001, 1000005)
GET_ROUTES = ["/status", "/search", "/timeline", "/sharing", f"/memories/{DISTILLED}", "/knowledge/decisions/money"]
LIST_OPTIONS = """
import django, os
os.environ["DJANGO_SETTINGS_MODULE"] = "pilot_site.settings"
django.setup()
from django.core.management import get_commands, load_command_class

DJANGOS = "version verbosity settings pythonpath no_color force_color skip_checks".split()

def show(words, parser):
    print(*words)
    for action in parser._actions:
        if action.dest in DJANGOS:  # the manual never had them
            continue
        for word in [*action.option_strings, *(action.choices or [])]:
            print(*words, word)
        if isinstance(action.choices, dict):
            for name, subparser in action.choices.items():
                show([*words, name], subparser)

for name, app in get_commands().items():
    if not app.startswith("django"):
        show([name], load_command_class(app, name).create_parser("pilot-memory", name))
"""


class Installed(Machine):
    """A machine whose `pilot-memory` came from `uv tool install`, with one repository."""

    def __init__(self, folder):
        super().__init__(folder)
        self.shop = self.repository()

    def command(self, *arguments):
        return [str(self.home / ".local/bin/pilot-memory"), *map(str, arguments)]

    def install(self, source):
        network = {name: OUTSIDE[name] for name in OUTSIDE if name.upper().startswith(("UV_", "SSL_", "HTTP", "NO_"))}
        places = {"UV_TOOL_DIR": self.folder / "tools", "UV_TOOL_BIN_DIR": self.home / ".local/bin"}
        command = [find_uv_bin(), "tool", "install", "--python", sys.executable, "-c", ROOT / "requirements.lock"]
        environment = {"UV_CACHE_DIR": UV_CACHE} | network | self.env | places
        done = subprocess.run([*command, source], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def ok(self, method, path, body=None, **query):
        status, answer = self.http(method, path, body, cwd=self.shop, **query)
        assert status < 300, answer
        return answer

    def save(self, title, **fields):
        return self.ok("POST", "/memories", {"type": "decision", "title": title, "narrative": "Why."} | fields)

    def learn(self, agent, word):
        """End a session that has a lesson, through the agent's installed hook line, and wait for its memory."""
        if agent == "claude":
            lines = claude_lines(("user", f"LESSON {word}"), session=word, cwd=self.shop)
        else:
            lines = codex_lines(("user", f"LESSON {word}"), thread=word, cwd=self.shop)
        self.hook("Stop", self.shop, agent, word, transcript_path=self.write(f"{word}.jsonl", lines))
        self.run("flush")
        return eventually(lambda: self.sql(f"SELECT agent FROM memories_memory WHERE title = '{word}'"))

    def options(self):
        """Each command, and each of its actions, flags and choices."""
        python = self.folder / "tools/pilot-memory/bin/python"
        listed = subprocess.check_output([python, "-I", "-c", LIST_OPTIONS], env=self.env, text=True)
        return set(listed.splitlines())

    def routes(self):
        """Each route, and each of its parameters."""
        found = set()
        for path, methods in self.ok("GET", "/openapi.json")["paths"].items():
            for method, operation in methods.items():
                found.add((method, path))
                found.update((method, path, parameter["name"]) for parameter in operation["parameters"])
        return found

    def with_bridge(self, use):
        """Run `use` on an MCP client of the server that Claude Code's configuration names."""
        entry = json.loads((self.home / ".claude/.claude.json").read_text())["mcpServers"]["pilot"]
        bridge = StdioServerParameters(command=entry["command"], args=entry["args"], env=self.env, cwd=self.shop)

        async def session():
            async with Client(bridge) as client:
                return await use(client)

        return asyncio.run(session())

    def tool_schemas(self):
        listed = self.with_bridge(lambda client: client.list_tools())
        return {tool.name: tool.input_schema for tool in listed.tools}

    def agent_files(self):
        return [(self.home / name).read_bytes() for name in AGENT_FILES]

    def day_files(self):
        return b"".join(path.read_bytes() for path in sorted(self.shop.glob(".pilot/memories/*/*.jsonl")))


@dataclass
class Release:
    """What the release offered and answered."""

    options: set
    routes: set
    tools: dict
    answers: dict
    memories: list
    agent_files: list
    day_files: bytes


def use_everything(machine):
    machine.provider("claude")
    machine.provider("codex")
    machine.run("connect")
    machine.run("start")
    machine.learn("claude", "zanzibar")
    machine.save("Jobs run on Redis")
    machine.save("Discounts are applied in integer cents", files=["cart.py"], supersedes=[SUPERSEDED])
    machine.save("A wrong guess")
    machine.ok("DELETE", f"/memories/{RETRACTED}", reason="It was wrong.")
    machine.ok("PUT", "/knowledge/notes/laptop", {"type": "Note", "body": "The VPN must be off."})
    machine.run("share", "on", cwd=machine.shop)
    machine.ok("PUT", "/knowledge/decisions/money", {"type": "Decision", "body": "Whole cents."})
    machine.run("share", "now", cwd=machine.shop)
    machine.commit(machine.shop)
    machine.run("backup", machine.home / "backup.zip")


def shown(machine):
    ids = [DISTILLED, SUPERSEDED, CORRECTION, RETRACTED]
    return json.loads(machine.run("show", *ids, "--json").stdout)


@pytest.fixture(scope="module", params=RELEASES)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def machine(version, tmp_path_factory):
    machine = Installed(tmp_path_factory.mktemp(f"from-{version}-"))
    yield machine
    machine.shut_down()


@pytest.fixture(scope="module")
def before(version, machine):
    archive = machine.folder / "released.tar.gz"
    command = ["git", "archive", "--prefix=released/", "--output", archive, RELEASES[version]]
    need(subprocess.run(command, cwd=ROOT, env=OUTSIDE).returncode == 0, "the full Git history")
    machine.install(archive)
    use_everything(machine)
    assert machine.address()["version"] == version
    return Release(
        options=machine.options(),
        routes=machine.routes(),
        tools=machine.tool_schemas(),
        answers={path: machine.ok("GET", path) for path in GET_ROUTES},
        memories=shown(machine),
        agent_files=machine.agent_files(),
        day_files=machine.day_files(),
    )


@pytest.fixture(scope="module")
def upgraded(machine, before):
    """No command is run: a session ends while the old server is still up, and that gives way by itself."""
    old_server = machine.address()["pid"]
    machine.install(ROOT)
    transcript = machine.write("between.jsonl", claude_lines(("user", "LESSON between"), cwd=machine.shop))
    machine.hook("SessionEnd", machine.shop, session="between", transcript_path=transcript)

    def is_replaced():
        try:
            return machine.address()["pid"] != old_server
        except FileNotFoundError:
            return False

    eventually(is_replaced, SWEEP_SECONDS)
    return machine


def keys_in(value, prefix=""):
    """The path to each key of a JSON value."""
    found = set()
    if isinstance(value, list):
        for item in value:
            found |= keys_in(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            found |= {f"{prefix}/{key}"} | keys_in(item, f"{prefix}/{key}")
    return found


def essentials(memory):
    names = ["id", "uid", "title", "narrative", "status", "author", "created_at", "supersedes", "superseded_by"]
    excerpts = [source["excerpt"] for source in memory["sources"]]
    return [memory[name] for name in names], excerpts


def test_the_agents_configuration_is_untouched(upgraded, before):
    assert upgraded.agent_files() == before.agent_files


def test_a_session_that_ended_during_the_upgrade_is_distilled_once(upgraded):
    upgraded.run("flush")
    assert upgraded.sql("SELECT count(*) FROM memories_memory WHERE title = 'between'") == [(1,)]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_old_hook_lines_still_capture(upgraded, agent):
    assert upgraded.learn(agent, f"from_{agent}") == [(agent,)]


def test_the_old_hook_lines_still_give_hints(upgraded):
    sessions = iter(range(1000))  # a hint that misses the hook's deadline is lost to that session

    def ask():
        prompt = "Are discounts applied in integer cents in cart.py?"
        return upgraded.hook("UserPromptSubmit", upgraded.shop, session=f"asking-{next(sessions)}", prompt=prompt)

    assert f"#{CORRECTION}" in eventually(ask)


def test_every_command_keeps_its_options(upgraded, before):
    assert "knowledge save --body-file" in before.options
    assert before.options - upgraded.options() == set()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("status", "in 1 project"),
        ("open --print", "/sign-in/"),
        ("search discounts --scope memories --limit 1", f"#{CORRECTION}"),
        ("search Redis --include-inactive", f"#{SUPERSEDED}"),
        ("knowledge show notes/laptop", "The VPN must be off."),
        ("knowledge validate", "0 errors"),
        ("share now", "is on"),
        ("export_memories ../all.jsonl", "all.jsonl"),
    ],
)
def test_a_released_command_line_still_works(upgraded, line, words):
    assert words in upgraded.run(*line.split(), cwd=upgraded.shop).stdout


def test_every_route_keeps_its_parameters(upgraded, before):
    assert ("get", "/api/v1/search", "include_inactive") in before.routes
    assert before.routes - upgraded.routes() == set()


@pytest.mark.parametrize("path", GET_ROUTES)
def test_an_answer_keeps_its_fields(upgraded, before, path):
    assert keys_in(before.answers[path]) - keys_in(upgraded.ok("GET", path)) == set()


def test_posted_evidence_is_still_accepted(upgraded):
    events = [{"id": "1", "kind": "prompt", "text": "Where is the quokka?"}]
    upgraded.ok("POST", "/evidence", {"agent": "other", "session": "posted", "events": events})
    assert "quokka" in upgraded.ok("GET", "/search", query="quokka")["results"][0]["title"]


def test_every_tool_keeps_its_arguments(upgraded, before):
    now = upgraded.tool_schemas()
    for name, schema in before.tools.items():
        assert schema["properties"].keys() <= now[name]["properties"].keys(), name
        assert set(now[name].get("required", [])) <= set(schema["required"]), name


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("search", {"query": "zanzibar"}, f"#{DISTILLED}"),
        ("timeline", {"anchor": CORRECTION}, f"#{DISTILLED}"),
        ("get_observations", {"ids": [DISTILLED]}, "LESSON zanzibar"),
        ("save_memory", {"type": "bugfix", "title": "Saved later", "narrative": "Why."}, "Saved #"),
        ("forget_memory", {"id": RETRACTED}, f"#{RETRACTED}"),
        ("get_knowledge", {"id": "decisions/money"}, "Whole cents."),
        ("save_knowledge", {"id": "decisions/tax", "type": "Decision", "body": "Per line."}, "Saved decisions/tax"),
    ],
)
def test_a_released_tool_call_still_works(upgraded, name, arguments, words):
    result = upgraded.with_bridge(lambda client: client.call_tool(name, arguments))
    assert not result.is_error
    assert words in result.content[0].text


def test_memories_are_as_they_were(upgraded, before):
    assert list(map(essentials, shown(upgraded))) == list(map(essentials, before.memories))


def test_a_concept_can_be_revised_from_the_revision_that_was_read_before(upgraded, before):
    revision = before.answers["/knowledge/decisions/money"]["revision"]
    saved = upgraded.ok("PUT", "/knowledge/decisions/money", {"title": "Money", "expected_revision": revision})
    assert saved["body"].strip() == "Whole cents."


def test_sharing_goes_on_without_writing_a_line_twice(upgraded, before):
    new = upgraded.save("Refunds are negative payments")
    upgraded.run("share", "now", cwd=upgraded.shop)
    lines = upgraded.day_files().splitlines()
    uids = [json.loads(line)["uid"] for line in lines]
    assert set(before.day_files.splitlines()) < set(lines)
    assert new["uid"] in uids
    assert len(uids) == len(set(uids))


def test_the_history_was_backed_up_before_its_migration(upgraded):
    assert list(upgraded.data.glob("backups/*-before-migration.zip"))


def test_the_old_backup_restores(upgraded, before, newcomer):
    newcomer.run("restore", upgraded.home / "backup.zip")
    assert list(map(essentials, shown(newcomer))) == list(map(essentials, before.memories))
