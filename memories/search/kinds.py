"""What can be searched. Each app registers its kind when it loads, so that this package imports none of them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from memories.models import Checkout

Row = dict[str, Any]


@dataclass(frozen=True)
class Document:
    """A row as the index sees it. A long one is several documents with the same `ref`."""

    ref: int
    title: str
    text: str
    created_at: datetime
    type: str = ""
    author: str = ""
    agent: str = ""
    files: Sequence[str] = ()
    active: bool = True
    checkout: int = 0  # where it can be found; 0 is everywhere in the project


@dataclass(frozen=True)
class Kind:
    name: str
    scope: str
    documents: Callable[[Collection[int]], Iterable[Document]]
    rows: Callable[[Collection[int], Path | None], dict[int, Row]]
    refresh: Callable[[Checkout], object] | None = None  # brings the rows up to date before a search
    open: Callable[[str, Checkout | None], Row | None] | None = None  # for an id that `show` was given
    secondary: bool = False  # searched by words alone, and listed after the rest


KINDS: dict[str, Kind] = {}


def register(kind: Kind) -> None:
    KINDS[kind.name] = kind
