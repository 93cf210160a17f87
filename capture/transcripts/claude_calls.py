"""What is kept of a call to each of Claude Code's tools."""

import json

from capture.events import factory
from capture.events.factory import ToolCall
from capture.transcripts.reader import as_dicts, as_text
from capture.transcripts.stream import Entry

HOUSEKEEPING_TOOLS = {"TodoWrite", "TodoRead", "ToolSearch", "Skill", "KillBash", "KillShell", "EnterPlanMode"}


def parse_call(name: str, arguments: Entry) -> ToolCall | None:
    path = _first_given(arguments, "file_path", "notebook_path", "path")
    match name:
        case "Bash" | "PowerShell":
            is_unsandboxed = bool(arguments.get("dangerouslyDisableSandbox"))
            return factory.shell_call(as_text(arguments.get("command")), is_unsandboxed)
        case "BashOutput" | "TaskOutput":
            return factory.other_tool_call("output of a background command", "")
        case "Edit" | "MultiEdit":
            return factory.edit_call([path], _differences(arguments))
        case "Write" | "NotebookEdit":
            content = _first_given(arguments, "content", "new_source")
            return factory.edit_call([path], content, verb="Wrote")
        case "Read" | "LS":
            return factory.read_call(name, path, [path])
        case "Grep" | "Glob" | "WebFetch" | "WebSearch":
            sought = _first_given(arguments, "pattern", "url", "query")
            return factory.read_call(name, f"{sought} {path}", [])
        case "Agent" | "Task":
            return ToolCall("subagent", "", [])
        case "AskUserQuestion":
            return ToolCall("question", "", [])
    if name in HOUSEKEEPING_TOOLS or name.startswith(("Task", "ExitPlan")):
        return None
    return factory.other_tool_call(name, json.dumps(arguments, ensure_ascii=False))


def _first_given(arguments: Entry, *names: str) -> str:
    for name in names:
        if arguments.get(name):
            return as_text(arguments[name])
    return ""


def _differences(arguments: Entry) -> str:
    edits = as_dicts(arguments.get("edits")) or [arguments]
    differences = []
    for edit in edits:
        old = as_text(edit.get("old_string"))
        new = as_text(edit.get("new_string"))
        differences.append(factory.differing_lines(old, new))
    return "\n".join(differences)
