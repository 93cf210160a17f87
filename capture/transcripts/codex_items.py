"""The commands, edits and MCP calls that current versions of Codex record as completed items."""

import json
import shlex
from collections.abc import Iterator

from capture.events import factory
from capture.events.factory import Event, ToolCall
from capture.transcripts.codex_outputs import with_exit_code
from capture.transcripts.reader import as_dict, as_text, content_text
from capture.transcripts.stream import Entry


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
