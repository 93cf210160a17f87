"""What is kept of each thing that happens in a session. Text is redacted here, before it is cut or stored."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from memories.text import PRIVATE, clean, clip, one_line

SAID_CHARS = 32_000
COMMAND_CHARS = 600
FAILURE_CHARS = 1600
OUTPUT_CHARS = 600
EDIT_CHARS = 400
READ_CHARS = 160
POSTED_CHARS = 3000
MAX_FILES = 50

# Learning from these would feed memory back into itself.
MEMORY_FILES = re.compile(
    r"claude[^/\s]{0,40}/projects/[^/\s]{1,300}/memory\b|/projects/-[^/\s]{1,300}/memory\b|codex[^/\s]{0,40}/memories\b"
    r"|\.pilot/(?:memories|knowledge)\b|\.pilot-memory\b|(?<![\w-])(?:MEMORY|CLAUDE|CLAUDE\.local|AGENTS)\.md\b"
)
PILOT_COMMAND = re.compile(r"(?:^|[\s/;&|(])pilot-memory\s+[a-z]")
PILOT_LINE = re.compile(r'^.{0,300}?\{"schemaVersion":\d+,"uid":.*\n?', re.MULTILINE)
LOOKING = re.compile(
    r"(?:cat|cd|echo|file|find|grep|head|less|ls|nl|pwd|rg|sed -n|sort|stat|tail|tree|wc|which"
    r"|git (?:add|blame|branch|diff|fetch|grep|log|ls-files|remote|rev-parse|show|status))(?:\s|$)"
)
FILING = re.compile(r"(?:apply_patch|cp|mkdir|mv|printf|rm|sed|tee|touch)\b")
SECRET_FILE = re.compile(r"(?:\.env(?:rc)?(?:\.\w+)?|\.pem|\.key)$")  # its values follow no pattern
PROGRESS = re.compile(r"[\s.=#*>\-─━█░▒▓\[\]|\u2800-\u28ff]{4,}(?:\d+%\]?)?$|npm warn |.{0,80}\d%\s?[|\[━█]")
ALARM = re.compile(r"error|fail|fatal|panic|exception|denied|not found|cannot|assert", re.IGNORECASE)


@dataclass(frozen=True)
class Event:
    key: str  # the same wherever this event is copied to
    kind: str
    text: str
    files: Sequence[str] = ()
    failed: bool = False
    at: datetime | None = None
    cwd: str = ""
    branch: str = ""
    commit: str = ""


class Call(NamedTuple):
    """A tool call that is waiting for its result."""

    kind: str
    text: str
    files: list[str]


def _key(identity: str, content: str) -> str:
    return hashlib.sha256(f"{identity}\0{content}".encode(errors="replace")).hexdigest()


def said(identity: str, kind: str, words: str) -> Iterator[Event]:
    # Someone who forgets to close the tag still means the rest to be private.
    if kept := clean(PRIVATE.sub(lambda span: "" if span[1] else "[private]", words) if kind == "prompt" else words):
        yield Event(_key(identity, words.strip()), kind, clip(kept, SAID_CHARS))


def shell(command: str) -> Call | None:
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"|\d?>\s?(?:/dev/null|&\d)", "", command[:10_000])
    steps = [step.strip() for step in re.split(r"&&|[;|\n]", unquoted) if step.strip()]
    only_looks = not re.search(r">| -delete| -exec|branch -[dDmM]", unquoted) and all(
        LOOKING.match(step) for step in steps
    )
    # `cat AGENTS.md && pytest` is about more than memory.
    first_line = steps[: len(re.split(r"&&|[;|]", unquoted.strip().partition("\n")[0]))]
    is_about_memory = MEMORY_FILES.search(command) and all(
        LOOKING.match(one) or FILING.match(one) for one in first_line
    )
    if not command.strip() or is_about_memory or PILOT_COMMAND.search(unquoted):
        return None
    return Call("read" if only_looks else "command", f"$ {clip(clean(command), COMMAND_CHARS)}", [])


def read(tool: str, subject: str, paths: list[str]) -> Call | None:
    return None if MEMORY_FILES.search(subject) else Call("read", f"{tool} {clip(clean(subject), 1000)}", _paths(paths))


def edit(paths: list[str], change: str, verb: str = "Edited") -> Call | None:
    if not (kept := _paths([path for path in paths if not MEMORY_FILES.search(path)])):
        return None
    brief = "" if holds_secrets(kept) or len(kept) < len(paths) else clip(clean(change), EDIT_CHARS)
    return Call("edit", f"{verb} {', '.join(kept)}\n{brief}".strip(), kept)


def holds_secrets(paths: Sequence[str]) -> bool:
    return any(map(SECRET_FILE.search, paths))


def other_tool(name: str, arguments: str) -> Call | None:
    if re.match(r"(?:mcp__)?pilot__", name):
        return None
    return Call("command", clip(clean(f"{name} {arguments}"), READ_CHARS * 2), [])


def outcome(identity: str, call: Call, output: str, failed: bool) -> Event:
    key = _key(identity, call.text)
    if failed:
        if holds_secrets(call.files):  # the error quotes the text that did not match
            output = output.strip().partition("\n")[0]
        kind = "edit" if call.kind == "edit" else "command"
        subject = call.text.partition("\n")[0] if kind == "edit" else call.text
        return Event(key, kind, f"{subject}\n{condense(output, FAILURE_CHARS)}".strip(), call.files, failed=True)
    if call.kind == "command":
        may_have_failed = "|" in call.text and ALARM.search(output)  # a pipe hides the exit code
        limit = FAILURE_CHARS if may_have_failed else OUTPUT_CHARS
        return Event(key, "command", f"{call.text}\n{condense(output, limit)}".strip(), call.files)
    return Event(key, call.kind, call.text, call.files)


def posted_tool(kind: str, text: str, paths: list[str], failed: bool) -> tuple[str, str]:
    """The kind and text to keep of another agent's command or edit, whose first line says what was done."""
    if kind == "edit" and paths and (holds_secrets(paths) or not text.strip() or any(map(MEMORY_FILES.search, paths))):
        return kind, call.text if (call := edit(paths, "")) else ""
    if not (call := shell(text.strip().partition("\n")[0].removeprefix("$ "))):
        return kind, ""
    is_read = kind == "command" and call.kind == "read" and not (failed or ALARM.search(text))
    return "read" if is_read else kind, condense(text, POSTED_CHARS)


def condense(output: str, limit: int) -> str:
    """Output without its noise: the head, the tail, and the lines between that tell of an error."""
    output = clean(PILOT_LINE.sub("", output) if '"schemaVersion"' in output else output)
    drawn = (line.rstrip("\r").rpartition("\r")[2].rstrip() for line in output.split("\n"))
    lines = []
    for _, group in groupby((line for line in drawn if line and not PROGRESS.match(line[:300])), key=_shape):
        alike = list(group)
        lines += alike if len(alike) < 4 else [alike[0], f"[… {len(alike) - 2} similar lines …]", alike[-1]]
    whole = "\n".join(lines)
    if len(whole) <= limit:
        return whole
    third = limit // 3
    alarms = [one_line(line, 200) for line in whole[third:-third].split("\n")[1:-1] if ALARM.search(line)]
    if not alarms:
        return clip(whole, limit)
    return "\n[…]\n".join([whole[:third], "\n".join(dict.fromkeys(alarms))[:third], whole[-third:]])


def difference(old: str, new: str) -> str:
    before, after = clean(old).splitlines(), clean(new).splitlines()
    both = set(before) & set(after)
    changed = [("-", line) for line in before] + [("+", line) for line in after]
    return "\n".join(f"{sign} {line.strip()}" for sign, line in changed if line not in both)


def changed_lines(diff: str) -> str:
    lines = clean(diff).splitlines()
    return "\n".join([f"{line[0]} {line[1:].strip()}" for line in lines if line.startswith(("+", "-"))] or lines)


def _shape(line: str) -> str:
    """Lines that differ only in their numbers are alike, unless they tell of an error."""
    return line if ALARM.search(line) else re.sub(r"\d+", "0", line[:200])


def _paths(paths: list[str]) -> list[str]:
    return [cleaned for path in paths[:MAX_FILES] if (cleaned := clean(path)[:1000])]
