"""Finding, starting and calling the server."""

import _socket  # `socket` and `http.client` would cost a hook more than all the rest of it
import os
import sys
import time

from pilot_site.client import fastjson, home

STARTING = "server.starting"
START_SECONDS = 60
RESTART_SECONDS = 10  # the least time between two unattended starts, in case the server cannot run
UNATTENDED = "PILOT_MEMORY_UNATTENDED"  # as in `capture.providers.keyring`


def command(*arguments: str) -> list[str]:
    entry = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "__main__.py")
    return [sys.executable, "-I", entry, *arguments]


def is_locked(data: str) -> bool:
    """Whether a server, running or starting, holds this data folder."""
    import fcntl

    try:
        with open(os.path.join(data, "server.lock"), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def address(data: str) -> dict[str, object]:
    """The contents of server.json. Raises OSError when no server stands behind it."""
    # After a crash the file remains, and its port may be another program's by now.
    if not is_locked(data):
        raise ConnectionRefusedError("Pilot's server is not running")
    with open(os.path.join(data, "server.json"), "rb") as file:
        return fastjson.load_object(file.read())


def send(data: str, method: str, path: str, body: bytes, timeout: float) -> _socket.socket:
    found = address(data)
    host, port = str(found["url"]).removeprefix("http://").split(":")
    head = (
        f"{method} /api/v1{path} HTTP/1.0\r\nHost: {host}:{port}\r\nAuthorization: Bearer {found['token']}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    connection = _socket.socket()
    connection.settimeout(timeout)
    connection.connect((host.encode(), int(port)))  # a str host would import the idna codec
    connection.sendall(head.encode() + body)
    return connection


def call(data: str, method: str, path: str, body: bytes = b"", timeout: float = 60) -> tuple[int, bytes]:
    deadline = time.monotonic() + timeout
    connection = send(data, method, path, body, timeout)
    reply = b""
    try:
        while True:
            connection.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (chunk := connection.recv(1 << 16)):
                break
            reply += chunk
    finally:
        connection.close()
    head, complete, content = reply.partition(b"\r\n\r\n")
    if not complete:
        raise ConnectionResetError("Pilot's server closed the connection")
    return int(head.split()[1]), content


def is_up(data: str) -> bool:
    try:
        return call(data, "POST", "/wake", timeout=5)[0] == 202
    except OSError:
        return False


def spawn(data: str, by_hand: bool = True) -> int:
    """Start a server. Unless the user did that by hand, its environment is some session's and decides nothing."""
    if pid := os.fork():
        return pid
    try:
        detach(data)
        environment = {**os.environ, home.VARIABLE: data} | ({} if by_hand else {UNATTENDED: "1"})
        os.execve(sys.executable, command("serve", "--background"), environment)
    finally:
        os._exit(1)


def detach(data: str) -> None:
    """Let this child outlive its parent, and hold none of its pipes."""
    os.setsid()
    os.chdir(data)
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)
    os.closerange(3, 1024)


def is_expected(data: str) -> bool:
    """Whether a server runs, or someone has just started one."""
    if is_locked(data):
        return True
    try:
        return abs(time.time() - os.stat(os.path.join(data, STARTING)).st_mtime) < RESTART_SECONDS
    except OSError:
        return False


def start_soon(data: str, by_hand: bool = False) -> None:
    """Start the server without waiting, unless someone has just tried."""
    if is_expected(data):
        return
    stamp = os.path.join(data, STARTING)
    os.close(os.open(stamp, os.O_CREAT | os.O_WRONLY, 0o600))
    os.utime(stamp)
    spawn(data, by_hand)


def start(data: str, by_hand: bool = False) -> None:
    """Return once the server answers."""
    child = 0
    deadline = time.monotonic() + START_SECONDS
    while not is_up(data):
        if not child and not is_locked(data):
            child = spawn(data, by_hand)
        elif child and (ended := os.waitpid(child, os.WNOHANG))[0]:
            child = 0
            if ended[1] and not is_locked(data):
                raise OSError("Pilot's server could not start. `pilot-memory doctor` says why.")
        if time.monotonic() > deadline:
            raise TimeoutError(f"Pilot's server did not answer within {START_SECONDS} seconds.")
        time.sleep(0.05)
