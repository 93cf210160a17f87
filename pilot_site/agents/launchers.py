"""Small scripts at stable paths. The agents' settings name these, so an upgrade changes no hook line."""

import json
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from capture.agents import AGENTS
from capture.traps import anchors
from memories import files
from pilot_site.client import server, surroundings

MARK = "# Written by Pilot"
MAX_INSTALLATIONS = 3
SHELL = "/bin/sh"
# One entry has to serve a host and a container, each of which can run only its own launcher.
FIRST_THAT_RUNS = 'for bridge; do [ -x "$bridge" ] && "$bridge" "$0" && exit; done; exit 1'


def path(name: str) -> Path:
    return Path(settings.DATA_DIR, "bin", f"pilot-{name}")


def script(name: str) -> bytes:
    """It keeps the commands that cannot run here, for a container that shares the data folder."""
    _, _, entry = server.command()
    own = [sys.executable, "-I", "-S", entry, name, str(settings.DATA_DIR)]
    elsewhere = [command for command in _commands(name) if _missing(command)]
    lines = ["#!/bin/sh", f"{MARK}, and again at each start."]
    for command in [own, *elsewhere][:MAX_INSTALLATIONS]:
        python, main = map(shlex.quote, (command[0], command[3]))
        lines += [f"[ -x {python} ] && [ -f {main} ] &&", f'exec {shlex.join(command)} "$@"']
    return "\n".join([*lines, "exit 127", ""]).encode()


def _commands(name: str) -> list[list[str]]:
    with suppress(OSError, ValueError):
        lines = [shlex.split(line) for line in path(name).read_text().splitlines() if line.startswith("exec ")]
        return [words[1:-1] for words in lines if len(words) == 8]
    return []


def _missing(command: list[str]) -> list[str]:
    return [word for word in (command[0], command[3]) if not Path(word).exists()]


def write() -> None:
    write_interests()
    for name in ("hook", "mcp"):
        if not path(name).exists() or path(name).read_bytes() != script(name):
            files.write_atomically(path(name), script(name), 0o700)


def write_interests() -> None:
    interests = {name: agent.interest() for name, agent in AGENTS.items()}
    interests[surroundings.FOLDER_VARIABLES] = {name: agent.folder_variable for name, agent in AGENTS.items()}
    files.write_if_changed(settings.DATA_DIR / surroundings.FILE, json.dumps(interests).encode())


def refresh() -> None:
    write_interests()
    if path("hook").parent.exists():
        write()


def fault(name: str) -> str:
    """Why a launcher would not run, if it would not."""
    if not (commands := _commands(name)):
        return f"{path(name)} is missing or damaged."
    if all(map(_missing, commands)):
        return f"{path(name)} runs {_missing(commands[0])[0]}, which has moved or gone."
    return ""


def hook_line(agent: str) -> str:
    # Exit 2, which a missing script gives, would make the agent drop the prompt or loop.
    return f"{shlex.quote(str(path('hook')))} {agent} 2>/dev/null || true"


def shell_hook_line(agent: str) -> str:
    """It runs after every shell command, so it starts nothing while no error is known."""
    return f"[ -s {shlex.quote(str(anchors.path()))} ] && {hook_line(agent)}"


def is_hook_line(command: object) -> bool:
    return isinstance(command, str) and "/bin/pilot-hook" in command


def is_bridge(command: object) -> bool:
    return isinstance(command, str) and command.endswith("/bin/pilot-mcp")


def is_own_hook_line(command: str) -> bool:
    with suppress(ValueError):
        return str(path("hook")) in shlex.split(command)
    return False


def server_command(agent: str, bridges: list[str]) -> dict[str, Any]:
    if len(bridges) == 1:
        return {"command": bridges[0], "args": [agent]}
    return {"command": SHELL, "args": ["-c", FIRST_THAT_RUNS, agent, *bridges]}


def bridges_in(entry: dict[str, Any] | None) -> list[str]:
    """The launchers that an MCP entry names."""
    if not entry:
        return []
    arguments = entry["args"] if isinstance(entry.get("args"), list) else []
    return [word for word in [entry.get("command"), *arguments] if isinstance(word, str) and is_bridge(word)]
