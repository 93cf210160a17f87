"""Process calls that need no slow import: file locks, detached children and signals."""

import os
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable

# Pilot needs `fork` and `flock`, which Windows has only under WSL.
USE_WSL = "Pilot does not run on Windows itself: use WSL, and install Pilot and your agents inside it."

SIGKILL = 9  # `signal` is slow to import
MAX_INHERITED_FILES = 1024


def is_windows() -> bool:
    return sys.platform == "win32"


def is_file_locked(path: str) -> bool:
    """Return whether some process holds an exclusive `flock` on the file. A missing file is not locked."""
    import fcntl  # not at the top: on Windows, Pilot must get as far as saying "use WSL"

    return _is_lock_refused(path, fcntl.LOCK_SH)


def hold_shared_lock(path: str) -> None:
    """Hold a shared `flock` on the file until this process ends, however it does."""
    import fcntl

    fcntl.flock(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600), fcntl.LOCK_SH)


def has_shared_lock(path: str) -> bool:
    import fcntl

    return _is_lock_refused(path, fcntl.LOCK_EX)


def _is_lock_refused(path: str, kind: int) -> bool:
    import fcntl

    try:
        with open(path, "rb") as file:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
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


def output_of(command: list[str], seconds: float) -> bytes:
    """Return what a program prints as it ends. Raises TimeoutError. It stands in for `subprocess`, a slow import."""
    import select

    reader, writer = os.pipe()
    with open(reader, "rb") as output:
        try:
            pid = os.posix_spawn(command[0], command, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1)])
        finally:
            os.close(writer)
        try:
            has_printed, _, _ = select.select([output], [], [], seconds)
            if not has_printed:
                raise TimeoutError
            return output.read()
        finally:
            kill_process(pid)
            os.waitpid(pid, 0)


def child_exit_status(pid: int) -> int | None:
    """Return a child's wait status, which is 0 for success, or None while it is still running."""
    exited, status = os.waitpid(pid, os.WNOHANG)
    return status if exited else None


def wait_for_child(pid: int) -> int:
    """Return a child's wait status, which is 0 for success, once it has ended."""
    _, status = os.waitpid(pid, 0)
    return status


def kill_process(pid: int) -> None:
    os.kill(pid, SIGKILL)


def process_exists(pid: int) -> bool:
    """Return whether this user has a process with that id."""
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def signal_self(number: int) -> None:
    """Send a signal to this process as a whole, so that its main thread handles it."""
    os.kill(os.getpid(), number)


def pid_namespace() -> str:
    """Return the name of this process's PID namespace, or "" off Linux. Ids are comparable only within one."""
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""
