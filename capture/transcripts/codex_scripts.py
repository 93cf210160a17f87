"""Codex's code mode, where a tool call is JavaScript. Some versions record only the script and what it printed."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from capture.events import factory
from capture.events.factory import ToolCall
from capture.transcripts.reader import as_dict, as_text
from capture.transcripts.stream import Entry

SHELL_TOOLS = ("exec_command", "shell", "shell_command", "container.exec")
LOOKING_TOOLS = ("web__run", "view_image", "read_file", "list_dir", "grep_files")
HOUSEKEEPING_TOOLS = {
    *("update_plan", "create_goal", "get_goal", "update_goal", "write_stdin"),
    *("spawn_agent", "wait_agent", "list_agents", "close_agent", "send_message", "send_input"),
}
STRING = r"""(?P<quote>["'`])(?P<body>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)"""
COMMAND = re.compile(rf"""\b(?:cmd|command)["']?\s*:\s*{STRING}(?=\s*[,}}])""", re.DOTALL)
SHELL_CALL = re.compile(r"""\b(?:exec_command|shell_command|tools\.shell)(?:["']\])?\(""")
PROCESS = re.compile(r"""tools\.write_stdin\(\{\s*["']?session_id["']?\s*:\s*(\d+)""")
PATCH = re.compile(r"\*\*\* Begin Patch.*?(?:\*\*\* End Patch|\Z)", re.DOTALL)
PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\r\n]{1,1000})")
TOOL = re.compile(r"""\btools(?:\.|\[["'])(\w+)(?:["']\])?\((?=(.{0,400}))""", re.DOTALL)
ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
ESCAPED = {"n": "\n", "t": "\t", "r": ""}
COMMAND_STATUS = re.compile(
    r"(?:Script error:\n)?Exit code: (-?\d{1,12})\nWall time: .*\n(?:Total output.*\n)?Output:\n?"
)
RUNNING_CELL = re.compile(r"Script running with cell ID (\w+)")


@dataclass(frozen=True)
class ScriptOutput:
    """What a script printed of its commands."""

    output: str
    exit_code: int | None = None
    process: int | None = None  # the command is still running


def script_calls(script: str) -> list[ToolCall]:
    """What a script does. Its output belongs to the last, which is its commands if it has any."""
    calls = []
    if PATCH.search(script):
        _, _, patch = unescape_js(script).partition("*** Begin Patch")
        calls.append(factory.edit_call(PATCHED_FILE.findall(patch), factory.changed_lines(patch)))

    code = PATCH.sub("", script)
    tools = dict(TOOL.findall(code))
    if any(map(factory.PILOT_TOOL.match, tools)):  # its output would bring memories back into the history
        return list(filter(None, calls))
    for name, arguments in tools.items():
        if name not in (*SHELL_TOOLS, "apply_patch"):
            calls.append(other_call(name, arguments))
    shell_calls = SHELL_CALL.findall(code)
    if shell_calls:
        commands = [unescape_js(found["body"]) for found in COMMAND.finditer(code)]
        is_any_computed = len(commands) < len(shell_calls)
        calls.append(factory.shell_call(code if is_any_computed else "\n".join(commands)))
    return list(filter(None, calls))


def other_call(name: str, arguments: str) -> ToolCall | None:
    """Of a tool that is neither the shell nor a patch, in a script or not."""
    if name in HOUSEKEEPING_TOOLS:
        return None
    if name in LOOKING_TOOLS:
        return factory.read_call(name, arguments, [])
    return factory.other_tool_call(name, arguments)


def awaited_process(script: str) -> str:
    """The running command that a script only waits for, if that is what it does."""
    found = PROCESS.search(script)
    if not found or SHELL_CALL.search(script):
        return ""
    return found[1]


def parse_script_output(body: str) -> ScriptOutput:
    """A script prints either a command's output or its whole result, and only that has the exit code."""
    statuses = COMMAND_STATUS.findall(body)
    if statuses:
        return ScriptOutput(COMMAND_STATUS.sub("", body), max(map(int, statuses), key=abs))
    if not body.lstrip().startswith("{"):
        return ScriptOutput(body)
    outputs = []
    codes = []
    for line in body.strip().split("\n"):
        result = parse_json_object(line)
        if "output" not in result:
            return ScriptOutput(body)
        outputs.append(as_text(result["output"]))
        if isinstance(result.get("exit_code"), int):
            codes.append(result["exit_code"])

    worst_code = max(codes, key=abs, default=None)
    process = result.get("session_id")  # of the last command
    if not isinstance(process, int):
        process = None
    return ScriptOutput("\n".join(outputs), worst_code, process)


def parse_json_object(value: object) -> Entry:
    with suppress(ValueError, RecursionError):
        return as_dict(json.loads(as_text(value)))
    return {}


def unescape_js(literal: str) -> str:
    return ESCAPE.sub(_escaped_character, literal)


def _escaped_character(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return ESCAPED.get(code, code)
