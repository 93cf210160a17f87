"""Process calls that need no slow import: file locks, detached children, signals, and which agent ran a hook.

Pilot looks at the agent's process to tell a crash from a long turn, and to see which profile is in use. That is read
from `/proc`, so on systems other than Linux the functions about the agent return nothing.
"""

import os
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable

SHELLS = (b"sh", b"bash", b"dash", b"zsh", b"fish", b"ksh", b"ash", b"env", b"timeout")
INTERPRETERS = ("node", "bun", "python")
MAX_SHELL_DEPTH = 4
MAX_COMMAND_BYTES = 1 << 20
# Positions in /proc/PID/stat, counted from the field after the name.
STATE_FIELD = 0
PARENT_FIELD = 1
START_TIME_FIELD = 19
ZOMBIE = b"Z"
PROC_ERRORS = (OSError, ValueError, IndexError)

# Pilot needs `fork` and `flock`, which Windows has only under WSL.
USE_WSL = "Pilot does not run on Windows itself: use WSL, and install Pilot and your agents inside it."

SIGKILL = 9  # `signal` is slow to import
MAX_INHERITED_FILES = 1024


def is_windows() -> bool:
    return sys.platform == "win32"


def is_file_locked(path: str) -> bool:
    """Return whether some process holds an exclusive `flock` on the file. A missing file is not locked."""
    import fcntl  # not at the top: on Windows, Pilot must get as far as saying "use WSL"

    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False


def run_detached(action: "Callable[[], object]", cwd: str) -> int:
    """Call `action` in a forked child, and return the child's id at once.

    The child outlives this process and holds none of its pipes. It exits with 0, or with 1 if `action` raises.
    """
    pid = os.fork()
    if pid:
        return pid
    status = 1
    try:
        os.setsid()
        os.chdir(cwd)
        null = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(null, stream)
        os.closerange(3, MAX_INHERITED_FILES)
        action()
        status = 0
    finally:
        os._exit(status)


def child_exit_status(pid: int) -> int | None:
    """Return a child's wait status, which is 0 for success, or None while it is still running."""
    exited, status = os.waitpid(pid, os.WNOHANG)
    return status if exited else None


def kill_process(pid: int) -> None:
    os.kill(pid, SIGKILL)


def signal_self(number: int) -> None:
    """Send a signal to this process as a whole, so that its main thread handles it."""
    os.kill(os.getpid(), number)


def pid_namespace() -> str:
    """Return the name of this process's PID namespace, or "" off Linux. Ids are comparable only within one."""
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def agent_identity() -> str:
    """Return the PID namespace, id and start time of the agent that ran this process, or "" if unknown."""
    try:
        pid, started = _find_agent()
        namespace = os.readlink("/proc/self/ns/pid")
    except PROC_ERRORS:
        return ""
    return f"{namespace} {pid} {started}"


def has_agent_died(identity: str) -> bool:
    """Return whether the process that `agent_identity` named has ended. False if that cannot be known."""
    try:
        namespace, pid, start_time = identity.split()
    except ValueError:
        return False
    if namespace != pid_namespace():  # one of the two runs in a container
        return False
    try:
        _, fields = _read_stat(pid)
    except OSError:
        return True
    is_another_process = fields[START_TIME_FIELD] != start_time.encode()
    return is_another_process or fields[STATE_FIELD] == ZOMBIE


def agent_command_line(agent: str) -> tuple[str, list[str]]:
    """Return the agent's program and arguments. Both are empty unless the program is named after `agent`."""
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
    """Return the names of the variables that are set in the agent's own environment, never their values.

    An agent may hold a credential that it does not pass on to its hooks.
    """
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


def _find_agent() -> tuple[int, int]:
    """Return the id and start time of the nearest ancestor that is not a shell."""
    pid = os.getppid()
    for _depth in range(MAX_SHELL_DEPTH):
        name, fields = _read_stat(pid)
        if name not in SHELLS:
            return pid, int(fields[START_TIME_FIELD])
        pid = int(fields[PARENT_FIELD])
    raise ValueError("there are only shells")


def _read_stat(pid: int | str) -> tuple[bytes, list[bytes]]:
    """Return a process's name, and the fields that follow it in /proc/PID/stat."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        stat = file.read()
    # As in `12 (a name) S 1 ...`, where the name may have spaces and brackets.
    head, _, rest = stat.rpartition(b")")
    _, _, name = head.partition(b"(")
    return name, rest.split()


def _read_proc_strings(path: str, limit: int | None = None) -> list[str]:
    with open(path, "rb") as file:
        content = file.read(limit)
    return content.decode(errors="replace").split("\0")
