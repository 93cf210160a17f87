"""What was done about an error. The next command that passes is often a probe, so it takes two sessions to tell."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from capture.error_lines import ErrorLine
from capture.models import Evidence, Sighting, Trap
from capture.traps.commands import Run
from memories.text import one_line, quoted

LOOK_AHEAD = 15  # commands and edits
MAX_CHANGED_WORDS = 4
MAX_VARIANT_WORDS = 2
MAX_ATTEMPTS = 4
MIN_SESSIONS = 2
COMMAND_CHARS = 300
OPERAND = re.compile(r"^[^=]*/|^[\w-]+\.[a-z]{1,4}$|^\d+$")  # what a command is run on differs each time


@dataclass(frozen=True)
class Step:
    """A command with how it went, or else an edit."""

    run: Run | None
    errors: frozenset[int] = frozenset()
    has_passed: bool = False


@dataclass(frozen=True)
class Change:
    """Words taken out of the failed command and put into it; or another command, run before it."""

    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    first: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.removed or self.added or self.first)

    def __str__(self) -> str:
        return "\n".join(" ".join(words) for words in (self.removed, self.added, self.first))

    @classmethod
    def parse(cls, stored: str) -> "Change":
        return cls(*(tuple(line.split()) for line in stored.split("\n")))

    @property
    def only_adds_options(self) -> bool:
        return not (self.removed or self.first) and all(word.startswith("-") for word in self.added)

    def is_in(self, words: set[str]) -> bool:
        return not self.first and words.issuperset(self.added) and words.isdisjoint(self.removed)

    def in_words(self, example: str, width: int) -> str:
        removed, added = (quoted(" ".join(words), width) for words in (self.removed, self.added))
        if self.first:
            return f"running {quoted(example, width)} first"
        if self.removed and self.added:
            return f"{added} in place of {removed}"
        return f"adding {added}" if self.added else f"leaving out {removed}"


class Example(NamedTuple):
    command: str
    evidence_id: int


@dataclass(frozen=True)
class Cure:
    change: Change
    example: str
    evidence_id: int
    sessions: int


def attempts(failure: Run, error: ErrorLine, later: Sequence[Step]) -> dict[str, Example]:
    """What worked after a failure: each change, with the command that had it."""
    changes: dict[Change, Example] = {}
    between: list[Run] = []
    has_other_cause = False
    subjects = {name for name in _operands(failure) if name in error.text}  # leaving one out cures nothing
    for step in later[:LOOK_AHEAD]:
        if not (run := step.run):
            has_other_cause = True  # an edit
        elif error.signature in step.errors:
            between.clear()  # those did not help
        elif step.has_passed and run.gets_round(failure):
            if _change(failure, run) is not None:
                break  # it was got round, so nothing here cured it
            has_other_cause |= run.evidence.kind != Evidence.Kind.READ
        elif step.has_passed and (prelude := run.prelude_to(failure)):
            if not has_other_cause:
                changes |= _run_first(between) | {Change(first=tuple(prelude.split())): _example(run, prelude)}
            break
        elif step.has_passed and run.words == failure.words:
            if not has_other_cause:
                changes |= _run_first(between)
            break
        elif step.has_passed and not run.is_probe:
            if (change := _change(failure, run)) and subjects <= _operands(run):
                if change.only_adds_options and not has_other_cause:  # perhaps only `-v`, after the real cure
                    changes |= _run_first(between)
                changes.setdefault(change, _example(run, run.plain))
            elif run.evidence.kind == Evidence.Kind.COMMAND:
                between.append(run)
    return {str(change): example for change, example in list(changes.items())[-MAX_ATTEMPTS:]}


def _run_first(runs: Sequence[Run]) -> dict[Change, Example]:
    return {Change(first=run.words): _example(run, run.plain) for run in runs}


def _example(run: Run, command: str) -> Example:
    return Example(one_line(command, COMMAND_CHARS), run.evidence.pk)


def _change(failure: Run, run: Run) -> Change | None:
    """How a command differs from the failed one, or None if it is another command altogether."""
    removed, added = _only_in(failure, run), _only_in(run, failure)
    changed = max(len(removed), len(added))
    is_variant = any(_are_akin(old, new) for old in removed for new in added)
    if is_variant and changed <= MAX_VARIANT_WORDS:
        return Change(removed, added)
    is_wrapped = run.words[-len(failure.words) :] == failure.words  # as by `bundle exec`
    kept = len(set(failure.words) & set(run.words))
    allowed = MAX_CHANGED_WORDS if is_wrapped else min(kept, MAX_CHANGED_WORDS)
    if changed <= allowed and kept and _is_same_task(failure, run):
        return Change(removed, added)
    return None


def _are_akin(old: str, new: str) -> bool:
    """As `lint` and `lint:fix`, or `python` and `python3`; but an option is not akin to a task."""
    shorter, longer = sorted((old, new), key=len)
    return len(shorter) > 2 and shorter in longer and old.startswith("-") == new.startswith("-")


def _operands(run: Run) -> set[str]:
    return {PurePosixPath(word).name for word in run.words[1:] if OPERAND.search(word) and not word.isdigit()}


def _only_in(one: Run, other: Run) -> tuple[str, ...]:
    telling = (word for place, word in enumerate(one.words) if place == 0 or not OPERAND.search(word))
    return tuple(word for word in dict.fromkeys(telling) if word not in other.words)


def _is_same_task(failure: Run, run: Run) -> bool:
    """`npm run build` is no way of doing `npm run lint`, though only one word differs."""
    differences = _only_in(failure, run), _only_in(run, failure)
    lost, gained = ([word for word in words if word[0] != "-" and "=" not in word] for words in differences)
    is_other_program = lost == [failure.words[0]]
    is_shortened = len(lost) == 1 and not gained and _operands(run) <= _operands(failure)
    return is_other_program or not lost or is_shortened


def best(sightings: Sequence[Sighting]) -> Cure | None:
    """The change that has worked in most sessions, with its latest example. Sightings are oldest first."""
    worked: dict[str, set[int]] = defaultdict(set)
    examples: dict[str, Example] = {}
    for sighting in sightings:
        for stored, example in sighting.attempts.items():
            worked[stored].add(sighting.session_id)
            examples[stored] = Example(*example)

    def merit(stored: str) -> tuple[int, bool, int]:
        return len(worked[stored]), not Change.parse(stored).only_adds_options, examples[stored].evidence_id

    for stored in sorted(worked, key=merit, reverse=True):
        change, sessions = Change.parse(stored), len(worked[stored])
        if sessions < MIN_SESSIONS:
            break
        # If commands that had the change met the error as well, something else made the difference.
        failed = {sighting.session_id for sighting in sightings if change.is_in(set(sighting.words.split()))}
        if 2 * len(failed) <= sessions:
            return Cure(change, *examples[stored], sessions)
    return None


def describe(trap: Trap, room: int) -> str:
    """A trap's cure in about `room` bytes, with its example if that fits whole."""
    change = Change.parse(trap.cure_change)
    words = change.in_words(trap.cure, room if change.first else room // 2)
    with_example = f"{words}, as in {quoted(trap.cure, COMMAND_CHARS)}"
    return with_example if not change.first and len(with_example.encode()) <= room else words
