"""Lines of text: splitting and joining them whatever their line ends, comparing two versions, and merging three."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
LONE_CR = re.compile(r"\r(?!\n)")
MAX_PAIRS = 20_000**2  # a comparison takes one bit of memory for each pair of lines
CUT_CANDIDATES = 50
MERGE_SECONDS = 60
# In the output of `git merge-file --diff3` on lines that are numbers: a conflict, or lines on which both agree.
MERGED_PART = re.compile(
    r"<{7}.*\n (?P<mine>[\d\n]*) \|{7}.*\n [\d\n]* ={7}\n (?P<theirs>[\d\n]*) >{7}.*\n | (?P<agreed>[\d\n]+)",
    re.VERBOSE,
)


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
    """Return the lines as a browser would send them back from a form: without their ends, and with no NUL."""
    text = text.replace("\0", "\ufffd")
    return [line.rstrip("\r\n") for line in split_keeping_ends(text)]


def join_lines(lines: list[str], newline: str) -> str:
    return "".join(line + newline for line in lines)


def cr_to_lf(text: str) -> str:
    """Replace each lone CR with LF, for patterns that know only LF. A CRLF stays, so no position changes."""
    return LONE_CR.sub("\n", text)


def line_number_after(text: str) -> int:
    """Return the number of the line on which whatever follows this text would start."""
    return cr_to_lf(text).count("\n") + 1


def detect_newline(text: str) -> str:
    """Return the line end to use for lines that are added to this text."""
    for newline in ("\r\n", "\n", "\r"):
        if newline in text:
            return newline
    return "\n"


def with_line_end(line: str, newline: str) -> str:
    """Return the line with a line end, which the last line of a file may lack."""
    if line.endswith(("\n", "\r")):
        return line
    return line + newline


def diff_lines(old: list[str], new: list[str]) -> list[Hunk]:
    """Return the changes that turn `old` into `new`, in order."""
    runs = list(_common_runs(old, new))
    runs.append(_Run(len(old), len(new), size=0))  # closes a change at the very end
    hunks = []
    old_at = 0
    new_at = 0
    for run in runs:
        if run.old_start != old_at or run.new_start != new_at:
            new_lines = new[new_at : run.new_start]
            hunks.append(Hunk(old_at, run.old_start, new_lines))
        old_at = run.old_start + run.size
        new_at = run.new_start + run.size
    return hunks


def _common_runs(old: list[str], new: list[str], old_at: int = 0, new_at: int = 0) -> Iterator[_Run]:
    """Yield the runs of lines that both texts have. Very long texts are compared in halves, to bound the memory."""
    from rapidfuzz.distance import LCSseq  # not at the top: it takes 4 MB, and only editing a concept needs it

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
    """Return where to cut both texts: at the longest line near the middle, which is the least likely to recur."""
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
    """Return the base with both people's changes, and where those overlap. In an overlap, my lines are taken.

    Changes to adjacent lines overlap too. If Git cannot be run, every difference between mine and theirs does.
    """
    # Git gets a number in place of each line, so no unredacted text is written, and none can pass for a marker.
    distinct = list(dict.fromkeys(base + mine + theirs))
    numbers = {line: str(number) for number, line in enumerate(distinct)}
    versions = {"mine": mine, "base": base, "theirs": theirs}
    try:
        with tempfile.TemporaryDirectory() as folder:
            for name, lines in versions.items():
                Path(folder, name).write_text(join_lines([numbers[line] for line in lines], "\n"))
            command = ["git", "merge-file", "--stdout", "--diff3", *versions]
            process = subprocess.run(command, cwd=folder, capture_output=True, timeout=MERGE_SECONDS)
        has_conflicts = process.returncode > 0 and b"<<<<<<<" in process.stdout
        if not has_conflicts:
            process.check_returncode()
    except (OSError, subprocess.SubprocessError):
        return mine, [Overlap(hunk.lines, theirs[hunk.start : hunk.end]) for hunk in diff_lines(theirs, mine)]

    def lines_of(numbered: str) -> list[str]:
        return [distinct[int(number)] for number in numbered.split()]

    merged = []
    overlaps = []
    for part in MERGED_PART.finditer(process.stdout.decode()):
        merged += lines_of(part["agreed"] or part["mine"])
        if not part["agreed"]:
            overlaps.append(Overlap(lines_of(part["mine"]), lines_of(part["theirs"])))
    return merged, overlaps
