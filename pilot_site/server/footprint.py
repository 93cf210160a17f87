"""Giving back the memory that a task or a request has used, once it has ended and its answer has been sent."""

from django.core.signals import request_finished
from django.db import connection
from huey.contrib.djhuey import HUEY

from memories.index import index_file
from memories.system.heap import Heap

MAX_ROWS_WRITTEN = 500  # through one connection


def limit_memory() -> None:
    """Call this before the server's threads start."""
    heap = Heap()
    heap.share_among_threads()

    def after_task(*outcome: object) -> None:
        close_busy_connections()
        heap.trim()

    def after_request(**signal: object) -> None:
        close_busy_connections()
        heap.trim_if_grown()

    HUEY.post_execute()(after_task)
    request_finished.connect(after_request, weak=False)


def close_busy_connections() -> None:
    """Close those of this thread that have written much. Each keeps its latest statements, with all their values."""
    if connection.connection and connection.connection.total_changes > MAX_ROWS_WRITTEN:
        connection.close()
    if index_file.rows_written() > MAX_ROWS_WRITTEN:
        index_file.close_index()
