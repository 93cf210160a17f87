"""What hooks cost, with 100,000 memories and 200,000 pieces of evidence: python -m benchmarks.hooks DATA"""

import json
import random
import string
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import common, history_speed, search_speed, sessions

RUNS = 100
TRAPS = 1000
TRAPS_IN_A_POST = 200
OUTPUT_CHARS = 30_000
SETTLING_SECONDS = 0.3  # for the work that a hook starts in the server
MIN_PROMPT_WORDS = 6
MIN_HINTED_SHARE = 0.8
MEMORIES = 100_000
FILE_TEXT = "def function():\n    pass\n" * 400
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
    yesterday = time.time() - 24 * 3600
    for session in ("first", "second"):
        for start in range(0, len(tools), TRAPS_IN_A_POST):
            events = []
            for tool in tools[start : start + TRAPS_IN_A_POST]:
                events += [event | {"at": yesterday} for event in failure_and_fix(tool)]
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


def after_command(output, command="make | tee log"):
    return {"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": {"stdout": output}}


def after_read(path):
    return {"tool_name": "Read", "tool_input": {"file_path": str(path)}, "tool_response": {"content": FILE_TEXT}}


def report(label, scratch, project, calls, expected=""):
    """Runs alternate with a bare interpreter. Each is a new session, and its answer is checked."""
    line = scratch.hook_line("claude", "PostToolUse", calls[0]["tool_name"])
    options = {"env": scratch.env, "capture_output": True}
    ours = []
    baseline = []
    for number, call in enumerate(calls):
        fields = {"hook_event_name": "PostToolUse", "session_id": f"{label} {number}", "cwd": str(project)}
        given = json.dumps(fields | call).encode()
        start = time.perf_counter()
        done = subprocess.run(line, shell=True, input=given, **options)
        ours.append(time.perf_counter() - start)
        assert expected.encode() in done.stdout if expected else not done.stdout, done.stdout
        time.sleep(common.PAUSE_SECONDS)
        baseline.append(common.timed(subprocess.run, common.BARE_PYTHON, **options))
    print(f"{label}: {common.against_bare_python(ours, baseline)}", flush=True)


def fill(scratch, project, data, memories, tools):
    scratch.commit(project, dict.fromkeys([*search_speed.FILES, "src/plain.py"], FILE_TEXT))
    common.load(scratch, project, memories)
    history_speed.start_with_vectors(scratch)
    scratch.run("stop")
    history_speed.fill(scratch, project, data)
    history_speed.start_with_vectors(scratch)
    add_traps(scratch, project, tools)
    scratch.run("flush")
    traps = common.single_value(scratch, "SELECT count(*) FROM capture_trap WHERE sessions > 1")
    pieces = common.single_value(scratch, "SELECT count(*) FROM capture_evidence")
    print(f"{len(memories):,} memories, {pieces:,} pieces of evidence, {traps:,} traps")


def report_tool_hooks(scratch, project, passing, errors):
    report("a passing command with 30 kB of output", scratch, project, [after_command(passing)] * RUNS)
    report("a hint at an error", scratch, project, [after_command(error) for error in errors[:RUNS]], FIX)
    after_output = [after_command(f"{passing}\n{error}") for error in errors[:RUNS]]
    report("a hint after 30 kB of output", scratch, project, after_output, FIX)

    cited = search_speed.FILES[:RUNS]
    report("Read, with nothing to say", scratch, project, [after_read(project / "src/plain.py")] * RUNS)
    report("Read, with a hint", scratch, project, [after_read(project / path) for path in cited], "just read")
    report("cat, with nothing to say", scratch, project, [after_command(FILE_TEXT, "cat src/plain.py")] * RUNS)
    through_shell = [after_command(FILE_TEXT, f"cat {path}") for path in cited]
    report("cat, with a hint", scratch, project, through_shell, "just read")


def prompts_from(memories):
    """Titles of the newest memories, since those have the model's own vectors."""
    titles = [memory.title for memory in memories[-search_speed.REAL_VECTORS :]]
    long_enough = [title for title in titles if len(title.split()) >= MIN_PROMPT_WORDS]
    return long_enough[-RUNS:]


def report_prompt_hook(scratch, project, prompts):
    """Each prompt is in a new session, and only runs that bring a hint count."""
    with_hint = []
    baseline = []
    for number, prompt in enumerate(prompts):
        start = time.perf_counter()
        hint = scratch.hook("UserPromptSubmit", project, session=f"session-{number}", prompt=prompt)
        seconds = time.perf_counter() - start
        if hint:
            with_hint.append(seconds)
        time.sleep(SETTLING_SECONDS)
        baseline.append(common.timed(subprocess.run, common.BARE_PYTHON))
    assert len(with_hint) > len(prompts) * MIN_HINTED_SHARE, f"Only {len(with_hint)} hints arrived."
    print(f"a prompt, with a hint: {common.against_bare_python(with_hint, baseline)}; {len(with_hint)} hints arrived")


def main(folder):
    tools = made_up_tools()
    documents = common.rows_of(folder, "retrieval/*/corpus.jsonl")
    memories = list(search_speed.records(documents, MEMORIES, random.Random(1)))
    with sessions.unpacked(folder / "sessions") as data, common.machine(model=True) as scratch:
        project = scratch.repository()
        passing = passing_output(data)
        scratch.run("connect", "claude")
        report("a command, before anything is known", scratch, project, [after_command(passing)] * RUNS)

        fill(scratch, project, data, memories, tools)
        scratch.hook("SessionStart", project, session="warm", source="startup")
        common.search(scratch, project, "warm up")
        common.wait_until_idle(scratch, 1800)
        report_tool_hooks(scratch, project, passing, [error_of(tool) for tool in tools])
        report_prompt_hook(scratch, project, prompts_from(memories))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
