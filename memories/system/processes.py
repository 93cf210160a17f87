"""Which process the agent is, for telling a crash from a long turn and a profile from none. Only Linux says."""

import os
import sys
from pathlib import Path

# JOINED: Whether the agent's process that a hook named is still there. Only Linux can tell.

# Among the fields of /proc/PID/stat that follow the program's name.
STATE_FIELD = 0
STARTED_FIELD = 19
ZOMBIE = b"Z"


def has_agent_died(process: str) -> bool:
    """`process` is its namespace, id and start time, as `memories.system.processes` writes them."""
    try:
        namespace, pid, start_time = process.split()
        own_namespace = os.readlink("/proc/self/ns/pid")
    except (OSError, ValueError):
        return False
    if namespace != own_namespace:  # one of the two runs in a container
        return False
    try:
        stat = Path("/proc", pid, "stat").read_bytes()
    except OSError:
        return True
    _, _, after_name = stat.rpartition(b")")
    fields = after_name.split()
    is_another_process = fields[STARTED_FIELD] != start_time.encode()
    return is_another_process or fields[STATE_FIELD] == ZOMBIE


SHELLS = (b"sh", b"bash", b"dash", b"zsh", b"fish", b"ksh", b"ash", b"env", b"timeout")
INTERPRETERS = ("node", "bun", "python")
MAX_SHELL_DEPTH = 4
MAX_COMMAND_BYTES = 1 << 20
# Positions in /proc/PID/stat, counted from the field after the name.
PARENT_FIELD = 1
START_TIME_FIELD = 19
PROC_ERRORS = (OSError, ValueError, IndexError)


def agent_identity() -> str:
    """The namespace, id and start time of the nearest ancestor that is not a shell."""
    try:
        pid, started = _find_agent()
        namespace = os.readlink("/proc/self/ns/pid")
    except PROC_ERRORS:
        return ""
    return f"{namespace} {pid} {started}"


def agent_command_line(agent: str) -> tuple[str, list[str]]:
    """That ancestor's program and arguments, if it bears the agent's name."""
    try:
        pid, _ = _find_agent()
        program = os.readlink(f"/proc/{pid}/exe")
        called_as, *arguments = _read_proc_strings(f"/proc/{pid}/cmdline", MAX_COMMAND_BYTES)
    except PROC_ERRORS:
        return "", []
    name = os.path.basename(program)
    if name.startswith(INTERPRETERS):
        return "", []
    if name.startswith(agent) or os.path.basename(called_as).startswith(agent):
        return program, arguments
    return "", []


def agent_variable_names() -> list[str]:
    """Of the agent's own environment, and no value: it may keep a credential from its hooks."""
    try:
        pid, _ = _find_agent()
        variables = _read_proc_strings(f"/proc/{pid}/environ")
    except PROC_ERRORS:
        return []
    names = []
    for variable in variables:
        name, _equals, value = variable.partition("=")
        if value:
            names.append(name)
    return names


def _read_proc_strings(path: str, limit: int | None = None) -> list[str]:
    with open(path, "rb") as file:
        content = file.read(limit)
    return content.decode(errors="replace").split("\0")


def _find_agent() -> tuple[int, int]:
    """Its id and start time."""
    pid = os.getppid()
    for _depth in range(MAX_SHELL_DEPTH):
        with open(f"/proc/{pid}/stat", "rb") as file:
            stat = file.read()
        # As in `12 (a name) S 1 ...`, where the name may have spaces and brackets.
        head, _, rest = stat.rpartition(b")")
        _, _, name = head.partition(b"(")
        fields = rest.split()
        if name not in SHELLS:
            return pid, int(fields[START_TIME_FIELD])
        pid = int(fields[PARENT_FIELD])
    raise ValueError("there are only shells")


# JOINED: Pilot needs `fork` and `flock`, which Windows has only under WSL.

USE_WSL = "Pilot does not run on Windows itself: use WSL, and install Pilot and your agents inside it."


def is_windows() -> bool:
    return sys.platform == "win32"
