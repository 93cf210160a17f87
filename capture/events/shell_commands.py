"""Shell commands and their output: whether a command only reads, and which of its output is worth keeping."""

import re
from itertools import groupby

from capture.events import error_lines
from memories.text.strings import clip_middle, one_line, redact_and_strip

SCANNED_CHARS = 10_000  # of a command
BRIEF_OUTPUT_CHARS = 1000
REFUSAL_LINES = 3  # at the start of an output, in which a program says why it will not run
ERROR_LINE_CHARS = 300  # of one line that is kept from the middle
PROGRESS_CHARS = 300  # at the start of a line, by which a progress bar is recognised
COMPARED_CHARS = 200  # at the start of a line, by which it is found similar to the next
MIN_SIMILAR_LINES = 4  # in a row, before those between the first and the last are left out
GAP = "\n[…]\n"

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

PILOT_LINE = re.compile(r'^.{0,300}?\{"schemaVersion":\d+,"uid":.*\n?', re.MULTILINE)  # of a shared archive
PROGRESS = re.compile(r"[\s.=#*>\-─━█░▒▓\[\]|\u2800-\u28ff]{4,}(?:\d+%\]?)?$|npm warn |.{0,80}\d%\s?[|\[━█]")
# Matched on lower-case text, which is several times quicker than re.IGNORECASE.
ERROR_WORD = re.compile("error|fail|fatal|panic|exception|denied|not found|cannot|assert|err_|×|✘|✖")
DIGITS = re.compile(r"\d+")


def without_quoted_text(command: str) -> str:
    """Remove quoted text and harmless redirections from a command. The next three functions take this form."""
    return QUOTED_OR_DISCARDED.sub("", command[:SCANNED_CHARS])


def runs_pilot(unquoted: str) -> bool:
    return bool(PILOT_COMMAND.search(unquoted))


def is_read_only(unquoted: str) -> bool:
    if WRITING.search(unquoted):
        return False
    return all(map(READ_STEP.match, _steps(unquoted)))


def only_handles_files(unquoted: str) -> bool:
    """Return whether a command's first line only reads or writes files. Later lines may be a here-document."""
    first_line, _, _ = unquoted.strip().partition("\n")
    count = len(STEP_BREAK.split(first_line))
    return all(READ_STEP.match(step) or FILE_STEP.match(step) for step in _steps(unquoted)[:count])


def _steps(unquoted: str) -> list[str]:
    steps = map(str.strip, STEP_BREAK.split(unquoted))
    return [step for step in steps if step]


def read_command_errors(command: str, output: str) -> str:
    """Return the errors of a command that only reads, without the text that it read."""
    lines = output.strip().split("\n")
    errors = []
    # A program that will not run says so briefly, at the start. A printed log can begin with an error too, but it has
    # no usage text.
    if len(output) < BRIEF_OUTPUT_CHARS and (not FILE_PRINTING.search(command) or "usage:" in output.lower()):
        errors = lines[:REFUSAL_LINES]
        while errors and not errors[-1].startswith(("error: ", "fatal: ")):
            errors.pop()

    programs = SHELLS.union(PROGRAM.findall(command))
    for line in lines:
        error = PROGRAM_ERROR.match(line)
        if error and error["program"] in programs:
            errors.append(line)
    return "\n".join(dict.fromkeys(errors))


def condense_output(output: str, limit: int) -> str:
    """Return an output redacted and without its noise: the head, the tail, and the lines between that have an error."""
    if '"schemaVersion"' in output:
        output = PILOT_LINE.sub("", output)
    text = "\n".join(_distinct_lines(redact_and_strip(output)))
    if len(text) <= limit:
        return text

    third = limit // 3
    head = _without_last_line(text[:third])
    tail = text[-third:].partition("\n")[2] or text[-third:]
    middle = text[len(head) : -len(tail)].split("\n")[1:-1]
    errors = dict.fromkeys(one_line(line, ERROR_LINE_CHARS) for line in middle if _may_be_error(line))
    if not errors:
        return clip_middle(text, limit)
    # Statements of an error come before code that only has such a word.
    listed = "\n".join(sorted(errors, key=error_lines.is_error_statement, reverse=True)) + "\n"
    room = limit - len(head) - len(tail)
    return GAP.join([head, _without_last_line(listed[:room]), tail])


def has_error_word(text: str) -> bool:
    return bool(ERROR_WORD.search(text.lower()))


def _may_be_error(line: str) -> bool:
    return has_error_word(line) or bool(error_lines.LOCATION.search(line[:ERROR_LINE_CHARS]))


def _distinct_lines(output: str) -> list[str]:
    """Return the lines as a terminal would have left them, without blanks, progress bars and runs of similar ones."""
    visible = []
    for written in output.split("\n"):
        _, _, last_drawn = written.rstrip("\r").rpartition("\r")
        line = last_drawn.rstrip()
        if line and not PROGRESS.match(line[:PROGRESS_CHARS]):
            visible.append(line)

    lines = []
    for _, group in groupby(visible, key=_shape):
        similar = list(group)
        if len(similar) < MIN_SIMILAR_LINES:
            lines += similar
        else:
            first, *between, last = similar
            lines += [first, f"[… {len(between)} similar lines …]", last]
    return lines


def _shape(line: str) -> str:
    """Return what similar lines have in common. They differ only in their numbers, and report no error."""
    if has_error_word(line):
        return line
    return DIGITS.sub("0", line[:COMPARED_CHARS])


def _without_last_line(text: str) -> str:
    """Drop a last line that may be cut short, since half an error is no use. A single line stays."""
    whole_lines, _, _ = text.rpartition("\n")
    return whole_lines or text
