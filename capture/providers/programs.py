"""Finding a provider's program, which an alias, an editor or a desktop app may keep off the PATH."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from capture.models import Provider
from capture.providers import homes, keyring
from capture.providers.interface import CLIS
from capture.registry import Agent
from memories.lib import files

SCRIPT_BYTES = 64 << 10
MAX_WRAPPERS = 3
EXEC_LINE = re.compile(r"""^\s*exec\s+["']?(/[^\s"']+)""", re.MULTILINE)


def program_search_path(agent: Agent) -> str:
    """The user's own folders come first: a hook's PATH can begin with a project's."""
    environments = [*homes.connected_homes(agent).values(), *keyring.shell_environments(), os.environ]
    folders = []
    for environment in environments:
        folders += environment.get("PATH", "").split(os.pathsep)
    absolute = filter(os.path.isabs, folders)
    return os.pathsep.join(dict.fromkeys(absolute))


def find_program(agent: Agent) -> str | None:
    program = _find_executable(agent)
    # Through a link, a desktop app's program cannot find its helpers. A version manager's shim needs its link's name.
    if program and ".app/Contents/" in os.path.realpath(program):
        return os.path.realpath(program)
    return program


def _find_executable(agent: Agent) -> str | None:
    on_path = shutil.which(agent.name, path=program_search_path(agent))
    if on_path:
        return on_path
    for path in _off_the_path(agent):
        if path.is_file() and os.access(path, os.X_OK):
            return str(path)
    return None


def _off_the_path(agent: Agent) -> Iterator[Path]:
    if agent.name in CLIS:
        for pattern in CLIS[agent.name].PLACES:
            yield from _newest_first(pattern)
    last_seen = Provider.of(agent.name).program
    if last_seen:
        yield Path(last_seen)


def _newest_first(pattern: str) -> list[Path]:
    absolute = Path(pattern).expanduser()
    root = Path(absolute.anchor)
    matches = root.glob(str(absolute.relative_to(root)))
    existing = filter(Path.exists, matches)
    return sorted(existing, key=os.path.getctime, reverse=True)


def version_numbers(version: str) -> list[int]:
    """For comparing versions: "2.10.0" is later than "2.9.1"."""
    return [int(number) for number in re.findall(r"\d+", version)]


def wrapper_sets(agent: Agent, values: list[str]) -> bool:
    """Whether the program is a script that gives every session these values."""
    scripts = _wrapper_scripts(agent)
    for value in values:
        assignment = rf"=[\"']?{re.escape(value)}(?![\w/.:-])"
        if not re.search(assignment, scripts):
            return False
    return True


def wrapper_assigns(agent: Agent, variable: str) -> bool:
    """Whether the program is a script that gives every session this variable."""
    return f"{variable}=" in _wrapper_scripts(agent)


def _wrapper_scripts(agent: Agent) -> str:
    """The text of the program, if it is a script, and of the scripts that it hands over to."""
    scripts = ""
    program = find_program(agent)
    for _ in range(MAX_WRAPPERS):
        if not program:
            break
        script = _read_script(program)
        scripts += script
        handover = EXEC_LINE.search(script)
        if not handover:
            break
        program = handover[1]
    return scripts


def _read_script(path: str) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(SCRIPT_BYTES)
    except OSError:
        return ""
    if not content.startswith(b"#!"):
        return ""
    return files.decode_text(content, "replace")
