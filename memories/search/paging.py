"""Pages of results. Each is a stretch of one fixed order, so that together they hold every match once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Generic, TypeVar

T = TypeVar("T")

PENDING_SHARE = 4  # a full page gives about one row in this many to the history
FIRST_HISTORY_PLACE = 1  # the second row, so that even a page of two has room


@dataclass(frozen=True)
class PageSlice(Generic[T]):
    items: list[T]
    has_more: bool


def is_for_history(place: int) -> bool:
    if place <= FIRST_HISTORY_PLACE:
        return place == FIRST_HISTORY_PLACE
    return place % PENDING_SHARE == 0


def is_for_pending(place: int) -> bool:
    return (place + 1) % PENDING_SHARE == 0


def interleave(main: Iterator[T], other: Iterator[T], is_for_other: Callable[[int], bool]) -> Iterator[T]:
    """Some places are kept for `other`, since search by meaning finds memories for almost any query.

    When either runs out, the other fills its places.
    """
    for place in count():
        if is_for_other(place):
            item = _next_of(other, fallback=main)
        else:
            item = _next_of(main, fallback=other)
        if item is None:
            return
        yield item


def _next_of(preferred: Iterator[T], fallback: Iterator[T]) -> T | None:
    item = next(preferred, None)
    if item is None:
        return next(fallback, None)
    return item


def slice_page(leading: Iterator[T], rest: Callable[[], Iterator[T]], limit: int, offset: int) -> PageSlice[T]:
    """A first page takes only from `leading`, so it can be short and still have more after it.

    The next one is then asked for with an offset of either `limit` or the number of rows so far. Both work.
    """
    end = offset + limit
    items = list(islice(leading, end + 1))
    if offset % limit == 0:  # the caller counts whole pages, and so counts rows that a short first page lacked
        shortfall = max(limit - len(items), 0)
        offset = max(offset - shortfall, 0)
        end -= shortfall
    missing = end + 1 - len(items)  # one beyond the page shows whether there are more
    if missing > 0:
        items += islice(rest(), missing)
    return PageSlice(items[offset:end], has_more=len(items) > end)
