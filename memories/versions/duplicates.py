"""Whether two memories say the same thing, or the opposite. There are two tests for sameness.

Stored memories are *copies* if they have the same words. They are shown as one row, and correcting or forgetting one
applies to all, so this test is strict. A new finding *restates* a memory if it says much the same, and is then not
stored. In doubt it does not, since a duplicate costs less than a lost fact.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import chain
from typing import NamedTuple

from memories.lib import bulk, caches
from memories.models import Memory
from memories.text import letters

MAX_COPIES = 2000  # a page of results loads at most this many, to name their authors
COMPARED_FIELDS = ("project", "everywhere", "gist", "title", "subtitle", "narrative", "facts")
TITLE_HASH_BYTES = 8
NO_TITLE_HASH = 0  # for a title with no words
ARTICLES = frozenset({"a", "an", "An", "the", "The"})  # not the "A" of "plan A"
QUOTES = str.maketrans("", "", "\"'`‘’“”")
CLAUSE_ENDS = ".,;:!"

SAME_TITLE_OVERLAP = 0.3
SAME_TEXT_OVERLAP = 0.85
SAME_SENTENCE_RATIO = 0.5
SAME_SUBJECT_OVERLAP = 0.7
NEGATIONS = {"not", "no", "never", "without", "t"}  # "t" is what splitting leaves of "n't"
REFUSALS = NEGATIONS | {"avoid", "cannot", "dont", "drop", "instead", "rather", "stop", "stopped"}
REFUSED_WORDS = 3  # a refusal applies to this many words after it, within its clause
OPPOSITES = [
    ({"add", "keep", "include"}, {"remove", "delete", "exclude", "omit"}),
    ({"allow", "accept", "permit"}, {"forbid", "reject", "deny", "block", "refuse", "ban"}),
    ({"enable", "on", "true"}, {"disable", "off", "false"}),
    ({"before", "first"}, {"after", "last"}),
    ({"required", "mandatory"}, {"optional"}),
    ({"more", "increase", "raise"}, {"less", "fewer", "decrease", "lower"}),
]
FILLER = letters.STOP_WORDS - NEGATIONS - {"before", "after", "on"}
CLAUSE_BREAK = re.compile(r"[.,;:!?]\s|\n|\b(?:but|because|so|and use)\b")
WORD_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|[sey])$")
PROPER_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+|(?<=`)[\w./-]+")  # a capital inside a sentence, or backticks
CACHED_TEXTS = 1024
CACHED_WORDS = 16_384


class Wording(NamedTuple):
    """A memory's text in a form that is equal for all its copies."""

    title_hash: int
    title: tuple[str, ...]
    body: tuple[str, ...]


class Stances(NamedTuple):
    affirmed: frozenset[str]
    refused: frozenset[str]


@caches.memoize(CACHED_TEXTS)
def _stems(text: str) -> tuple[str, ...]:
    """Return a text's words in order, without filler and without their endings. Stored title hashes depend on it."""
    words = map(str.lower, letters.split_words(text))
    return tuple(_stem(word) for word in words if word not in FILLER)


@caches.memoize(CACHED_WORDS)
def _stem(word: str) -> str:
    return WORD_ENDING.sub("", word)


def _stem_set(words: set[str]) -> frozenset[str]:
    return frozenset(_stems(" ".join(words)))


REFUSAL_STEMS = _stem_set(REFUSALS)
OPPOSITE_STEMS = [(_stem_set(left), _stem_set(right)) for left, right in OPPOSITES]
# These words say yes or no, and are no part of a sentence's subject.
POLARITY_STEMS = _stem_set(REFUSALS.union({"always"}, *chain.from_iterable(OPPOSITES)))


def copies_of(*memories: Memory) -> list[Memory]:
    """Return the other memories in their projects that have the same words as one of these, whatever their status."""
    by_ending = defaultdict(list)
    for memory in memories:
        if memory.title:  # or it was purged
            by_ending[title_hash(memory.title), _last_word(memory.body)].append(memory)
    if not by_ending:
        return []
    given_ids = {memory.pk for memory in memories}
    hashes = json.dumps(list({title_hash for title_hash, _ in by_ending}))
    copy_ids = []
    # In the query, the project would make SQLite walk its memories instead of the index of title hashes.
    for other in bulk.select_rows(Memory, COMPARED_FIELDS, f"gist {bulk.IN_LIST}", hashes):
        # The last word is a quick first test, since many memories may share a title.
        for memory in by_ending.get((other.gist, _last_word(other.body)), ()):
            is_alongside = (other.project_id, other.everywhere) == (memory.project_id, memory.everywhere)
            if is_alongside and other.pk not in given_ids and is_copy(memory, other):
                copy_ids.append(other.pk)
    if not copy_ids:
        return []
    return list(Memory.objects.filter(pk__in=bulk.in_list(copy_ids)).order_by("pk"))


def _last_word(text: str) -> tuple[str, ...]:
    while text:
        *before, last = text.rsplit(maxsplit=1) or [""]
        if words := _normalized_words(last):
            return words
        text = "".join(before)
    return ()


def is_copy(memory: Memory, other: Memory) -> bool:
    if not memory.title:
        return False
    return normalize_wording(memory.title, memory.body) == normalize_wording(other.title, other.body)


def without_copies(memories: Iterable[Memory]) -> Iterator[Memory]:
    """Yield the memories in order, leaving out each that is a copy of an earlier one."""
    seen = set()
    for memory in memories:
        wording = normalize_wording(memory.title, memory.body)
        if wording not in seen:
            seen.add(wording)
            yield memory


def normalize_wording(title: str, body: str) -> Wording:
    return Wording(title_hash(title), _normalized_words(title), _normalized_words(body))


def title_hash(title: str) -> int:
    """Hash a title's words, in any order. It is stored as `Memory.gist`, whose index finds likely copies."""
    words = " ".join(sorted(set(_stems(title))))
    if not words:
        return NO_TITLE_HASH
    digest = hashlib.sha256(words.encode()).digest()
    return int.from_bytes(digest[:TITLE_HASH_BYTES], signed=True)


def _normalized_words(text: str) -> tuple[str, ...]:
    """Drop what differs between two people who write one sentence: spacing, quotes, capitals and articles."""
    words = []
    for word in text.translate(QUOTES).split():
        if word in ARTICLES:
            continue
        if not word.startswith("-"):  # `-r` is not `-R`
            word = word.casefold()
        words.append(word.rstrip(CLAUSE_ENDS) or word)
    return tuple(words)


def restates_memory(new: Memory, old: Memory) -> bool:
    """Return whether a finding adds nothing to a stored memory."""
    new_words = set(_stems(f"{new.title}\n{new.body}"))
    old_words = set(_stems(f"{old.title}\n{old.body}"))
    if new.supersedes:
        return new.supersedes == [old.uid] and new_words == old_words and not reverses_memory(new, old)
    adds_a_number = any(word.isdigit() for word in new_words - old_words)
    if adds_a_number or reverses_memory(new, old):
        return False

    common_words = new_words & old_words
    overlap = len(common_words) / max(len(new_words | old_words), 1)
    if letters.normalize_text(new.title).rstrip(".") == letters.normalize_text(old.title).rstrip("."):
        return overlap >= SAME_TITLE_OVERLAP or new_words <= old_words
    title_words = {*_stems(new.title), *_stems(old.title)}
    if overlap < SAME_TEXT_OVERLAP or not title_words <= common_words:  # as "Staging backups" is not "Backups"
        return False
    one_contains_the_other = new_words <= old_words or old_words <= new_words
    return one_contains_the_other and NEGATIONS.isdisjoint(new_words ^ old_words)


def subject_of(sentence: str) -> frozenset[str]:
    """Return the words that say what a sentence is about, without those that say yes or no."""
    return frozenset(_stems(sentence)) - POLARITY_STEMS


def contradicts_memory(new: Memory, old: Memory) -> bool:
    """Return whether two memories are about the same thing and say the opposite. In doubt they do not."""
    new_subject = subject_of(new.title)
    old_subject = subject_of(old.title)
    if len(new_subject & old_subject) < SAME_SUBJECT_OVERLAP * len(new_subject | old_subject):
        return False
    if _stems(new.title) != _stems(old.title):
        return is_denial(new.title, old.title)
    return bool(new.body and old.body) and is_denial(new.body, old.body)


def reverses_memory(new: Memory, old: Memory) -> bool:
    """Return whether one memory denies the other, or is the same sentence about something else."""
    if _stems(new.title) != _stems(old.title):
        new_text = f"{new.title}\n{new.body}"
        old_text = f"{old.title}\n{old.body}"
    elif new.body:
        new_text = new.body
        old_text = old.body or old.title
    else:
        return False  # it only confirms the title
    return is_denial(new_text, old_text) or _exchanges_words(new_text, old_text)


def is_denial(text: str, other: str) -> bool:
    """Return whether one text refuses a word that the other affirms, or has its opposite."""
    if _refuses(text, other) or _refuses(other, text):
        return True
    only_here = set(_stems(text)).difference(_stems(other))
    only_there = set(_stems(other)).difference(_stems(text))
    for left, right in OPPOSITE_STEMS:
        if (only_here & left and only_there & right) or (only_here & right and only_there & left):
            return True
    return False


def _refuses(text: str, other: str) -> bool:
    other_stances = _stances(other, REFUSED_WORDS)
    # Where both refuse something, word order may be all that differs, so only the word after a refusal counts.
    span = 1 if other_stances.refused else REFUSED_WORDS
    refused_only_here = _stances(text, span).refused - other_stances.refused
    return not refused_only_here.isdisjoint(other_stances.affirmed)


@caches.memoize(CACHED_TEXTS)
def _stances(text: str, span: int) -> Stances:
    """Sort a text's words into those that come within `span` words after a refusal, and the rest."""
    if REFUSAL_STEMS.isdisjoint(_stems(text)):
        return Stances(affirmed=frozenset(_stems(text)), refused=frozenset())
    affirmed = set()
    refused = set()
    for clause in CLAUSE_BREAK.split(text):
        still_refused = 0
        for word in _stems(clause):
            if word in REFUSAL_STEMS:
                still_refused = span
            elif still_refused:
                refused.add(word)
                still_refused -= 1
            else:
                affirmed.add(word)
    return Stances(frozenset(affirmed), frozenset(refused))


def _exchanges_words(text: str, other: str) -> bool:
    """Return whether words were exchanged, and not only added, in much the same sentence or for a new proper name."""
    matcher = SequenceMatcher(None, _stems(text), _stems(other), autojunk=False)
    changes = {change for change, *_ in matcher.get_opcodes()}
    if "replace" not in changes and not changes.issuperset({"insert", "delete"}):
        return False
    names = {name.lower() for name in PROPER_NAME.findall(text)}
    other_names = {name.lower() for name in PROPER_NAME.findall(other)}
    return matcher.ratio() >= SAME_SENTENCE_RATIO or bool(names - other_names)


def is_said_in(fact: str, text: str) -> bool:
    """Return whether a text has all the words of a fact, so that the fact adds nothing to it."""
    return set(_stems(fact)) <= set(_stems(text))
