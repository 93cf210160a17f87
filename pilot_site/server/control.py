"""Starting, replacing and stopping the server, from another process."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from django.conf import settings

from capture.client import server
from capture.providers.installations import version_numbers
from memories.archives import incoming
from memories.lib.errors import Refused
from memories.projects import listing
from memories.projects.resolver import checkout_for
from memories.system import process_control, processes
from pilot_site import __version__, middleware
from pilot_site.server import idle
from pilot_site.storage import installation

STOP_SECONDS = 15
POLL_SECONDS = 0.02
DOES_NOT_STOP = "Pilot's server does not stop."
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


def start_server(stays: bool = False) -> str:
    """Make sure that a server of this version or a newer one is running, and return its sign-in link.

    It leaves when it is idle, unless it `stays` or the one that was running did.
    """
    data = str(settings.DATA_DIR)
    stays = stays or idle.stay_file().exists()
    address = server_address()
    if address and is_server_outdated(address):
        stop_server()
    server.start_and_wait(data, by_hand=True)
    if stays:
        idle.stay_file().touch(0o600)
    server.send_credentials(data, dict(os.environ))
    started = server.read_address(data)
    return console_link(str(started["url"]), str(started["token"]))


def stop_server() -> bool:
    """Stop the server and wait until it has gone. Return whether one was running."""
    idle.stay_file().unlink(missing_ok=True)  # a server that has to be killed leaves it behind
    deadline = time.monotonic() + server.START_SECONDS
    # A server that is still starting holds the lock, but has not published its process id yet.
    while server.is_data_folder_locked(str(settings.DATA_DIR)):
        address = server_address()
        if address and _is_in_other_container(address):
            raise Refused(OTHER_CONTAINER_MESSAGE)
        if address and processes.process_exists(address["pid"]):
            # Killing one that is slow to stop loses nothing, since its work is in rows.
            if not process_control.stop_process(address["pid"], STOP_SECONDS):
                raise Refused(DOES_NOT_STOP)
            return True
        if time.monotonic() > deadline:
            raise Refused(DOES_NOT_STOP)
        time.sleep(POLL_SECONDS)
    return False


def replace_stale_server() -> None:
    """Replace a running server that is outdated or hung.

    An outdated one cannot write to a history that has been migrated since, and a hung one may hold its locks.
    """
    address = server_address()
    if address and (server.kill_if_hung(str(settings.DATA_DIR)) or is_server_outdated(address)):
        with suppress(OSError, ValueError):
            start_server()


def server_address() -> ServerAddress | None:
    """Return what server.json says, or None if it is missing or damaged."""
    try:
        address = server.read_address(str(settings.DATA_DIR))
    except (OSError, ValueError):
        return None
    if not ServerAddress.__required_keys__ <= address.keys():
        return None
    return cast(ServerAddress, address)


def is_server_outdated(address: ServerAddress) -> bool:
    """Return whether the server is an older release, or runs this installation as it was before a pull."""
    if version_numbers(address["version"]) < version_numbers(__version__):
        return True
    is_this_installation = address.get("source") == str(installation.ROOT) and not _is_in_other_container(address)
    return is_this_installation and address.get("fingerprint") != installation.LOADED_FINGERPRINT


def _is_in_other_container(address: ServerAddress) -> bool:
    """Return whether the server's process id and paths mean something else here. A server of 0.1.0 does not say."""
    return "pid_namespace" in address and address["pid_namespace"] != processes.pid_namespace()


def console_link(url: str, token: str) -> str:
    """Return the sign-in link, which leads to the current folder's project if Pilot knows one.

    A repository with shared memories is registered here, so that the Console shows them with no other command first.
    """
    link = middleware.sign_in_link(url, token)
    with suppress(OSError, Refused):
        incoming.register_shared_repositories(Path.cwd())
        project_id = checkout_for(os.getcwd(), create=False).project.pk
        if listing.listed_projects().filter(pk=project_id).exists():
            return f"{link}&project={project_id}"
    return link
