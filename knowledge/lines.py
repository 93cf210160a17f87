"""Comparing and merging texts line by line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rapidfuzz.distance import LCSseq

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
MAX_PAIRS = 20_000**2  # a comparison takes a bit of memory for each pair of lines


@dataclass(frozen=True)
class Hunk:
    """The old lines from `start` up to `end` gave way to `lines`."""

    start: int
    end: int
    lines: list[str]


@dataclass(frozen=True)
class Overlap:
    """What two people made of the same lines."""

    mine: list[str]
    theirs: list[str]


def with_ends(text: str) -> list[str]:
    return LINE.findall(text)


def of(text: str) -> list[str]:
    """The lines as a browser would send them back: it keeps neither the kind of line end nor a NUL."""
    return [line.rstrip("\r\n").replace("\0", "\ufffd") for line in with_ends(text)]


def hunks(old: list[str], new: list[str]) -> list[Hunk]:
    found = []
    old_at = new_at = 0
    for old_start, new_start, size in [*_shared(old, new), (len(old), len(new), 0)]:
        if (old_start, new_start) != (old_at, new_at):
            found.append(Hunk(old_at, old_start, new[new_at:new_start]))
        old_at, new_at = old_start + size, new_start + size
    return found


def _shared(old: list[str], new: list[str], old_at: int = 0, new_at: int = 0) -> Iterator[tuple[int, int, int]]:
    """Each run of lines that both have: where it starts in either, and its length."""
    if len(old) * len(new) <= MAX_PAIRS:
        for run in LCSseq.opcodes(old, new):
            if run.tag == "equal":
                yield old_at + run.src_start, new_at + run.dest_start, run.src_end - run.src_start
        return
    old_half, new_half = _halfway(old, new)
    yield from _shared(old[:old_half], new[:new_half], old_at, new_at)
    yield from _shared(old[old_half:], new[new_half:], old_at + old_half, new_at + new_half)


def _halfway(old: list[str], new: list[str]) -> tuple[int, int]:
    """Where to cut both: at the longest line near the middle, which is the least likely to be there twice."""
    middle = len(old) // 2
    cut = max(range(middle, min(middle + 50, len(old))), key=lambda place: len(old[place]))
    places = [place for place, line in enumerate(new) if line == old[cut]]
    return cut, min(places, key=lambda place: abs(place - cut), default=len(new) // 2)


def merge(base: list[str], mine: list[str], theirs: list[str]) -> tuple[list[str], list[Overlap]]:
    """The base with both people's changes. Where they overlap, mine are taken."""
    my_hunks, their_hunks = _by_line(hunks(base, mine)), _by_line(hunks(base, theirs))
    merged: list[str] = []
    overlaps = []
    done = 0
    for group in _groups(my_hunks, their_hunks):
        my_part = _applied(base, group.start, group.end, group.mine)
        their_part = _applied(base, group.start, group.end, group.theirs)
        merged += base[done : group.start]
        merged += my_part if group.mine else their_part
        if group.mine and group.theirs and my_part != their_part:
            overlaps.append(Overlap(my_part, their_part))
        done = group.end
    return merged + base[done:], overlaps


def _by_line(found: list[Hunk]) -> list[Hunk]:
    """Neighbouring lines that were each rewritten are separate changes, so that one overlap does not take them all."""
    split = []
    for hunk in found:
        if len(hunk.lines) == hunk.end - hunk.start:
            split += [Hunk(place, place + 1, [line]) for place, line in enumerate(hunk.lines, hunk.start)]
        else:
            split.append(hunk)
    return split


@dataclass
class _Group:
    """Changes that cannot be taken apart."""

    start: int
    end: int
    mine: list[Hunk]
    theirs: list[Hunk]

    def takes(self, hunk: Hunk, is_mine: bool) -> bool:
        if hunk.start != self.end:
            return hunk.start < self.end
        if self.start == self.end == hunk.end:
            return True  # both added lines at one place, and nothing says whose come first
        # Side by side, a line that both added would be there twice.
        others = self.theirs if is_mine else self.mine
        return any(line.strip() for other in others for line in set(other.lines) & set(hunk.lines))


def _groups(mine: list[Hunk], theirs: list[Hunk]) -> list[_Group]:
    sided = [(hunk, True) for hunk in mine] + [(hunk, False) for hunk in theirs]
    groups: list[_Group] = []
    for hunk, is_mine in sorted(sided, key=lambda pair: (pair[0].start, pair[0].end)):
        if not (groups and groups[-1].takes(hunk, is_mine)):
            groups.append(_Group(hunk.start, hunk.end, [], []))
        group = groups[-1]
        group.end = max(group.end, hunk.end)
        (group.mine if is_mine else group.theirs).append(hunk)
    return groups


def _applied(base: list[str], start: int, end: int, changes: list[Hunk]) -> list[str]:
    result = []
    for hunk in changes:
        result += base[start : hunk.start] + hunk.lines
        start = hunk.end
    return result + base[start:end]
