"""Handing freed memory back to the system, which glibc does only when it is asked."""

import ctypes

import psutil

M_ARENA_MAX = -8  # from malloc.h
MAX_GROWTH_BYTES = 4 << 20  # with none, each search would pay to get the same pages again


class Heap:
    """This process's heap. Without glibc, its methods do nothing."""

    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None)
        self.is_glibc = hasattr(self.libc, "malloc_trim")
        self.process = psutil.Process()
        self.trimmed_bytes = 0  # the resident size after the last trim

    def share_among_threads(self) -> None:
        """Otherwise each new thread gets a heap of its own, and cannot use what another has freed."""
        if self.is_glibc:
            self.libc.mallopt(M_ARENA_MAX, 1)

    def trim(self) -> None:
        if self.is_glibc:
            self.libc.malloc_trim(0)
            self.trimmed_bytes = self.process.memory_info().rss

    def trim_if_grown(self) -> None:
        if self.is_glibc and self.process.memory_info().rss > self.trimmed_bytes + MAX_GROWTH_BYTES:
            self.trim()
