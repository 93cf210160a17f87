"""Shortening a tool's output to what is worth keeping."""

import re
from collections.abc import Iterator
from itertools import groupby

from capture import error_lines
from memories.text.strings import clip_middle, one_line, redact_and_strip

ERROR_LINE_CHARS = 300  # of one line that is kept from the middle
PROGRESS_CHARS = 300  # at the start of a line, by which a progress bar is recognised
COMPARED_CHARS = 200  # at the start of a line, by which it is found similar to the next
MIN_SIMILAR_LINES = 4  # in a row, before those between the first and the last are left out
GAP = "\n[…]\n"

PILOT_LINE = re.compile(r'^.{0,300}?\{"schemaVersion":\d+,"uid":.*\n?', re.MULTILINE)  # of a shared archive
PROGRESS = re.compile(r"[\s.=#*>\-─━█░▒▓\[\]|\u2800-\u28ff]{4,}(?:\d+%\]?)?$|npm warn |.{0,80}\d%\s?[|\[━█]")
ERROR_WORDS = "error|fail|fatal|panic|exception|denied|not found|cannot|assert|err_|×|✘|✖"
ALARM = re.compile(ERROR_WORDS, re.IGNORECASE)
ERROR_WORD = re.compile(ERROR_WORDS)  # on lower-case text, several times quicker than ALARM
DIGITS = re.compile(r"\d+")


def condense_output(output: str, limit: int) -> str:
    """Redacted output without its noise: the head, the tail, and the lines between that report an error."""
    if '"schemaVersion"' in output:
        output = PILOT_LINE.sub("", output)
    text = "\n".join(_distinct_lines(redact_and_strip(output)))
    if len(text) <= limit:
        return text

    third = limit // 3
    head = _without_last_line(text[:third])
    tail = _without_first_line(text[-third:])
    middle = text[len(head) : -len(tail)]
    alarms = _error_lines_in(middle)
    if not alarms:
        return clip_middle(text, limit)
    room = limit - len(head) - len(tail)
    listed = "\n".join(alarms) + "\n"
    return GAP.join([head, _without_last_line(listed[:room]), tail])


def has_error_word(text: str) -> bool:
    """Whether it has a word that errors have."""
    return bool(ERROR_WORD.search(text.lower()))


def _distinct_lines(output: str) -> list[str]:
    lines = []
    for _, group in groupby(_visible_lines(output), key=_shape):
        similar = list(group)
        if len(similar) < MIN_SIMILAR_LINES:
            lines += similar
        else:
            first, *between, last = similar
            lines += [first, f"[… {len(between)} similar lines …]", last]
    return lines


def _visible_lines(output: str) -> Iterator[str]:
    """As a terminal would have left them, without blank lines and progress bars."""
    for written in output.split("\n"):
        _, _, last_drawn = written.rstrip("\r").rpartition("\r")
        line = last_drawn.rstrip()
        if line and not PROGRESS.match(line[:PROGRESS_CHARS]):
            yield line


def _shape(line: str) -> str:
    """Lines that differ only in their numbers are similar, unless they report an error."""
    if has_error_word(line):
        return line
    return DIGITS.sub("0", line[:COMPARED_CHARS])


def _without_last_line(text: str) -> str:
    """It may be cut short, and half an error is no use. A single line stays."""
    whole_lines, _, _ = text.rpartition("\n")
    return whole_lines or text


def _without_first_line(text: str) -> str:
    _, _, whole_lines = text.partition("\n")
    return whole_lines or text


def _error_lines_in(middle: str) -> list[str]:
    """Each once. Statements of an error come before code that only has such a word."""
    whole_lines = middle.split("\n")[1:-1]
    alarms = [one_line(line, ERROR_LINE_CHARS) for line in whole_lines if has_error_word(line)]
    return sorted(dict.fromkeys(alarms), key=error_lines.is_error_statement, reverse=True)
