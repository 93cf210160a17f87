import asyncio
import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client as McpClient
from mcp import StdioServerParameters

from pilot_site import __version__, tasks
from pilot_site.server import control
from pilot_site.server.watchdog import ServerLock
from pilot_site.storage import installation
from tests.support.machine import ROOT, claude_lines, eventually


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def checkout(pilot):
    """A copy of Pilot's source, which a test may change."""
    root = pilot.folder / "checkout"
    for name in ("pilot_site", "memories", "capture", "knowledge", "templates"):
        shutil.copytree(ROOT / name, root / name)
    return root


def run_from(root, command):
    subprocess.run([sys.executable, "-I", root / "pilot_site/__main__.py", command], check=True, capture_output=True)


@pytest.mark.slow
def test_start_prints_the_link_of_a_server_that_answers(pilot):
    said = pilot.run("start").stdout
    _, report = pilot.http("GET", "/status")
    assert f"{report['server']['url']}/sign-in/?key=" in said


@pytest.mark.slow
def test_the_token_is_readable_only_by_its_user(pilot):
    pilot.data.chmod(0o755)
    pilot.run("start")
    assert mode_of(pilot.data / "server.json") == 0o600
    assert mode_of(pilot.data) == 0o700


@pytest.mark.slow
def test_a_second_server_is_refused(pilot):
    pilot.run("start")
    assert "running already" in pilot.run("serve", check=False).stderr


@pytest.mark.slow
def test_stop_leaves_no_process_and_no_address(pilot):
    pilot.run("start")
    pilot.run("stop")
    assert not pilot.processes()
    assert not (pilot.data / "server.json").exists()


@pytest.mark.slow
def test_each_start_has_a_new_token(pilot):
    pilot.run("start")
    first = pilot.address()["token"]
    pilot.run("stop")
    pilot.run("open", "--print")
    assert pilot.address()["token"] != first


def test_windows_is_told_to_use_wsl():
    on_windows = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None"
    code = f"{on_windows}; from pilot_site import cli; cli.main()"
    done = subprocess.run([sys.executable, "-c", code, "status"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "WSL" in done.stderr


def test_a_relative_data_folder_is_refused(pilot):
    done = pilot.run("status", check=False, env={"PILOT_MEMORY_DATA_DIR": "here"})
    assert done.returncode == 1
    assert done.stderr.startswith("PILOT_MEMORY_DATA_DIR must be an absolute path")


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
    assert "capture.client.hook" in imported and not imported & {"re", "json", "socket", "typing", "django"}


def test_a_repository_cannot_shadow_our_packages(pilot, shop):
    for name in ("capture", "knowledge", "memories"):
        pilot.commit(shop, {f"{name}/__init__.py": "raise SystemExit('shadowed')"})
    assert json.loads(pilot.run("status", "--json", cwd=shop, env={"PYTHONPATH": "."}).stdout)["memories"] == 0


@pytest.mark.slow
def test_a_newer_installation_replaces_the_running_server(pilot, checkout):
    pilot.run("start")
    (checkout / "pilot_site/__init__.py").write_text('__version__ = "99.0.0"\n')
    run_from(checkout, "start")
    assert pilot.address()["version"] == "99.0.0"


@pytest.mark.slow
def test_another_installation_of_the_same_version_leaves_it_running(pilot, checkout):
    pilot.run("start")
    first = pilot.address()["pid"]
    run_from(checkout, "start")
    assert pilot.address()["pid"] == first


@pytest.mark.slow
def test_a_command_replaces_the_server_after_a_pull_that_kept_the_version(pilot, checkout):
    run_from(checkout, "start")
    first = pilot.address()["pid"]
    with open(checkout / "memories/store/actions.py", "a") as module:
        module.write("# pulled\n")
    run_from(checkout, "sessions")
    assert pilot.address()["pid"] != first


@pytest.mark.slow
def test_a_server_that_gives_way_after_a_pull_starts_its_successor(pilot, checkout):
    run_from(checkout, "start")
    first = pilot.address()["pid"]
    (checkout / "templates/404.html").write_text("Pulled")
    os.kill(first, tasks.RESTART_SIGNAL)  # as its sweep does
    assert eventually(lambda: (control.server_address() or {}).get("pid", first) != first)


@pytest.mark.slow
def test_stop_after_a_pull_starts_no_successor(pilot, checkout):
    run_from(checkout, "start")
    (checkout / "templates/404.html").write_text("Pulled")
    run_from(checkout, "stop")
    assert not pilot.processes()


class TestAServerInAContainerThatSharesTheDataFolder:
    @pytest.fixture
    def bystander(self, pilot):
        """The process that has the server's id on this side."""
        with subprocess.Popen(["sleep", "60"]) as process:
            claim = ServerLock()
            address = control.ServerAddress(
                url="http://127.0.0.1:0",
                token="token",
                pid=process.pid,
                pid_namespace="pid:[1]",
                version=__version__,
                source=str(installation.ROOT),
                fingerprint="of other files",
            )
            claim.publish(address)
            yield process
            claim.release()
            process.kill()

    def test_stop_ends_no_process_here(self, pilot, bystander):
        done = pilot.run("stop", check=False)
        assert bystander.poll() is None
        assert "Stop it there" in done.stderr

    def test_it_is_not_outdated_for_having_other_files_at_the_same_path(self, bystander):
        assert not control.is_server_outdated(control.server_address())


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


@pytest.mark.slow
def test_any_command_replaces_a_server_of_an_older_release(pilot):
    pilot.run("start")
    older = pilot.address() | {"version": "0.1.0"}
    (pilot.data / "server.json").write_text(json.dumps(older))
    pilot.run("status")
    assert pilot.address()["pid"] != older["pid"]
