"""How a command that passed differs from one that failed."""

import re
from dataclasses import dataclass
from itertools import product
from pathlib import PurePosixPath

from capture.traps.commands import CommandRun
from memories.text.strings import quote_as_data

MAX_CHANGED_WORDS = 4
MAX_VARIANT_WORDS = 2
MIN_STEM_CHARS = 3  # of a word that another can be a variant of
OPERAND = re.compile(r"^[^=]*/|^[\w-]+\.[a-z]{1,4}$|^\d+$")  # what a command is run on, which differs each time

Words = tuple[str, ...]


@dataclass(frozen=True)
class CommandChange:
    """Words taken out of the failed command and put into it; or another command, run before it."""

    removed: Words = ()
    added: Words = ()
    first: Words = ()

    def __bool__(self) -> bool:
        return bool(self.removed or self.added or self.first)

    def __str__(self) -> str:
        """As it is stored: a line for each field."""
        fields = (self.removed, self.added, self.first)
        return "\n".join(map(" ".join, fields))

    @classmethod
    def parse(cls, stored: str) -> "CommandChange":
        fields = [tuple(line.split()) for line in stored.split("\n")]
        return cls(*fields)

    @property
    def only_adds_options(self) -> bool:
        if self.removed or self.first:
            return False
        return all(map(_is_option, self.added))

    def is_in(self, words: set[str]) -> bool:
        """Whether a command with these words has the change already."""
        if self.first:
            return False
        return words.issuperset(self.added) and words.isdisjoint(self.removed)

    def in_words(self, example: str, width: int) -> str:
        if self.first:
            return f"running {quote_as_data(example, width)} first"
        removed = quote_as_data(" ".join(self.removed), width)
        added = quote_as_data(" ".join(self.added), width)
        if self.removed and self.added:
            return f"{added} in place of {removed}"
        if self.added:
            return f"adding {added}"
        return f"leaving out {removed}"


def change_between(failure: CommandRun, run: CommandRun) -> CommandChange | None:
    """None if it is another command altogether, and an empty change if only its operands differ."""
    change = CommandChange(removed=_only_in(failure, run), added=_only_in(run, failure))
    changed = max(len(change.removed), len(change.added))
    if changed <= MAX_VARIANT_WORDS and _has_variant(change):
        return change

    kept = len(set(failure.words) & set(run.words))
    if not kept or changed > MAX_CHANGED_WORDS:
        return None
    if changed > kept and not _wraps(run, failure):
        return None
    if not _is_same_task(failure, run, change):
        return None
    return change


def operand_names(run: CommandRun) -> set[str]:
    """The names of the files that it is run on."""
    names = set()
    for word in run.words[1:]:
        if OPERAND.search(word) and not word.isdigit():
            names.add(PurePosixPath(word).name)
    return names


def _only_in(one: CommandRun, other: CommandRun) -> Words:
    """The words that the other lacks, without operands. The program is never an operand."""
    words = []
    for position, word in enumerate(one.words):
        is_operand = position > 0 and OPERAND.search(word)
        if not is_operand and word not in other.words:
            words.append(word)
    return tuple(dict.fromkeys(words))


def _has_variant(change: CommandChange) -> bool:
    pairs = product(change.removed, change.added)
    return any(_are_variants(old, new) for old, new in pairs)


def _are_variants(old: str, new: str) -> bool:
    """As `lint` and `lint:fix`, or `python` and `python3`. An option is never a variant of a task."""
    if _is_option(old) != _is_option(new):
        return False
    shorter, longer = sorted((old, new), key=len)
    return len(shorter) >= MIN_STEM_CHARS and shorter in longer


def _wraps(run: CommandRun, failure: CommandRun) -> bool:
    """As `bundle exec rspec` wraps `rspec`."""
    ending = run.words[-len(failure.words) :]
    return ending == failure.words


def _is_same_task(failure: CommandRun, run: CommandRun, change: CommandChange) -> bool:
    """`npm run build` is no way of doing `npm run lint`, though only one word differs."""
    lost = list(filter(_names_a_task, change.removed))
    gained = list(filter(_names_a_task, change.added))
    program = failure.words[0]
    if not lost or lost == [program]:
        return True
    is_shortened = len(lost) == 1 and not gained
    return is_shortened and operand_names(run) <= operand_names(failure)


def _is_option(word: str) -> bool:
    return word.startswith("-")


def _names_a_task(word: str) -> bool:
    return not _is_option(word) and "=" not in word
