"""Pages of results. Each is a stretch of one fixed order, so that together they hold every match once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Generic, TypeVar

T = TypeVar("T")

PENDING_SHARE = 4  # a full page gives about one row in this many to the history


@dataclass(frozen=True)
class Stretch(Generic[T]):
    items: list[T]
    has_more: bool


def is_for_history(place: int) -> bool:
    """The second place, so that even a page of two has room, and then every fourth."""
    return place == 1 or (place > 0 and place % PENDING_SHARE == 0)


def is_for_pending(place: int) -> bool:
    return (place + 1) % PENDING_SHARE == 0


def interleaved(main: Iterator[T], other: Iterator[T], is_for_other: Callable[[int], bool]) -> Iterator[T]:
    """Meaning finds memories for almost any query, so some places are kept. Either side fills what the other leaves."""
    for place in count():
        first, second = (other, main) if is_for_other(place) else (main, other)
        item = next(first, None) or next(second, None)
        if item is None:
            return
        yield item


def stretch(leading: Iterator[T], rest: Callable[[], Iterator[T]], limit: int, offset: int) -> Stretch[T]:
    """A first page takes only from `leading`, so it can be short and still have more after it.

    The next one is then asked for with an offset of either `limit` or the number of rows so far. Both work.
    """
    end = offset + limit
    items = list(islice(leading, end + 1))
    shortfall = max(limit - len(items), 0)
    if offset % limit == 0:
        offset = max(offset - shortfall, 0)
        end -= shortfall
    if len(items) <= end:
        items += islice(rest(), end + 1 - len(items))
    return Stretch(items[offset:end], has_more=len(items) > end)
