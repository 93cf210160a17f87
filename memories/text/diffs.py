"""Lines of text: their ends, and comparing and merging them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
LONE_CR = re.compile(r"\r(?!\n)")
MAX_PAIRS = 20_000**2  # a comparison takes one bit of memory for each pair of lines
CUT_CANDIDATES = 50


@dataclass(frozen=True)
class Hunk:
    """The old lines from `start` up to `end` were replaced by `lines`."""

    start: int
    end: int
    lines: list[str]

    @property
    def keeps_line_count(self) -> bool:
        return len(self.lines) == self.end - self.start


@dataclass(frozen=True)
class Overlap:
    """Two people's different versions of the same lines."""

    mine: list[str]
    theirs: list[str]


class _Run(NamedTuple):
    """Consecutive lines that both texts have."""

    old_start: int
    new_start: int
    size: int


def split_keeping_ends(text: str) -> list[str]:
    return LINE.findall(text)


def split_as_browser(text: str) -> list[str]:
    """The lines as a browser would send them back: it keeps neither the kind of line end nor a NUL."""
    text = text.replace("\0", "\ufffd")
    return [line.rstrip("\r\n") for line in split_keeping_ends(text)]


def join_lines(lines: list[str], newline: str) -> str:
    return "".join(line + newline for line in lines)


def cr_to_lf(text: str) -> str:
    """For patterns that know only LF. A CRLF stays, so positions in the text do not change."""
    return LONE_CR.sub("\n", text)


def line_number_after(text: str) -> int:
    """The number of the line that whatever follows this text is on."""
    return cr_to_lf(text).count("\n") + 1


def detect_newline(text: str) -> str:
    """The line end to use for lines that are added to this text."""
    for newline in ("\r\n", "\n", "\r"):
        if newline in text:
            return newline
    return "\n"


def with_line_end(line: str, newline: str) -> str:
    """The line with a line end, which the last one in a file may lack."""
    if line.endswith(("\n", "\r")):
        return line
    return line + newline


def diff_lines(old: list[str], new: list[str]) -> list[Hunk]:
    runs = list(_common_runs(old, new))
    runs.append(_Run(len(old), len(new), size=0))  # closes a change at the very end
    found = []
    old_at = 0
    new_at = 0
    for run in runs:
        if run.old_start != old_at or run.new_start != new_at:
            new_lines = new[new_at : run.new_start]
            found.append(Hunk(old_at, run.old_start, new_lines))
        old_at = run.old_start + run.size
        new_at = run.new_start + run.size
    return found


def _common_runs(old: list[str], new: list[str], old_at: int = 0, new_at: int = 0) -> Iterator[_Run]:
    if len(old) * len(new) > MAX_PAIRS:
        old_cut, new_cut = _halfway(old, new)
        yield from _common_runs(old[:old_cut], new[:new_cut], old_at, new_at)
        yield from _common_runs(old[old_cut:], new[new_cut:], old_at + old_cut, new_at + new_cut)
        return
    for step in LCSseq.opcodes(old, new):
        if step.tag == "equal":
            size = step.src_end - step.src_start
            yield _Run(old_at + step.src_start, new_at + step.dest_start, size)


def _halfway(old: list[str], new: list[str]) -> tuple[int, int]:
    """Where to cut both: at the longest line near the middle, which is the least likely to be there twice."""
    middle = len(old) // 2
    candidates = old[middle : middle + CUT_CANDIDATES]
    longest = max(candidates, key=len)
    old_cut = middle + candidates.index(longest)
    places = [place for place, line in enumerate(new) if line == longest]
    if not places:
        return old_cut, len(new) // 2
    new_cut = min(places, key=lambda place: abs(place - old_cut))
    return old_cut, new_cut


def merge_lines(base: list[str], mine: list[str], theirs: list[str]) -> tuple[list[str], list[Overlap]]:
    """The base with both people's changes. Where they overlap, mine are taken."""
    my_hunks = _by_line(diff_lines(base, mine))
    their_hunks = _by_line(diff_lines(base, theirs))
    merged: list[str] = []
    overlaps = []
    done = 0
    for group in _groups(my_hunks, their_hunks):
        my_part = group.applied(base, group.mine)
        their_part = group.applied(base, group.theirs)
        merged += base[done : group.start]
        if group.mine:
            merged += my_part
        else:
            merged += their_part
        if group.mine and group.theirs and my_part != their_part:
            overlaps.append(Overlap(my_part, their_part))
        done = group.end
    merged += base[done:]
    return merged, overlaps


def _by_line(found: list[Hunk]) -> list[Hunk]:
    """Neighbouring lines that were each rewritten become separate hunks, so that an overlap is as small as can be."""
    split = []
    for hunk in found:
        if not hunk.keeps_line_count:
            split.append(hunk)
            continue
        for place, line in enumerate(hunk.lines, hunk.start):
            split.append(Hunk(place, place + 1, [line]))
    return split


@dataclass
class _Group:
    """Hunks that touch the same lines of the base, and so must be decided together."""

    start: int
    end: int
    mine: list[Hunk] = field(default_factory=list)
    theirs: list[Hunk] = field(default_factory=list)

    def touches(self, hunk: Hunk, is_mine: bool) -> bool:
        if hunk.start != self.end:
            return hunk.start < self.end
        if self.start == self.end == hunk.end:
            return True  # both added lines at one place, and nothing says whose come first
        # Adjacent hunks that add the same line would double it if both were applied.
        others = self.theirs if is_mine else self.mine
        added = {line for line in hunk.lines if line.strip()}
        return any(added.intersection(other.lines) for other in others)

    def add(self, hunk: Hunk, is_mine: bool) -> None:
        self.end = max(self.end, hunk.end)
        if is_mine:
            self.mine.append(hunk)
        else:
            self.theirs.append(hunk)

    def applied(self, base: list[str], changes: list[Hunk]) -> list[str]:
        """The group's lines of the base, with these changes."""
        result = []
        done = self.start
        for hunk in changes:
            result += base[done : hunk.start]
            result += hunk.lines
            done = hunk.end
        return result + base[done : self.end]


class _Change(NamedTuple):
    hunk: Hunk
    is_mine: bool


def _groups(mine: list[Hunk], theirs: list[Hunk]) -> list[_Group]:
    changes = [_Change(hunk, is_mine=True) for hunk in mine]
    changes += [_Change(hunk, is_mine=False) for hunk in theirs]
    changes.sort(key=lambda change: (change.hunk.start, change.hunk.end))
    groups: list[_Group] = []
    for hunk, is_mine in changes:
        if not groups or not groups[-1].touches(hunk, is_mine):
            groups.append(_Group(hunk.start, hunk.end))
        groups[-1].add(hunk, is_mine)
    return groups
