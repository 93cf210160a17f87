"""The tool calls that the bridge has yet to answer. Each has a thread, so that the bridge can go on reading."""

import threading
from collections.abc import Callable

MAX_CALLS = 32  # beyond that, the bridge reads nothing more until one has ended


class ToolCall:
    def __init__(self, request_id: object, writes: bool) -> None:
        self.request_id = request_id
        self.writes = writes
        self.is_cancelled = False
        self.settled = threading.Event()  # it has been answered or cancelled


class PendingCalls:
    """Only the thread that reads the client's messages may call these methods."""

    def __init__(self) -> None:
        self._calls: list[ToolCall] = []
        self._threads_left = threading.Semaphore(MAX_CALLS)

    def start(self, call: ToolCall, work: Callable[[], None]) -> None:
        """Reads run side by side. A write keeps its place in the order, so a search finds what was saved before it."""
        self._threads_left.acquire()
        self._calls = [earlier for earlier in self._calls if not earlier.settled.is_set()]
        ahead = [earlier for earlier in self._calls if earlier.writes or call.writes]
        self._calls.append(call)
        threading.Thread(target=self._run, args=(call, work, ahead), daemon=True).start()

    def _run(self, call: ToolCall, work: Callable[[], None], ahead: list[ToolCall]) -> None:
        try:
            for earlier in ahead:
                earlier.settled.wait()
            if not call.is_cancelled:
                work()
        finally:
            call.settled.set()
            self._threads_left.release()

    def cancel(self, request_id: object) -> None:
        for call in self._calls:
            if call.request_id == request_id:
                call.is_cancelled = True
                call.settled.set()

    def finish(self) -> None:
        """Wait for the calls that the client still wants."""
        for call in self._calls:
            call.settled.wait()
