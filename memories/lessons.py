"""Whether two memories are copies of one lesson.

What is done to one is done to all, so they must have the same words. A single word more can make another lesson.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memories import repeats
from memories.models import Memory

MAX_COPIES = 2000
GIST_BYTES = 8
NO_GIST = 0  # for a title with no words
ARTICLES = frozenset({"a", "an", "An", "the", "The"})  # not the "A" of "plan A"
QUOTES = str.maketrans("", "", "\"'`‘’“”")
CLAUSE_ENDS = ".,;:!"


class Wording(NamedTuple):
    """Equal for copies."""

    gist: int
    title: tuple[str, ...]
    body: tuple[str, ...]


def wording(title: str, body: str) -> Wording:
    return Wording(gist(title), _words(title), _words(body))


def _words(text: str) -> tuple[str, ...]:
    """Without what differs between two people who write one sentence: spacing, quotes, capitals and articles."""
    words = []
    for word in text.translate(QUOTES).split():
        if word in ARTICLES:
            continue
        if not word.startswith("-"):  # `-r` is not `-R`
            word = word.casefold()
        words.append(word.rstrip(CLAUSE_ENDS) or word)
    return tuple(words)


def gist(title: str) -> int:
    """A hash of a title's words in any order, which finds likely copies through an index."""
    stems = set(repeats.stems(title))
    words = " ".join(sorted(stems))
    if not words:
        return NO_GIST
    digest = hashlib.sha256(words.encode()).digest()
    return int.from_bytes(digest[:GIST_BYTES], signed=True)


def is_same(one: Memory, other: Memory) -> bool:
    return bool(one.title) and wording(one.title, one.body) == wording(other.title, other.body)


def first_of_each(memories: Iterable[Memory]) -> Iterator[Memory]:
    """The first memory of each lesson, in the order given."""
    seen = set()
    for memory in memories:
        words = wording(memory.title, memory.body)
        if words not in seen:
            seen.add(words)
            yield memory


def copies_of(memory: Memory) -> list[Memory]:
    """The other memories of its lesson in its project, whatever their status."""
    copies: list[Memory] = []
    if not memory.title:  # it was purged
        return copies
    words = wording(memory.title, memory.body)
    for other in Memory.objects.filter(gist=words.gist, everywhere=memory.everywhere).exclude(pk=memory.pk):
        # In the query, the project would make SQLite walk its memories instead of the index of gists.
        if other.project_id == memory.project_id and wording(other.title, other.body) == words:
            copies.append(other)
    return copies
