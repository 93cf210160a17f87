"""Starting, replacing and stopping the server, from another process."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict, cast

import psutil
from django.conf import settings

from capture.client import server as client_server
from capture.providers.installations import version_numbers
from memories.archives import incoming
from memories.lib.errors import Refused
from pilot_site import __version__, middleware
from pilot_site.storage import installation

STOP_SECONDS = 15
POLL_SECONDS = 0.02
OTHER_CONTAINER_MESSAGE = (
    "Pilot's server runs on the other side of a container that shares this data folder. Stop it there."
)


class ServerAddress(TypedDict):
    """What the server publishes in server.json."""

    url: str
    token: str
    pid: int
    pid_namespace: NotRequired[str]
    version: str
    source: NotRequired[str]  # the folder that it runs from
    fingerprint: NotRequired[str]


def server_address() -> ServerAddress | None:
    try:
        found = client_server.read_address(str(settings.DATA_DIR))
    except (OSError, ValueError):
        return None
    if not ServerAddress.__required_keys__ <= found.keys():
        return None
    return cast(ServerAddress, found)


def _is_in_other_container(server: ServerAddress) -> bool:
    """Whether its process id and its paths mean something else here. A server of 0.1.0 does not say."""
    return "pid_namespace" in server and server["pid_namespace"] != client_server.pid_namespace()


def is_server_outdated(server: ServerAddress) -> bool:
    """Whether it is an older release, or runs from this installation as that was before a pull."""
    if version_numbers(server["version"]) < version_numbers(__version__):
        return True
    is_this_installation = server.get("source") == str(installation.ROOT) and not _is_in_other_container(server)
    return is_this_installation and server.get("fingerprint") != installation.LOADED_FINGERPRINT


def replace_stale_server() -> None:
    """An outdated server cannot write to a history that has been migrated since. A hung one may hold its locks."""
    server = server_address()
    if server and (client_server.kill_if_hung(str(settings.DATA_DIR)) or is_server_outdated(server)):
        with suppress(OSError, ValueError):
            start_server()


def start_server() -> str:
    """Have a server of this version or a newer one running, and return its sign-in link."""
    data = str(settings.DATA_DIR)
    server = server_address()
    if server and is_server_outdated(server):
        stop_server()
    client_server.start_and_wait(data, by_hand=True)
    client_server.send_credentials(data, dict(os.environ))
    started = client_server.read_address(data)
    return console_link(str(started["url"]), str(started["token"]))


def console_link(url: str, token: str) -> str:
    """Opened in a repository, the Console shows what its team has shared, with no other command first."""
    link = middleware.sign_in_link(url, token)
    try:
        checkout = incoming.register_shared_repositories(Path.cwd())
    except OSError:
        return link
    if checkout:
        return f"{link}&project={checkout.project_id}"
    return link


def stop_server() -> bool:
    """Returns, once the server has gone, whether one ran."""
    began = time.monotonic()
    process = _server_process(deadline=began + client_server.START_SECONDS)
    if not process:
        return False
    with suppress(psutil.NoSuchProcess):
        process.terminate()
        if not _has_ended(process, deadline=time.monotonic() + STOP_SECONDS):
            process.kill()  # safe: its work is in rows
    if not _has_ended(process, deadline=time.monotonic() + STOP_SECONDS):
        raise Refused("Pilot's server does not stop.")
    return True


def _server_process(deadline: float) -> psutil.Process | None:
    """A server that is still starting holds the lock, and has not published its process id yet."""
    while client_server.is_data_folder_locked(str(settings.DATA_DIR)):
        server = server_address()
        if server:
            if _is_in_other_container(server):
                raise Refused(OTHER_CONTAINER_MESSAGE)
            with suppress(psutil.NoSuchProcess):
                return psutil.Process(server["pid"])
        if time.monotonic() > deadline:
            raise Refused("Pilot's server does not stop.")
        time.sleep(POLL_SECONDS)
    return None


def _has_ended(process: psutil.Process, deadline: float) -> bool:
    """Not `process.wait`, which never returns for a zombie that another process has yet to collect."""
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            if time.monotonic() > deadline:
                return False
            time.sleep(POLL_SECONDS)
    return True
