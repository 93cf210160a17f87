"""Finding, calling and starting the server."""

import os
import sys
import time

from capture.client import fastjson
from memories.system import processes

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from _socket import socket

STARTING_FILE = "server.starting"  # its time says when someone last started a server
WANTED_FILE = "server.wanted"  # a hook has found no server; one that was leaving then starts its successor
AGENTS_LOCK_FILE = "agents.lock"  # each agent's bridge holds it, so that the server stays
CHECKING_FILE = "server.checking"  # its time says when a hook last had the server checked for hanging
START_SECONDS = 60
HUNG_SECONDS = 10  # with no answer to the simplest request
CHECK_SECONDS = 60  # the least time between two checks that hooks ask for
RESTART_SECONDS = 10  # the least time between two unattended starts, in case the server cannot run
WAKE_SECONDS = 5
CREDENTIALS_SECONDS = 0.15
POLL_SECONDS = 0.05
SHORTEST_TIMEOUT = 0.001  # zero would make the socket non-blocking
RECEIVE_BYTES = 64 << 10
HTTP_ACCEPTED = 202
SOCKET_METHODS_USED = ("settimeout", "sendall", "recv", "close")
UNATTENDED = "PILOT_MEMORY_UNATTENDED"  # as in `capture.providers.keyring`


def call_api(data_dir: str, method: str, path: str, body: bytes = b"", timeout: float = 60) -> tuple[int, bytes]:
    """Make a request, and return the status and the body of the answer. Raises OSError."""
    deadline = time.monotonic() + timeout
    connection = send_request(data_dir, method, path, body, timeout)
    try:
        reply = _read_to_end(connection, deadline)
    finally:
        connection.close()
    head, blank_line, content = reply.partition(b"\r\n\r\n")
    if not blank_line:
        raise ConnectionResetError("Pilot's server closed the connection")
    status = head.split()[1]
    return int(status), content


def send_request(data_dir: str, method: str, path: str, body: bytes, timeout: float) -> "socket":
    """Send a request, and return the open connection without waiting for the answer."""
    address = read_address(data_dir)
    host, port = _host_and_port(address)
    head = (
        f"{method} /api/v1{path} HTTP/1.0\r\n"
        f"Host: {host}:{port}\r\n"
        f"Authorization: Bearer {address['token']}\r\n"
        "Content-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n"
        "\r\n"
    )
    connection = _connect(host, port, timeout)
    connection.sendall(head.encode() + body)
    return connection


def read_address(data_dir: str) -> dict[str, object]:
    """Return the contents of server.json. Raises OSError if it is damaged, or no server is running."""
    # After a crash the file remains, and its port may be another program's by now.
    if not is_data_folder_locked(data_dir):
        raise ConnectionRefusedError("Pilot's server is not running")
    try:
        address = fastjson.load_file(os.path.join(data_dir, "server.json"))
        _host_and_port(address)
        if "token" not in address:
            raise ValueError("there is no token")
    except ValueError as error:
        raise ConnectionRefusedError("Pilot's server.json is damaged") from error
    return address


def _host_and_port(address: dict[str, object]) -> tuple[str, int]:
    url = str(address.get("url"))
    host, port = url.removeprefix("http://").split(":")
    return host, int(port)


def _connect(host: str, port: int, timeout: float) -> "socket":
    """Connect with CPython's private `_socket` where that works, and with the public `socket` everywhere else.

    Importing `socket` or `http.client` would cost the hook more than all the rest of its work.
    """
    try:
        import _socket

        connection = _socket.socket()
        for method in SOCKET_METHODS_USED:
            if not hasattr(connection, method):
                raise AttributeError(method)
        connection.settimeout(timeout)
        connection.connect((host.encode(), port))  # a str host would import the idna codec
        return connection
    except OSError:
        raise
    except Exception:  # a private module may be absent, or fail in any way
        from socket import create_connection

        return create_connection((host, port), timeout)


def _read_to_end(connection: "socket", deadline: float) -> bytes:
    reply = b""
    while True:
        seconds_left = deadline - time.monotonic()
        connection.settimeout(max(seconds_left, SHORTEST_TIMEOUT))
        chunk = connection.recv(RECEIVE_BYTES)
        if not chunk:
            return reply
        reply += chunk


def send_credentials(
    data_dir: str, environment: dict[str, str], agent: str = "", session: str = "", cwd: str = ""
) -> None:
    """Give the server a session's environment, which also wakes it. It has credentials, so it never goes in a file.

    If the server is down, it is started, and a child process waits for it so that the caller need not.
    """
    fields = fastjson.dump_strings({"agent": agent, "session": session, "cwd": cwd})
    body = fields.removesuffix(b"}") + b',"surroundings":' + fastjson.dump_strings(environment) + b"}"

    def deliver() -> bool:
        try:
            send_request(data_dir, "POST", "/lend", body, CREDENTIALS_SECONDS).close()
        except OSError:
            return False
        return True

    def deliver_when_up() -> None:
        began = time.monotonic()
        seen_at = began  # when a server last held the folder: one that is starting, or the one before it
        while not deliver():
            now = time.monotonic()
            if is_data_folder_locked(data_dir):
                seen_at = now
            if now - seen_at >= RESTART_SECONDS or now - began >= START_SECONDS:
                return
            time.sleep(POLL_SECONDS)

    if not deliver():
        start_in_background(data_dir)
        processes.run_detached(deliver_when_up, data_dir)


def is_data_folder_locked(data_dir: str) -> bool:
    """Return whether a server, running or starting, holds this data folder."""
    return processes.is_file_locked(os.path.join(data_dir, "server.lock"))


def is_running_or_starting(data_dir: str) -> bool:
    if is_data_folder_locked(data_dir):
        return True
    return _was_just_touched(os.path.join(data_dir, STARTING_FILE), RESTART_SECONDS)


def is_answering(data_dir: str) -> bool:
    try:
        status, _ = call_api(data_dir, "POST", "/wake", timeout=WAKE_SECONDS)
    except OSError:
        return False
    return status == HTTP_ACCEPTED


def start_in_background(data_dir: str, by_hand: bool = False) -> None:
    """Start the server without waiting for it, unless one runs or someone has just tried."""
    _touch(os.path.join(data_dir, WANTED_FILE))  # first: a server that leaves looks for it after letting go of its lock
    if is_running_or_starting(data_dir):
        return
    _touch(os.path.join(data_dir, STARTING_FILE))
    # Through a child that exits at once, since an agent may end all that its MCP servers have started.
    processes.run_detached(lambda: spawn_server(data_dir, by_hand), data_dir)


def start_and_wait(data_dir: str, by_hand: bool = False) -> None:
    """Start the server if need be, and return once it answers. Raises OSError if it cannot start."""
    kill_if_hung(data_dir)
    if is_answering(data_dir):
        return
    # Through a child, so that the server does not remain a descendant of an agent's bridge.
    starter = processes.run_detached(lambda: _spawn_until_answering(data_dir, by_hand), data_dir)
    if processes.wait_for_child(starter):
        raise OSError("Pilot's server could not start. `pilot-memory doctor` says why.")


def _spawn_until_answering(data_dir: str, by_hand: bool) -> None:
    child = None
    deadline = time.monotonic() + START_SECONDS
    while not is_answering(data_dir):
        if child is not None:
            status = processes.child_exit_status(child)
            if status and not is_data_folder_locked(data_dir):  # it failed, and no other has started meanwhile
                raise ChildProcessError
            if status is not None:
                child = None
        elif not is_data_folder_locked(data_dir):
            child = spawn_server(data_dir, by_hand)
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(POLL_SECONDS)


def spawn_server(data_dir: str, by_hand: bool = True) -> int:
    """Start a server and return its process id.

    Unless the user started it by hand, its environment is some session's, and the server is told not to use that.
    """
    from memories.system import directories  # not at the top: most hooks find the server running

    environment = dict(os.environ)
    environment[directories.DATA_DIR_VARIABLE] = data_dir
    if not by_hand:
        environment[UNATTENDED] = "1"
    command = pilot_command("serve", "--background")
    return processes.run_detached(lambda: os.execve(sys.executable, command, environment), data_dir)


def pilot_command(*arguments: str) -> list[str]:
    """Return the command line that runs this installation of Pilot, whatever the PATH and the working folder."""
    apps_folder = os.path.abspath(os.path.join(__file__, "../../.."))
    entry = os.path.join(apps_folder, "pilot_site", "__main__.py")
    return [sys.executable, "-I", entry, *arguments]


def replace_soon_if_hung(data_dir: str) -> None:
    """Have a child process replace the server if it hangs, unless one has just checked. A hook cannot wait for that."""
    path = os.path.join(data_dir, CHECKING_FILE)
    if _was_just_touched(path, CHECK_SECONDS):
        return
    _touch(path)

    def replace_if_hung() -> None:
        if kill_if_hung(data_dir):
            start_and_wait(data_dir)

    processes.run_detached(replace_if_hung, data_dir)


def kill_if_hung(data_dir: str) -> bool:
    """Kill a server that is alive but answers nothing, and return whether there was one. Its work is safe in rows."""
    try:
        address = read_address(data_dir)
        try:
            call_api(data_dir, "GET", "/ping", timeout=HUNG_SECONDS)
        except TimeoutError:
            pid = address.get("pid")
            own_namespace = processes.pid_namespace()
            is_same_namespace = address.get("pid_namespace", own_namespace) == own_namespace
            if is_same_namespace and isinstance(pid, int) and pid > 0 and read_address(data_dir) == address:
                processes.kill_process(pid)
                return True
    except OSError:
        pass  # none runs, or it has gone meanwhile
    return False


def _was_just_touched(path: str, seconds: float) -> bool:
    try:
        return abs(time.time() - os.path.getmtime(path)) < seconds
    except OSError:
        return False


def _touch(path: str) -> None:
    file = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
    os.close(file)
    os.utime(path)
