"""What capture sends, and how it scales: python -m benchmarks.transcripts DATA/transcripts"""

import json
import re
import sys
from pathlib import Path

from benchmarks import common
from tests.machine import ROOT, claude_lines


def tool_calls(path):
    """Each call's size in and out, and for a shell command its text, output and failure. Found without the readers."""
    blocks = []
    # A request spells paths as the repository does.
    cwd = re.search(r'"cwd":"(.*?)"', text := path.read_text())[1]
    for entry in map(json.loads, text.replace(f"{cwd}/", "").splitlines()):
        content = entry.get("message", {}).get("content")
        blocks += [*(content if isinstance(content, list) else []), entry.get("payload", {})]
    calls = {
        block.get("call_id") or block["id"]: block.get("input") or json.loads(block.get("arguments", "{}"))
        for block in blocks
        if block.get("type") in ("tool_use", "function_call")
    }
    for block in blocks:
        if block.get("type") in ("tool_result", "function_call_output"):
            given = calls[block.get("tool_use_id") or block["call_id"]]
            output = block.get("content") or block.get("output")
            output = output if isinstance(output, str) else json.dumps(output)
            failed = block.get("is_error") or re.search(r"^Process exited with code [1-9]", output, re.MULTILINE)
            size = len(json.dumps(given).encode()) + len(output.encode())
            yield size, given.get("command") or given.get("cmd"), output.rpartition("\nOutput:\n")[2], bool(failed)


def words(text):
    """Without the bars that a request puts in front of each line."""
    return " ".join(word for word in text.split() if word != "|")


def spending(folder):
    paths = sorted(Path(folder).glob("*/*long-session.jsonl"))
    calls = [call for path in paths for call in tool_calls(path)]
    with common.machine() as scratch:
        scratch.provider("claude")
        scratch.run("import_transcripts", *paths, "--project", scratch.repository())
        scratch.run("flush")
        requests = [request["text"] for request in scratch.requests()]
    sent = (
        sum(len(text.encode()) for text in requests) + len(requests) * (ROOT / "capture/instructions.md").stat().st_size
    )
    print(
        f"{len(requests)} requests for {len(calls)} calls; {sent / sum(call[0] for call in calls):.1%} of their bytes"
    )
    items = re.split(r"\n\[\d+\] ", "\n".join(requests))
    failures, passes = (
        [words(item) for item in items if ("FAILED" in item[:20]) == wanted] for wanted in (True, False)
    )
    shell = [(words(command)[:200], output, failed) for _, command, output, failed in calls if command]
    broken = [(place, command, output) for place, (command, output, failed) in enumerate(shell) if failed]
    shown = sum(
        any(command in item and words(output)[-20:] in item for item in failures) for _, command, output in broken
    )
    cured = [command for place, command, _ in broken if any(c == command and not f for c, _, f in shell[place:])]
    print(f"failed commands shown with their error: {shown} of {len(broken)}")
    print(f"later passing runs shown: {sum(any(c in item for item in passes) for c in cured)} of {len(cured)}")


def scaling():
    output = "".join(f"line {n}: compiled {'abcdefghij'[n % 10] * 9}\n" for n in range(150))
    results = {}
    for megabytes in (0, 20, 200):
        with common.machine() as scratch:
            scratch.run("status")
            with open(path := scratch.home / "big.jsonl", "w") as file:
                for turn in range(sys.maxsize):
                    steps = [("user", f"Task {turn}"), *[("Bash", {"command": f"make {turn}"}, output)] * 3]
                    steps += [("Read", {"file_path": "a.py"}, output * 4)] * 3
                    file.write(claude_lines(*steps, start=turn * 10))
                    if file.tell() >= megabytes * 1e6:
                        break
            results[megabytes] = common.measured(
                scratch, "import_transcripts", path, "--history-only", "--project", scratch.home
            )
    (start, base), (short, _), (long, peak) = results.values()
    print(f"20 MB: {short - start:.1f} s; 200 MB: {long - start:.1f} s, {(long - start) / (short - start):.1f} times")
    print(f"200 MB raises memory by {peak - base:.0f} MB")


if __name__ == "__main__":
    spending(sys.argv[1])
    scaling()
