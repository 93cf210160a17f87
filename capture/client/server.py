"""Finding, starting and calling the server."""

import os
import sys
import time

from capture.client import fastjson
from memories.system import directories

# JOINED: A connection for the hook. Importing `socket` or `http.client` would cost it more than all the rest of its
# JOINED: work.  CPython's private `_socket` module is used where it works, and the public `socket` everywhere else.

TYPE_CHECKING = False  # `typing` is slow to import too
if TYPE_CHECKING:
    from _socket import socket

SOCKET_METHODS_USED = ("settimeout", "sendall", "recv", "close")


def _connect(host: str, port: int, timeout: float) -> "socket":
    try:
        return _connect_quickly(host, port, timeout)
    except OSError:
        raise
    except Exception:  # a private module may be absent, or fail in any way
        from socket import create_connection

        return create_connection((host, port), timeout)


def _connect_quickly(host: str, port: int, timeout: float) -> "socket":
    import _socket

    connection = _socket.socket()
    for method in SOCKET_METHODS_USED:
        if not hasattr(connection, method):
            raise AttributeError(method)
    connection.settimeout(timeout)
    connection.connect((host.encode(), port))  # a str host would import the idna codec
    return connection


if TYPE_CHECKING:
    from _socket import socket

STARTING_FILE = "server.starting"
CHECKING_FILE = "server.checking"
START_SECONDS = 60
HUNG_SECONDS = 10  # with no answer to the simplest request
CHECK_SECONDS = 60  # the least time between two checks that hooks ask for
SIGKILL = 9  # `signal` is slow to import
RESTART_SECONDS = 10  # the least time between two unattended starts, in case the server cannot run
WAKE_SECONDS = 5
POLL_SECONDS = 0.05
SHORTEST_TIMEOUT = 0.001  # zero would make the socket non-blocking
RECEIVE_BYTES = 64 << 10
MAX_INHERITED_FILES = 1024
HTTP_ACCEPTED = 202
UNATTENDED = "PILOT_MEMORY_UNATTENDED"  # as in `capture.providers.keyring`


def pilot_command(*arguments: str) -> list[str]:
    apps_folder = os.path.abspath(os.path.join(__file__, "../../.."))
    entry = os.path.join(apps_folder, "pilot_site", "__main__.py")
    return [sys.executable, "-I", entry, *arguments]


def is_data_folder_locked(data: str) -> bool:
    """Whether a server, running or starting, holds this data folder."""
    import fcntl  # not at the top: on Windows, this module must get as far as saying "use WSL"

    try:
        with open(os.path.join(data, "server.lock"), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False


def read_address(data: str) -> dict[str, object]:
    """The contents of server.json. Raises OSError if it is damaged, or no server stands behind it."""
    # After a crash the file remains, and its port may be another program's by now.
    if not is_data_folder_locked(data):
        raise ConnectionRefusedError("Pilot's server is not running")
    try:
        found = fastjson.load_file(os.path.join(data, "server.json"))
        _host_and_port(found)
        if "token" not in found:
            raise ValueError("there is no token")
    except ValueError as error:
        raise ConnectionRefusedError("Pilot's server.json is damaged") from error
    return found


def _host_and_port(found: dict[str, object]) -> tuple[str, int]:
    url = str(found.get("url"))
    host, port = url.removeprefix("http://").split(":")
    return host, int(port)


def send_request(data: str, method: str, path: str, body: bytes, timeout: float) -> "socket":
    found = read_address(data)
    host, port = _host_and_port(found)
    head = (
        f"{method} /api/v1{path} HTTP/1.0\r\n"
        f"Host: {host}:{port}\r\n"
        f"Authorization: Bearer {found['token']}\r\n"
        "Content-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n"
        "\r\n"
    )
    connection = _connect(host, port, timeout)
    connection.sendall(head.encode() + body)
    return connection


def call_api(data: str, method: str, path: str, body: bytes = b"", timeout: float = 60) -> tuple[int, bytes]:
    """The status and the body of the server's answer."""
    deadline = time.monotonic() + timeout
    connection = send_request(data, method, path, body, timeout)
    try:
        reply = _read_to_end(connection, deadline)
    finally:
        connection.close()
    head, blank_line, content = reply.partition(b"\r\n\r\n")
    if not blank_line:
        raise ConnectionResetError("Pilot's server closed the connection")
    status = head.split()[1]
    return int(status), content


def _read_to_end(connection: "socket", deadline: float) -> bytes:
    reply = b""
    while True:
        seconds_left = deadline - time.monotonic()
        connection.settimeout(max(seconds_left, SHORTEST_TIMEOUT))
        chunk = connection.recv(RECEIVE_BYTES)
        if not chunk:
            return reply
        reply += chunk


def is_answering(data: str) -> bool:
    try:
        status, _ = call_api(data, "POST", "/wake", timeout=WAKE_SECONDS)
    except OSError:
        return False
    return status == HTTP_ACCEPTED


def spawn_server(data: str, by_hand: bool = True) -> int:
    """Start a server and return its process id.

    Unless the user started it by hand, its environment is some session's, and the server is told not to use that.
    """
    pid = os.fork()
    if pid:
        return pid
    try:
        detach_child(data)
        environment = dict(os.environ)
        environment[directories.DATA_DIR_VARIABLE] = data
        if not by_hand:
            environment[UNATTENDED] = "1"
        os.execve(sys.executable, pilot_command("serve", "--background"), environment)
    finally:
        os._exit(1)


def detach_child(data: str) -> None:
    """Let this child outlive its parent, and hold none of its pipes."""
    os.setsid()
    os.chdir(data)
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)
    os.closerange(3, MAX_INHERITED_FILES)


def is_running_or_starting(data: str) -> bool:
    """Whether a server runs, or someone has just started one."""
    if is_data_folder_locked(data):
        return True
    return _was_just_touched(os.path.join(data, STARTING_FILE), RESTART_SECONDS)


def _was_just_touched(stamp: str, seconds: float) -> bool:
    try:
        return abs(time.time() - os.path.getmtime(stamp)) < seconds
    except OSError:
        return False


def _touch(stamp: str) -> None:
    file = os.open(stamp, os.O_CREAT | os.O_WRONLY, 0o600)
    os.close(file)
    os.utime(stamp)


def start_in_background(data: str, by_hand: bool = False) -> None:
    """Start the server without waiting, unless someone has just tried."""
    if is_running_or_starting(data):
        return
    _touch(os.path.join(data, STARTING_FILE))
    spawn_server(data, by_hand)


def replace_soon_if_hung(data: str) -> None:
    """Have a child replace the server if it hangs, unless one has just looked. A hook cannot wait to find out."""
    stamp = os.path.join(data, CHECKING_FILE)
    if _was_just_touched(stamp, CHECK_SECONDS):
        return
    _touch(stamp)
    if os.fork():
        return
    try:
        detach_child(data)
        if kill_if_hung(data):
            start_and_wait(data)
    finally:
        os._exit(0)


def pid_namespace() -> str:
    """A container numbers its processes anew. Empty on a system other than Linux."""
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def kill_if_hung(data: str) -> bool:
    """Kill a server that is alive and answers nothing. That is safe: its work is in rows."""
    try:
        asked = read_address(data)
        try:
            call_api(data, "GET", "/ping", timeout=HUNG_SECONDS)
        except TimeoutError:
            pid = asked.get("pid")
            is_ours = asked.get("pid_namespace", pid_namespace()) == pid_namespace()
            if is_ours and isinstance(pid, int) and pid > 0 and read_address(data) == asked:
                os.kill(pid, SIGKILL)
                return True
    except OSError:
        pass  # none runs, or it has gone meanwhile
    return False


def start_and_wait(data: str, by_hand: bool = False) -> None:
    """Return once the server answers."""
    kill_if_hung(data)
    child = None
    deadline = time.monotonic() + START_SECONDS
    while not is_answering(data):
        if child is None:
            if not is_data_folder_locked(data):
                child = spawn_server(data, by_hand)
        elif _has_exited(data, child):
            child = None
        if time.monotonic() > deadline:
            raise TimeoutError(f"Pilot's server did not answer within {START_SECONDS} seconds.")
        time.sleep(POLL_SECONDS)


def _has_exited(data: str, child: int) -> bool:
    """Raises OSError if it failed, unless another server has started meanwhile."""
    exited, status = os.waitpid(child, os.WNOHANG)
    if not exited:
        return False
    if status != 0 and not is_data_folder_locked(data):
        raise OSError("Pilot's server could not start. `pilot-memory doctor` says why.")
    return True


# JOINED: Handing an environment to the server. It has credentials in it, so it goes over the socket or nowhere.

CREDENTIALS_SECONDS = 0.15
CREDENTIALS_POLL_SECONDS = 0.05


def send_credentials(
    data: str, surroundings: dict[str, str], agent: str = "", session: str = "", cwd: str = ""
) -> None:
    """Also wakes the server. If that is not up yet, a child process waits for it, and this one does not."""
    fields = fastjson.dump_strings({"agent": agent, "session": session, "cwd": cwd})
    lent = fastjson.dump_strings(surroundings)
    body = fields.removesuffix(b"}") + b',"surroundings":' + lent + b"}"
    if _deliver(data, body):
        return
    start_in_background(data)
    is_parent = os.fork() != 0
    if is_parent:
        return
    try:
        detach_child(data)
        _deliver_when_up(data, body)
    finally:
        os._exit(0)


def _deliver(data: str, body: bytes) -> bool:
    try:
        send_request(data, "POST", "/lend", body, CREDENTIALS_SECONDS).close()
    except OSError:
        return False
    return True


def _deliver_when_up(data: str, body: bytes) -> None:
    began = time.monotonic()
    while not _deliver(data, body):
        waited = time.monotonic() - began
        if waited >= _patience(data):
            return
        time.sleep(CREDENTIALS_POLL_SECONDS)


def _patience(data: str) -> float:
    if is_data_folder_locked(data):
        return START_SECONDS
    return RESTART_SECONDS
