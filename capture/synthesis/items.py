"""Choosing what a request shows of the evidence.

What the user said, plans and the agent's explanations are shown whole, but for long code. So are failures, and the
steps just after one, where the fix is. Everything else is routine: it is shown once, and briefly. No long line is shown
twice.
"""

import re
from dataclasses import dataclass, field

from capture.events import factory
from capture.events.error_lines import ErrorLine
from capture.models import Evidence
from capture.traps import commands
from memories.text.strings import clip_middle, one_line

PROMPT_CHARS = 12_000
PLAN_CHARS = 16_000
REPLY_CHARS = 6_000
TOOL_CHARS = factory.POSTED_CHARS  # all that is kept of any tool call
CODE_CHARS = 240  # of a block in a reply or a plan; the diff has the rest
COMMAND_CHARS = 400
ROUTINE_COMMAND_CHARS = 200
ROUTINE_OUTPUT_CHARS = 120  # from its end, where the outcome is
FIX_OUTPUT_CHARS = 240
COMMENT_CHARS = 200  # of a routine edit, or of the error of one that failed
FILES_CHARS = 400
STEPS_AFTER_FAILURE = 3
ANNOUNCEMENT_CHARS = 120
MIN_REPEATED_CHARS = 25  # a shorter line, such as a heading, is cheaper to show again than to miss
REPEATED = "[… as above]"

CODE_BLOCK = re.compile(r"^[ \t]*```.*?^[ \t]*```", re.DOTALL | re.MULTILINE)
ADDED_COMMENT = re.compile(r"\+ (?://|#|/?\*|--)")
WITH_MESSAGE = re.compile(r"\bcommit\b|\bpr (?:create|edit)\b")  # such a command says why the work was done
RULER = re.compile(r"(\W)\1{3,}")
DURATION = re.compile(r"\d+(?:\.\d+)?\s?m?s\b")
NARRATION = re.compile(
    r"(?:(?:ok(?:ay)?|good|great|perfect|excellent)[!.,]\s+)?(?:now,?\s+)?(?:let me|let's|i'll|i’ll)\s+(?:also |now )?"
    r"(?:check|look|read|run|see|search|find|list|verify|examine|explore|update|create|start|test)\b"
    r"(?:(?! because |[.:] ).){0,120}",
    re.IGNORECASE,
)


@dataclass
class Item:
    """What one number in a request stands for: a piece of evidence, and later ones that add nothing to it."""

    rows: list[Evidence]
    errors: list[ErrorLine] = field(default_factory=list)  # of a shell command
    follows_failure: bool = False
    text: str = ""

    @property
    def first(self) -> Evidence:
        return self.rows[0]

    @property
    def is_failure(self) -> bool:
        """Whether a command failed, though its exit code may hide that. An edit that did not match is only a slip."""
        return self.first.kind == Evidence.Kind.COMMAND and (self.first.failed or bool(self.errors))


def most_shown(row: Evidence) -> int:
    """Return the most characters that a request shows of a piece of evidence."""
    if row.kind == Evidence.Kind.PROMPT:
        return PROMPT_CHARS
    if row.kind == Evidence.Kind.REPLY:
        return PLAN_CHARS if row.text.startswith(factory.PLAN_HEADINGS) else REPLY_CHARS
    return TOOL_CHARS


def is_narration(row: Evidence) -> bool:
    """Return whether a reply only announces the next step, such as "Let me run the tests"."""
    return row.kind == Evidence.Kind.REPLY and bool(NARRATION.fullmatch(row.text))


def build_items(rows: list[Evidence]) -> list[Item]:
    """Return the items for a batch's evidence, in order of time and each with its text."""
    items = _group_into_items(sorted(rows, key=lambda row: row.at))
    shown_lines: set[str] = set()
    for item in items:
        if item.first.kind == Evidence.Kind.PROMPT:
            item.text = clip_middle(_without_repeats(item.first.text, set()), PROMPT_CHARS)  # it may be a pasted log
        elif item.first.kind == Evidence.Kind.REPLY:
            text = CODE_BLOCK.sub(lambda block: clip_middle(block[0], CODE_CHARS), item.first.text)
            text = _without_repeats(text, shown_lines)
            item.text = clip_middle(text, most_shown(item.first))
        else:
            item.text = _tool_text(item, shown_lines)
        shown_lines.update(map(str.strip, item.text.splitlines()))
    return [item for item in items if item.text]


def _group_into_items(rows: list[Evidence]) -> list[Item]:
    items: list[Item] = []
    latest: dict[str, Item] = {}  # by what was done
    close_steps = 0  # how many more tool calls count as just after a failure
    for row in rows:
        if row.kind in Evidence.MESSAGES:
            if not is_narration(row) and (close_steps or not _only_leads_in(row)):
                items.append(Item([row]))
            continue
        run = commands.parse_command_run(row)
        item = Item([row], run.errors() if run else [], follows_failure=close_steps > 0)
        if item.is_failure:
            close_steps = STEPS_AFTER_FAILURE
        elif run or row.kind != Evidence.Kind.READ:
            close_steps = max(close_steps - 1, 0)
        else:
            item.follows_failure = False  # reading a file is no fix, as a read through the shell can be

        action = _action(item)
        earlier = latest.get(action)
        if earlier and _adds_nothing(item, earlier):
            earlier.rows.append(row)
        else:
            items.append(item)
            latest[action] = item
    return items


def _only_leads_in(row: Evidence) -> bool:
    """Return whether a reply is one short sentence that ends in a colon, as before a tool call."""
    text = row.text
    is_one_sentence = len(text) <= ANNOUNCEMENT_CHARS and ". " not in text and "\n" not in text
    return row.kind == Evidence.Kind.REPLY and is_one_sentence and text.endswith((":", "："))


def _action(item: Item) -> str:
    """Return what is the same for all tool calls that may be one item. That is so for all routine reads."""
    if item.first.kind == Evidence.Kind.READ and not item.follows_failure:
        return ""
    command, _ = _split_call(item.first)
    return f"{item.first.kind} {command}"


def _adds_nothing(item: Item, earlier: Item) -> bool:
    row = item.first
    if row.failed != earlier.first.failed or item.is_failure != earlier.is_failure:
        return False
    if item.is_failure or (item.follows_failure and row.kind == Evidence.Kind.EDIT):
        return DURATION.sub("", row.text) == DURATION.sub("", earlier.first.text)
    return not item.follows_failure or earlier.follows_failure


def _split_call(row: Evidence) -> tuple[str, str]:
    """Return what a tool was asked to do, and its output or, for an edit, the change."""
    lines = row.text.split("\n")
    count = 1 if row.kind == Evidence.Kind.EDIT else row.command_lines
    return "\n".join(lines[:count]), "\n".join(lines[count:])


def _tool_text(item: Item, shown_lines: set[str]) -> str:
    row = item.first
    if not _action(item):
        paths = dict.fromkeys(path for read in item.rows for path in read.files)
        return one_line(", ".join(paths), FILES_CHARS)

    command, output = _split_call(row)
    if not WITH_MESSAGE.search(row.headline):
        is_routine = not item.is_failure and not item.follows_failure
        command = clip_middle(command, ROUTINE_COMMAND_CHARS if is_routine else COMMAND_CHARS)
    text = "\n".join([command, *_output_lines(item, output, shown_lines)])
    unnamed = [path for path in row.files if path not in text]
    if unnamed:
        text += "\nFiles: " + one_line(", ".join(unnamed), FILES_CHARS)
    return text


def _output_lines(item: Item, output: str, shown_lines: set[str]) -> list[str]:
    """Return what is shown of a command's output or an edit's change. A failure's errors are shown every time."""
    output = RULER.sub(r"\1", commands.EXIT_STATUS_LINE.sub("", output))
    errors = {error.text for error in item.errors}
    worded = [" ".join(line.split()) for line in output.splitlines() if any(map(str.isalnum, line))]
    lines = [line for line in dict.fromkeys(worded) if line in errors or not _is_repeat(line, shown_lines)]
    if item.is_failure:
        return [REPEATED] if worded and not lines else lines
    if item.first.kind != Evidence.Kind.EDIT:
        limit = FIX_OUTPUT_CHARS if item.follows_failure else ROUTINE_OUTPUT_CHARS
        return _lines_that_fit(lines[::-1], limit)[::-1]
    if item.first.failed:
        return _lines_that_fit(worded[:1], COMMENT_CHARS)
    if item.follows_failure:
        return lines
    changes = [line for edit in item.rows for line in edit.text.splitlines()]
    return _lines_that_fit(list(filter(ADDED_COMMENT.match, changes)), COMMENT_CHARS)


def _lines_that_fit(lines: list[str], limit: int) -> list[str]:
    """Return the first lines that fit, or the start of the first if none does."""
    kept = lines[:1]
    for line in lines[1:]:
        if sum(map(len, kept)) + len(line) > limit:
            break
        kept.append(line)
    return [one_line(line, limit) for line in kept]


def _is_repeat(line: str, shown_lines: set[str]) -> bool:
    return len(line) >= MIN_REPEATED_CHARS and line.strip() in shown_lines


def _without_repeats(text: str, shown_lines: set[str]) -> str:
    """Put a mark in place of each run of long lines that the request, or the text itself, has shown already."""
    shown_lines = set(shown_lines)
    kept: list[str] = []
    for line in filter(str.strip, text.splitlines()):
        if not _is_repeat(line, shown_lines):
            kept.append(line)
            shown_lines.add(line.strip())
        elif kept[-1:] != [REPEATED]:
            kept.append(REPEATED)
    return "\n".join(kept)
