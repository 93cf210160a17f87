"""Rewinds. Each line names its parent, so the turns form a tree. Those off the latest one's branch are taken back.

In the reader's state, `tails` has the ids of each turn's last lines, after those of the lines before the first turn.
`forks` pairs the start of each turn that does not follow the one before it with the start of its parent.
"""

from itertools import pairwise

from capture.transcripts.reader import MAX_TURNS, Rewind, TranscriptReader, as_text
from capture.transcripts.stream import Entry
from memories.text.strings import printable

TAIL_LINES = 8  # a rewind leads back to one of the last lines of a turn
BEFORE_ANY_TURN = -1  # stands for a turn's start
UUID_CHARS = 12  # enough to tell a session's lines apart


def record_line_id(reader: TranscriptReader, entry: Entry) -> None:
    uuid = as_text(entry.get("uuid"))
    if not uuid or reader.state["subagent"]:
        return
    tails = reader.state.setdefault("tails", [[]])
    tail = tails[-1]
    tail.append(_short(uuid))
    del tail[:-TAIL_LINES]
    del tails[: -MAX_TURNS - 1]
    reader.state["is_chained"] = bool(entry.get("parentUuid"))


def detect_rewind(reader: TranscriptReader, entry: Entry) -> None:
    tails = reader.state.setdefault("tails", [[]])
    parent = _short(as_text(entry.get("parentUuid")))
    has_null_parent = "parentUuid" in entry and entry["parentUuid"] is None
    is_from_the_start = has_null_parent and reader.state.get("is_chained")
    starts = [BEFORE_ANY_TURN, *reader.state.get("turns", [])]
    for start, tail in zip(reversed(starts), reversed(tails), strict=False):
        if parent in tail or (is_from_the_start and tail is tails[0]):
            if start != starts[-1]:
                _fork(reader, starts, start)
            return


def _fork(reader: TranscriptReader, starts: list[int], parent: int) -> None:
    """Go on from the turn that starts at `parent`."""
    parents = dict(zip(starts[1:], starts, strict=False))
    forks = [fork for fork in reader.state.get("forks", []) if fork[0] in parents]
    parents.update(forks)
    left = _branch(parents, starts[-1])
    entered = _branch(parents, parent)
    for start, end in pairwise([*starts, reader.position]):
        if start != BEFORE_ANY_TURN and start in left ^ entered:
            reader.rewind(Rewind(start, end, is_return=start in entered))
    reader.state["forks"] = [*forks, [reader.position, parent]]


def _branch(parents: dict[int, int], last: int) -> set[int]:
    """A turn and those that lead to it."""
    turns = {last}
    while parents.get(last, last) < last:
        last = parents[last]
        turns.add(last)
    return turns


def _short(uuid: str) -> str:
    return printable(uuid[-UUID_CHARS:])
