"""The class of the task queue, which the settings name."""

import threading
from typing import Any

from huey import SqliteHuey


class WakingHuey(SqliteHuey):  # type: ignore[misc]
    """Wakes a worker for each task, so that none has to poll. Only the server's own process queues tasks."""

    wake_ups = threading.Semaphore(0)

    def enqueue(self, task: Any) -> None:
        super().enqueue(task)
        self.wake_ups.release()  # Huey's own signal comes before the task is stored
