"""The scripts in the data folder's `bin/` that start the hook and the MCP bridge, and the commands that run them.

Agents' settings name these scripts and never Python itself, so an upgrade changes nothing that a user has approved.
"""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings

from capture import hook_files
from capture.client import agent_environment, server
from capture.registry import AGENTS
from memories.lib import files

LAUNCHER_NAMES = ("hook", "mcp")
READ_FILTER = "after_read.sh"  # in `capture/client`, and copied beside the launchers
MODE = 0o700
MAX_INSTALLATIONS = 3
SHELL = "/bin/sh"
# One MCP entry has to serve a host and a container, each of which can run only its own launcher.
FIRST_THAT_RUNS = 'for bridge; do [ -x "$bridge" ] && "$bridge" "$0" && exit; done; exit 1'


class LaunchCommand(NamedTuple):
    """How a launcher starts one installation of Pilot."""

    python: str
    main: str  # the path of its `__main__.py`
    name: str
    data: str

    def missing_files(self) -> list[str]:
        return [file for file in (self.python, self.main) if not os.path.exists(file)]


def launcher_path(name: str) -> Path:
    return Path(settings.DATA_DIR, "bin", f"pilot-{name}")


def write_launchers() -> None:
    """Point both launchers at this installation, and write `agents.json`.

    Commands that cannot run here are kept, since they may be those of a container that shares the data folder.
    """
    write_agents_file()
    _, _, main = server.pilot_command()
    for name in LAUNCHER_NAMES:
        own = LaunchCommand(sys.executable, main, name, str(settings.DATA_DIR))
        elsewhere = [command for command in _read_commands(name) if command.missing_files()]
        script = _script([own, *elsewhere][:MAX_INSTALLATIONS])
        launcher = launcher_path(name)
        if not launcher.exists() or launcher.read_bytes() != script:
            files.write_atomically(launcher, script, MODE)
        if not os.access(launcher, os.X_OK):
            launcher.chmod(MODE)
    write_read_filter()


def write_read_filter() -> None:
    script = Path(server.__file__).with_name(READ_FILTER).read_bytes()
    files.write_if_changed(launcher_path("hook").with_name(READ_FILTER), script)


def write_agents_file() -> None:
    """Write `agents.json`, from which the hook and the bridge learn each agent's variables without loading Django."""
    entries = {name: agent.hook_variables() for name, agent in AGENTS.items()}
    entries[agent_environment.FOLDER_VARIABLES] = {name: agent.folder_variable for name, agent in AGENTS.items()}
    files.write_if_changed(settings.DATA_DIR / agent_environment.FILE, json.dumps(entries).encode())


def refresh_launchers() -> None:
    """Write `agents.json`, and the launchers too if `connect` has ever made them."""
    if launcher_path("hook").parent.exists():
        write_launchers()
    else:
        write_agents_file()


def launcher_fault(name: str) -> str:
    """Return why a launcher would not run, or "" if it would."""
    path = launcher_path(name)
    commands = _read_commands(name)
    if not commands:
        return f"{path} is missing or damaged."
    if not os.access(path, os.X_OK):
        return f"{path} is not executable."
    if all(command.missing_files() for command in commands):
        missing = commands[0].missing_files()
        return f"{path} runs {missing[0]}, which has moved or gone."
    return ""


def is_launcher_valid(name: str) -> bool:
    """Return whether a launcher is complete and runs here, whichever installation it starts."""
    if launcher_fault(name):
        return False
    return launcher_path(name).read_bytes() == _script(_read_commands(name))


def _script(commands: list[LaunchCommand]) -> bytes:
    """Return a shell script that runs the first of these commands whose files exist."""
    lines = ["#!/bin/sh", "# Written by Pilot, and again at each start."]
    for command in commands:
        words = [command.python, "-I", "-S", command.main, command.name, command.data]
        lines.append(f"[ -x {shlex.quote(command.python)} ] && [ -f {shlex.quote(command.main)} ] &&")
        lines.append(f'exec {shlex.join(words)} "$@"')
    # A reinstall on a newer Python keeps the interpreter's path and moves the package. This slower line finds it.
    first = commands[0]
    words = [first.python, "-I", "-m", "pilot_site", first.name, first.data]
    lines.append(f'[ -x {shlex.quote(first.python)} ] && exec {shlex.join(words)} "$@"')
    lines += ["exit 127", ""]
    return "\n".join(lines).encode()


def _read_commands(name: str) -> list[LaunchCommand]:
    """Return the commands that a launcher has now, or none if it is missing or damaged."""
    try:
        lines = files.decode_text(launcher_path(name).read_bytes()).splitlines()
        exec_lines = [shlex.split(line) for line in lines if line.startswith("exec ")]
    except (OSError, ValueError):
        return []
    commands = []
    for words in exec_lines:
        match words:
            case ["exec", python, "-I", "-S", main, launcher, data, "$@"]:
                commands.append(LaunchCommand(python, main, launcher, data))
    return commands


# The commands that go into agents' settings.


def hook_line(agent: str) -> str:
    """Return an agent's hook command. It never fails: status 2 would make the agent drop the prompt, or loop."""
    launcher = shlex.quote(str(launcher_path("hook")))
    return f"{launcher} {agent} 2>/dev/null || true"


def shell_hook_line(agent: str) -> str:
    """Return the hook command that follows every shell command. It starts nothing while no error is known."""
    known_errors = shlex.quote(str(hook_files.hook_file_path(hook_files.KNOWN_ERRORS)))
    return f"[ -s {known_errors} ] && {hook_line(agent)}"


def read_hook_line(agent: str) -> str:
    """Return the hook command that follows a file's reading. It starts Python only if there may be something to say."""
    launcher = launcher_path("hook")
    script = shlex.quote(str(launcher.with_name(READ_FILTER)))
    return f"set -- {shlex.quote(str(launcher))} {agent}; [ -r {script} ] && . {script} 2>/dev/null || true"


def is_hook_line(command: object) -> bool:
    """Return whether a command runs the hook of any Pilot, whatever its data folder."""
    return isinstance(command, str) and "/bin/pilot-hook" in command


def is_own_hook_line(command: str) -> bool:
    """Return whether a command runs the hook of this data folder."""
    try:
        return str(launcher_path("hook")) in shlex.split(command)
    except ValueError:
        return False


def server_command(agent: str, bridges: list[str]) -> dict[str, Any]:
    """Return the command and arguments of an MCP entry that runs the first of these launchers that works."""
    if len(bridges) == 1:
        return {"command": bridges[0], "args": [agent]}
    return {"command": SHELL, "args": ["-c", FIRST_THAT_RUNS, agent, *bridges]}


def bridges_in(entry: dict[str, Any] | None) -> list[str]:
    """Return the launchers that an MCP entry names, of any data folder."""
    if not entry:
        return []
    words = [entry.get("command")]
    if isinstance(entry.get("args"), list):
        words += entry["args"]
    return [word for word in words if isinstance(word, str) and word.endswith("/bin/pilot-mcp")]
