"""Locks, the task queue and batching, for background jobs.

What is due is recorded in the database, and a task only goes to look for it. So a lost task costs only time.
"""

import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, zip_longest
from typing import Any, TypeVar

from django.conf import settings
from django.db import transaction
from django.db.models import Model, QuerySet
from filelock import FileLock, Timeout

from memories.lib import caches
from memories.system import processes

T = TypeVar("T")
M = TypeVar("M", bound=Model)
Progress = Callable[[int, int], None]  # done, total
WAIT_FOREVER = -1  # as a lock's timeout
LOCK_POLL_SECONDS = 0.01
BATCH_SIZE = 500
MAX_TASK_DELAY_SECONDS = 0.2  # so that a stream of searches cannot hold tasks up for ever

logger = logging.getLogger(__name__)
serving = threading.Event()  # set if this process is the server, which alone has a queue; only this module reads it
stopping = threading.Event()  # set when the server shuts down, so that long jobs end early
_queued: set[tuple[Any, ...]] = set()  # the class and arguments of each task that is waiting


class _WaitingAgents:
    """Counts the requests that agents are waiting for, and lets a task wait until there are none."""

    def __init__(self) -> None:
        self.count = 0
        self.changed = threading.Condition()

    def add(self, change: int) -> None:
        with self.changed:
            self.count += change
            self.changed.notify_all()

    def wait(self, seconds: float) -> None:
        with self.changed:
            self.changed.wait_for(lambda: not self.count, seconds)


_waiting_agents = _WaitingAgents()


@contextmanager
def hold_lock(name: str, timeout: float = WAIT_FOREVER) -> Iterator[bool]:
    """Take a named lock against all threads and processes, and yield whether it was acquired within `timeout`.

    The lock is released if its process is killed.
    """
    lock = FileLock(settings.DATA_DIR / "locks" / name, timeout=timeout, poll_interval=LOCK_POLL_SECONDS)
    try:
        lock.acquire()
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


def is_any_lock_held() -> bool:
    """Return whether some job is under way, in this process or another."""
    return any(processes.is_file_locked(str(path)) for path in settings.DATA_DIR.glob("locks/*"))


def queue_task(task: Any, *args: int, delay: float = 0) -> None:
    """Queue a Huey task once this transaction commits, unless it is queued already. Outside the server, do nothing."""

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
    """Queue a task in the server, where a request must not wait for it, or else run it. Return whether it ran."""
    if serving.is_set():
        queue_task(task, *args)
        return False
    task.call_local(*args)
    return True


@contextmanager
def agent_waiting() -> Iterator[None]:
    """Keep new tasks from starting while an agent's request is answered, since they share its interpreter."""
    _waiting_agents.add(1)
    try:
        yield
    finally:
        _waiting_agents.add(-1)


def before_task(task: Any) -> None:
    """Let waiting agents go first, then allow the task that is starting to be queued again."""
    _waiting_agents.wait(MAX_TASK_DELAY_SECONDS)
    _queued.discard((type(task), *task.args))


@caches.on_clear
def forget_queued() -> None:
    """Forget which tasks are queued. Otherwise one that a rebuilt queue has lost would never be queued again."""
    _queued.clear()


def in_pages(rows: QuerySet[M], size: int = BATCH_SIZE) -> Iterator[list[M]]:
    """Yield a queryset's rows a page at a time, by primary key. One long read would keep writers waiting."""
    ordered = rows.order_by("pk")
    page = list(ordered[:size])
    while page:
        last_pk = page[-1].pk  # read first, since the caller may delete the row
        yield page
        page = list(ordered.filter(pk__gt=last_pk)[:size])


def batched(items: Iterable[T], size: int = BATCH_SIZE) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def in_turns(rankings: Iterable[Iterable[T]]) -> list[T]:
    """Return the first of each ranking, then the second of each, and so on."""
    return [entry for place in zip_longest(*rankings) for entry in place if entry is not None]


def ignore_progress(done: int, total: int) -> None:
    """Do nothing. This is the default `Progress` callback."""
