"""What hooks and the bridge cost, beside the last release: python -m benchmarks.footprint"""

import json
import shutil
import subprocess
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import common
from tests.support.machine import Machine, claude_lines

RUNS = 30
MEMORIES = 50
SETTLING_SECONDS = 5
BETWEEN_SESSIONS_SECONDS = 1  # in which the server stores the one that has ended
PROMPT = "why is the cache stale today"
HOOKS = [
    ("session start", "SessionStart", {"source": "startup"}),
    ("first prompt", "UserPromptSubmit", {"prompt": PROMPT}),
    ("stop", "Stop", {}),
    ("later prompt", "UserPromptSubmit", {"prompt": PROMPT}),
    ("session end", "SessionEnd", {}),
]
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
SEARCH = {
    "jsonrpc": "2.0",
    "id": 2,
    "method": "tools/call",
    "params": {"name": "search", "arguments": {"query": "cache"}},
}


class Installation(NamedTuple):
    name: str
    scratch: Machine
    project: Path


def install(name, scratch):
    records = [common.Record(str(number), f"Lesson {number} about caching", "Why.") for number in range(MEMORIES)]
    project = scratch.repository()
    scratch.run("connect", "claude")
    common.load(scratch, project, records)
    common.back_up_for_today(scratch)
    return Installation(name, scratch, project)


def report(installations, measure):
    """`measure` yields labels and seconds. A bare interpreter runs in between, so that load slows all alike."""
    seconds = defaultdict(list)
    baseline = []
    for run in range(RUNS):
        for installation in installations:
            for label, taken in measure(installation, run):
                seconds[label, installation.name].append(taken)
                time.sleep(common.PAUSE_SECONDS)
                baseline.append(common.timed(subprocess.run, common.BARE_PYTHON))
    for (label, name), taken in sorted(seconds.items()):
        print(f"{label}, {name}: {common.against_bare_python(taken, baseline)}", flush=True)


def time_session(state, installation, run):
    """Time the hooks of a session. With the server down, it is neither started nor waited for."""
    _, scratch, project = installation
    session = f"{state}-{run}"
    lines = claude_lines(("user", PROMPT), ("agent", "It was never emptied."), session=session, cwd=project)
    transcript = scratch.write(f"{session}.jsonl", lines)
    for label, event, fields in HOOKS:
        if state == "down":
            (scratch.data / "server.starting").touch()  # as if a start had just been tried
            shutil.rmtree(scratch.data / "late-hints", ignore_errors=True)
        taken = common.timed(scratch.hook, event, project, session=session, transcript_path=transcript, **fields)
        yield f"server {state}, {label}", taken
    if state == "down":
        scratch.shut_down()  # the hooks' children, which wait to hand over the credentials
        shutil.rmtree(scratch.data / "spool")  # a server takes every note before it leaves
    else:
        time.sleep(BETWEEN_SESSIONS_SECONDS)


def exchange(bridge, message):
    bridge.stdin.write(json.dumps(message).encode() + b"\n")
    return bridge.stdout.readline()


def report_bridge(installations):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    megabytes = {}

    def time_first_reply(installation, run):
        name, scratch, project = installation
        start = time.perf_counter()
        with psutil.Popen([scratch.data / "bin/pilot-mcp"], env=scratch.env, cwd=project, bufsize=0, **pipes) as bridge:
            assert b"instructions" in exchange(bridge, INITIALIZE)
            seconds = time.perf_counter() - start
            assert b"Lesson" in exchange(bridge, SEARCH)
            megabytes[name] = bridge.memory_info().rss / 1e6
        yield "bridge's first reply", seconds

    report(installations, time_first_reply)
    for name, size in megabytes.items():
        print(f"bridge after a search, {name}: {size:.0f} MB")


def main():
    with (
        common.released_source() as source,
        common.machine(model=True, source=source) as released,
        common.machine(model=True) as scratch,
    ):
        installations = [install("released", released), install("now", scratch)]
        report(installations, partial(time_session, "down"))
        for installation in installations:
            installation.scratch.run("start")
            rule = {"type": "decision", "title": "Keep totals in cents", "narrative": "", "rule": True}
            common.call(installation.scratch, "POST", "/memories", rule | {"cwd": installation.project})
        time.sleep(SETTLING_SECONDS)
        report(installations, partial(time_session, "up"))
        report_bridge(installations)


if __name__ == "__main__":
    main()
