"""What a process remembers between calls. Every cache is made here, so that each has a bound and all can be emptied.

A function's results go in `memoize`. A value that is stored and looked up by a key goes in Django's cache.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import ParamSpec, TypeVar, cast

from django.core.cache import caches

P = ParamSpec("P")
T = TypeVar("T")

_clearers: list[Callable[[], None]] = []


def memoize(size: int) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Keep a function's latest `size` results."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        cached = lru_cache(maxsize=size)(function)
        _clearers.append(cached.cache_clear)
        return cast(Callable[P, T], cached)

    return decorate


def on_clear(reset: Callable[[], None]) -> Callable[[], None]:
    """Register `reset` to be called by `clear_all`. Use it for state that fits no cache, such as a loaded model."""
    _clearers.append(reset)
    return reset


def clear_all() -> None:
    """Empty every cache, so that this process is like a new one. Tests call it."""
    for clear_one in _clearers:
        clear_one()
    for cache in caches.all():
        cache.clear()
