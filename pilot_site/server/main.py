"""The server's one process: waitress on the main thread, and Huey's workers beside it."""

import gc
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import OperationalError
from django.utils.module_loading import autodiscover_modules
from huey.contrib.djhuey import HUEY
from waitress.server import create_server

from capture.client import server
from capture.connections import launchers
from capture.hints import saved_hints
from capture.ingest import transcript_cursors
from memories.lib import jobs
from memories.lib.errors import Refused
from memories.models import Counter
from memories.system import processes
from pilot_site import __version__, middleware, tasks
from pilot_site.server import control, footprint, idle
from pilot_site.server.control import ServerAddress
from pilot_site.server.watchdog import ServerLock, Watchdog
from pilot_site.server.workers import EmbeddedConsumer
from pilot_site.storage import data_folder, installation, repair, task_queue
from pilot_site.sync import exchange

HOST = "127.0.0.1"
PORT = 41780
ANY_PORT = 0
LAST_PORT = "last_port"  # a counter
WEB_THREADS = 4
IDLE_POLL_SECONDS = 30
FIRST_EXCHANGE_SECONDS = 2
MAX_BODY_BYTES = 256 << 20
MAX_HEADER_BYTES = 1 << 20
YOUNG_OBJECTS = 20_000  # per garbage collection; at the usual 700, a search has several and an import thousands

logger = logging.getLogger(__name__)
_restart_requested = threading.Event()


def run_server(port: int | None, announce: Callable[[str], None], stays: bool) -> None:
    """Serve until a signal stops it or, unless it `stays`, until it is idle.

    It calls `announce` with the sign-in link once requests can be made. With no port, it takes the usual one or else
    any that is free. It raises Conflict if another server is running.
    """
    data_folder.make_folders()
    lock = ServerLock()
    try:
        if stays:
            idle.stay_file().touch(0o600)
        data_folder.prepare_data_folder()
        repair.repair_essential_files()
        launchers.refresh_launchers()
        exchange.settle_if_copied()
        footprint.limit_memory()
        was_idle = _serve(lock, _listen(port), announce)
    finally:
        if not _restart_requested.is_set():
            idle.stay_file().unlink(missing_ok=True)
        lock.release()
    is_wanted_again = was_idle and (settings.DATA_DIR / server.WANTED_FILE).exists()
    if _restart_requested.is_set() or is_wanted_again:
        server.spawn_server(str(settings.DATA_DIR))


def _serve(lock: ServerLock, listener: socket.socket, announce: Callable[[str], None]) -> bool:
    """Return, once the server has stopped, whether it left because it was idle."""
    _, port = listener.getsockname()
    url = f"http://{HOST}:{port}"
    if port != PORT:
        with suppress(OperationalError):  # the disk may be full
            Counter.objects.update_or_create(name=LAST_PORT, defaults={"value": port})
    address = ServerAddress(
        url=url,
        token=middleware.TOKEN,
        pid=os.getpid(),
        pid_namespace=processes.pid_namespace(),
        version=__version__,
        source=str(installation.ROOT),
        fingerprint=installation.LOADED_FINGERPRINT,
    )
    web = create_server(
        get_wsgi_application(),
        sockets=[listener],
        threads=WEB_THREADS,
        ident="Pilot",
        asyncore_loop_timeout=IDLE_POLL_SECONDS,
        asyncore_use_poll=True,
        max_request_body_size=MAX_BODY_BYTES,
        max_request_header_size=MAX_HEADER_BYTES,
    )
    import_module(settings.API_URLCONF)  # now, and not while a hook waits
    gc.freeze()  # or each full collection walks all of Django, in the middle of some search
    gc.set_threshold(YOUNG_OBJECTS)
    consumer = _start_workers()
    watchdog = Watchdog(lock)
    watchdog.start()
    _stop_on_signals()
    try:
        lock.publish(address)
        (settings.DATA_DIR / server.STARTING_FILE).unlink(missing_ok=True)
        logger.info("Pilot %s serves %s", __version__, url)
        announce(control.console_link(url, middleware.TOKEN))
        web.run()
    finally:
        jobs.stopping.set()
        listener.close()
        watchdog.join()
        lock.unpublish()
        consumer.stop(graceful=True)
        if watchdog.has_history():
            transcript_cursors.read_new_evidence()  # so that the hooks' files tell how the last session ended
            saved_hints.save_hook_files()
            exchange.write_now(exchange.LAST_WORD_SECONDS)
    return watchdog.is_leaving


def _listen(port: int | None) -> socket.socket:
    if port is None:
        # The last port comes before any other, so that a page which is still open can send its form.
        for preferred in (PORT, Counter.read(LAST_PORT)):
            with suppress(OSError):
                return socket.create_server((HOST, preferred))
        return socket.create_server((HOST, ANY_PORT))
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise Refused(f"Port {port} cannot be used: {error}.") from error


def _start_workers() -> EmbeddedConsumer:
    task_queue.recreate_queue()
    HUEY.pre_execute()(jobs.before_task)
    autodiscover_modules("tasks")
    jobs.serving.set()
    _exchange_before_answering()
    tasks.queue_due_work(everywhere=True)
    consumer = EmbeddedConsumer()
    consumer.start()
    return consumer


def _exchange_before_answering() -> None:
    """Have the other machines' sessions in the first opening note. A long exchange goes on in the background."""
    thread = threading.Thread(target=tasks.exchange_with_machines.call_local, daemon=True)
    thread.start()
    thread.join(FIRST_EXCHANGE_SECONDS)


def _stop_on_signals() -> None:
    """Make each signal that should stop the server raise KeyboardInterrupt, as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(tasks.RESTART_SIGNAL, _request_restart)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup has it ignored
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _request_restart(*received: object) -> None:
    _restart_requested.set()
    raise KeyboardInterrupt
