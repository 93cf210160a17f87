"""Asking Codex which hooks it will run. An approval stays in its configuration after a change has revoked it."""

import json
import os
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from django.conf import settings

from capture.connections import launchers
from capture.transcripts.reader import as_dict, as_dicts, as_text

APP_SERVER_SECONDS = 15
MAX_LINE_BYTES = 8 << 20


def untrusted_events(program: str, environment: dict[str, str], folder: Path) -> set[str] | None:
    """The events, in lower case, at which Codex will not run Pilot's hook. None if Codex does not say."""
    try:
        answer = _list_hooks(program, environment, folder)
    except (OSError, ValueError):
        return None
    ours = []
    for listing in as_dicts(answer.get("data")):
        for hook in as_dicts(listing.get("hooks")):
            if launchers.launcher_path("hook").name in as_text(hook.get("command")):
                ours.append(hook)
    if not ours:
        return None
    events = set()
    for hook in ours:
        if hook.get("trustStatus") not in ("trusted", "managed") or hook.get("enabled") is False:
            events.add(as_text(hook.get("eventName")).lower())
    return events


def _list_hooks(program: str, environment: dict[str, str], folder: Path) -> dict[str, Any]:
    with subprocess.Popen(
        [program, "app-server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
        process_group=0,
    ) as server:
        assert server.stdin and server.stdout
        deadline = threading.Timer(APP_SERVER_SECONDS, _kill_group, [server.pid])
        deadline.start()
        try:
            client = {"name": "pilot-memory", "version": settings.VERSION}
            _send(server.stdin, {"id": 1, "method": "initialize", "params": {"clientInfo": client}})
            _read_result(server.stdout, 1)
            _send(server.stdin, {"method": "initialized"})
            _send(server.stdin, {"id": 2, "method": "hooks/list", "params": {"cwds": [str(folder)]}})
            return _read_result(server.stdout, 2)
        finally:
            deadline.cancel()
            _kill_group(server.pid)


def _send(pipe: IO[bytes], message: dict[str, Any]) -> None:
    pipe.write(json.dumps(message).encode() + b"\n")
    pipe.flush()


def _read_result(pipe: IO[bytes], request_id: int) -> dict[str, Any]:
    """Raises ValueError if the server ends without one."""
    while True:
        message = as_dict(json.loads(pipe.readline(MAX_LINE_BYTES)))
        if message.get("id") == request_id:
            return as_dict(message.get("result"))


def _kill_group(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
