"""Making events from what was said and done in a session. Text is redacted here, before it is cut or stored.

A prompt or a reply goes through `message_events`. A tool's request becomes a `ToolCall` in one of the `*_call`
functions, which return None if it is not to be kept, and `tool_event` joins that with its output.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from capture.events import shell_commands
from capture.events.shell_commands import condense_output, has_error_word
from capture.models import Evidence
from memories.index import analyzer
from memories.text import letters
from memories.text.strings import PRIVATE_SPAN, clip_middle, redact_and_strip

MESSAGE_CHARS = 32_000
COMMAND_CHARS = 600
FAILURE_CHARS = 1600
OUTPUT_CHARS = 600
EDIT_CHARS = 400
READ_CHARS = 160
OTHER_TOOL_CHARS = 320
POSTED_CHARS = 3000
PATH_CHARS = 1000
SMALL_TALK_CHARS = 200
MAX_FILES = 50
PROMPT_SIGN = "$ "  # before a shell command

# Learning from these would feed memory back into itself.
MEMORY_FILES = re.compile(r"\.pilot/(?:memories|knowledge)\b|\.pilot-memory\b|(?<![\w-])(?:MEMORY|AGENTS)\.md\b")
AGENT_MEMORY_FILES: dict[str, str] = {}  # a pattern for each agent's own; `registry.register_agent` fills it
PILOT_TOOL = re.compile(r"(?:mcp__)?pilot__")

SECRET_FILE = re.compile(r"(?:\.env(?:rc)?(?:\.\w+)?|\.pem|\.key)$")  # its values follow no pattern
NOT_WORDS = re.compile(r"^\s*/[\w:-]+(?=\s|$)|\[Image #\d+\]")  # a slash command, and what stands for an attachment
MENTION = re.compile(r'(?<!\S)@("[^"\n]+"|(?:\\ |\S)+)')  # attaches a file to a prompt
# Arguments of tools in which a word is a word, and not a path.
PROSE_ARGUMENTS = {
    *("content", "edits", "new_source", "new_string", "old_string"),
    *("description", "justification", "message", "plan", "prompt", "query", "questions", "todos"),
}
# Both agents open a prompt with such words when the user accepts a plan. The plan itself is kept as a reply.
PLAN_PROMPT = re.compile(r"(?:please )?implement (?:the following|this) plan:\s*", re.IGNORECASE)
PLAN_HEADINGS = ("Accepted plan:\n", "Proposed plan:\n")
ANSWERS = 'Asked "'  # opens a prompt that has the user's answers to the agent's questions
CONTINUATION_PROMPT = re.compile(
    r"/[\w:-]+|(?:please )?(?:continue|carry on|go on|go ahead|proceed|retry|try again|yes)\W*", re.I
)


@dataclass(frozen=True)
class Event:
    """A prompt, a reply or a tool call, as it will be kept. `capture.evidence.intake` stores it as evidence."""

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


@dataclass
class RawEvent:
    """All that an event asked for and got back, whether or not it is kept. It is checked for excluded folders."""

    folder: str = ""  # where it ran, if it says
    requests: list[str] = field(default_factory=list)  # commands, paths and attachments
    outputs: list[str] = field(default_factory=list)  # and any other text that passed through a tool
    is_search: bool = False  # its tool looks through a whole tree

    def add_arguments(self, value: object, is_prose: bool = False) -> None:
        """Add every string in a tool's arguments, however it is nested."""
        if isinstance(value, str):
            (self.outputs if is_prose else self.requests).append(value)
        elif isinstance(value, list):
            for item in value:
                self.add_arguments(item, is_prose)
        elif isinstance(value, dict):
            for name, item in value.items():
                self.add_arguments(item, is_prose or name in PROSE_ARGUMENTS)

    def add_message(self, message: str, typed: str) -> None:
        """Add a message in the user's name. What they `typed` is their own, and the rest was attached to it."""
        self.requests += MENTION.findall(typed)
        self.outputs.append(message.replace(typed, ""))


class ToolCall(NamedTuple):
    """A tool call that is waiting for its result."""

    kind: str
    text: str
    files: list[str]
    unsandboxed: bool = False


def message_events(identity: str, kind: str, words: str, written: str = "") -> Iterator[Event]:
    """Yield the event for a prompt or a reply, or nothing if none of it is kept.

    `written` is the whole message, where `words` are only a part of it. The key does not depend on which part.
    """
    if not words:
        return
    message = written or words
    if kind == "prompt":
        words = PRIVATE_SPAN.sub(_replace_private_span, words)
    kept = redact_and_strip(words)
    if kept:
        key = _event_key(identity, message.strip())
        yield Event(key, kind, clip_middle(kept, MESSAGE_CHARS))


def _replace_private_span(span: re.Match[str]) -> str:
    """Someone who forgets to close the tag still means the rest to be private. A mark shows that text is missing."""
    closing_tag = span[1]
    return "" if closing_tag else "[private]"


def is_wholly_private(prompt: str) -> bool:
    """Return whether a prompt has a private span, and no words outside its private spans."""
    public, private_spans = PRIVATE_SPAN.subn("", prompt)
    if not private_spans:
        return False
    return not has_words(public)


def has_words(prompt: str) -> bool:
    """Return whether a prompt is more than a slash command or an attachment."""
    return bool(NOT_WORDS.sub("", prompt).strip())


def is_continuation_prompt(prompt: str) -> bool:
    """Return whether a prompt only tells the agent to go on, so that a private turn stays private."""
    return bool(CONTINUATION_PROMPT.fullmatch(prompt.strip()))


def is_small_talk(row: Evidence) -> bool:
    """Return whether a prompt or a reply carries no information, such as "thanks" or "go on"."""
    if row.kind not in Evidence.MESSAGES or len(row.text) > SMALL_TALK_CHARS:
        return False
    for word in letters.split_words(row.text):
        lower = word.lower()
        if lower not in analyzer.SMALL_TALK and lower not in letters.STOP_WORDS:
            return False
    return True


def shell_call(command: str, unsandboxed: bool = False) -> ToolCall | None:
    """Return the call for a shell command, unless the command runs Pilot or only handles memory files."""
    kind = _shell_kind(command)
    if not kind:
        return None
    text = PROMPT_SIGN + _redact_and_clip(command, COMMAND_CHARS)
    return ToolCall(kind, text, [], unsandboxed)


def _shell_kind(command: str) -> str:
    """Return the kind of evidence that a shell command makes, or "" if it is not kept."""
    bare = shell_commands.without_quoted_text(command)
    if not command.strip() or shell_commands.runs_pilot(bare):
        return ""
    # `cat AGENTS.md && pytest` is about more than memory.
    if _names_memory_file(command) and shell_commands.only_handles_files(bare):
        return ""
    return "read" if shell_commands.is_read_only(bare) else "command"


def read_call(tool: str, subject: str, paths: list[str]) -> ToolCall | None:
    if _names_memory_file(subject):
        return None
    text = f"{tool} {_redact_and_clip(subject, PATH_CHARS)}"
    return ToolCall("read", text, _kept_paths(paths))


def edit_call(paths: list[str], change: str, verb: str = "Edited") -> ToolCall | None:
    kept = _kept_paths([path for path in paths if not _names_memory_file(path)])
    if not kept:
        return None
    text = f"{verb} {', '.join(kept)}"
    # The change is one text for all its files, so it goes if any of them is left out.
    if len(kept) == len(paths) and not _has_secret_file(kept):
        text += "\n" + _redact_and_clip(change, EDIT_CHARS)
    return ToolCall("edit", text.strip(), kept)


def other_tool_call(name: str, arguments: str) -> ToolCall | None:
    if PILOT_TOOL.match(name):
        return None
    text = _redact_and_clip(f"{name} {arguments}", OTHER_TOOL_CHARS)
    return ToolCall("command", text, [])


def tool_event(identity: str, call: ToolCall, output: str, failed: bool | None) -> Event:
    """Return the event for a finished call, with as much of its output as is worth keeping.

    `failed` is None where the transcript does not give the exit code.
    """
    exit_is_unknown = failed is None
    kind = call.kind
    text = call.text
    if failed:
        if _has_secret_file(call.files):  # the rest of the error quotes the text that did not match
            output = _first_line(output.strip())
        if kind == "edit":
            text = _first_line(text)
        else:
            kind = "command"
        text = f"{text}\n{condense_output(output, FAILURE_CHARS)}".strip()
    elif kind == "command":
        may_have_failed = exit_is_unknown or "|" in text
        limit = FAILURE_CHARS if may_have_failed and has_error_word(output) else OUTPUT_CHARS
        text = f"{text}\n{condense_output(output, limit)}".strip()
    elif kind == "read" and text.startswith(PROMPT_SIGN):
        # The output of a read is not kept, unless it shows a failure that the exit code hides.
        if exit_is_unknown or shell_commands.SEVERAL_STEPS.search(text):
            errors = shell_commands.read_command_errors(text.removeprefix(PROMPT_SIGN), output)
            if errors:
                kind = "command"
                text = f"{text}\n{condense_output(errors, FAILURE_CHARS)}"
                failed = True
    return Event(
        key=_event_key(identity, call.text),
        kind=kind,
        text=text,
        files=call.files,
        failed=bool(failed),
        command_lines=call.text.count("\n") + 1,
        exit_is_unknown=exit_is_unknown,
        unsandboxed=call.unsandboxed,
    )


def command_own_output(command: str, output: str) -> str:
    """Return the part of an output that the command itself wrote. A file that it printed may have any error in it."""
    kind = _shell_kind(command)
    if not kind:
        return ""
    prints_files = kind == "read" and shell_commands.PRINTING.search(command)
    if prints_files or shell_commands.VIEWING.fullmatch(command):
        return shell_commands.read_command_errors(command, output)
    return output


def condense_posted_tool(kind: str, text: str, paths: list[str], failed: bool) -> tuple[str, str]:
    """Return the kind and the text to keep of a command or an edit posted to the API. Its first line says what ran."""
    if kind == "edit" and paths:
        if not text.strip() or _has_secret_file(paths) or any(map(_names_memory_file, paths)):
            call = edit_call(paths, change="")
            return kind, call.text if call else ""

    command = _first_line(text.strip()).removeprefix(PROMPT_SIGN)
    call = shell_call(command)
    if not call:
        return kind, ""
    is_read_only = kind == "command" and call.kind == "read"
    if is_read_only and not failed and not has_error_word(text):
        kind = "read"
    return kind, condense_output(text, POSTED_CHARS)


def differing_lines(old: str, new: str) -> str:
    """Return the lines that only one of two texts has, redacted and marked with - or +."""
    before = redact_and_strip(old).splitlines()
    after = redact_and_strip(new).splitlines()
    unchanged = set(before) & set(after)
    removed = [f"- {line.strip()}" for line in before if line not in unchanged]
    added = [f"+ {line.strip()}" for line in after if line not in unchanged]
    return "\n".join(removed + added)


def changed_lines(diff: str) -> str:
    """Return a diff redacted and without its context lines. A text with no changed line is kept whole."""
    lines = redact_and_strip(diff).splitlines()
    changed = []
    for line in lines:
        sign = line[:1]
        if sign in ("+", "-"):
            content = line[1:].strip()
            changed.append(f"{sign} {content}")
    return "\n".join(changed or lines)


def _event_key(identity: str, content: str) -> str:
    """Return the hash by which an event is recognised wherever it is copied to.

    This must not change between releases, nor must what is passed to it: an import would store events twice.
    """
    source = f"{identity}\0{content}".encode(errors="replace")
    return hashlib.sha256(source).hexdigest()


def _names_memory_file(text: str) -> bool:
    """Return whether a text has the path of Pilot's own files, or of an agent's memory."""
    if MEMORY_FILES.search(text):
        return True
    return any(re.search(pattern, text) for pattern in AGENT_MEMORY_FILES.values())


def _has_secret_file(paths: Sequence[str]) -> bool:
    return any(map(SECRET_FILE.search, paths))


def _first_line(text: str) -> str:
    return text.partition("\n")[0]


def _redact_and_clip(text: str, limit: int) -> str:
    return clip_middle(redact_and_strip(text), limit)


def _kept_paths(paths: list[str]) -> list[str]:
    redacted = map(redact_and_strip, paths[:MAX_FILES])
    return [path[:PATH_CHARS] for path in redacted if path]
