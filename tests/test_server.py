import asyncio
import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.test import Client
from mcp import Client as McpClient
from mcp import StdioServerParameters

from tests.machine import ROOT, claude_lines, eventually


@pytest.mark.slow
def test_start_status_stop(pilot):
    assert "/sign-in/?key=" in pilot.run("start").stdout
    first = pilot.address()
    assert stat.S_IMODE((pilot.data / "server.json").stat().st_mode) == 0o600
    assert stat.S_IMODE(pilot.data.stat().st_mode) == 0o700
    assert pilot.http("GET", "/status")[1]["server"]["pid"] == first["pid"]
    assert "running already" in pilot.run("serve", check=False).stderr
    pilot.run("stop")
    assert not pilot.processes() and not (pilot.data / "server.json").exists()
    pilot.run("open", "--print")
    assert pilot.address()["token"] != first["token"]


def test_a_relative_data_folder_is_refused(pilot):
    done = pilot.run("status", check=False, env={"PILOT_MEMORY_DATA_DIR": "here"})
    assert done.returncode == 1 and "absolute path" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_racing_hooks_start_one_server_which_distils_the_session(pilot, shop):
    pilot.provider("claude")
    pilot.cli("connect")
    (transcript := pilot.home / "s1.jsonl").write_text(claude_lines(("user", "LESSON cents")))
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: pilot.hook("SessionEnd", shop, transcript_path=transcript), range(20)))
    assert eventually(lambda: pilot.sql("SELECT title FROM memories_memory")) == [("cents",)]
    eventually(lambda: len(pilot.processes()) == 1)
    assert "cents" not in (pilot.data / "logs/pilot.log").read_text()

    assert "Pilot has history" in eventually(lambda: pilot.hook("SessionStart", shop, source="startup"))
    assert pilot.hook("SessionStart", shop, source="resume") == ""
    pilot.run("stop")
    (shop / "sub").mkdir()
    assert "Pilot has history" in pilot.hook("SessionStart", shop / "sub", source="startup")


@pytest.mark.slow
def test_an_answer_written_after_stop_is_read(pilot, shop):
    pilot.cli("connect", "claude")
    pilot.run("start")
    (transcript := pilot.home / "s1.jsonl").write_text(claude_lines(("user", "Why is it slow?")))
    pilot.hook("Stop", shop, transcript_path=transcript)
    eventually(lambda: pilot.sql("SELECT 1 FROM capture_evidence"))
    with open(transcript, "a") as file:
        file.write(claude_lines(("agent", "An index is missing."), start=1))
    eventually(lambda: len(pilot.sql("SELECT 1 FROM capture_evidence")) == 2, seconds=20)


@pytest.mark.slow
def test_a_hint_arrives_whole_under_a_locale_that_is_not_utf8(pilot, shop):
    pilot.cli("connect", "claude")
    pilot.save(shop, "Größe → 数据 breaks the parser")
    pilot.env |= {"LC_ALL": "en_US.ISO-8859-1"}
    pilot.run("start")
    sessions = iter(range(1000))  # a hint that missed the hook's deadline is not given again in that session
    hint = eventually(
        lambda: pilot.hook("UserPromptSubmit", shop, session=str(next(sessions)), prompt="Größe 数据 breaks parser")
    )
    assert "Größe → 数据" in hint


def test_a_hook_imports_nothing_slow(pilot, shop):
    pilot.cli("connect", "claude")
    (pilot.data / "server.starting").touch()
    command = [
        sys.executable,
        "-I",
        "-S",
        "-X",
        "importtime",
        ROOT / "pilot_site/__main__.py",
        "hook",
        pilot.data,
        "claude",
    ]
    payload = json.dumps({"session_id": "s", "cwd": str(shop), "hook_event_name": "Stop"})
    imported = set(subprocess.run(command, input=payload, capture_output=True, text=True).stderr.split())
    assert "pilot_site.client.hook" in imported and not imported & {"re", "json", "socket", "typing", "django"}


def test_a_repository_cannot_shadow_our_packages(pilot, shop):
    for name in ("capture", "knowledge", "memories"):
        pilot.commit(shop, {f"{name}/__init__.py": "raise SystemExit('shadowed')"})
    assert json.loads(pilot.run("status", "--json", cwd=shop, env={"PYTHONPATH": "."}).stdout)["memories"] == 0


@pytest.mark.slow
def test_a_newer_installation_replaces_the_running_server(pilot):
    pilot.run("start")
    newer = pilot.folder / "newer"
    for name in ("pilot_site", "memories", "capture", "knowledge", "templates"):
        shutil.copytree(ROOT / name, newer / name)
    (newer / "pilot_site/__init__.py").write_text('__version__ = "99.0.0"\n')
    subprocess.run([sys.executable, "-I", newer / "pilot_site/__main__.py", "start"], check=True, capture_output=True)
    assert pilot.address()["version"] == "99.0.0"


def test_the_bridge_works_with_the_sdk_client_and_a_stripped_environment(pilot, shop):
    pilot.cli("connect", "codex")
    environment = {name: pilot.env[name] for name in ("HOME", "PATH", "HF_HUB_OFFLINE")} | {"LC_ALL": "POSIX"}
    bridge = StdioServerParameters(command=str(pilot.data / "bin/pilot-mcp"), args=["codex"], env=environment, cwd=shop)

    async def session():
        async with McpClient(bridge) as client:

            async def call(tool, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == fails, result
                return result.content[0].text

            assert "supersede" in client.instructions
            assert len((await client.list_tools()).tools) == 7
            assert await call("save_memory", type="bugfix", title="Größe → 数据", narrative="Why.") == "Saved #1000001."
            assert "#1000001 Größe → 数据" in await call("search", query="数据")
            assert "#1000001" in await call("timeline")
            assert "Why." in await call("get_observations", ids=[1000001, 5])
            assert "type" in await call("save_memory", fails=True, type="odd", title="x", narrative="y")
            assert "Missing argument: query" in await call("search", fails=True)
            await call("forget_memory", id=1000001, reason="wrong")
            assert await call("search", query="数据") == "No results."
            saved = await call("save_knowledge", id="a/b", type="Decision", body="Cents.")
            assert saved.rstrip(".")[-16:] in await call("get_knowledge", id="a/b")

    asyncio.run(session())
    assert pilot.sql("SELECT agent FROM memories_memory") == [("codex",)]
    assert not os.path.exists(pilot.home / ".pilot-memory")


@pytest.mark.parametrize(
    "path", ["/", "/status/", "/admin/", "/admin/login/", "/api/v1/status", "/api/v1/openapi.json"]
)
def test_nothing_is_read_without_signing_in(pilot, path):
    assert Client(headers={"Host": "127.0.0.1", "Authorization": "Bearer é"}).get(path).status_code == 401
    assert pilot.browser().get(path, headers={"Host": "evil.example"}).status_code == 400


def test_a_wrong_key_or_another_origin_changes_nothing(pilot, shop):
    assert Client(headers={"Host": "127.0.0.1"}).get("/sign-in/?key=guess").status_code == 401
    forget, browser = f"/memories/{pilot.save(shop, 'Cents')['id']}/forget/", pilot.browser()
    assert browser.get("/api/v1/status").status_code == 401
    assert browser.post(forget, headers={"Origin": "http://127.0.0.1:9"}).status_code == 403
    browser.handler.enforce_csrf_checks = True
    assert browser.post(forget).status_code == 403
    assert pilot.titles(shop) == ["Cents"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "/memories", b"{", 400, "body"),
        ("POST", "/memories", b"[1]", 422, "title"),
        ("POST", "/memories", b"x" * (9 << 20), 413, "limit"),
        ("POST", "/memories", {"type": "bugfix", "title": "x" * 1001, "narrative": ""}, 422, "title"),
        ("POST", "/memories", {"type": "bugfix", "title": " ", "narrative": ""}, 422, "title"),
        (
            "POST",
            "/memories",
            {"type": "bugfix", "title": "x", "narrative": "", "supersedes": [1 << 70]},
            404,
            "memory",
        ),
        ("POST", "/memories", {"type": "bugfix", "title": "x", "narrative": "", "cwd": "shop"}, 422, "cwd"),
        (
            "POST",
            "/evidence",
            {"agent": "a", "session": "s", "events": [{"id": 1, "kind": "odd"}]},
            422,
            "events.0.kind",
        ),
        ("GET", "/memories/x", None, 404, "no memory"),
        ("GET", "/memories/e9", None, 404, "no evidence"),
        ("GET", "/nothing", None, 404, "openapi"),
        ("PUT", "/search", None, 405, "PUT"),
    ],
    ids=range(12),
)
def test_bad_requests_name_their_cause(pilot, shop, method, path, body, status, words):
    response = pilot.api(method, path, body, cwd=shop)
    assert response.status_code == status and words in response.json()["detail"]


def test_the_schema_lists_the_routes(pilot):
    assert {"/api/v1/search", "/api/v1/knowledge/{id}"} <= pilot.ok("GET", "/openapi.json")["paths"].keys()


@pytest.mark.slow
def test_any_command_replaces_a_server_of_an_older_release(pilot):
    pilot.run("start")
    older = pilot.address() | {"version": "0.1.0"}
    (pilot.data / "server.json").write_text(json.dumps(older))
    pilot.run("status")
    assert pilot.address()["pid"] != older["pid"]
