"""What can be told from the text of a shell command: whether it only reads, and which of its output is its own."""

import re
from collections.abc import Iterator
from itertools import groupby

from capture.events import error_lines
from memories.text.strings import clip_middle, one_line, redact_and_strip

# JOINED: Shortening a tool's output to what is worth keeping.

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


SCANNED_CHARS = 10_000
BRIEF_OUTPUT_CHARS = 1000
REFUSAL_LINES = 3  # at the start of an output, in which a program says why it will not run

QUOTED_OR_DISCARDED = re.compile(r"'[^']*'|\"[^\"]*\"|\d?>\s?(?:/dev/null|&\d)")
STEP_BREAK = re.compile(r"&&|[;|\n]")
WRITING = re.compile(r">| -delete| -exec|branch -[dDmM]")
PILOT_COMMAND = re.compile(r"(?:^|[\s/;&|(])pilot-memory\s+[a-z]")
READ_STEP = re.compile(
    r"(?:cat|cd|echo|file|find|grep|head|less|ls|nl|pwd|rg|sed -n|sort|stat|tail|tree|wc|which"
    r"|Get-(?:ChildItem|Content|Location)|Select-(?:Object|String)|Test-Path"
    r"|git (?:add|blame|branch|diff|fetch|grep|log|ls-files|remote|rev-parse|show|status))(?:\s|$)"
)
FILE_STEP = re.compile(r"(?:apply_patch|cp|mkdir|mv|printf|rm|sed|tee|touch)\b")
# The shell reports only the exit code of a command's last step.
SEVERAL_STEPS = re.compile(r"[|;\n]")

# At the head of a pipeline, these print text from elsewhere.
FILE_PRINTING = re.compile(r"(?:^|[;&\n])\s*(?:awk|z?cat|bat|echo|grep|head|jq|less|nl|rg|sed|sort|tail)\b")
PRINTING = re.compile(rf"{FILE_PRINTING.pattern}|\bgit (?:blame|diff|grep|log|show)\b")
VIEWING = re.compile(r"(?:awk|bat|jq|zcat)\s[^;&|\n]*(?:\|\s*(?:grep|head|tail)\b[^;&|\n]*)*")

PROGRAM = re.compile(r"(?:^|[|;&\n])\s*([\w.+-]+)")
SHELLS = {"bash", "eval", "sh", "zsh"}
# As in "cat: illegal option -- A".
PROGRAM_ERROR = re.compile(r"(?:/\S*/)?\(?(?P<program>[\w.+-]{1,40})\)?(?::\d+)?: \S.*")


def without_quoted_text(command: str) -> str:
    """Without quoted text and harmless redirections. The next three functions take this form."""
    return QUOTED_OR_DISCARDED.sub("", command[:SCANNED_CHARS])


def runs_pilot(bare: str) -> bool:
    return bool(PILOT_COMMAND.search(bare))


def is_read_only(bare: str) -> bool:
    if WRITING.search(bare):
        return False
    return all(map(READ_STEP.match, _steps(bare)))


def only_handles_files(bare: str) -> bool:
    """Whether its first line does nothing but read or write files. Later lines may be a here-document."""
    first_line, _, _ = bare.strip().partition("\n")
    count = len(STEP_BREAK.split(first_line))
    return all(map(_handles_files, _steps(bare)[:count]))


def _handles_files(step: str) -> bool:
    return bool(READ_STEP.match(step) or FILE_STEP.match(step))


def _steps(bare: str) -> list[str]:
    steps = map(str.strip, STEP_BREAK.split(bare))
    return [step for step in steps if step]


def read_command_errors(command: str, output: str) -> str:
    """The errors of a command that only reads, without the text that it read."""
    programs = SHELLS.union(PROGRAM.findall(command))
    lines = output.strip().split("\n")
    found = []
    if _may_be_a_refusal(command, output):
        found += _refusal(lines)
    for line in lines:
        complaint = PROGRAM_ERROR.match(line)
        if complaint and complaint["program"] in programs:
            found.append(line)
    return "\n".join(dict.fromkeys(found))


def _may_be_a_refusal(command: str, output: str) -> bool:
    if len(output) >= BRIEF_OUTPUT_CHARS:
        return False
    # A log that is printed can begin with an error too, but it has no usage text.
    return not FILE_PRINTING.search(command) or "usage:" in output.lower()


def _refusal(lines: list[str]) -> list[str]:
    """The first few lines, up to the last of them that starts like an error."""
    opening = lines[:REFUSAL_LINES]
    while opening and not opening[-1].startswith(("error: ", "fatal: ")):
        opening.pop()
    return opening
