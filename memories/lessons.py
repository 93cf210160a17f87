"""Whether two memories are one lesson. One correction retires both, so in doubt they are not."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil

from django.db.models import Case, Expression, Q, Value, When

from memories import caches, repeats
from memories.models import Memory

MIN_OVERLAP = 0.7
CLAIM_WORDS = 4  # a shorter title only names a topic, and leaves the lesson to the body
COMPARED_CHARS = 4000
SEARCHED_WORDS = 12
MAX_COPIES = 2000
CACHED_TEXTS = 1024
GIST_BYTES = 8
NO_GIST = 0  # for a title with no words
NUMBER = re.compile(
    r"(?<![^\W\d_])v?\d+(?:[.,]\d+)*(?: ?(?:%|(?:[mnµ]?s|[kmgt]i?b|sec|min|hour|day|week|month|year|byte|milli)))?"
    r"|\b(?:zero|two|three|four|five|six|seven|eight|nine|ten|twice|hundred|thousand)\b",
    re.IGNORECASE,
)
SIGN = re.compile(r"[<>!=]=|[<>]|\+\+|#(?!\w)|(?<!\w)-(?=\d)")
# Words that change what a statement says when they are added to it.
TURNS = re.compile(
    r"\b(?:not|no|never|none|nor|neither|nothing|without|cannot|dont|avoid|stop(?:ped)?|only|except|unless|instead"
    r"|longer|wrong|false|before|after|off|rarely|seldom|hardly|barely|sometimes|formerly|previously)\b|n['’]t\b",
    re.IGNORECASE,
)
# Small words that stemming leaves out, although they decide how the others relate.
LINKS = re.compile(r"\b(?:and|or|from|to|into)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Wording:
    stems: tuple[str, ...]
    words: frozenset[str]
    numbers: tuple[str, ...]
    turns: tuple[str, ...]
    links: tuple[str, ...]
    names: frozenset[str]


@caches.remember(CACHED_TEXTS)
def _wording(text: str) -> Wording:
    stems = repeats.stems(text)
    numbers = NUMBER.findall(text) + SIGN.findall(text)
    turns = map(str.lower, TURNS.findall(text))
    return Wording(
        stems=stems,
        words=frozenset(stems),
        numbers=tuple(map(str.lower, numbers)),
        turns=tuple(sorted(turns)),
        links=tuple(LINKS.findall(text.lower())),
        names=frozenset(repeats.names(text)),
    )


def gist(title: str) -> int:
    """A hash of a title's words in any order, which finds likely repeats through an index."""
    stems = set(repeats.stems(title))
    words = " ".join(sorted(stems))
    if not words:
        return NO_GIST
    digest = hashlib.sha256(words.encode()).digest()
    return int.from_bytes(digest[:GIST_BYTES], signed=True)


def is_same(one: Memory, other: Memory) -> bool:
    return says_the_same((one.title, one.body), (other.title, other.body))


def is_same_in_detail(one: Memory, other: Memory) -> bool:
    """For corrections, which often keep a title and change a few words under it."""
    return _is_reworded(one.title, other.title) and _is_reworded(one.body, other.body)


def says_the_same(one: tuple[str, str], other: tuple[str, str]) -> bool:
    """Each is a title and a body."""
    my_title, my_body = one
    their_title, their_body = other
    if not my_title or not _is_reworded(my_title, their_title):
        return False
    my_body = my_body[:COMPARED_CHARS]
    their_body = their_body[:COMPARED_CHARS]
    if _is_only_a_topic(my_title) or _is_only_a_topic(their_title):
        return _is_reworded(my_body, their_body)
    return my_body == their_body or not _conflict(my_body, their_body)


def _is_only_a_topic(title: str) -> bool:
    return len(_wording(title).words) < CLAIM_WORDS


def _is_reworded(one: str, other: str) -> bool:
    """The same words in the same order, except that one may have a few more, or a clause moved to the other end."""
    if one == other:
        return True
    shorter = _wording(one[:COMPARED_CHARS])
    longer = _wording(other[:COMPARED_CHARS])
    if _size(shorter) > _size(longer):
        shorter, longer = longer, shorter
    if not shorter.words or not shorter.words <= longer.words:
        return False
    if len(shorter.words) < MIN_OVERLAP * len(longer.words):
        return False
    if _differ_in_numbers_or_turns(shorter, longer):
        return False
    if shorter.links and longer.links and shorter.links != longer.links:
        return False
    if _adds_a_name(shorter, longer):
        return False
    return _has_same_order(shorter, longer)


def _size(wording: Wording) -> tuple[int, int]:
    return len(wording.words), len(wording.stems)


def _differ_in_numbers_or_turns(one: Wording, other: Wording) -> bool:
    return one.numbers != other.numbers or one.turns != other.turns


def _adds_a_name(shorter: Wording, longer: Wording) -> bool:
    """A word with a digit counts as one."""
    added = longer.words - shorter.words
    name_stems = repeats.stems(" ".join(longer.names))
    if not added.isdisjoint(name_stems):
        return True
    return not all(word.isalpha() for word in added)


def _has_same_order(shorter: Wording, longer: Wording) -> bool:
    order = " ".join(shorter.stems)
    order_in_longer = " ".join(stem for stem in longer.stems if stem in shorter.words)
    if order == order_in_longer:
        return True
    if shorter.turns:  # moving a clause could change what "not" applies to
        return False
    # A clause that has moved to the other end makes one a rotation of the other.
    doubled = f"{order_in_longer} {order_in_longer}"
    return len(order) == len(order_in_longer) and order in doubled


def _conflict(one: str, other: str) -> bool:
    """Under one title, two bodies may differ freely, but not in a number, a name or a denial."""
    mine = _wording(one)
    theirs = _wording(other)
    both_have_numbers = mine.numbers and theirs.numbers
    if both_have_numbers and set(mine.numbers) != set(theirs.numbers):
        return True
    each_has_its_own_name = mine.names - theirs.names and theirs.names - mine.names
    if each_has_its_own_name or _differ_in_one_word(mine, theirs):
        return True
    shared = mine.words & theirs.words
    either = mine.words | theirs.words
    is_one_text = len(shared) >= MIN_OVERLAP * len(either)
    if is_one_text and _differ_in_numbers_or_turns(mine, theirs):
        return True
    return repeats.is_denial(one, other)


def _differ_in_one_word(one: Wording, other: Wording) -> bool:
    """As "use pnpm" and "use yarn" do."""
    if len(one.stems) != len(other.stems):
        return False
    differing = []
    for mine, theirs in zip(one.stems, other.stems, strict=True):
        if mine != theirs:
            differing.append(mine + theirs)
    return len(differing) == 1 and differing[0].isalpha()


def distinct(memories: Iterable[Memory]) -> list[Memory]:
    return list(first_of_each(memories))


def first_of_each(memories: Iterable[Memory]) -> Iterator[Memory]:
    """The first memory of each lesson, in the order given. Each is compared with all before it, so this is lazy."""
    firsts: list[Memory] = []
    for memory in memories:
        if not any(is_same(first, memory) for first in firsts):
            firsts.append(memory)
            yield memory


def all_copies(memory: Memory) -> list[Memory]:
    """The other active memories of its lesson, also with a word more or less. This scans the project's titles."""
    longest_first = sorted(_wording(memory.title).words, key=len, reverse=True)
    stems = longest_first[:SEARCHED_WORDS]
    shared: Expression = Value(0)
    for stem in stems:
        shared += Case(When(title__icontains=stem, then=1), default=0)
    # One fewer than the overlap needs, since a title can spell a stem otherwise.
    enough = max(ceil(len(stems) * MIN_OVERLAP) - 1, 1)
    active = Memory.objects.filter(project=memory.project_id, status=Memory.Status.ACTIVE)
    is_alike = Q(gist=memory.gist) | Q(shared__gte=enough)
    candidates = active.alias(shared=shared).filter(is_alike)
    return [other for other in candidates.iterator() if _is_copy(memory, other)]


def _is_copy(memory: Memory, other: Memory) -> bool:
    if other.pk == memory.pk or other.everywhere != memory.everywhere:
        return False
    are_both_corrections = memory.supersedes and other.supersedes
    if are_both_corrections:
        return is_same_in_detail(memory, other)
    return is_same(memory, other)
