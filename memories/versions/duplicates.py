"""Whether a finding says what a memory says already. In doubt it does not: a copy costs less than a lost fact."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import chain
from typing import NamedTuple

from memories.lib import caches
from memories.models import Memory
from memories.text import letters

SAME_TITLE_OVERLAP = 0.3
SAME_TEXT_OVERLAP = 0.85
SAME_SENTENCE_RATIO = 0.5
SAME_SUBJECT_OVERLAP = 0.7
NEGATIONS = {"not", "no", "never", "without", "t"}  # "t" is what splitting leaves of "n't"
REFUSALS = NEGATIONS | {"avoid", "cannot", "dont", "drop", "instead", "rather", "stop", "stopped"}
REFUSED_WORDS = 3  # a refusal applies to this many words after it, within its clause
CLAUSE = re.compile(r"[.,;:!?]\s|\n|\b(?:but|because|so|and use)\b")
OPPOSITES = [
    ({"add", "keep", "include"}, {"remove", "delete", "exclude", "omit"}),
    ({"allow", "accept", "permit"}, {"forbid", "reject", "deny", "block", "refuse", "ban"}),
    ({"enable", "on", "true"}, {"disable", "off", "false"}),
    ({"before", "first"}, {"after", "last"}),
    ({"required", "mandatory"}, {"optional"}),
    ({"more", "increase", "raise"}, {"less", "fewer", "decrease", "lower"}),
]
ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|[sey])$")
NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+|(?<=`)[\w./-]+")
CACHED_TEXTS = 1024
CACHED_WORDS = 16_384
FILLER = letters.STOP_WORDS - NEGATIONS - {"before", "after", "on"}


class Stances(NamedTuple):
    affirmed: frozenset[str]
    refused: frozenset[str]


@caches.memoize(CACHED_TEXTS)
def word_stems(text: str) -> tuple[str, ...]:
    """A text's words in order, without filler and without their endings."""
    words = map(str.lower, letters.split_words(text))
    return tuple(_stem(word) for word in words if word not in FILLER)


@caches.memoize(CACHED_WORDS)
def _stem(word: str) -> str:
    return ENDING.sub("", word)


def _stem_set(words: set[str]) -> frozenset[str]:
    return frozenset(word_stems(" ".join(words)))


REFUSAL_STEMS = _stem_set(REFUSALS)
OPPOSITE_STEMS = [(_stem_set(left), _stem_set(right)) for left, right in OPPOSITES]
# The words that say whether, and not what about.
POLARITY_STEMS = _stem_set(REFUSALS.union({"always"}, *chain.from_iterable(OPPOSITES)))


def restates_memory(new: Memory, old: Memory) -> bool:
    mine = set(word_stems(_text(new)))
    theirs = set(word_stems(_text(old)))
    if new.supersedes:
        replaces_only_it = new.supersedes == [old.uid]
        return replaces_only_it and mine == theirs and not reverses_memory(new, old)
    adds_a_number = any(word.isdigit() for word in mine - theirs)
    if adds_a_number or reverses_memory(new, old):
        return False
    overlap = _overlap(mine, theirs)
    if _plain_title(new) == _plain_title(old):
        return overlap >= SAME_TITLE_OVERLAP or mine <= theirs
    title_words = set(word_stems(new.title)) | set(word_stems(old.title))
    if overlap < SAME_TEXT_OVERLAP or not title_words <= mine & theirs:  # as "Staging backups" is not "Backups"
        return False
    differs_in_a_negation = not NEGATIONS.isdisjoint(mine ^ theirs)
    one_contains_the_other = mine <= theirs or theirs <= mine
    return one_contains_the_other and not differs_in_a_negation


def _overlap(mine: set[str], theirs: set[str]) -> float:
    either = mine | theirs
    if not either:
        return 0
    return len(mine & theirs) / len(either)


def _plain_title(memory: Memory) -> str:
    return letters.normalize_text(memory.title).rstrip(".")


def _text(memory: Memory) -> str:
    return f"{memory.title}\n{memory.body}"


def _have_same_title(new: Memory, old: Memory) -> bool:
    return word_stems(new.title) == word_stems(old.title)


def reverses_memory(new: Memory, old: Memory) -> bool:
    """Whether one refuses what the other says, has its opposite, or is the same sentence about something else."""
    if not _have_same_title(new, old):
        return _is_reversal(_text(new), _text(old))
    # Under one title, the bodies are compared. A finding with no body only confirms the title.
    if not new.body:
        return False
    return _is_reversal(new.body, old.body or old.title)


def _is_reversal(one: str, other: str) -> bool:
    return is_denial(one, other) or _exchanges_words(one, other)


def contradicts_memory(new: Memory, old: Memory) -> bool:
    """Whether the two titles are about the same thing, and say the opposite. In doubt they do not."""
    my_subject = set(word_stems(new.title)) - POLARITY_STEMS
    their_subject = set(word_stems(old.title)) - POLARITY_STEMS
    shared = my_subject & their_subject
    either = my_subject | their_subject
    if len(shared) < SAME_SUBJECT_OVERLAP * len(either):
        return False
    if not _have_same_title(new, old):
        return is_denial(new.title, old.title)
    if not new.body or not old.body:
        return False
    return is_denial(new.body, old.body)


def is_denial(one: str, other: str) -> bool:
    if _refuses(one, other) or _refuses(other, one):
        return True
    return _is_opposite(one, other)


@caches.memoize(CACHED_TEXTS)
def _stances(text: str, reach: int) -> Stances:
    """The words that a text affirms, and those that come within `reach` words after a refusal."""
    all_stems = word_stems(text)
    if REFUSAL_STEMS.isdisjoint(all_stems):
        return Stances(affirmed=frozenset(all_stems), refused=frozenset())
    affirmed = set()
    refused = set()
    for clause in CLAUSE.split(text):
        still_refused = 0
        for word in word_stems(clause):
            if word in REFUSAL_STEMS:
                still_refused = reach
            elif still_refused:
                refused.add(word)
                still_refused -= 1
            else:
                affirmed.add(word)
    return Stances(frozenset(affirmed), frozenset(refused))


def _refuses(one: str, other: str) -> bool:
    """Whether the first refuses a word that the second affirms."""
    theirs = _stances(other, REFUSED_WORDS)
    reach = REFUSED_WORDS
    if theirs.refused:
        # Where both refuse something, word order may be all that differs, so only the word after a refusal counts.
        reach = 1
    only_i_refuse = _stances(one, reach).refused - theirs.refused
    return not only_i_refuse.isdisjoint(theirs.affirmed)


def _is_opposite(one: str, other: str) -> bool:
    mine = set(word_stems(one))
    theirs = set(word_stems(other))
    only_mine = mine - theirs
    only_theirs = theirs - mine
    for left, right in OPPOSITE_STEMS:
        if only_mine & left and only_theirs & right:
            return True
        if only_mine & right and only_theirs & left:
            return True
    return False


def _exchanges_words(one: str, other: str) -> bool:
    """Whether words were exchanged, and not only added, in what is otherwise one sentence or for another name."""
    matcher = SequenceMatcher(None, word_stems(one), word_stems(other), autojunk=False)
    changes = {change for change, *_ in matcher.get_opcodes()}
    is_exchanged = "replace" in changes or changes.issuperset({"insert", "delete"})
    if not is_exchanged:
        return False
    if matcher.ratio() >= SAME_SENTENCE_RATIO:
        return True
    return bool(proper_names(one) - proper_names(other))


def proper_names(text: str) -> set[str]:
    """Words with a capital inside a sentence, or in backticks: tools, products and identifiers."""
    return {name.lower() for name in NAME.findall(text)}


# JOINED: Whether two memories are copies of one lesson.  What is done to one is done to all, so they must have the
# JOINED: same words. A single word more can make another lesson.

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
    stems = set(word_stems(title))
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
