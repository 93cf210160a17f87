"""Finding the known errors that a line is an occasion of, and the words by which the hook spots them in an output."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from itertools import combinations

from capture.events.error_lines import ASCII_WORD, COMMON_WORDS, REDACTED, ErrorLine

REQUIRED = "!"  # before a word in the stored form
MIN_SHARE = 0.5  # of a line's words, that a short trap must account for
HOOK_WORDS = 4
NOT_ASCII = "?"  # stands, for the hook, for the words of an error that has none in ASCII


class ErrorIndex:
    """Known errors, each with a key: a trap's signature, or a memory's id."""

    def __init__(self, known: Iterable[tuple[int, ErrorLine]] = ()) -> None:
        self._by_word: dict[str, list[tuple[int, ErrorLine]]] = defaultdict(list)
        for key, error in known:
            self.add(key, error)

    def __bool__(self) -> bool:
        return bool(self._by_word)

    def add(self, key: int, error: ErrorLine) -> None:
        for word in _longest_first(error.words)[: 1 + error.may_vary]:  # an occasion has at least one of these
            self._by_word[word].append((key, error))

    def within(self, words: Set[str]) -> Iterator[tuple[int, ErrorLine]]:
        """Yield the known errors that a line with these words has."""
        for word in self._by_word.keys() & words:
            yield from (entry for entry in self._by_word[word] if entry[1].is_in(words))

    def closest(self, line: ErrorLine) -> int | None:
        """Return the key of the known error that this one is another occasion of."""
        ranked = []
        for key, known in self.within(line.words):
            share = len(known.words & line.words) / len(known.words | line.words)
            if line.required <= known.words and (share >= MIN_SHARE or (known.may_vary and known.words <= line.words)):
                ranked.append((share, key))
        return max(ranked)[1] if ranked else None


def stored_words(error: ErrorLine) -> str:
    return " ".join(REQUIRED + word if word in error.required else word for word in sorted(error.words))


def parse_stored_words(stored: str, text: str = "") -> ErrorLine:
    required = [word.removeprefix(REQUIRED) for word in stored.split() if word.startswith(REQUIRED)]
    return ErrorLine(text, frozenset(stored.replace(REQUIRED, "").split()), frozenset(required))


def hook_anchors(error: ErrorLine) -> list[list[str]]:
    """Return lists of words as the hook splits them. Any occasion of the error has all of one list on a line."""
    pieces = set(ASCII_WORD.findall(" ".join(error.words)))
    if len(pieces) == 1:  # any output may have one word; with "error" beside it, it is rarer
        pieces |= COMMON_WORDS
    longest = _longest_first(pieces.intersection(ASCII_WORD.findall(error.text.lower())))[:HOOK_WORDS]
    if error.may_vary and len(longest) == HOOK_WORDS:
        return [list(words) for words in combinations(longest, HOOK_WORDS - 1)]
    return [longest or [NOT_ASCII]]


def _longest_first(words: Set[str]) -> list[str]:
    return sorted(words - {REDACTED}, key=lambda word: (-len(word), word))
