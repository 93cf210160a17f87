"""Whether two memories are copies of one lesson.

What is done to one is done to all, so they must have the same words. A single word more can make another lesson.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memories import repeats
from memories.models import Memory

MAX_COPIES = 2000
TITLE_HASH_BYTES = 8
NO_TITLE_HASH = 0  # for a title with no words
ARTICLES = frozenset({"a", "an", "An", "the", "The"})  # not the "A" of "plan A"
QUOTES = str.maketrans("", "", "\"'`‘’“”")
CLAUSE_ENDS = ".,;:!"


class Wording(NamedTuple):
    """Equal for copies."""

    gist: int
    title: tuple[str, ...]
    body: tuple[str, ...]


def normalize_wording(title: str, body: str) -> Wording:
    return Wording(title_hash(title), _normalized_words(title), _normalized_words(body))


def _normalized_words(text: str) -> tuple[str, ...]:
    """Without what differs between two people who write one sentence: spacing, quotes, capitals and articles."""
    words = []
    for word in text.translate(QUOTES).split():
        if word in ARTICLES:
            continue
        if not word.startswith("-"):  # `-r` is not `-R`
            word = word.casefold()
        words.append(word.rstrip(CLAUSE_ENDS) or word)
    return tuple(words)


def title_hash(title: str) -> int:
    """A hash of a title's words in any order, which finds likely copies through an index."""
    stems = set(repeats.word_stems(title))
    words = " ".join(sorted(stems))
    if not words:
        return NO_TITLE_HASH
    digest = hashlib.sha256(words.encode()).digest()
    return int.from_bytes(digest[:TITLE_HASH_BYTES], signed=True)


def is_copy(one: Memory, other: Memory) -> bool:
    return bool(one.title) and normalize_wording(one.title, one.body) == normalize_wording(other.title, other.body)


def without_copies(memories: Iterable[Memory]) -> Iterator[Memory]:
    """The first memory of each lesson, in the order given."""
    seen = set()
    for memory in memories:
        words = normalize_wording(memory.title, memory.body)
        if words not in seen:
            seen.add(words)
            yield memory


def copies_of(memory: Memory) -> list[Memory]:
    """The other memories of its lesson in its project, whatever their status."""
    copies: list[Memory] = []
    if not memory.title:  # it was purged
        return copies
    words = normalize_wording(memory.title, memory.body)
    for other in Memory.objects.filter(gist=words.gist, everywhere=memory.everywhere).exclude(pk=memory.pk):
        # In the query, the project would make SQLite walk its memories instead of the index of gists.
        if other.project_id == memory.project_id and normalize_wording(other.title, other.body) == words:
            copies.append(other)
    return copies
