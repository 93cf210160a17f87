"""What is kept of Codex's tool calls, which it records in three ways.

Current versions write a completed item for each. Older ones write a function call and, later, its output. In code mode
the call is a JavaScript program, and some versions record only that script and what it printed.
"""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from capture.events import factory
from capture.events.factory import Event, ToolCall
from capture.transcripts.reader import as_dict, as_text, content_text
from capture.transcripts.stream import Entry

SHELL_TOOLS = ("exec_command", "shell", "shell_command", "container.exec")
READING_TOOLS = ("web__run", "view_image", "read_file", "list_dir", "grep_files")
HOUSEKEEPING_TOOLS = {
    *("update_plan", "create_goal", "get_goal", "update_goal", "write_stdin"),
    *("spawn_agent", "wait_agent", "list_agents", "close_agent", "send_message", "send_input"),
}

# In the output of a function call.
EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
FAILURE_WORDS = re.compile(r"failed|rejected|aborted")
FAILURE_WORDS_CHARS = 200  # how much of an output is searched for them
SEPARATOR = "\nOutput:\n"

# In a script, or in what it printed.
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


class CallOutput(NamedTuple):
    """A function call's output: some lines of status, then what the tool printed."""

    status: str
    body: str
    is_bare: bool  # it has no separate status, so both are the whole text


class ScriptOutput(NamedTuple):
    """What a script printed of its commands."""

    output: str
    exit_code: int | None = None
    process: int | None = None  # the id of a command that is still running


def item_event(key: str, item: Entry, is_escalated: bool) -> Event | None:
    """Return the event of a completed item, or None if it is not a tool call that is kept."""
    failed = item.get("status") in ("failed", "declined")
    match item.get("type"):
        case "CommandExecution":
            call = factory.shell_call(command_line(item.get("command")), is_escalated)
            output = as_text(item.get("aggregated_output"))
            if item.get("exit_code"):
                failed = True
                output = with_exit_code(item["exit_code"], output)
        case "FileChange":
            changes = as_dict(item.get("changes"))
            changed_lines = []
            for change in map(as_dict, changes.values()):
                diff = as_text(change.get("unified_diff") or change.get("content"))
                changed_lines.append(factory.changed_lines(diff))
            call = factory.edit_call(list(changes), "\n".join(changed_lines))
            output = ""
        case "McpToolCall":
            arguments = json.dumps(item.get("arguments"), ensure_ascii=False)
            call = factory.other_tool_call(f"mcp__{item.get('server')}__{item.get('tool')}", arguments)
            result = content_text(as_dict(item.get("result")).get("content"))
            output = result or as_text(as_dict(item.get("error")).get("message"))
        case "DynamicToolCall":
            arguments = json.dumps(item.get("arguments"), ensure_ascii=False)
            call = factory.other_tool_call(as_text(item.get("tool")), arguments)
            output = content_text(item.get("content_items"))
        case _:
            return None
    return factory.tool_event(key, call, output, failed) if call else None


def web_search_events(key: str, action: Entry) -> Iterator[Event]:
    call = factory.read_call("WebSearch", as_text(action.get("query") or action.get("url")), [])
    if call:
        yield factory.tool_event(key, call, "", failed=False)


def command_line(command: object) -> str:
    """Return a command as text, from a string or an argv, without the shell that Codex runs it in."""
    if not isinstance(command, list):
        return as_text(command)
    argv = [str(part) for part in command]
    match argv:
        case [_shell, "-c" | "-lc" | "/c", script] | [_shell, *_, "-Command", script]:
            return script
    return shlex.join(argv)


def patch_call(patch: str) -> ToolCall | None:
    return factory.edit_call(PATCHED_FILE.findall(patch), factory.changed_lines(patch))


def other_call(name: str, arguments: str) -> ToolCall | None:
    """Return the call of a tool that is neither the shell nor a patch, or None if it is only housekeeping."""
    if name in HOUSEKEEPING_TOOLS:
        return None
    if name in READING_TOOLS:
        return factory.read_call(name, arguments, [])
    return factory.other_tool_call(name, arguments)


def parse_output(output: str) -> CallOutput:
    wrapped = parse_json_object(output) if output.startswith('{"output"') else {}
    if wrapped:  # older versions give JSON
        code = as_dict(wrapped.get("metadata")).get("exit_code", 0)
        output = f"Exit code: {code}{SEPARATOR}{wrapped['output']}"
    status, separator, body = output.partition(SEPARATOR)
    if not separator:
        return CallOutput(output, output, is_bare=True)
    return CallOutput(status, body, is_bare=False)


def output_result(output: CallOutput) -> tuple[str, bool]:
    """Return the text to keep of a function call's output, and whether the call failed."""
    code = EXIT_CODE.search(output.status)
    if not code:
        failed = output.is_bare and bool(FAILURE_WORDS.search(output.body[:FAILURE_WORDS_CHARS]))
        return output.body, failed
    if code[1] == "0":
        return output.body, False
    return with_exit_code(code[1], output.body), True


def with_exit_code(code: object, printed: str) -> str:
    return f"Exit code {code}\n{printed}"


def script_calls(script: str) -> list[ToolCall]:
    """Return the calls that a script makes. Its shell commands count as one, the last, which gets its output."""
    calls = []
    if PATCH.search(script):
        _, _, patch = unescape_js(script).partition("*** Begin Patch")
        calls.append(patch_call(patch))

    code = PATCH.sub("", script)
    tools = dict(TOOL.findall(code))
    if any(map(factory.PILOT_TOOL.match, tools)):  # its output would bring memories back into the history
        return list(filter(None, calls))
    for name, arguments in tools.items():
        if name not in (*SHELL_TOOLS, "apply_patch"):
            calls.append(other_call(name, arguments))
    shell_calls = SHELL_CALL.findall(code)
    if shell_calls:
        commands = [unescape_js(command["body"]) for command in COMMAND.finditer(code)]
        is_any_computed = len(commands) < len(shell_calls)
        calls.append(factory.shell_call(code if is_any_computed else "\n".join(commands)))
    return list(filter(None, calls))


def awaited_process(script: str) -> str:
    """Return the id of the running command that a script waits for, or "" if it waits for none or starts another."""
    process = PROCESS.search(script)
    return process[1] if process and not SHELL_CALL.search(script) else ""


def parse_script_output(body: str) -> ScriptOutput:
    """Parse what a script printed: its commands' bare output, or their whole results, which have the exit codes."""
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
