import errno
import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from pilot_site import doctor
from pilot_site.agents import jsontext
from tests.machine import claude_lines, eventually

ORIGINALS = {
    ".claude/settings.json": '{\r\n\t"model": "x",\r\n\t"hooks": {"Stop": [ {"hooks": [{"command": "mine"}]} ]},\r\n'
    '\t"permissions": { "allow": [] }\r\n}',
    ".claude/.claude.json": '{"note":"caf\\u00e9","mcpServers":{"other":{"command":"x"}}}',
    ".codex/config.toml": '# mine\nmodel = "x"  # why\n\n[mcp_servers.other]\ncommand = "x"',
}


def configs(pilot):
    return {str(path.relative_to(pilot.home)): path.read_bytes() for path in pilot.home.glob(".c*/*") if path.is_file()}


def write(pilot, files):
    for name, text in files.items():
        (pilot.home / name).parent.mkdir(exist_ok=True)
        (pilot.home / name).write_bytes(text.encode())


@pytest.fixture(autouse=True)
def agents(pilot):
    pilot.provider("claude")
    pilot.provider("codex")


@pytest.mark.parametrize(
    "files",
    [
        {},
        ORIGINALS,
        {".claude/settings.json": '{"permissions": {"allow": ["mcp__pilot"]}, "hooks": {}}', ".codex/hooks.json": ""},
        {".codex/config.toml": 'mcp_servers = {other = {command = "x"}}\n'},
    ],
)
def test_connect_can_be_repeated_and_is_undone_exactly(pilot, files):
    write(pilot, files)
    before = configs(pilot)
    said = pilot.cli("connect")
    assert "added hooks" in said and "approve" in said and "import_transcripts" in said
    connected = configs(pilot)
    assert "mcp__pilot" in json.loads(connected[".claude/settings.json"])["permissions"]["allow"]
    assert tomllib.loads(connected[".codex/config.toml"].decode())["mcp_servers"]["pilot"]["args"] == ["codex"]
    assert "PreToolUse" not in json.loads(connected[".codex/hooks.json"])["hooks"]
    assert "connected already" in pilot.cli("connect") and configs(pilot) == connected
    pilot.cli("disconnect")
    assert configs(pilot) == before


def test_later_edits_survive_disconnect(pilot):
    pilot.cli("connect")
    with open(pilot.home / ".codex/config.toml", "a") as file:
        file.write("startup_timeout_sec = 9\n\n[tui]\nfast = true # mine\n")
    pilot.cli("disconnect")
    text = (pilot.home / ".codex/config.toml").read_text()
    assert tomllib.loads(text) == {"tui": {"fast": True}} and "# mine" in text


@pytest.mark.parametrize(
    "broken",
    [
        {".codex/config.toml": "model = "},
        {".claude/settings.json": "{ // no"},
        {".claude/settings.json": '{"hooks": []}'},
        {".claude/.claude.json": '{"mcpServers": {"pilot": {"command": "theirs"}}}'},
    ],
)
def test_nothing_is_touched_when_one_file_is_unusable(pilot, broken):
    write(pilot, broken)
    before = configs(pilot)
    with pytest.raises(CommandError, match="nothing was changed"):
        pilot.cli("connect")
    assert configs(pilot) == before


def test_a_link_into_dotfiles_stays_a_link(pilot):
    (real := pilot.home / "dotfiles.json").write_text("{}")
    (pilot.home / ".claude").mkdir()
    (pilot.home / ".claude/settings.json").symlink_to(real)
    pilot.cli("connect", "claude")
    assert "pilot-hook" in real.read_text() and (pilot.home / ".claude/settings.json").is_symlink()


@pytest.mark.parametrize("linked", [False, True])
def test_for_a_read_only_file_it_prints_what_to_add_and_that_works(pilot, linked):
    path = real = pilot.write("store/settings.json" if linked else ".claude/settings.json", '{"env": {"KEY": "mine"}}')
    if linked:
        (pilot.home / ".claude").mkdir()
        (path := pilot.home / ".claude/settings.json").symlink_to(real)
    real.chmod(0o444)
    before = configs(pilot)
    with pytest.raises(CommandError, match=f"{path} is read-only") as refusal:
        pilot.cli("connect")
    assert configs(pilot) == before and "mine" not in str(refusal.value)
    real.chmod(0o644)
    real.write_text(str(refusal.value).partition(":\n")[2].partition("Then run")[0])
    real.chmod(0o444)
    pilot.cli("connect")
    assert pilot.status()["agents"][0]["connected"]


def test_a_file_that_cannot_be_replaced_is_written_in_place(pilot, monkeypatch):
    mounted = pilot.write(".claude/.claude.json", "{}")
    fail_to_replace(monkeypatch, mounted, errno.EBUSY)
    pilot.cli("connect", "claude")
    assert "pilot-mcp" in mounted.read_text()


def test_a_write_that_fails_takes_the_others_back(pilot, monkeypatch):
    write(pilot, ORIGINALS)
    before = configs(pilot)
    fail_to_replace(monkeypatch, pilot.home / ".codex/config.toml", errno.ENOSPC)
    with pytest.raises(CommandError, match="nothing was changed"):
        pilot.cli("connect")
    assert configs(pilot) == before


def fail_to_replace(monkeypatch, path, code, replace=os.replace):
    def failing(source, target):
        if target == path:
            raise OSError(code, os.strerror(code))
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)


@pytest.mark.parametrize(
    "place", [".claude/local/claude", ".cursor/extensions/anthropic.claude-code-2.1.358/resources/native-binary/claude"]
)
def test_a_cli_that_is_not_on_the_path_is_found(pilot, shop, place):
    (pilot.bin / "claude").rename(pilot.write(place, ""))
    assert "Claude Code: added hooks" in pilot.cli("connect")
    pilot.tell(shop, "LESSON cents", agent="claude")
    pilot.cli("flush")
    assert pilot.requests()[0]["name"] == "claude"


@pytest.mark.slow
def test_a_container_that_shares_the_home_adds_and_removes_only_its_own(pilot):
    pilot.cli("connect")
    hosts = configs(pilot)
    container = {"PILOT_MEMORY_DATA_DIR": str(pilot.folder / "container")}
    assert "stays connected too" in pilot.run("connect", env=container).stdout
    assert [agent["connected"] for agent in pilot.status()["agents"]] == [True, True]
    assert "connected already" in pilot.cli("connect")
    pilot.run("disconnect", env=container)
    assert configs(pilot) == hosts


@pytest.mark.slow
def test_each_side_of_a_shared_home_runs_the_bridge_that_it_has(pilot):
    pilot.cli("connect", "claude")
    pilot.run("connect", "claude", env={"PILOT_MEMORY_DATA_DIR": str(pilot.folder / "container")})
    shutil.rmtree(pilot.folder / "container")
    entry = json.loads(configs(pilot)[".claude/.claude.json"])["mcpServers"]["pilot"]
    done = subprocess.run([entry["command"], *entry["args"]], input=b'{"id": 1, "method": "ping"}', capture_output=True)
    assert json.loads(done.stdout)["result"] == {}


def test_a_launcher_keeps_the_other_sides_python(pilot):
    pilot.cli("connect")
    launcher = pilot.data / "bin/pilot-hook"
    launcher.write_text(launcher.read_text().replace(sys.executable, "/in/container/python"))
    pilot.cli("connect")
    assert sys.executable in launcher.read_text() and "/in/container/python" in launcher.read_text()


@pytest.mark.parametrize(
    ("script", "remedy"), [({"signed_out": True}, "auth login"), ({"version": "2.0.1"}, "Upgrade")]
)
def test_connect_says_at_once_when_it_cannot_distil(pilot, script, remedy):
    pilot.provider("claude", **script)
    assert remedy in pilot.cli("connect", "claude").partition("cannot distil")[2]


def faults():
    return [check for check in doctor.examine() if check.level == doctor.FAULT]


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude", "home/.claude/settings.json", '{"disableAllHooks": true}'),
        ("claude", "shop/.claude/settings.local.json", '{"disableAllHooks": true}'),
        ("claude", "etc/managed-settings.json", '{"allowManagedHooksOnly": true}'),
        ("codex", "home/.codex/config.toml", "[features]\nhooks = false\n"),
        ("codex", "etc/requirements.toml", "allow_managed_hooks_only = true"),
    ],
)
def test_doctor_names_the_file_that_stops_the_hooks(pilot, shop, monkeypatch, agent, name, text):
    pilot.write(f"../{name}", text)
    monkeypatch.chdir(shop)
    pilot.cli("connect", agent)
    assert str(pilot.folder / name) in faults()[0].finding


def test_doctor_sees_a_cli_that_is_too_old(pilot):
    pilot.provider("claude", version="2.0.1")
    pilot.cli("connect", "claude")
    assert "is version 2.0.1" in faults()[0].remedy


@pytest.mark.slow
def test_doctor_sees_a_token_that_hooks_never_get_and_its_remedy_works(pilot, shop, monkeypatch):
    pilot.provider("claude", signed_out=True)
    pilot.cli("connect", "claude")
    pilot.hook("Stop", shop)
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "mine")
    assert "pilot-memory start" in faults()[-1].remedy
    pilot.run("start", env={"CLAUDE_CODE_OAUTH_TOKEN": "mine"})
    pilot.hook("SessionEnd", shop, transcript_path=pilot.write("a.jsonl", claude_lines(("user", "LESSON a"), cwd=shop)))
    assert eventually(pilot.requests)[0]["environment"]["CLAUDE_CODE_OAUTH_TOKEN"] == "mine"


def test_doctor_sees_that_git_refuses_a_repository_and_its_remedy_works(pilot, shop, monkeypatch):
    pilot.save(shop, "Totals use cents")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    [fault] = faults()
    subprocess.run(fault.remedy.split("`")[1], shell=True, check=True)
    assert not faults()


@pytest.mark.parametrize("payload", [b"", b"[1]", b"\xff{", b'{"session_id": 1}', b"[" * 100_000], ids=range(5))
def test_a_hook_is_silent_whatever_it_is_given(pilot, payload):
    pilot.cli("connect")
    done = subprocess.run(pilot.hook_line(), shell=True, input=payload, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.slow
def test_a_hook_is_silent_with_the_installation_or_the_data_folder_gone(pilot, shop):
    pilot.cli("connect")
    launcher = pilot.data / "bin/pilot-hook"
    launcher.write_text(launcher.read_text().replace("__main__.py", "deleted.py"))
    assert pilot.hook("UserPromptSubmit", shop, prompt="hello") == ""
    assert "moved or gone" in pilot.run("doctor", check=False).stdout
    shutil.rmtree(pilot.data)
    assert pilot.hook("Stop", shop) == "" and not pilot.data.exists()


values = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from("abc"), values), values, st.sampled_from([None, 0, 2, "\t"]))
def test_removing_undoes_adding_in_any_layout(document, value, indent):
    text = json.dumps(document, indent=indent)
    added = jsontext.add(text, (), "new", value)
    assert json.loads(added) == document | {"new": value}
    assert jsontext.remove(added, ("new",)) == text
