"""Locks and wake-ups for background work. The work itself lives in rows, so a lost wake-up only costs time."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from django.conf import settings
from django.db import transaction
from django.db.models import Model, QuerySet
from filelock import FileLock, Timeout

from memories.lib import caches

T = TypeVar("T")
M = TypeVar("M", bound=Model)
Progress = Callable[[int, int], None]  # done, total
WAIT_FOREVER = -1  # as a timeout: for as long as it takes
POLL_SECONDS = 0.01  # for a lock
BATCH_SIZE = 500
MAX_TASK_DELAY_SECONDS = 0.2  # at most, so that a stream of searches cannot hold the work up

logger = logging.getLogger(__name__)
serving = threading.Event()  # this process is the server, and has a queue; no other module asks
stopping = threading.Event()
_queued: set[tuple[Any, ...]] = set()  # the class and arguments of each task that is waiting


class _WaitingAgents:
    """Counts the answers that agents are waiting for."""

    def __init__(self) -> None:
        self.awaited = 0
        self.changed = threading.Condition()

    def add(self, count: int) -> None:
        with self.changed:
            self.awaited += count
            self.changed.notify_all()

    def wait(self, seconds: float) -> None:
        with self.changed:
            self.changed.wait_for(lambda: not self.awaited, seconds)


_waiting_agents = _WaitingAgents()


def ignore_progress(done: int, total: int) -> None:
    """Progress that nobody watches."""


@contextmanager
def hold_lock(name: str, timeout: float = WAIT_FOREVER) -> Iterator[bool]:
    """One holder among all threads and processes. Yields whether it was had in time; a killed holder frees it."""
    held = FileLock(settings.DATA_DIR / "locks" / name, timeout=timeout, poll_interval=POLL_SECONDS)
    try:
        held.acquire()
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        held.release()


def queue_task(task: Any, *args: int, delay: float = 0) -> None:
    """Queue a Huey task after this transaction, unless it is waiting already. Only the server has a queue."""

    def enqueue() -> None:
        key = (task.task_class, *args)
        try:
            if delay:
                task.schedule(args, delay=delay)
            elif key not in _queued:
                _queued.add(key)
                task(*args)
        except sqlite3.Error:
            _queued.discard(key)
            logger.exception("Could not queue a task")

    if serving.is_set():
        transaction.on_commit(enqueue)


def queue_or_run(task: Any, *args: int) -> bool:
    """Work too long for a request. The server queues it, and a command does it at once. Returns whether it is done."""
    if serving.is_set():
        queue_task(task, *args)
        return False
    task.call_local(*args)
    return True


@contextmanager
def agent_waiting() -> Iterator[None]:
    """An agent is waiting. Tasks share the interpreter with its request, so none begins meanwhile."""
    _waiting_agents.add(1)
    try:
        yield
    finally:
        _waiting_agents.add(-1)


def before_task(task: Any) -> None:
    _waiting_agents.wait(MAX_TASK_DELAY_SECONDS)
    _queued.discard((type(task), *task.args))


@caches.on_clear
def forget_queued() -> None:
    """A task that the queue has lost would otherwise count as waiting for ever, and never be queued again."""
    _queued.clear()


def in_pages(rows: QuerySet[M], size: int = BATCH_SIZE) -> Iterator[list[M]]:
    """A large table in short reads. One long read would keep writers waiting."""
    ordered = rows.order_by("pk")
    page = list(ordered[:size])
    while page:
        last = page[-1].pk
        yield page
        rest = ordered.filter(pk__gt=last)
        page = list(rest[:size])


def batched(items: Iterable[T], size: int = BATCH_SIZE) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
