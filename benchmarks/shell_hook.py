"""What the hook after a shell command costs: python -m benchmarks.shell_hook DATA/sessions"""

import json
import random
import string
import subprocess
import sys
import time

from benchmarks import common, history_speed, sessions

RUNS = 100
TRAPS = 1000
TRAPS_IN_A_POST = 200
OUTPUT_CHARS = 30_000
SETTLING_SECONDS = 10
FIX = "--fresh"


def made_up_tools():
    generator = random.Random(1)
    return ["".join(generator.choices(string.ascii_lowercase, k=9)) for _ in range(TRAPS)]


def error_of(tool):
    return f"error: the {tool} manifest is invalid"


def failure_and_fix(tool):
    return [
        {"id": tool, "kind": "command", "text": f"$ {tool} build\n{error_of(tool)}", "failed": True},
        {"id": f"{tool} fix", "kind": "command", "text": f"$ {tool} build {FIX}\nok"},
    ]


def add_traps(scratch, project, tools):
    for session in ("first", "second"):
        for start in range(0, len(tools), TRAPS_IN_A_POST):
            events = []
            for tool in tools[start : start + TRAPS_IN_A_POST]:
                events += failure_and_fix(tool)
            body = {"cwd": project, "agent": "other", "session": session, "events": events}
            common.call(scratch, "POST", "/evidence", body)


def passing_output(data):
    """The longest output of a real command that passed."""
    outputs = []
    for entry in common.rows_of(data / sessions.PROJECTS[0], "transcripts/*"):
        result = entry.get("toolUseResult")
        if isinstance(result, dict) and "stdout" in result:
            outputs.append(result["stdout"])
    longest = max(outputs, key=len)
    return (longest * 2)[:OUTPUT_CHARS]


def payload(project, session, output):
    fields = {
        "hook_event_name": "PostToolUse",
        "session_id": session,
        "cwd": str(project),
        "tool_name": "Bash",
        "tool_input": {"command": "make | tee log"},
        "tool_response": {"stdout": output},
    }
    return json.dumps(fields).encode()


def report(label, scratch, project, outputs, is_hinted=False):
    """Runs alternate with a bare interpreter. Each is a new session, and its answer is checked."""
    line = scratch.hook_line("claude", "PostToolUse")
    options = {"env": scratch.env, "capture_output": True}
    ours = []
    baseline = []
    for number, output in enumerate(outputs):
        given = payload(project, f"new-{number}", output)
        start = time.perf_counter()
        done = subprocess.run(line, shell=True, input=given, **options)
        ours.append(time.perf_counter() - start)
        if is_hinted:
            assert FIX.encode() in done.stdout, done.stdout
        else:
            assert not done.stdout, done.stdout
        time.sleep(common.PAUSE_SECONDS)
        baseline.append(common.timed(subprocess.run, common.BARE_PYTHON, **options))
    print(f"{label}: {common.against_bare_python(ours, baseline)}", flush=True)


def learn_traps(scratch, project, data, tools):
    history_speed.fill(scratch, project, data)
    common.back_up_for_today(scratch)
    scratch.run("start")
    add_traps(scratch, project, tools)
    seconds = common.timed(scratch.run, "flush")
    traps = common.single_value(scratch, "SELECT count(*) FROM capture_trap WHERE sessions > 1")
    pieces = common.single_value(scratch, "SELECT count(*) FROM capture_evidence")
    print(f"{traps:,} traps in {pieces:,} pieces of evidence, learned in {seconds:.0f} s")
    time.sleep(SETTLING_SECONDS)


def main(folder):
    tools = made_up_tools()
    errors = [error_of(tool) for tool in tools]
    with sessions.unpacked(folder) as data, common.machine() as scratch:
        project = scratch.repository()
        passing = passing_output(data)
        scratch.run("connect", "claude")
        report("no traps", scratch, project, [passing] * RUNS)

        learn_traps(scratch, project, data, tools)
        report("a passing command with 30 kB of output", scratch, project, [passing] * RUNS)
        report("a hint", scratch, project, errors[:RUNS], is_hinted=True)
        # Other errors, since the same sessions have been told of the first ones.
        after_output = [f"{passing}\n{error}" for error in errors[RUNS : 2 * RUNS]]
        report("a hint after 30 kB of output", scratch, project, after_output, is_hinted=True)


if __name__ == "__main__":
    main(sys.argv[1])
