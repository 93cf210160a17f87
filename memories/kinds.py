"""What can be searched. Each app registers its kind when it loads, so that search imports none of them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from memories.models import Checkout
from memories.schemas import AnyRow, Opened

JsonDict = dict[str, Any]  # for answers that are not results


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
    branch: str = ""
    session: int = 0
    weight: float = 1  # how much a match in it counts
    by_meaning: bool = True
    clone: str = ""  # the Git directory where it was made


@dataclass(frozen=True)
class OpenOptions:
    """How much to open of something."""

    context: int = 0  # neighbours on each side
    offset: int = 0


@dataclass(frozen=True)
class Kind:
    name: str
    scope: str
    documents: Callable[[Collection[int]], Iterable[Document]]
    rows: Callable[[Collection[int], Path | None], Mapping[int, AnyRow]]
    refresh: Callable[[Checkout], object] | None = None  # brings the rows up to date before a search
    open: Callable[[str, Checkout | None, OpenOptions], Opened | None] | None = None  # for an id that `show` was given
    secondary: bool = False  # history: indexed apart, and listed after the rest
    cited: Callable[[int, Collection[int]], dict[int, str]] | None = None  # evidence's ids, by sources' digests


KINDS: dict[str, Kind] = {}


def register_kind(kind: Kind) -> None:
    KINDS[kind.name] = kind


def kind_names(secondary: bool) -> list[str]:
    return [kind.name for kind in KINDS.values() if kind.secondary == secondary]
