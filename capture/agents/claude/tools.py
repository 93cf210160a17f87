"""What is kept of a call to each of Claude Code's tools, and of an output that was too long for the transcript."""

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
END_BYTES = 512 << 10  # read from each end of a file that holds a long output
PREVIEW = re.compile(
    r"\A(?P<status>Exit code \d+\n)?<persisted-output>\n.*saved to: .*[/\\](?P<name>[\w-]+\.\w+)\n(?s:.*)"
)


def parse_call(name: str, arguments: Entry) -> ToolCall | None:
    """Return what to keep of a tool call, or None if it is only housekeeping."""
    path = _first_given(arguments, "file_path", "notebook_path", "path")
    match name:
        case "Bash" | "PowerShell":
            is_unsandboxed = bool(arguments.get("dangerouslyDisableSandbox"))
            return factory.shell_call(as_text(arguments.get("command")), is_unsandboxed)
        case "BashOutput" | "TaskOutput":
            return factory.other_tool_call("output of a background command", "")
        case "Edit" | "MultiEdit":
            differences = []
            for edit in as_dicts(arguments.get("edits")) or [arguments]:
                old = as_text(edit.get("old_string"))
                new = as_text(edit.get("new_string"))
                differences.append(factory.differing_lines(old, new))
            return factory.edit_call([path], "\n".join(differences))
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


def read_whole_output(output: str, transcript: Path) -> str:
    """Return a tool's output or, if the transcript has only a preview of it, the file in which Claude Code saved it."""
    preview = PREVIEW.match(output)
    if not preview:
        return output
    # A command can print a preview too, so only the name is taken from it, never the folder.
    path = _session_folder(transcript) / "tool-results" / preview["name"]
    try:
        return (preview["status"] or "") + _read_both_ends(path)
    except OSError:
        return output


def _session_folder(transcript: Path) -> Path:
    for folder in transcript.parents:
        if folder.name == "subagents":
            return folder.parent
    return transcript.with_suffix("")


def _read_both_ends(path: Path) -> str:
    """Return a file's text, without the middle if it is very long."""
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
