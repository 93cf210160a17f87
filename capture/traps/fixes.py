"""What was done about an error. The next command that passes is often a probe, so it takes two sessions to tell."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import PurePosixPath
from typing import NamedTuple

from capture.events.error_lines import ErrorLine
from capture.models import Evidence, Sighting, Trap
from capture.traps.commands import CommandRun
from memories.text.strings import one_line, quote_as_data

# JOINED: How a command that passed differs from one that failed.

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


LOOK_AHEAD = 15  # commands and edits
MAX_ATTEMPTS = 4
MIN_SESSIONS = 2
COMMAND_CHARS = 300


@dataclass(frozen=True)
class Step:
    """A command with how it went. With no `run`, it is an edit."""

    run: CommandRun | None
    errors: Sequence[ErrorLine] = ()
    signatures: frozenset[int] = frozenset()  # of those errors
    has_passed: bool = False


class Example(NamedTuple):
    command: str
    evidence_id: int


@dataclass(frozen=True)
class Fix:
    change: CommandChange
    example: str
    evidence_id: int
    sessions: int


class _FixFinder:
    """Follows the steps after a failure, and collects the changes that may have cured it."""

    def __init__(self, failure: CommandRun, error: ErrorLine) -> None:
        self.failure = failure
        self.signature = error.signature
        # The files that the error names. A command that leaves one out has cured nothing.
        self.subjects = {name for name in operand_names(failure) if name in error.text}
        self.found: dict[CommandChange, Example] = {}
        self.between: list[CommandRun] = []  # other commands that have passed since the error last came
        self.has_other_cause = False  # an edit or a bypass, which could explain a later success

    def follow(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if not step.run:
                self.has_other_cause = True
            elif self.signature in step.signatures:
                self.between.clear()  # those did not help
            elif step.has_passed:
                is_over = self._note_pass(step.run)
                if is_over:
                    return

    def _note_pass(self, run: CommandRun) -> bool:
        """Returns whether the failed command has now passed, so that nothing later can be its cure."""
        if run.gets_round(self.failure):
            if run.evidence.kind != Evidence.Kind.READ:
                self.has_other_cause = True
            return change_between(self.failure, run) is not None

        prelude = run.prelude_to(self.failure)
        if prelude:
            self._credit_commands_between()
            if not self.has_other_cause:
                change = CommandChange(first=tuple(prelude.split()))
                self.found[change] = _example(run, prelude)
            return True
        if run.words == self.failure.words:
            self._credit_commands_between()
            return True
        if not run.is_probe:
            self._note_other_command(run)
        return False

    def _note_other_command(self, run: CommandRun) -> None:
        change = change_between(self.failure, run)
        if change and self.subjects <= operand_names(run):
            if change.only_adds_options:  # perhaps only `-v`, after the real cure
                self._credit_commands_between()
            self.found.setdefault(change, _example(run, run.plain))
        elif run.evidence.kind == Evidence.Kind.COMMAND:
            self.between.append(run)

    def _credit_commands_between(self) -> None:
        if self.has_other_cause:
            return
        for run in self.between:
            self.found[CommandChange(first=run.words)] = _example(run, run.plain)


def candidate_fixes(failure: CommandRun, error: ErrorLine, later: Sequence[Step]) -> dict[str, Example]:
    """What worked after a failure: each change as it is stored, with the command that had it."""
    aftermath = _FixFinder(failure, error)
    aftermath.follow(later[:LOOK_AHEAD])
    latest = list(aftermath.found)[-MAX_ATTEMPTS:]
    return {str(change): aftermath.found[change] for change in latest}


def _example(run: CommandRun, command: str) -> Example:
    return Example(one_line(command, COMMAND_CHARS), run.evidence.pk)


def best_fix(sightings: Sequence[Sighting]) -> Fix | None:
    """The change that has worked in most sessions, with its latest example. Sightings are oldest first."""
    for cure in sorted(_candidates(sightings), key=_merit, reverse=True):
        if cure.sessions < MIN_SESSIONS:
            break
        # If commands that had the change often met the error as well, something else made the difference.
        if 2 * _sessions_that_failed_with(cure.change, sightings) <= cure.sessions:
            return cure
    return None


def _candidates(sightings: Sequence[Sighting]) -> list[Fix]:
    worked_in: dict[str, set[int]] = defaultdict(set)
    latest_examples: dict[str, Example] = {}
    for sighting in sightings:
        for stored, example in sighting.attempts.items():
            worked_in[stored].add(sighting.session_id)
            latest_examples[stored] = Example(*example)

    candidates = []
    for stored, example in latest_examples.items():
        sessions = len(worked_in[stored])
        cure = Fix(CommandChange.parse(stored), example.command, example.evidence_id, sessions)
        candidates.append(cure)
    return candidates


def _merit(cure: Fix) -> tuple[int, bool, int]:
    is_substantial = not cure.change.only_adds_options
    return cure.sessions, is_substantial, cure.evidence_id


def _sessions_that_failed_with(change: CommandChange, sightings: Sequence[Sighting]) -> int:
    sessions = set()
    for sighting in sightings:
        if change.is_in(set(sighting.words.split())):
            sessions.add(sighting.session_id)
    return len(sessions)


def describe_fix(trap: Trap, room: int) -> str:
    """A trap's cure in about `room` bytes, with its example if that fits whole."""
    change = CommandChange.parse(trap.cure_change)
    if change.first:
        return change.in_words(trap.cure, room)
    words = change.in_words(trap.cure, room // 2)
    with_example = f"{words}, as in {quote_as_data(trap.cure, COMMAND_CHARS)}"
    if len(with_example.encode()) <= room:
        return with_example
    return words
