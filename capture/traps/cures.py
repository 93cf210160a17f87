"""What was done about an error. The next command that passes is often a probe, so it takes two sessions to tell."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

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

    def is_in(self, words: set[str]) -> bool:
        return not self.first and words.issuperset(self.added) and words.isdisjoint(self.removed)

    def in_words(self, example: str, width: int) -> str:
        removed, added = (quoted(" ".join(words), width) for words in (self.removed, self.added))
        if self.first:
            return f"running {quoted(example, width)} first"
        if self.removed and self.added:
            return f"{added} in place of {removed}"
        return f"adding {added}" if self.added else f"leaving out {removed}"


@dataclass(frozen=True)
class Cure:
    change: Change
    example: str
    evidence_id: int
    sessions: int


def attempts(failure: Run, error: ErrorLine, later: Sequence[Step]) -> dict[str, tuple[str, int]]:
    """What worked after a failure. For each change: the command that had it, and its evidence."""
    changes: dict[Change, Run] = {}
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
        elif step.has_passed and run.words == failure.words:
            if not has_other_cause:
                changes |= {Change(first=one.words): one for one in between}
            break
        elif step.has_passed and not run.is_probe:
            if (change := _change(failure, run)) and subjects <= _operands(run):
                changes.setdefault(change, run)
            elif run.evidence.kind == Evidence.Kind.COMMAND:
                between.append(run)
    chosen = list(changes.items())[-MAX_ATTEMPTS:]
    return {str(change): (one_line(run.plain, COMMAND_CHARS), run.evidence.pk) for change, run in chosen}


def _change(failure: Run, run: Run) -> Change | None:
    """How a command differs from the failed one, or None if it is another command altogether."""
    removed, added = _only_in(failure, run), _only_in(run, failure)
    changed = max(len(removed), len(added))
    is_variant = any(old in new or new in old for old in removed for new in added if min(len(old), len(new)) > 2)
    if is_variant and changed <= MAX_VARIANT_WORDS:  # lint:fix for lint, python3 for python
        return Change(removed, added)
    kept = len(set(failure.words) & set(run.words))
    if changed <= min(kept, MAX_CHANGED_WORDS) and kept and _is_same_task(failure, removed, added):
        return Change(removed, added)
    return None


def _operands(run: Run) -> set[str]:
    return {PurePosixPath(word).name for word in run.words[1:] if OPERAND.search(word) and not word.isdigit()}


def _only_in(one: Run, other: Run) -> tuple[str, ...]:
    telling = (word for place, word in enumerate(one.words) if place == 0 or not OPERAND.search(word))
    return tuple(word for word in dict.fromkeys(telling) if word not in other.words)


def _is_same_task(failure: Run, removed: Sequence[str], added: Sequence[str]) -> bool:
    """`npm run build` is no way of doing `npm run lint`, though only one word differs."""
    lost, gained = ([word for word in words if word[0] != "-" and "=" not in word] for words in (removed, added))
    is_other_program = lost == [failure.words[0]]
    return is_other_program or not lost or (len(lost) == 1 and not gained)


def best(sightings: Sequence[Sighting]) -> Cure | None:
    """The change that has worked in most sessions, with its latest example. Sightings are oldest first."""
    worked: dict[str, set[int]] = defaultdict(set)
    examples: dict[str, tuple[str, int]] = {}
    for sighting in sightings:
        for stored, example in sighting.attempts.items():
            worked[stored].add(sighting.session_id)
            examples[stored] = example
    for stored in sorted(worked, key=lambda one: (len(worked[one]), examples[one][1]), reverse=True):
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
