import json
import shutil
import subprocess
import tomllib

import pytest
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from pilot_site.agents import jsontext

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


@pytest.mark.parametrize("payload", [b"", b"[1]", b"\xff{", b'{"session_id": 1}', b"[" * 100_000], ids=range(5))
def test_a_hook_is_silent_whatever_it_is_given(pilot, payload):
    pilot.cli("connect")
    done = subprocess.run(pilot.hook_line(), shell=True, input=payload, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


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
