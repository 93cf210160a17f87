"""Working out what came next after an error, and what fixed it, from the commands that passed afterwards.

One occasion shows only what came next. A change counts as the fix once it has worked in two sessions. The stored
columns call a fix a `cure`.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import PurePosixPath
from typing import NamedTuple

from capture.events.error_lines import ErrorLine
from capture.models import Evidence, Sighting, Trap
from capture.traps.commands import BYPASS, CommandRun
from memories.text.strings import one_line, quote_as_data

LOOK_AHEAD = 25  # commands and edits after a failure
MAX_CANDIDATES = 4  # kept for each failure, the latest
MIN_SESSIONS = 2
COMMAND_CHARS = 300
STEP_BYTES = 110
SHOWN_COMMANDS = 3  # before a retry, the latest
DOUBTFUL = "a command that may have forced something"  # such as `rm -rf`
MAX_CHANGED_WORDS = 4
MAX_VARIANT_WORDS = 2
MIN_STEM_CHARS = 3  # of a word that another can be a variant of
OPERAND = re.compile(r"^[^=]*/|^[\w-]+\.[a-z]{1,4}$|^\d+$")  # what a command is run on, which differs each time

Words = tuple[str, ...]


@dataclass(frozen=True)
class Step:
    """A command in a session, and how it went. With no `run`, it is an edit."""

    evidence: Evidence
    run: CommandRun | None = None
    errors: dict[int, ErrorLine] = field(default_factory=dict)  # by their traps' signatures

    @property
    def has_passed(self) -> bool:
        return not self.evidence.failed and not self.errors


@dataclass(frozen=True)
class CommandChange:
    """Words taken out of the failed command and put into it; or another command, run before it."""

    removed: Words = ()
    added: Words = ()
    first: Words = ()

    def __bool__(self) -> bool:
        return bool(self.removed or self.added or self.first)

    def __str__(self) -> str:
        """Return the stored form, which has a line for each field."""
        return "\n".join(map(" ".join, (self.removed, self.added, self.first)))

    @classmethod
    def parse(cls, stored: str) -> "CommandChange":
        return cls(*[tuple(line.split()) for line in stored.split("\n")])

    @property
    def only_adds_options(self) -> bool:
        return not self.removed and not self.first and all(map(_is_option, self.added))

    def is_in(self, words: set[str]) -> bool:
        """Whether a command with these words has the change already."""
        return not self.first and words.issuperset(self.added) and words.isdisjoint(self.removed)


class Example(NamedTuple):
    """A command that had a change, and passed."""

    command: str
    evidence_id: int


@dataclass(frozen=True)
class Fix:
    change: CommandChange
    example: Example  # the latest
    sessions: int  # in which it worked


def follow_error(sighting: Sighting, failure: CommandRun, later: Sequence[Step]) -> None:
    """Set on a sighting what came next, and the changes to the command that may have fixed the error."""
    # A command that leaves out a file which the error names has fixed nothing.
    named_files = {name for name in _operand_names(failure) if name in sighting.text}
    candidates: dict[CommandChange, Example] = {}
    between: list[Step] = []  # the edits, and the other commands that have passed, since the error last came
    is_bypassed = False

    for step in later:
        run = step.run
        if sighting.signature in step.errors:
            between.clear()  # those did not help
            continue
        if not step.has_passed and not (run and run.evades_safeguard(failure)):
            continue
        if not run:
            is_bypassed |= bool(BYPASS.search(step.evidence.headline))
            between.append(step)
            continue
        prelude = run.prelude_to(failure)
        change = _change_between(failure, run)
        is_same = bool(prelude) or run.words == failure.words
        is_retry = is_same or (change is not None and not run.is_probe and named_files <= _operand_names(run))
        is_edited = not all(earlier.run for earlier in between)
        is_retry |= is_edited and bool(failure.tasks) and failure.tasks <= run.tasks  # perhaps among other checks
        if run.evades_safeguard(failure):
            is_bypassed |= is_retry or (run.is_bypass and run.evidence.kind != Evidence.Kind.READ)
        if not is_retry and not run.is_probe and run.evidence.kind == Evidence.Kind.COMMAND:
            between.append(step)
        if not is_retry:
            continue
        if is_bypassed:
            sighting.outcome = sighting.outcome or Sighting.Outcome.WITHHELD
            break

        if not sighting.outcome and (is_same or change or between):
            _note_what_came_next(sighting, failure, run, between, is_changed=bool(prelude or change))
        if not is_edited and (is_same or (change and change.only_adds_options)):  # as only `-v` does
            for earlier in filter(None, (earlier.run for earlier in between)):
                if not earlier.evades_safeguard(failure):
                    candidates[CommandChange(first=earlier.words)] = _example(earlier, earlier.without_filters)
            if prelude:
                candidates[CommandChange(first=tuple(prelude.split()))] = _example(run, prelude)
        if is_same:
            break
        if change:
            candidates.setdefault(change, _example(run, run.without_filters))
    sighting.attempts = {str(change): candidates[change] for change in list(candidates)[-MAX_CANDIDATES:]}


def _note_what_came_next(
    sighting: Sighting, failure: CommandRun, retry: CommandRun, between: list[Step], is_changed: bool
) -> None:
    """Note the step that led to a retry which passed: the first edit, the change to it, or the commands before."""
    edits = [step.evidence for step in between if not step.run]
    step = retry.evidence
    if edits:
        step = next((edit for edit in edits if any(path in sighting.text for path in edit.files)), edits[0])
        edited = quote_as_data(step.files[0] if step.files else step.headline, STEP_BYTES)
        sighting.next_step = f"an edit to {edited}, and then it passed"
    elif is_changed:
        sighting.next_step = f"{quote_as_data(retry.without_filters, STEP_BYTES)} passed"
    elif between:
        before = [earlier.run for earlier in between[-SHOWN_COMMANDS:] if earlier.run]
        step = before[0].evidence
        room = STEP_BYTES // len(before)
        shown = [
            DOUBTFUL if run.evades_safeguard(failure) else quote_as_data(run.without_filters, room) for run in before
        ]
        sighting.next_step = f"{', '.join(shown)}, and then it passed"
    else:
        sighting.next_step = "the same command passed when it was run again"
    sighting.outcome = Sighting.Outcome.PASSED
    sighting.next_evidence_id = step.pk


def _example(run: CommandRun, command: str) -> Example:
    return Example(one_line(command, COMMAND_CHARS), run.evidence.pk)


def _change_between(failure: CommandRun, run: CommandRun) -> CommandChange | None:
    """Return how a run differs from the failed command, or None if it is another command altogether.

    The change is empty if only the operands differ.
    """
    change = CommandChange(removed=_words_only_in(failure, run), added=_words_only_in(run, failure))
    changed = max(len(change.removed), len(change.added))
    pairs = product(change.removed, change.added)  # two long commands have millions, so the count is tested first
    if changed <= MAX_VARIANT_WORDS and any(_are_variants(old, new) for old, new in pairs):
        return change

    kept = len(set(failure.words) & set(run.words))
    if not kept or changed > MAX_CHANGED_WORDS:
        return None
    wraps_failure = run.words[-len(failure.words) :] == failure.words  # as `bundle exec rspec` wraps `rspec`
    if changed > kept and not wraps_failure:
        return None

    # `npm run build` is no way of doing `npm run lint`, though only one word differs.
    lost_tasks = list(filter(_names_a_task, change.removed))
    if not lost_tasks or lost_tasks == [failure.words[0]]:
        return change
    is_shortened = len(lost_tasks) == 1 and not any(map(_names_a_task, change.added))
    if is_shortened and _operand_names(run) <= _operand_names(failure):
        return change
    return None


def _words_only_in(run: CommandRun, other: CommandRun) -> Words:
    """Return the words of a run that the other lacks, without operands. The program is never an operand."""
    words = []
    for position, word in enumerate(run.words):
        is_operand = position > 0 and OPERAND.search(word)
        if not is_operand and word not in other.words:
            words.append(word)
    return tuple(dict.fromkeys(words))


def _operand_names(run: CommandRun) -> set[str]:
    """Return the names of the files that a command is run on."""
    return {PurePosixPath(word).name for word in run.words[1:] if OPERAND.search(word) and not word.isdigit()}


def _are_variants(old: str, new: str) -> bool:
    """Whether one word extends the other, as `lint:fix` does `lint`. An option is never a variant of a task."""
    if _is_option(old) != _is_option(new):
        return False
    shorter, longer = sorted((old, new), key=len)
    return len(shorter) >= MIN_STEM_CHARS and shorter in longer


def _is_option(word: str) -> bool:
    return word.startswith("-")


def _names_a_task(word: str) -> bool:
    return not _is_option(word) and "=" not in word


def best_fix(sightings: Sequence[Sighting]) -> Fix | None:
    """Return the change that has worked in most sessions, given an error's sightings with the oldest first."""
    worked_in: dict[str, set[int]] = defaultdict(set)
    latest_examples: dict[str, Example] = {}
    for sighting in sightings:
        for stored, example in sighting.attempts.items():
            worked_in[stored].add(sighting.session_id)
            latest_examples[stored] = Example(*example)
    fixes = []
    for stored, example in latest_examples.items():
        if len(worked_in[stored]) >= MIN_SESSIONS:
            fixes.append(Fix(CommandChange.parse(stored), example, len(worked_in[stored])))

    fixes.sort(key=lambda fix: (fix.sessions, not fix.change.only_adds_options, fix.example.evidence_id), reverse=True)
    for fix in fixes:
        # If commands that had the change often met the error as well, something else made the difference.
        failed_in = {sighting.session_id for sighting in sightings if fix.change.is_in(set(sighting.words.split()))}
        if 2 * len(failed_in) <= fix.sessions:
            return fix
    return None


def describe_fix(trap: Trap, room: int) -> str:
    """Word a trap's fix in about `room` bytes, with its example if that fits whole."""
    change = CommandChange.parse(trap.cure_change)
    if change.first:
        return f"running {quote_as_data(trap.cure, room)} first"
    removed = quote_as_data(" ".join(change.removed), room // 2)
    added = quote_as_data(" ".join(change.added), room // 2)
    if change.removed and change.added:
        text = f"{added} in place of {removed}"
    elif change.added:
        text = f"adding {added}"
    else:
        text = f"leaving out {removed}"
    with_example = f"{text}, as in {quote_as_data(trap.cure, COMMAND_CHARS)}"
    return with_example if len(with_example.encode()) <= room else text
