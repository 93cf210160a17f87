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
    if paths := PATCHED_FILE.findall(script):
        patch = _unescaped(script.partition("*** Begin Patch")[2])
        return events.edit(paths, events.changed_lines(patch))
    if commands := [_unescaped(found["body"]) for found in COMMAND.finditer(script)]:
        return events.shell("\n".join(commands))
    if tool := MCP_TOOL.search(script):
        return events.other_tool(tool[1], tool[2])
    return events.shell(script) if "tools.exec_command" in script else None


def process_of(script: str) -> str:
    """The running command that a script only waits for, if that is what it does."""
    found = PROCESS.search(script)
    return found[1] if found and "tools.exec_command" not in script else ""


def printed(body: str) -> Printed:
    """A script prints either a command's output or its whole result, and only that has the exit code."""
    results = [json_object(line) for line in body.strip().split("\n")] if body.lstrip().startswith("{") else []
    if not results or not all("output" in result for result in results):
        return Printed(body)
    output = "\n".join(text(result["output"]) for result in results)
    codes = [code for result in results if isinstance(code := result.get("exit_code"), int)]
    process = results[-1].get("session_id")
    return Printed(output, max(codes, key=abs, default=None), process if isinstance(process, int) else None)


def json_object(value: object) -> Entry:
    with suppress(ValueError, RecursionError):
        return mapping(json.loads(text(value)))
    return {}


def _unescaped(literal: str) -> str:
    return ESCAPE.sub(lambda found: ESCAPED.get(found[1], found[1]), literal)
