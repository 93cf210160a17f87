"""The kinds of thing that can be searched: memories, concepts and evidence.

Each app registers its `Kind` when it loads, so that search imports none of them. A kind turns its rows into documents
for the index, and into results for a reader.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from memories.models import Checkout
from memories.schemas import AnyRow, Opened, Piece

ANY_CHECKOUT = 0  # in a document's `checkout`: it can be found from the whole project


@dataclass(frozen=True)
class Document:
    """A row as the index sees it. A long one is several documents with the same `ref`."""

    ref: int  # the row's id
    title: str
    text: str
    created_at: datetime
    type: str = ""
    author: str = ""
    agent: str = ""
    files: Sequence[str] = ()
    active: bool = True  # for evidence: it waits to be distilled
    checkout: int = ANY_CHECKOUT  # the id of the only checkout from which it can be found
    branch: str = ""
    session: int = 0
    weight: float = 1  # how much a match in it counts
    by_meaning: bool = True  # it gets a vector
    clone: str = ""  # the Git directory where it was made


@dataclass(frozen=True)
class OpenOptions:
    """How much to open of a piece of evidence or a session."""

    context: int = 0  # neighbours on each side
    offset: int = 0  # into a session's evidence


@dataclass(frozen=True)
class Kind:
    name: str
    category: str  # what a search names to get this kind alone; the API and the commands call it `scope`
    documents: Callable[[Collection[int]], Iterable[Document]]  # for these rows' ids
    rows: Callable[[Collection[int], Path | None], Mapping[int, AnyRow]]  # by id, as seen from that root
    refresh: Callable[[Checkout], str] | None = None  # updates the rows before a search, and returns any notice
    open: Callable[[str, Checkout | None, OpenOptions], Opened | None] | None = None  # for an id that `show` was given
    cited: Callable[[int, Collection[int]], dict[int, str]] | None = None  # evidence's ids, by sources' digests
    abridge: Callable[[str, str], str] | None = None  # what is embedded of a document, given its text and its type

    @property
    def is_history(self) -> bool:
        return isinstance(self, HistoryKind)


@dataclass(frozen=True, kw_only=True)
class HistoryKind(Kind):
    """Evidence. It is indexed apart, and listed after memories and concepts."""

    pieces: Callable[[Collection[int]], dict[int, Piece]]  # by id
    counterparts: Callable[[Collection[int]], dict[int, list[int]]]  # what belongs with each, such as its answer


KINDS: dict[str, Kind] = {}


def register_kind(kind: Kind) -> None:
    KINDS[kind.name] = kind


def kind_names(history: bool) -> list[str]:
    """Return the names of the kinds that are history, or of those that are not."""
    return [kind.name for kind in KINDS.values() if kind.is_history == history]


def history_kind() -> HistoryKind:
    [kind] = [kind for kind in KINDS.values() if isinstance(kind, HistoryKind)]
    return kind
