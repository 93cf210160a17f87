"""What is kept of a call to each of Claude Code's tools."""

import json
import re
from pathlib import Path

from capture.events import factory
from capture.events.factory import ToolCall
from capture.events.shell_commands import GAP
from capture.transcripts import stream
from capture.transcripts.reader import as_dicts, as_text
from capture.transcripts.stream import Entry
from memories.lib import files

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


# JOINED: A long output, which Claude Code puts in a file of its own. The transcript then has only its start.

END_BYTES = 512 << 10  # read from the start of such a file, and from its end
PREVIEW = re.compile(
    r"\A(?P<status>Exit code \d+\n)?<persisted-output>\n.*saved to: .*[/\\](?P<name>[\w-]+\.\w+)\n(?s:.*)"
)


def read_whole_output(output: str, transcript: Path) -> str:
    """Unchanged unless it is a preview, and its file is still there."""
    preview = PREVIEW.match(output)
    if not preview:
        return output
    # A command can print a preview too, so only the name is taken from it, never the folder.
    path = _session_folder(transcript) / "tool-results" / preview["name"]
    try:
        return (preview["status"] or "") + _both_ends(path)
    except OSError:
        return output


def _session_folder(transcript: Path) -> Path:
    for folder in transcript.parents:
        if folder.name == "subagents":
            return folder.parent
    return transcript.with_suffix("")


def _both_ends(path: Path) -> str:
    with stream.open_transcript(path) as file:
        size = path.stat().st_size
        if size <= 2 * END_BYTES:
            content = file.read(size)
        else:
            # Whole lines if there are any, since redaction may not recognise a secret that is cut in two.
            start = file.read(END_BYTES).splitlines(keepends=True)
            file.seek(size - END_BYTES)
            end = file.read(END_BYTES).splitlines(keepends=True)
            whole_start = start[:-1] or start
            whole_end = end[1:] or end
            content = b"".join([*whole_start, GAP.encode(), *whole_end])
    return files.decode_text(content, "replace")  # a program may print any bytes
