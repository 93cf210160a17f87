"""The one process: waitress on the main thread, and Huey's workers beside it."""

import ctypes
import fcntl
import gc
import json
import logging
import os
import re
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import psutil
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.utils.module_loading import autodiscover_modules
from huey.consumer import Consumer
from huey.contrib.djhuey import HUEY
from waitress.server import create_server

from capture import context, reading
from memories import files, work
from memories.errors import Conflict, Refused
from memories.sharing import incoming
from pilot_site import __version__, access, storage, tasks
from pilot_site.agents import launchers
from pilot_site.client import lending
from pilot_site.client import server as client

PORT = 41780
WEB_THREADS = 4
WORKERS = 4  # synthesis, vectors and a large import can each keep one busy
STOP_SECONDS = 15
YOUNG_OBJECTS = 20_000  # before a collection; at the usual 700, a search has several and an import thousands
M_ARENA_MAX = -8  # from malloc.h

logger = logging.getLogger(__name__)


class EmbeddedConsumer(Consumer):  # type: ignore[misc]
    def _set_signal_handlers(self) -> None:
        """Signals are the server's business."""


def serve(port: int | None, announce: Callable[[str], None]) -> None:
    data: Path = settings.DATA_DIR
    storage.make_folders()
    with _only_server():
        (data / "server.json").unlink(missing_ok=True)
        storage.prepare()
        files.write_atomically(settings.SECRET_FILE, settings.SECRET_KEY.encode(), 0o600)
        launchers.refresh()
        _keep_small()
        listener = _listen(port)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        web = create_server(
            get_wsgi_application(),
            sockets=[listener],
            threads=WEB_THREADS,
            ident="Pilot",
            asyncore_loop_timeout=30,
            asyncore_use_poll=True,
            max_request_body_size=256 << 20,
            max_request_header_size=1 << 20,
        )
        import_module(settings.ROOT_URLCONF)  # now, and not while a hook waits
        gc.freeze()  # or each full collection walks all of Django, in the middle of some search
        gc.set_threshold(YOUNG_OBJECTS)
        consumer = _start_workers()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, signal.default_int_handler)
        try:
            address = {"url": url, "token": access.TOKEN, "pid": os.getpid(), "version": __version__}
            files.write_atomically(data / "server.json", json.dumps(address).encode(), 0o600)
            (data / "server.starting").unlink(missing_ok=True)
            logger.info("Pilot %s serves %s", __version__, url)
            announce(access.link(url, access.TOKEN) + _project_here())
            web.run()
        finally:
            work.stopping.set()
            listener.close()
            (data / "server.json").unlink(missing_ok=True)
            consumer.stop(graceful=True)
            reading.catch_up()  # so that the saved notes tell how the last session ended
            context.save_openings()
    if tasks.is_outdated():
        client.spawn(str(data))


@contextmanager
def _only_server() -> Iterator[None]:
    """`client.is_locked` tests this lock by taking it for an instant, hence the patience."""
    with open(settings.DATA_DIR / "server.lock", "ab") as file:
        for _ in range(20):
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.01)
        else:
            raise Conflict("Pilot is running already. `pilot-memory open` opens it, and `pilot-memory stop` stops it.")
        yield


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is not None:
            raise Refused(f"Port {port} cannot be used: {error}.") from error
    return socket.create_server(("127.0.0.1", 0))


def _keep_small() -> None:
    """glibc gives each thread a heap of its own, and keeps what loading and running the model has freed."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.mallopt(M_ARENA_MAX, 1)
        HUEY.post_execute(name="trim")(lambda *outcome: libc.malloc_trim(0))


def _start_workers() -> EmbeddedConsumer:
    settings.QUEUE_FILE.unlink(missing_ok=True)
    HUEY.storage.initialize_schema()
    HUEY.pre_execute()(work.started)
    autodiscover_modules("tasks")
    work.serving.set()
    tasks.look_for_work(everywhere=True)
    consumer = EmbeddedConsumer(HUEY, workers=WORKERS, worker_type="thread", max_delay=1, backoff=1.5)
    consumer.start()
    return consumer


def address() -> dict[str, object] | None:
    with suppress(OSError, ValueError):
        return client.address(str(settings.DATA_DIR))
    return None


def start() -> str:
    """Have a server of this version or a newer one running, and return its sign-in link."""
    if (running := address()) and _numbers(running.get("version")) < _numbers(__version__):
        stop()
    client.start(str(settings.DATA_DIR), by_hand=True)
    lending.lend(str(settings.DATA_DIR), dict(os.environ))
    running = client.address(str(settings.DATA_DIR))
    return access.link(str(running["url"]), str(running["token"])) + _project_here()


def _project_here() -> str:
    """A Console that is opened in a repository shows what its team has shared, with no other command first."""
    try:
        checkout = incoming.notice_around(Path.cwd())
    except OSError:
        return ""
    return f"&project={checkout.project_id}" if checkout else ""


def _numbers(version: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(version))]


def stop() -> bool:
    """Returns, once no server runs, whether one did."""
    data, began = str(settings.DATA_DIR), time.monotonic()
    process = None
    while client.is_locked(data):
        waited = time.monotonic() - began
        if waited > client.START_SECONDS:
            raise Refused("Pilot's server does not stop.")
        with suppress(psutil.NoSuchProcess):
            if not process and (running := address()):
                process = psutil.Process(int(str(running["pid"])))
                process.terminate()
            elif process and waited > STOP_SECONDS:
                process.kill()  # safe: its work is in rows
        time.sleep(0.02)
        if process and (running := address()) and running["pid"] != process.pid:
            break  # a hook has started another
    with suppress(psutil.Error):
        while process and process.status() != psutil.STATUS_ZOMBIE and time.monotonic() - began < STOP_SECONDS:
            time.sleep(0.02)
    return process is not None
