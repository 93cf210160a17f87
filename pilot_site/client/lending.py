"""Handing an environment to the server. It has credentials in it, so it goes over the socket or nowhere."""

import os
import time

from pilot_site.client import fastjson, server

WAIT_SECONDS = 0.15
POLL_SECONDS = 0.05


def lend(data: str, surroundings: dict[str, str], agent: str = "", session: str = "", cwd: str = "") -> None:
    """Also wakes the server. If that is not up yet, a process of our own waits for it, and this one does not."""
    fields = fastjson.dump_strings({"agent": agent, "session": session, "cwd": cwd})
    body = fields[:-1] + b',"surroundings":' + fastjson.dump_strings(surroundings) + b"}"
    if _deliver(data, body):
        return
    server.start_soon(data)
    if os.fork():
        return
    try:
        server.detach(data)
        began = time.monotonic()
        while not _deliver(data, body) and time.monotonic() - began < _patience(data):
            time.sleep(POLL_SECONDS)
    finally:
        os._exit(0)


def _deliver(data: str, body: bytes) -> bool:
    try:
        server.send(data, "POST", "/lend", body, WAIT_SECONDS).close()
    except OSError:
        return False
    return True


def _patience(data: str) -> float:
    return server.START_SECONDS if server.is_locked(data) else server.RESTART_SECONDS
