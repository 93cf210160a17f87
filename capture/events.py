"""What is kept of each thing that happens in a session. Text is redacted here, before it is cut or stored."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from capture import error_lines
from capture.agents import READERS
from memories.text import PRIVATE, clean, clip, one_line

SAID_CHARS = 32_000
COMMAND_CHARS = 600
FAILURE_CHARS = 1600
OUTPUT_CHARS = 600
ALARM_CHARS = 300
EDIT_CHARS = 400
READ_CHARS = 160
POSTED_CHARS = 3000
MAX_FILES = 50

# Learning from these would feed memory back into itself.
MEMORY_FILES = re.compile(r"\.pilot/(?:memories|knowledge)\b|\.pilot-memory\b|(?<![\w-])(?:MEMORY|AGENTS)\.md\b")
PILOT_COMMAND = re.compile(r"(?:^|[\s/;&|(])pilot-memory\s+[a-z]")
PILOT_LINE = re.compile(r'^.{0,300}?\{"schemaVersion":\d+,"uid":.*\n?', re.MULTILINE)
LOOKING = re.compile(
    r"(?:cat|cd|echo|file|find|grep|head|less|ls|nl|pwd|rg|sed -n|sort|stat|tail|tree|wc|which"
    r"|git (?:add|blame|branch|diff|fetch|grep|log|ls-files|remote|rev-parse|show|status))(?:\s|$)"
)
FILING = re.compile(r"(?:apply_patch|cp|mkdir|mv|printf|rm|sed|tee|touch)\b")
SECRET_FILE = re.compile(r"(?:\.env(?:rc)?(?:\.\w+)?|\.pem|\.key)$")  # its values follow no pattern
PROGRESS = re.compile(r"[\s.=#*>\-─━█░▒▓\[\]|\u2800-\u28ff]{4,}(?:\d+%\]?)?$|npm warn |.{0,80}\d%\s?[|\[━█]")
ALARM_WORDS = "error|fail|fatal|panic|exception|denied|not found|cannot|assert|err_|×|✘|✖"
ALARM = re.compile(ALARM_WORDS, re.IGNORECASE)
LOWER_ALARM = re.compile(ALARM_WORDS)  # on lower-case text, several times quicker
DIGITS = re.compile(r"\d+")
NOT_WORDS = re.compile(r"^\s*/[\w:-]+(?=\s|$)|\[Image #\d+\]")  # a slash command, and what stands for an attachment
GOING_ON = re.compile(r"/[\w:-]+|(?:please )?(?:continue|carry on|go on|go ahead|proceed|retry|try again|yes)\W*", re.I)
COMPLAINT = re.compile(r"(?:/\S*/)?\(?([\w.+-]{1,40})\)?(?::\d+)?: \S.*")  # as in "cat: illegal option -- A"
# At the head of a pipeline, these print text from elsewhere.
FILE_PRINTING = re.compile(r"(?:^|[;&\n])\s*(?:awk|z?cat|bat|echo|grep|head|jq|less|nl|rg|sed|sort|tail)\b")
VIEWING = re.compile(r"(?:awk|bat|jq|zcat)\s[^;&|\n]*(?:\|\s*(?:grep|head|tail)\b[^;&|\n]*)*")
PRINTING = re.compile(rf"{FILE_PRINTING.pattern}|\bgit (?:blame|diff|grep|log|show)\b")
SHELLS = {"bash", "eval", "sh", "zsh"}
BRIEF_OUTPUT_CHARS = 1000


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
    position: int = 0
    subagent: bool = False
    command_lines: int = 1
    exit_is_unknown: bool = False
    unsandboxed: bool = False


class Call(NamedTuple):
    """A tool call that is waiting for its result."""

    kind: str
    text: str
    files: list[str]
    unsandboxed: bool = False


def _key(identity: str, content: str) -> str:
    return hashlib.sha256(f"{identity}\0{content}".encode(errors="replace")).hexdigest()


def said(identity: str, kind: str, words: str, written: str = "") -> Iterator[Event]:
    """`written` is the whole message, where `words` are only a part of it. The key does not depend on which part."""
    if not words:
        return
    key = _key(identity, (written or words).strip())
    if kind == "prompt":  # someone who forgets to close the tag still means the rest to be private
        words = PRIVATE.sub(lambda span: "" if span[1] else "[private]", words)
    if kept := clean(words):
        yield Event(key, kind, clip(kept, SAID_CHARS))


def is_wholly_private(prompt: str) -> bool:
    rest, spans = PRIVATE.subn("", prompt)
    return spans > 0 and not NOT_WORDS.sub("", rest).strip()


def stays_private(prompt: str) -> bool:
    """Whether a prompt that follows a private turn only lets it go on."""
    return bool(GOING_ON.fullmatch(prompt.strip()))


def names_memory(text: str) -> bool:
    """Whether it has the path of Pilot's own files, or of an agent's memory."""
    return bool(MEMORY_FILES.search(text)) or any(re.search(reader.MEMORY_FILES, text) for reader in READERS.values())


def shell(command: str, unsandboxed: bool = False) -> Call | None:
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"|\d?>\s?(?:/dev/null|&\d)", "", command[:10_000])
    steps = [step.strip() for step in re.split(r"&&|[;|\n]", unquoted) if step.strip()]
    only_looks = not re.search(r">| -delete| -exec|branch -[dDmM]", unquoted) and all(
        LOOKING.match(step) for step in steps
    )
    # `cat AGENTS.md && pytest` is about more than memory.
    first_line = steps[: len(re.split(r"&&|[;|]", unquoted.strip().partition("\n")[0]))]
    is_about_memory = names_memory(command) and all(LOOKING.match(one) or FILING.match(one) for one in first_line)
    if not command.strip() or is_about_memory or PILOT_COMMAND.search(unquoted):
        return None
    return Call("read" if only_looks else "command", f"$ {clip(clean(command), COMMAND_CHARS)}", [], unsandboxed)


def read(tool: str, subject: str, paths: list[str]) -> Call | None:
    return None if names_memory(subject) else Call("read", f"{tool} {clip(clean(subject), 1000)}", _paths(paths))


def edit(paths: list[str], change: str, verb: str = "Edited") -> Call | None:
    if not (kept := _paths([path for path in paths if not names_memory(path)])):
        return None
    brief = "" if holds_secrets(kept) or len(kept) < len(paths) else clip(clean(change), EDIT_CHARS)
    return Call("edit", f"{verb} {', '.join(kept)}\n{brief}".strip(), kept)


def holds_secrets(paths: Sequence[str]) -> bool:
    return any(map(SECRET_FILE.search, paths))


def other_tool(name: str, arguments: str) -> Call | None:
    if re.match(r"(?:mcp__)?pilot__", name):
        return None
    return Call("command", clip(clean(f"{name} {arguments}"), READ_CHARS * 2), [])


def outcome(identity: str, call: Call, output: str, failed: bool | None) -> Event:
    """`failed` is None where the transcript does not give the exit code."""
    event = _outcome(_key(identity, call.text), call, output, failed)
    lines = call.text.count("\n") + 1
    return replace(event, command_lines=lines, exit_is_unknown=failed is None, unsandboxed=call.unsandboxed)


def _outcome(key: str, call: Call, output: str, failed: bool | None) -> Event:
    if failed:
        if holds_secrets(call.files):  # the error quotes the text that did not match
            output = output.strip().partition("\n")[0]
        kind = "edit" if call.kind == "edit" else "command"
        subject = call.text.partition("\n")[0] if kind == "edit" else call.text
        return Event(key, kind, f"{subject}\n{condense(output, FAILURE_CHARS)}".strip(), call.files, failed=True)
    if call.kind == "command":
        exit_code_is_hidden = failed is None or "|" in call.text
        limit = FAILURE_CHARS if exit_code_is_hidden and _is_alarming(output) else OUTPUT_CHARS
        return Event(key, "command", f"{call.text}\n{condense(output, limit)}".strip(), call.files)
    if call.kind == "read" and call.text.startswith("$ ") and (failed is None or re.search(r"[|;\n]", call.text)):
        if complaints := _complaints(call.text.removeprefix("$ "), output):
            text = f"{call.text}\n{condense(complaints, FAILURE_CHARS)}"
            return Event(key, "command", text, call.files, failed=True)
    return Event(key, call.kind, call.text, call.files)


def own_output(command: str, output: str) -> str:
    """What a command has said itself, as against text that it only read, which may have any error in it."""
    if not (call := shell(command)):
        return ""
    is_printing = VIEWING.fullmatch(command) or (call.kind != "command" and PRINTING.search(command))
    return _complaints(command, output) if is_printing else output


def _complaints(command: str, output: str) -> str:
    """The errors of a command that only reads."""
    programs = SHELLS | set(re.findall(r"(?:^|[|;&\n])\s*([\w.+-]+)", command))
    lines = output.strip().split("\n")
    complaints = [line for line in lines if (found := COMPLAINT.match(line)) and found[1] in programs]
    if len(output) < BRIEF_OUTPUT_CHARS:
        # A log has such lines too, but not with a usage text.
        is_own = not FILE_PRINTING.search(command) or "usage:" in output.lower()
        refusals = [place for place, line in enumerate(lines[:3]) if line.startswith(("error: ", "fatal: "))]
        if is_own and refusals:
            complaints = [*lines[: refusals[-1] + 1], *complaints]
    return "\n".join(dict.fromkeys(complaints))


def posted_tool(kind: str, text: str, paths: list[str], failed: bool) -> tuple[str, str]:
    """The kind and text to keep of another agent's command or edit, whose first line says what was done."""
    if kind == "edit" and paths and (holds_secrets(paths) or not text.strip() or any(map(names_memory, paths))):
        return kind, call.text if (call := edit(paths, "")) else ""
    if not (call := shell(text.strip().partition("\n")[0].removeprefix("$ "))):
        return kind, ""
    is_read = kind == "command" and call.kind == "read" and not (failed or _is_alarming(text))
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
    # At the ends of lines where there are any, since half an error is no use.
    head = whole[:third].rpartition("\n")[0] or whole[:third]
    tail = whole[-third:].partition("\n")[2] or whole[-third:]
    middle = whole[len(head) : -len(tail)].split("\n")[1:-1]
    alarms = list(dict.fromkeys(one_line(line, ALARM_CHARS) for line in middle if _is_alarming(line)))
    if not alarms:
        return clip(whole, limit)
    alarms.sort(key=lambda line: not error_lines.is_statement(line))  # before code that only has such a word
    room = limit - len(head) - len(tail)
    told = "\n".join(alarms) + "\n"
    return "\n[…]\n".join([head, told[:room].rpartition("\n")[0] or told[:room], tail])


def difference(old: str, new: str) -> str:
    before, after = clean(old).splitlines(), clean(new).splitlines()
    both = set(before) & set(after)
    changed = [("-", line) for line in before] + [("+", line) for line in after]
    return "\n".join(f"{sign} {line.strip()}" for sign, line in changed if line not in both)


def changed_lines(diff: str) -> str:
    lines = clean(diff).splitlines()
    return "\n".join([f"{line[0]} {line[1:].strip()}" for line in lines if line.startswith(("+", "-"))] or lines)


def _is_alarming(text: str) -> bool:
    return bool(LOWER_ALARM.search(text.lower()))


def _shape(line: str) -> str:
    """Lines that differ only in their numbers are alike, unless they tell of an error."""
    return line if _is_alarming(line) else DIGITS.sub("0", line[:200])


def _paths(paths: list[str]) -> list[str]:
    return [cleaned for path in paths[:MAX_FILES] if (cleaned := clean(path)[:1000])]
