"""Codex's code mode, where a tool call is JavaScript. Some versions record only the script and what it printed."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from capture import events
from capture.events import Call
from capture.transcripts.reader import mapping, text
from capture.transcripts.stream import Entry

STRING = r"""(?P<quote>["'`])(?P<body>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)"""
COMMAND = re.compile(rf"""\bcmd["']?\s*:\s*{STRING}""", re.DOTALL)
PROCESS = re.compile(r"""tools\.write_stdin\(\{\s*["']?session_id["']?\s*:\s*(\d+)""")
PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]{1,1000})")
MCP_TOOL = re.compile(r"tools\.(mcp__\w+)\((.{0,400})", re.DOTALL)
ESCAPE = re.compile(r"\\(.)", re.DOTALL)
ESCAPED = {"n": "\n", "t": "\t", "r": ""}
RUNNING_CELL = re.compile(r"Script running with cell ID (\w+)")


@dataclass(frozen=True)
class Printed:
    """What a script printed of its commands."""

    output: str
    exit_code: int | None = None
    process: int | None = None  # the command is still running


def call_of(script: str) -> Call | None:
    """What a script does, as one call."""
    if "mcp__pilot__" in script:
        return None
    paths = PATCHED_FILE.findall(script)
    if paths:
        _, _, patch = script.partition("*** Begin Patch")
        return events.edit(paths, events.changed_lines(_unescaped(patch)))
    commands = [_unescaped(found["body"]) for found in COMMAND.finditer(script)]
    if commands:
        return events.shell("\n".join(commands))
    tool = MCP_TOOL.search(script)
    if tool:
        name, arguments = tool.groups()
        return events.other_tool(name, arguments)
    if "tools.exec_command" in script:  # its command is not a plain string
        return events.shell(script)
    return None


def process_of(script: str) -> str:
    """The running command that a script only waits for, if that is what it does."""
    found = PROCESS.search(script)
    if not found or "tools.exec_command" in script:
        return ""
    return found[1]


def printed(body: str) -> Printed:
    """A script prints either a command's output or its whole result, and only that has the exit code."""
    if not body.lstrip().startswith("{"):
        return Printed(body)
    outputs = []
    codes = []
    for line in body.strip().split("\n"):
        result = json_object(line)
        if "output" not in result:
            return Printed(body)
        outputs.append(text(result["output"]))
        if isinstance(result.get("exit_code"), int):
            codes.append(result["exit_code"])

    worst_code = max(codes, key=abs, default=None)
    process = result.get("session_id")  # of the last command
    if not isinstance(process, int):
        process = None
    return Printed("\n".join(outputs), worst_code, process)


def json_object(value: object) -> Entry:
    with suppress(ValueError, RecursionError):
        return mapping(json.loads(text(value)))
    return {}


def _unescaped(literal: str) -> str:
    return ESCAPE.sub(_escaped_character, literal)


def _escaped_character(escape: re.Match[str]) -> str:
    letter = escape[1]
    return ESCAPED.get(letter, letter)
