"""Finding a provider's program, which an alias, an editor or a desktop app may keep off the PATH."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from capture.agents import CLIS, Agent
from capture.models import Provider
from capture.providers import homes, keyring

SCRIPT_BYTES = 64 << 10
MAX_WRAPPERS = 3
EXEC_LINE = re.compile(r"""^\s*exec\s+["']?(/[^\s"']+)""", re.MULTILINE)


def search_path(agent: Agent) -> str:
    """The user's own folders come first: a hook's PATH can begin with a project's."""
    environments = [*homes.connected(agent).values(), *keyring.by_hand(), os.environ]
    folders = [folder for one in environments for folder in one.get("PATH", "").split(os.pathsep)]
    return os.pathsep.join(dict.fromkeys(filter(os.path.isabs, folders)))


def find(agent: Agent) -> str | None:
    if on_path := shutil.which(agent.name, path=search_path(agent)):
        return on_path
    return next((str(path) for path in _elsewhere(agent) if path.is_file() and os.access(path, os.X_OK)), None)


def _elsewhere(agent: Agent) -> Iterator[Path]:
    for place in CLIS[agent.name].PLACES if agent.name in CLIS else ():
        path = Path(place).expanduser()
        versions = [one for one in Path(path.anchor).glob(str(path.relative_to(path.anchor))) if one.exists()]
        yield from sorted(versions, key=lambda one: one.stat().st_ctime, reverse=True)
    if last_seen := Provider.of(agent.name).program:
        yield Path(last_seen)


def wrapper_sets(agent: Agent, values: list[str]) -> bool:
    """Whether the program is a script that gives every session these values."""
    text, program = "", find(agent)
    for _ in range(MAX_WRAPPERS):
        if not (program and (script := _script(program))):
            break
        text += script
        program = found[1] if (found := EXEC_LINE.search(script)) else None
    return all(re.search(rf"=[\"']?{re.escape(value)}(?![\w/.:-])", text) for value in values)


def _script(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            text = file.read(SCRIPT_BYTES)
    except OSError:
        return ""
    return text if text.startswith("#!") else ""
