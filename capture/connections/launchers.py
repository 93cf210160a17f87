"""Small scripts at stable paths. The agents' settings name these, so an upgrade changes no hook line."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings

from capture.client import agent_environment, server
from capture.registry import AGENTS
from capture.traps.known_errors import known_errors_path
from memories.lib import files

MARK = "# Written by Pilot"
LAUNCHER_NAMES = ("hook", "mcp")
MODE = 0o700
MAX_INSTALLATIONS = 3
SHELL = "/bin/sh"
# One entry has to serve a host and a container, each of which can run only its own launcher.
FIRST_THAT_RUNS = 'for bridge; do [ -x "$bridge" ] && "$bridge" "$0" && exit; done; exit 1'


class LaunchCommand(NamedTuple):
    """How a launcher starts one installation of Pilot."""

    python: str
    main: str  # the path of its `__main__.py`
    name: str
    data: str

    def lines(self) -> list[str]:
        words = [self.python, "-I", "-S", self.main, self.name, self.data]
        python = shlex.quote(self.python)
        main = shlex.quote(self.main)
        return [
            f"[ -x {python} ] && [ -f {main} ] &&",
            f'exec {shlex.join(words)} "$@"',
        ]

    def line_by_module(self) -> str:
        """A reinstall on a newer Python keeps the interpreter's path and moves the package. This line is slower."""
        words = [self.python, "-I", "-m", "pilot_site", self.name, self.data]
        python = shlex.quote(self.python)
        return f'[ -x {python} ] && exec {shlex.join(words)} "$@"'

    def missing_files(self) -> list[str]:
        return [file for file in (self.python, self.main) if not os.path.exists(file)]


def launcher_path(name: str) -> Path:
    return Path(settings.DATA_DIR, "bin", f"pilot-{name}")


def launcher_script(name: str) -> bytes:
    """It keeps the commands that cannot run here, for a container that shares the data folder."""
    _, _, main = server.pilot_command()
    own = LaunchCommand(sys.executable, main, name, str(settings.DATA_DIR))
    elsewhere = [command for command in _commands(name) if command.missing_files()]
    commands = [own, *elsewhere]
    return _script_for(commands[:MAX_INSTALLATIONS])


def _script_for(commands: list[LaunchCommand]) -> bytes:
    lines = ["#!/bin/sh", f"{MARK}, and again at each start."]
    for command in commands:
        lines += command.lines()
    lines += [commands[0].line_by_module(), "exit 127", ""]
    return "\n".join(lines).encode()


def _commands(name: str) -> list[LaunchCommand]:
    """Those that the launcher has now. Empty if it is missing or damaged."""
    try:
        text = files.decode_text(launcher_path(name).read_bytes())
        return list(_parse(text))
    except (OSError, ValueError):
        return []


def _parse(text: str) -> Iterator[LaunchCommand]:
    for line in text.splitlines():
        if not line.startswith("exec "):
            continue
        match shlex.split(line):
            case ["exec", python, "-I", "-S", main, name, data, "$@"]:
                yield LaunchCommand(python, main, name, data)


def write_launchers() -> None:
    write_agents_file()
    for name in LAUNCHER_NAMES:
        launcher = launcher_path(name)
        content = launcher_script(name)
        if not launcher.exists() or launcher.read_bytes() != content:
            files.write_atomically(launcher, content, MODE)
        if not os.access(launcher, os.X_OK):
            launcher.chmod(MODE)


def write_agents_file() -> None:
    interests = {}
    folder_variables = {}
    for name, agent in AGENTS.items():
        interests[name] = agent.interest()
        folder_variables[name] = agent.folder_variable
    interests[agent_environment.FOLDER_VARIABLES] = folder_variables
    files.write_if_changed(settings.DATA_DIR / agent_environment.FILE, json.dumps(interests).encode())


def refresh_launchers() -> None:
    write_agents_file()
    if launcher_path("hook").parent.exists():
        write_launchers()


def launcher_fault(name: str) -> str:
    """Why a launcher would not run, if it would not."""
    commands = _commands(name)
    if not commands:
        return f"{launcher_path(name)} is missing or damaged."
    if not os.access(launcher_path(name), os.X_OK):
        return f"{launcher_path(name)} is not executable."
    if all(command.missing_files() for command in commands):
        missing = commands[0].missing_files()
        return f"{launcher_path(name)} runs {missing[0]}, which has moved or gone."
    return ""


def is_launcher_valid(name: str) -> bool:
    """Whether it is whole and runs here, whichever installation it starts."""
    if launcher_fault(name):
        return False
    return launcher_path(name).read_bytes() == _script_for(_commands(name))


def hook_line(agent: str) -> str:
    # Exit 2, which a missing script gives, would make the agent drop the prompt or loop.
    launcher = shlex.quote(str(launcher_path("hook")))
    return f"{launcher} {agent} 2>/dev/null || true"


def shell_hook_line(agent: str) -> str:
    """It runs after every shell command, so it starts nothing while no error is known."""
    known_errors = shlex.quote(str(known_errors_path()))
    return f"[ -s {known_errors} ] && {hook_line(agent)}"


def is_hook_line(command: object) -> bool:
    return isinstance(command, str) and "/bin/pilot-hook" in command


def is_bridge(command: object) -> bool:
    return isinstance(command, str) and command.endswith("/bin/pilot-mcp")


def is_own_hook_line(command: str) -> bool:
    try:
        return str(launcher_path("hook")) in shlex.split(command)
    except ValueError:
        return False


def server_command(agent: str, bridges: list[str]) -> dict[str, Any]:
    if len(bridges) == 1:
        return {"command": bridges[0], "args": [agent]}
    return {"command": SHELL, "args": ["-c", FIRST_THAT_RUNS, agent, *bridges]}


def bridges_in(entry: dict[str, Any] | None) -> list[str]:
    """The launchers that an MCP entry names."""
    if not entry:
        return []
    words = [entry.get("command")]
    if isinstance(entry.get("args"), list):
        words += entry["args"]
    return [str(word) for word in words if is_bridge(word)]
