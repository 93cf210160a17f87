"""Handing an environment to the server. It has credentials in it, so it goes over the socket or nowhere."""

import os
import time

from pilot_site.client import fastjson, server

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
    server.start_in_background(data)
    is_parent = os.fork() != 0
    if is_parent:
        return
    try:
        server.detach_child(data)
        _deliver_when_up(data, body)
    finally:
        os._exit(0)


def _deliver(data: str, body: bytes) -> bool:
    try:
        server.send_request(data, "POST", "/lend", body, CREDENTIALS_SECONDS).close()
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
    if server.is_data_folder_locked(data):
        return server.START_SECONDS
    return server.RESTART_SECONDS
