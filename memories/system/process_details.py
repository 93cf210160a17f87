"""What psutil tells of another process: who started it, with what, and whether it still runs."""

import os
from contextlib import suppress

import psutil

from memories.system import processes

SHELLS = ("sh", "bash", "dash", "zsh", "fish", "ksh", "ash", "env", "timeout")
INTERPRETERS = ("node", "bun", "python")
MAX_SHELL_DEPTH = 4
FINGERPRINT = "#"
# On macOS, psutil 7.2 raises SystemError for some processes whose arguments the system withholds.
PROCESS_ERRORS = (psutil.Error, OSError, SystemError)


def first_beyond_shells(pid: int) -> psutil.Process:
    """Return this process or its nearest ancestor that is not a shell, as far as MAX_SHELL_DEPTH."""
    process = psutil.Process(pid)
    for _depth in range(MAX_SHELL_DEPTH):
        if process.name() not in SHELLS:
            break
        process = process.parent() or process
    return process


def process_identity(process: psutil.Process) -> str:
    """Return a name for the process that no later one with the same id has."""
    # psutil hashes the id with the start time. Unlike `create_time`, that stays the same when the clock is set.
    return f"{processes.pid_namespace()} {process.pid} {FINGERPRINT}{hash(process)}"


def has_process_ended(identity: str) -> bool:
    """Return whether the process that `process_identity` named has ended. False if that cannot be known."""
    try:
        namespace, pid, start = identity.split(" ")
        if namespace != processes.pid_namespace():  # one of the two runs in a container
            return False
        process = psutil.Process(int(pid))
        # An earlier release noted the start in a form that cannot be compared.
        is_another = start.startswith(FINGERPRINT) and process_identity(process) != identity
        return is_another or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (*PROCESS_ERRORS, ValueError):
        return False


def is_process_running(identity: str) -> bool:
    """Return whether the process that `process_identity` named still runs. False if that cannot be known."""
    is_comparable = identity.startswith(f"{processes.pid_namespace()} ") and FINGERPRINT in identity
    return is_comparable and not has_process_ended(identity)


def command_line(process: psutil.Process, name: str) -> tuple[str, list[str]]:
    """Return the process's program and arguments. Both are empty unless the program is called after `name`."""
    called_as, *arguments = process.cmdline() or [""]
    program = called_as
    with suppress(psutil.AccessDenied):
        program = process.exe()
    file_name = os.path.basename(program).lower()
    if file_name.startswith(INTERPRETERS):
        return "", []
    if file_name.startswith(name) or os.path.basename(called_as).startswith(name):
        return program, arguments
    return "", []


def variable_names(process: psutil.Process) -> list[str]:
    """Return the names of the variables that the process was started with, or none if the system withholds them."""
    try:
        return [name for name, value in process.environ().items() if value]
    except PROCESS_ERRORS:
        return []
