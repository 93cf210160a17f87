"""What capture sends, and how it scales: python -m benchmarks.transcripts DATA/transcripts"""

import itertools
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import common
from tests.support.machine import ROOT, claude_lines

COMMAND_CHARS = 100  # a request is searched for this much of a command's start
ERROR_CHARS = 20  # and for this much of the end of its output
HEADING_CHARS = 20  # of a piece of evidence, where it says FAILED
SHORT_MB = 20
LONG_MB = 200
CODEX_FAILURE = re.compile(r"^Process exited with code [1-9]", re.MULTILINE)


@dataclass
class ToolCall:
    size: int  # of its input and output, in bytes
    command: str  # empty unless it is a shell command
    output: str
    failed: bool


def blocks_in(path):
    """Claude Code's content blocks and Codex's payloads, read without Pilot's readers."""
    text = path.read_text()
    cwd = re.search(r'"cwd":"(.*?)"', text)[1]
    # Requests have paths relative to the repository.
    for line in text.replace(f"{cwd}/", "").splitlines():
        entry = json.loads(line)
        content = entry.get("message", {}).get("content")
        if isinstance(content, list):
            yield from content
        yield entry.get("payload", {})


def tool_calls(path):
    inputs = {}
    results = []
    for block in blocks_in(path):
        kind = block.get("type")
        if kind == "tool_use":
            inputs[block["id"]] = block.get("input") or {}
        elif kind == "function_call":
            inputs[block["call_id"]] = json.loads(block.get("arguments", "{}"))
        elif kind in ("tool_result", "function_call_output"):
            results.append(block)
    for result in results:
        call_id = result.get("tool_use_id") or result["call_id"]
        yield as_call(inputs[call_id], result)


def as_call(given, result):
    output = result.get("content") or result.get("output")
    if not isinstance(output, str):
        output = json.dumps(output)
    command = given.get("command") or given.get("cmd") or ""
    return ToolCall(
        size=len(json.dumps(given).encode()) + len(output.encode()),
        command=flattened(command)[:COMMAND_CHARS],
        output=output.rpartition("\nOutput:\n")[2],
        failed=bool(result.get("is_error") or CODEX_FAILURE.search(output)),
    )


def flattened(text):
    """On one line, without the bars that a request puts in front of each line."""
    return " ".join(word for word in text.split() if word != "|")


def requests_for(paths):
    with common.machine() as scratch:
        scratch.provider("claude")
        scratch.run("import_transcripts", *paths, "--project", scratch.repository())
        scratch.run("flush")
        return [request["text"] for request in scratch.requests()]


def report_size(requests, calls):
    instructions = (ROOT / "capture/synthesis/instructions.md").stat().st_size
    sent = sum(instructions + len(text.encode()) for text in requests)
    original = sum(call.size for call in calls)
    print(f"{len(requests)} requests for {len(calls)} calls; {sent / original:.1%} of their bytes")


def is_shown_with_its_error(call, pieces):
    worded = [line for line in dict.fromkeys(call.output.splitlines()) if re.search(r"\w", line)]  # as requests have it
    ending = flattened("\n".join(worded))[-ERROR_CHARS:]
    return any(call.command in piece and ending in piece for piece in pieces)


def report_failures(requests, calls):
    failed_pieces = []
    passed_pieces = []
    for piece in re.split(r"\n\[\d+\] ", "\n".join(requests)):
        if "FAILED" in piece[:HEADING_CHARS]:
            failed_pieces.append(flattened(piece))
        else:
            passed_pieces.append(flattened(piece))

    failures_shown = []
    passes_shown = []
    for position, call in enumerate(calls):
        if not (call.command and call.failed):
            continue
        failures_shown.append(is_shown_with_its_error(call, failed_pieces))
        passing_later = {later.command for later in calls[position:] if not later.failed}
        if call.command in passing_later:
            passes_shown.append(any(call.command in piece for piece in passed_pieces))
    print(f"failed commands shown with their error: {failures_shown.count(True)} of {len(failures_shown)}")
    print(f"later passing runs shown: {passes_shown.count(True)} of {len(passes_shown)}")


def spending(folder):
    paths = sorted(Path(folder).glob("*/*long-session.jsonl"))
    calls = []
    for path in paths:
        calls += tool_calls(path)
    requests = requests_for(paths)
    report_size(requests, calls)
    report_failures(requests, calls)


def write_transcript(path, megabytes):
    """At least one turn, so that 0 MB gives the cost of starting."""
    output = ""
    for number, letter in zip(range(150), itertools.cycle("abcdefghij")):
        output += f"line {number}: compiled {letter * 9}\n"
    read = ("Read", {"file_path": "a.py"}, output * 4)
    with open(path, "w") as file:
        for turn in itertools.count():
            build = ("Bash", {"command": f"make {turn}"}, output)
            steps = [("user", f"Task {turn}"), build, build, build, read, read, read]
            file.write(claude_lines(*steps, start=turn * 10))
            if file.tell() >= megabytes * 1e6:
                return


def cost_of_importing(megabytes):
    with common.machine() as scratch:
        scratch.run("status")
        path = scratch.home / "big.jsonl"
        write_transcript(path, megabytes)
        return common.measured(scratch, "import_transcripts", path, "--history-only", "--project", scratch.home)


def scaling():
    starting = cost_of_importing(0)
    short = cost_of_importing(SHORT_MB)
    long = cost_of_importing(LONG_MB)
    short_seconds = short.seconds - starting.seconds
    long_seconds = long.seconds - starting.seconds
    ratio = long_seconds / short_seconds
    print(f"{SHORT_MB} MB: {short_seconds:.1f} s; {LONG_MB} MB: {long_seconds:.1f} s, {ratio:.1f} times")
    print(f"{LONG_MB} MB raises memory by {long.peak_mb - starting.peak_mb:.0f} MB")


if __name__ == "__main__":
    spending(sys.argv[1])
    scaling()
