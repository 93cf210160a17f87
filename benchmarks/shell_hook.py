"""What the hook after a shell command costs: python -m benchmarks.shell_hook DATA/sessions"""

import json
import random
import statistics
import string
import subprocess
import sys
import time

from benchmarks import common, history_speed, sessions

RUNS = 100
TRAPS = 1000
OUTPUT_CHARS = 30_000


def made_up_errors():
    generator = random.Random(1)
    names = ("".join(generator.choices(string.ascii_lowercase, k=9)) for _ in range(TRAPS))
    return [(name, f"error: the {name} manifest is invalid") for name in names]


def add_traps(scratch, project, errors):
    for session in ("first", "second"):
        for start in range(0, len(errors), 200):
            events = []
            for name, error in errors[start : start + 200]:
                events.append({"id": name, "kind": "command", "text": f"$ {name} build\n{error}", "failed": True})
                events.append({"id": f"{name} cure", "kind": "command", "text": f"$ {name} build --fresh\nok"})
            scratch.http("POST", "/evidence", {"cwd": project, "agent": "other", "session": session, "events": events})


def passing_output(data):
    """The longest output of a real command that passed."""
    outputs = []
    for path in (data / sessions.PROJECTS[0] / "transcripts").iterdir():
        results = (entry.get("toolUseResult") for entry in common.jsonl(path))
        outputs += [result["stdout"] for result in results if isinstance(result, dict) and "stdout" in result]
    return (max(outputs, key=len) * 2)[:OUTPUT_CHARS]


def against_bare(scratch, project, outputs, expected):
    """Medians of runs that take turns with a bare interpreter. Each is a new session, and its answer is checked."""
    line, bare = scratch.hook_line("claude", "PostToolUse"), [sys.executable, "-I", "-S", "-c", "pass"]
    ours, baseline = [], []
    for number, output in enumerate(outputs):
        payload = {"hook_event_name": "PostToolUse", "session_id": f"new-{number}", "cwd": str(project)}
        payload |= {
            "tool_name": "Bash",
            "tool_input": {"command": "make | tee log"},
            "tool_response": {"stdout": output},
        }
        given = json.dumps(payload).encode()
        start = time.perf_counter()
        done = subprocess.run(line, shell=True, input=given, env=scratch.env, capture_output=True)
        ours.append(time.perf_counter() - start)
        assert (expected in done.stdout) if expected else not done.stdout, done.stdout
        time.sleep(0.02)
        baseline.append(common.timed(subprocess.run, bare, env=scratch.env, capture_output=True))
    seconds = statistics.median(ours)
    return f"{seconds * 1000:.1f} ms, {seconds / statistics.median(baseline):.2f} times a bare Python"


def main(folder):
    with sessions.unpacked(folder) as data, common.machine() as scratch:
        project, errors, passing = scratch.repository(), made_up_errors(), [passing_output(data)] * RUNS
        scratch.run("connect", "claude")
        print(f"no traps: {against_bare(scratch, project, passing, b'')}", flush=True)
        history_speed.fill(scratch, project, data)
        scratch.run("backup", scratch.data / "backups/now-daily.zip")  # or the server makes the day's as it starts
        scratch.run("start")
        add_traps(scratch, project, errors)
        seconds = common.timed(scratch.run, "flush")
        [(traps, pieces)] = scratch.sql(
            "SELECT count(*), (SELECT count(*) FROM capture_evidence) FROM capture_trap WHERE sessions > 1"
        )
        print(f"{traps:,} traps in {pieces:,} pieces of evidence, learned in {seconds:.0f} s")
        time.sleep(10)
        print(f"a passing command with 30 kB of output: {against_bare(scratch, project, passing, b'')}")
        print(f"a hint: {against_bare(scratch, project, [error for _, error in errors[:RUNS]], b'--fresh')}")
        with_noise = [f"{passing[0]}\n{error}" for _, error in errors[RUNS : 2 * RUNS]]
        print(f"a hint after 30 kB of output: {against_bare(scratch, project, with_noise, b'--fresh')}")


if __name__ == "__main__":
    main(sys.argv[1])
