"""Whether two memories are one lesson. One correction retires both, so in doubt they are not."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import TypeVar

from django.db.models import Case, Q, Value, When

from memories import repeats
from memories.models import Memory

T = TypeVar("T")

MIN_OVERLAP = 0.7
CLAIM_WORDS = 4  # a shorter title only names a topic, and leaves the lesson to the body
COMPARED_CHARS = 4000
SEARCHED_WORDS = 12
MAX_COPIES = 2000
CACHED_TEXTS = 1024
NUMBER = re.compile(
    r"(?<![^\W\d_])v?\d+(?:[.,]\d+)*(?: ?(?:%|(?:[mnµ]?s|[kmgt]i?b|sec|min|hour|day|week|month|year|byte|milli)))?"
    r"|\b(?:zero|two|three|four|five|six|seven|eight|nine|ten|twice|hundred|thousand)\b",
    re.IGNORECASE,
)
SIGN = re.compile(r"[<>!=]=|[<>]|\+\+|#(?!\w)|(?<!\w)-(?=\d)")
# Words that change a statement by being added to it, and small ones that search leaves out.
TURNS = re.compile(
    r"\b(?:not|no|never|none|nor|neither|nothing|without|cannot|dont|avoid|stop(?:ped)?|only|except|unless|instead"
    r"|longer|wrong|false|before|after|off|rarely|seldom|hardly|barely|sometimes|formerly|previously)\b|n['’]t\b",
    re.IGNORECASE,
)
LINKS = re.compile(r"\b(?:and|or|from|to|into)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Wording:
    stems: tuple[str, ...]
    words: frozenset[str]
    numbers: tuple[str, ...]
    turns: tuple[str, ...]
    links: tuple[str, ...]
    names: frozenset[str]


@lru_cache(maxsize=CACHED_TEXTS)
def _wording(text: str) -> Wording:
    stems = repeats.stems(text)
    numbers = tuple(number.lower() for number in [*NUMBER.findall(text), *SIGN.findall(text)])
    turns = tuple(sorted(turn.lower() for turn in TURNS.findall(text)))
    return Wording(
        stems, frozenset(stems), numbers, turns, tuple(LINKS.findall(text.lower())), frozenset(repeats.names(text))
    )


def gist(title: str) -> int:
    words = " ".join(sorted(set(repeats.stems(title))))
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:8], signed=True) if words else 0


def is_same(one: Memory, other: Memory) -> bool:
    return says_the_same((one.title, one.body), (other.title, other.body))


def is_same_in_detail(one: Memory, other: Memory) -> bool:
    """For corrections, which often keep a title and change a few words under it."""
    return _is_reworded(one.title, other.title) and _is_reworded(one.body, other.body)


def says_the_same(one: tuple[str, str], other: tuple[str, str]) -> bool:
    """Each is a title and a body."""
    if not (one[0] and _is_reworded(one[0], other[0])):
        return False
    mine, theirs = one[1][:COMPARED_CHARS], other[1][:COMPARED_CHARS]
    if min(len(_wording(one[0]).words), len(_wording(other[0]).words)) < CLAIM_WORDS:
        return _is_reworded(mine, theirs)
    return mine == theirs or not _conflict(mine, theirs)


def _is_reworded(one: str, other: str) -> bool:
    """The same words in the same order, but for a few more in one of them, or a clause that has changed ends."""
    if one == other:
        return True
    shorter, longer = _wording(one[:COMPARED_CHARS]), _wording(other[:COMPARED_CHARS])
    if _size(shorter) > _size(longer):
        shorter, longer = longer, shorter
    if not (shorter.words and shorter.words <= longer.words):
        return False
    if len(shorter.words) < MIN_OVERLAP * len(longer.words):
        return False
    if (shorter.numbers, shorter.turns) != (longer.numbers, longer.turns):
        return False
    if shorter.links and longer.links and shorter.links != longer.links:
        return False
    added = longer.words - shorter.words
    if added & set(repeats.stems(" ".join(longer.names))) or not all(map(str.isalpha, added)):
        return False
    common = " ".join(stem for stem in longer.stems if stem in shorter.words)
    order = " ".join(shorter.stems)
    return order == common or (not shorter.turns and len(order) == len(common) and order in f"{common} {common}")


def _size(wording: Wording) -> tuple[int, int]:
    return len(wording.words), len(wording.stems)


def _conflict(one: str, other: str) -> bool:
    """Under one claim, two accounts may differ freely, but not in a number, a name or a denial."""
    mine, theirs = _wording(one), _wording(other)
    if mine.numbers and theirs.numbers and set(mine.numbers) != set(theirs.numbers):
        return True
    if (mine.names - theirs.names and theirs.names - mine.names) or _has_one_other_word(mine, theirs):
        return True
    is_one_text = len(mine.words & theirs.words) >= MIN_OVERLAP * len(mine.words | theirs.words)
    if is_one_text and (mine.turns, mine.numbers) != (theirs.turns, theirs.numbers):
        return True
    return repeats.is_denial(one, other)


def _has_one_other_word(one: Wording, other: Wording) -> bool:
    """As "use pnpm" and "use yarn" do."""
    differing = [pair for pair in zip(one.stems, other.stems, strict=False) if pair[0] != pair[1]]
    return len(one.stems) == len(other.stems) and len(differing) == 1 and "".join(differing[0]).isalpha()


def grouped(items: Iterable[T], is_repeat: Callable[[T, T], bool]) -> list[list[T]]:
    """Each group is led by the first of its kind, in the order given."""
    groups: list[list[T]] = []
    for item in items:
        if group := next((group for group in groups if is_repeat(group[0], item)), None):
            group.append(item)
        else:
            groups.append([item])
    return groups


def distinct(memories: Iterable[Memory]) -> list[Memory]:
    return [group[0] for group in grouped(memories, is_same)]


def all_copies(memory: Memory) -> list[Memory]:
    """Also those whose title has a word more or less. It takes a pass over the project's titles."""
    stems = sorted(_wording(memory.title).words, key=len, reverse=True)[:SEARCHED_WORDS]
    shared = sum((Case(When(title__icontains=stem, then=1), default=0) for stem in stems), Value(0))
    active = Memory.objects.filter(project=memory.project_id, status=Memory.Status.ACTIVE).alias(shared=shared)
    candidates = active.filter(Q(gist=memory.gist) | Q(shared__gte=max(ceil(len(stems) * MIN_OVERLAP) - 1, 1)))
    return [other for other in candidates.iterator() if _is_copy(memory, other)]


def _is_copy(memory: Memory, other: Memory) -> bool:
    if other.pk == memory.pk or other.everywhere != memory.everywhere:
        return False
    return is_same_in_detail(memory, other) if memory.supersedes and other.supersedes else is_same(memory, other)
