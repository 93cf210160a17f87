"""Huey's workers, as threads of the server. Each sleeps until a task is queued."""

from huey.consumer import Consumer, Worker
from huey.contrib.djhuey import HUEY

WORKERS = 4  # synthesis, vectors and a large import can each keep one busy
MAX_SLEEP_SECONDS = 30  # in case the queue could not be read


class WaitingWorker(Worker):  # type: ignore[misc]
    def sleep(self) -> None:
        HUEY.wake_ups.acquire(timeout=MAX_SLEEP_SECONDS)


class EmbeddedConsumer(Consumer):  # type: ignore[misc]
    worker_class = WaitingWorker

    def __init__(self) -> None:
        super().__init__(HUEY, workers=WORKERS, worker_type="thread")

    def stop(self, graceful: bool = False) -> None:
        self.stop_flag.set()
        HUEY.wake_ups.release(WORKERS)
        super().stop(graceful)

    def _set_signal_handlers(self) -> None:
        """Install none, since the server handles signals itself."""
