"""Whether a finding says what a memory says already. In doubt it does not: a copy costs less than a lost fact."""

import re
from difflib import SequenceMatcher
from functools import lru_cache

from memories import letters
from memories.models import Memory

SAME_TITLE_OVERLAP = 0.3
SAME_TEXT_OVERLAP = 0.85
SAME_SENTENCE_RATIO = 0.5
SAME_SUBJECT_OVERLAP = 0.7
NEGATIONS = {"not", "no", "never", "without", "t"}
REFUSALS = NEGATIONS | {"avoid", "cannot", "dont", "drop", "instead", "rather", "stop", "stopped"}
REFUSED_WORDS = 3  # how far a refusal reaches into its clause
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
CACHED_TEXTS = 1024
CACHED_WORDS = 16_384
FILLER = letters.STOP_WORDS - NEGATIONS - {"before", "after", "on"}


def repeats(new: Memory, old: Memory) -> bool:
    mine, theirs = set(stems(_text(new))), set(stems(_text(old)))
    if new.supersedes:
        return mine == theirs and new.supersedes == [old.uid] and not reverses(new, old)
    if any(word.isdigit() for word in mine - theirs) or reverses(new, old):
        return False
    overlap = len(mine & theirs) / max(len(mine | theirs), 1)
    if letters.flatten(new.title).rstrip(".") == letters.flatten(old.title).rstrip("."):
        return overlap >= SAME_TITLE_OVERLAP or mine <= theirs
    return overlap >= SAME_TEXT_OVERLAP and not (mine ^ theirs) & NEGATIONS and (mine <= theirs or theirs <= mine)


def reverses(new: Memory, old: Memory) -> bool:
    """Whether one refuses what the other says, has its opposite, or is the same sentence about something else."""
    # Under one title, it is the rest that agrees or not. A finding with nothing else only confirms.
    is_same_title = stems(new.title) == stems(old.title)
    if is_same_title and not new.body:
        return False
    mine, theirs = (new.body, old.body or old.title) if is_same_title else (_text(new), _text(old))
    return is_denial(mine, theirs) or _swaps(mine, theirs)


def contradicts(new: Memory, old: Memory) -> bool:
    """Whether the two titles are about the same thing, and say the opposite. Here it takes certainty."""
    opposites = [word for pair in OPPOSITES for side in pair for word in side]
    polarity = set(stems(" ".join(["always", *REFUSALS, *opposites])))
    mine, theirs = (set(stems(memory.title)) - polarity for memory in (new, old))
    if len(mine & theirs) < SAME_SUBJECT_OVERLAP * len(mine | theirs):
        return False
    if stems(new.title) == stems(old.title):
        return bool(new.body and old.body) and is_denial(new.body, old.body)
    return is_denial(new.title, old.title)


def is_denial(one: str, other: str) -> bool:
    return _refuses(one, other) or _refuses(other, one) or _is_opposite(one, other)


def _text(memory: Memory) -> str:
    return f"{memory.title}\n{memory.body}"


@lru_cache(maxsize=CACHED_TEXTS)
def stems(text: str) -> tuple[str, ...]:
    return tuple(_stem(word) for word in map(str.lower, letters.split(text)) if word not in FILLER)


@lru_cache(maxsize=CACHED_WORDS)
def _stem(word: str) -> str:
    return ENDING.sub("", word)


@lru_cache(maxsize=CACHED_TEXTS)
def _stances(text: str, span: int = REFUSED_WORDS) -> tuple[frozenset[str], frozenset[str]]:
    """The words that a text affirms, and those that it refuses."""
    marks = set(stems(" ".join(REFUSALS)))
    if marks.isdisjoint(stems(text)):
        return frozenset(stems(text)), frozenset()
    affirmed: set[str] = set()
    refused: set[str] = set()
    for clause in CLAUSE.split(text):
        reach = 0
        for word in stems(clause):
            if word in marks:
                reach = span
            else:
                (refused if reach > 0 else affirmed).add(word)
                reach -= 1
    return frozenset(affirmed), frozenset(refused)


def _refuses(one: str, other: str) -> bool:
    affirmed, also_refused = _stances(other)
    # Where both refuse something, word order may be all that differs, so only the word after a refusal counts.
    _, refused = _stances(one, span=1 if also_refused else REFUSED_WORDS)
    return bool((refused - also_refused) & affirmed)


def _is_opposite(one: str, other: str) -> bool:
    mine, theirs = set(stems(one)), set(stems(other))
    only_mine, only_theirs = mine - theirs, theirs - mine
    for pair in OPPOSITES:
        left, right = (set(stems(" ".join(side))) for side in pair)
        if (only_mine & left and only_theirs & right) or (only_mine & right and only_theirs & left):
            return True
    return False


def _swaps(one: str, other: str) -> bool:
    matcher = SequenceMatcher(None, stems(one), stems(other), autojunk=False)
    changes = {change for change, *_ in matcher.get_opcodes()}
    is_exchanged = "replace" in changes or {"insert", "delete"} <= changes
    return is_exchanged and (matcher.ratio() >= SAME_SENTENCE_RATIO or bool(names(one) - names(other)))


def names(text: str) -> set[str]:
    """Words with a capital inside a sentence, or in backticks: tools, products and identifiers."""
    return {name.lower() for name in re.findall(r"(?<=[\w,] )[A-Z]\w+|(?<=`)[\w./-]+", text)}
