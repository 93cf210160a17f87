"""Codex's code mode, where a tool call is JavaScript. Some versions record only the script and what it printed."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from capture.events import factory
from capture.events.factory import Event, ToolCall
from capture.transcripts.reader import as_dict, as_text, content_text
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


# JOINED: The output of one of Codex's function calls: some lines of status, then what the tool printed.

EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
FAILURE_WORDS = re.compile(r"failed|rejected|aborted")
FAILURE_WORDS_CHARS = 200  # how far into an output they count
SEPARATOR = "\nOutput:\n"


class CallOutput(NamedTuple):
    status: str
    body: str
    is_bare: bool  # it has no separate status, so both are the whole text


def parse_output(whole: str) -> CallOutput:
    if whole.startswith('{"output"'):
        whole = _unwrapped(whole)
    status, separator, body = whole.partition(SEPARATOR)
    if not separator:
        return CallOutput(whole, whole, is_bare=True)
    return CallOutput(status, body, is_bare=False)


def _unwrapped(whole: str) -> str:
    """Older versions give JSON."""
    wrapped = parse_json_object(whole)
    if not wrapped:
        return whole
    code = as_dict(wrapped.get("metadata")).get("exit_code", 0)
    return f"Exit code: {code}{SEPARATOR}{wrapped['output']}"


def output_result(output: CallOutput) -> tuple[str, bool]:
    """The text to keep, and whether the call failed."""
    found = EXIT_CODE.search(output.status)
    if not found:
        failed = output.is_bare and bool(FAILURE_WORDS.search(output.body[:FAILURE_WORDS_CHARS]))
        return output.body, failed
    code = found[1]
    if code == "0":
        return output.body, False
    return with_exit_code(code, output.body), True


def with_exit_code(code: object, printed: str) -> str:
    return f"Exit code {code}\n{printed}"


# JOINED: The commands, edits and MCP calls that current versions of Codex record as completed items.


def item_event(key: str, item: Entry, is_escalated: bool) -> Event | None:
    """None for an item that is no call, or one that is not kept."""
    failed = item.get("status") in ("failed", "declined")
    match item.get("type"):
        case "CommandExecution":
            call = factory.shell_call(command_line(item.get("command")), is_escalated)
            output = as_text(item.get("aggregated_output"))
            if item.get("exit_code"):
                failed = True
                output = with_exit_code(item["exit_code"], output)
        case "FileChange":
            call = _edit(as_dict(item.get("changes")))
            output = ""
        case "McpToolCall":
            name = f"mcp__{item.get('server')}__{item.get('tool')}"
            arguments = json.dumps(item.get("arguments"), ensure_ascii=False)
            call = factory.other_tool_call(name, arguments)
            output = _mcp_output(item)
        case "DynamicToolCall":
            call = factory.other_tool_call(
                as_text(item.get("tool")), json.dumps(item.get("arguments"), ensure_ascii=False)
            )
            output = content_text(item.get("content_items"))
        case _:
            return None
    if not call:
        return None
    return factory.tool_event(key, call, output, failed)


def web_search_events(key: str, action: Entry) -> Iterator[Event]:
    call = factory.read_call("WebSearch", as_text(action.get("query") or action.get("url")), [])
    if call:
        yield factory.tool_event(key, call, "", failed=False)


def command_line(command: object) -> str:
    """From a string or an argv, without the shell that Codex runs it in."""
    if not isinstance(command, list):
        return as_text(command)
    argv = [str(part) for part in command]
    match argv:
        case [_shell, "-c" | "-lc" | "/c", script] | [_shell, *_, "-Command", script]:
            return script
    return shlex.join(argv)


def _edit(changes: Entry) -> ToolCall | None:
    changed_lines = []
    for change in map(as_dict, changes.values()):
        diff = as_text(change.get("unified_diff") or change.get("content"))
        changed_lines.append(factory.changed_lines(diff))
    return factory.edit_call(list(changes), "\n".join(changed_lines))


def _mcp_output(item: Entry) -> str:
    result = as_dict(item.get("result"))
    error = as_dict(item.get("error"))
    return content_text(result.get("content")) or as_text(error.get("message"))
