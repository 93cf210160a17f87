"""Small scripts at stable paths. The agents' settings name these, so an upgrade changes no hook line."""

import shlex
import sys
from pathlib import Path

from django.conf import settings

from capture.traps import anchors
from memories import files
from pilot_site.client import server

MARK = "# Written by Pilot"


def path(name: str) -> Path:
    return Path(settings.DATA_DIR, "bin", f"pilot-{name}")


def script(name: str) -> bytes:
    _, _, entry = server.command()
    command = shlex.join([sys.executable, "-I", "-S", entry, name, str(settings.DATA_DIR)])
    return f'#!/bin/sh\n{MARK}, and again at each start.\nexec {command} "$@"\n'.encode()


def write() -> None:
    for name in ("hook", "mcp"):
        if not path(name).exists() or path(name).read_bytes() != script(name):
            files.write_atomically(path(name), script(name), 0o700)


def refresh() -> None:
    if path("hook").parent.exists():
        write()


def fault(name: str) -> str:
    """Why a launcher would not run, if it would not."""
    try:
        words = shlex.split(path(name).read_text().partition("\nexec ")[2])
        missing = [word for word in (words[0], words[3]) if not Path(word).exists()]
    except (OSError, ValueError, IndexError):
        return f"{path(name)} is missing or damaged."
    return f"{path(name)} runs {missing[0]}, which has moved or gone." if missing else ""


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
