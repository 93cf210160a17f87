"""What is kept of a call to each of Claude Code's tools."""

import json

from capture import events
from capture.events import Call
from capture.transcripts.reader import mappings, text
from capture.transcripts.stream import Entry

HOUSEKEEPING_TOOLS = {"TodoWrite", "TodoRead", "ToolSearch", "Skill", "KillBash", "KillShell", "EnterPlanMode"}


def call_of(name: str, arguments: Entry) -> Call | None:
    path = _first_given(arguments, "file_path", "notebook_path", "path")
    match name:
        case "Bash" | "PowerShell":
            is_unsandboxed = bool(arguments.get("dangerouslyDisableSandbox"))
            return events.shell(text(arguments.get("command")), is_unsandboxed)
        case "BashOutput" | "TaskOutput":
            return events.other_tool("output of a background command", "")
        case "Edit" | "MultiEdit":
            return events.edit([path], _differences(arguments))
        case "Write" | "NotebookEdit":
            content = _first_given(arguments, "content", "new_source")
            return events.edit([path], content, verb="Wrote")
        case "Read" | "LS":
            return events.read(name, path, [path])
        case "Grep" | "Glob" | "WebFetch" | "WebSearch":
            sought = _first_given(arguments, "pattern", "url", "query")
            return events.read(name, f"{sought} {path}", [])
        case "Agent" | "Task":
            return Call("subagent", "", [])
        case "AskUserQuestion":
            return Call("question", "", [])
    if name in HOUSEKEEPING_TOOLS or name.startswith(("Task", "ExitPlan")):
        return None
    return events.other_tool(name, json.dumps(arguments, ensure_ascii=False))


def _first_given(arguments: Entry, *names: str) -> str:
    for name in names:
        if arguments.get(name):
            return text(arguments[name])
    return ""


def _differences(arguments: Entry) -> str:
    edits = mappings(arguments.get("edits")) or [arguments]
    differences = []
    for edit in edits:
        old = text(edit.get("old_string"))
        new = text(edit.get("new_string"))
        differences.append(events.difference(old, new))
    return "\n".join(differences)
