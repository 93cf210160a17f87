"""Tool calls in, against evidence out: python -m benchmarks.tool_calls DATA

It fails if a call yields no evidence and none of the reasons here explains that.
"""

import json
import os
import re
import sys
import tarfile
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import django

KEPT = "kept"
UNEXPLAINED = "UNEXPLAINED"
# These are written apart from the readers' lists, so that a tool which is added there shows here.
HOUSEKEEPING = re.compile(
    r"Todo\w+|Task(?:Create|Update|List|Get|Stop)|Kill\w+|ToolSearch|tool_search_call|Skill|\w+PlanMode"
    r"|update_plan|\w+_goal|\w+_agents?|send_message"
)
WAITING = re.compile(r"wait|write_stdin")
MEMORY = re.compile(r"(?:AGENTS|CLAUDE|MEMORY)(?:\.local)?\.md|/memor(?:y|ies)\b|\.pilot\b|pilot-memory|pilot__")
RUNNING = re.compile(r"Process running with session ID|Script running with cell ID|session_id")
REFUSED = re.compile(r"doesn't want to|aborted by user|tool_use_error|Request interrupted")


@dataclass
class ToolCall:
    tool: str
    arguments: str
    output: str | None = None
    evidence: int = 0


def parts_of(entry):
    """Claude Code's content blocks, or Codex's payload."""
    content = entry.get("message", {}).get("content")
    if isinstance(content, list):
        return content
    return [entry.get("payload", {})]


def tool_of(part):
    if part.get("name") != "exec":
        return part.get("name") or part["type"]
    return "+".join(sorted(set(re.findall(r"\btools\.(\w+)\(", part["input"])))) or "exec"


def calls_in(path, reader):
    """The calls are found without the reader. Each is credited with the events that the reader gives at its lines."""
    from capture.transcripts import stream

    calls = {}
    for entry, number in stream.read_entries(path):
        if isinstance(entry, stream.UnreadableLine):  # `import_transcripts` counts these
            continue
        events = reader.read(entry, number)
        for part in parts_of(entry):
            kind = part.get("type", "")
            item = part.get("item", {})
            key = part.get("call_id") or part.get("tool_use_id") or item.get("id") or part.get("id") or number
            call = calls.setdefault(key, ToolCall("", ""))
            if kind.endswith(("tool_use", "_call")):
                call.tool = tool_of(part)
                call.arguments = json.dumps(part)
                call.evidence += sum(event.kind != "reply" for event in events)  # the line may have words too
            elif item or kind.endswith(("tool_result", "_output")):
                call.output = json.dumps(part)
                call.evidence += len(events)
    return [call for call in calls.values() if call.tool]


def fate_of(call, reader):
    tools = call.tool.split("+")
    if call.evidence:
        return KEPT
    if reader.state.get("foreign"):
        return "in a transcript of an approval reviewer or a note taker"
    if all(map(HOUSEKEEPING.fullmatch, tools)):
        return "keeps a to-do list, or steers tools and subagents"
    if call.output is None:
        return "the transcript ends before its result"
    if MEMORY.search(call.arguments):
        return "touches only memory or instruction files"
    if all(map(WAITING.fullmatch, tools)):
        return "waits for a command, and brings nothing new"
    if RUNNING.search(call.output):
        return "still running and silent; kept when a later call gets its result"
    if call.tool in ("Agent", "Task") and re.search("launched|Spawned", call.output):
        return "starts a subagent, whose own transcript has its report"
    if call.tool in ("Agent", "Task", "AskUserQuestion", "request_user_input") and REFUSED.search(call.output):
        return "a question or a subagent that was called off"
    return UNEXPLAINED


def count(paths):
    """How many calls there are of each agent, tool and fate."""
    from capture.registry import READERS

    fates = Counter()
    for path in paths:
        with path.open() as file:
            agent = "codex" if '"session_meta"' in file.readline() else "claude"
        reader = READERS[agent]({})
        for call in calls_in(path, reader):
            fates[agent, call.tool, fate_of(call, reader)] += 1
    return fates


def count_all(data):
    with tempfile.TemporaryDirectory() as unpacked:
        for path in data.glob("sessions/*.tar.xz"):
            with tarfile.open(path) as archive:
                archive.extractall(unpacked, filter="data")
        return count([*data.glob("transcripts/*/*.jsonl"), *Path(unpacked).rglob("*.jsonl")])


def report(fates):
    totals = Counter()
    for (agent, tool, fate), number in sorted(fates.items()):
        print(f"{number:6}  {agent:7} {tool:30} {fate}")
        totals[fate] += number
    print(f"\n{fates.total():6}  calls")
    for fate, number in totals.most_common():
        print(f"{number:6}  {fate}")
    return totals[UNEXPLAINED]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(DJANGO_SETTINGS_MODULE="pilot_site.settings", PILOT_MEMORY_DATA_DIR=scratch, HOME=scratch)
        django.setup()
        sys.exit(bool(report(count_all(Path(sys.argv[1])))))
