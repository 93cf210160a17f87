"""What hooks, the bridge and the idle server cost: python -m benchmarks.footprint"""

import json
import subprocess
import time
from functools import partial

import psutil

from benchmarks import common

RUNS = 60
MEMORIES = 50
SETTLING_SECONDS = 5
IDLE_SECONDS = 125  # two sweeps
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
SEARCH = {
    "jsonrpc": "2.0",
    "id": 2,
    "method": "tools/call",
    "params": {"name": "search", "arguments": {"query": "cache"}},
}


def against_bare(measure):
    """`measure` returns seconds. It alternates with a bare interpreter, so that load slows both alike."""
    ours = []
    baseline = []
    for _ in range(RUNS):
        ours.append(measure())
        time.sleep(common.PAUSE_SECONDS)
        baseline.append(common.timed(subprocess.run, common.BARE_PYTHON))
    return common.against_bare_python(ours, baseline)


def time_hook(scratch, project, event, server_state):
    if server_state == "down":
        # As if a start had just been tried, so that the hook does not start it.
        (scratch.data / "server.starting").touch()
    fields = {"prompt": "why is the cache stale today", "transcript_path": "/missing.jsonl"}
    return common.timed(scratch.hook, event, project, **fields)


def report_hooks(scratch, project, server_state):
    for event in ("SessionStart", "UserPromptSubmit", "Stop"):
        measure = partial(time_hook, scratch, project, event, server_state)
        print(f"{event} hook, server {server_state}: {against_bare(measure)}")


def exchange(bridge, message):
    bridge.stdin.write(json.dumps(message).encode() + b"\n")
    return bridge.stdout.readline()


def report_bridge(scratch, project):
    command = [scratch.data / "bin/pilot-mcp"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    megabytes = []

    def time_first_reply():
        start = time.perf_counter()
        with psutil.Popen(command, env=scratch.env, cwd=project, bufsize=0, **pipes) as bridge:
            assert b"instructions" in exchange(bridge, INITIALIZE)
            seconds = time.perf_counter() - start
            assert b"Lesson" in exchange(bridge, SEARCH)
            megabytes.append(bridge.memory_info().rss / 1e6)
        return seconds

    comparison = against_bare(time_first_reply)
    print(f"bridge's first reply: {comparison}; {max(megabytes):.0f} MB after a search", flush=True)


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def report_idle_server(scratch):
    server = common.server_process(scratch)
    before = cpu_seconds(server)
    time.sleep(IDLE_SECONDS)
    load = (cpu_seconds(server) - before) / IDLE_SECONDS
    children = len(server.children())
    print(f"idle server: {load:.2%} of a core, {children} children, {common.server_mb(scratch):.0f} MB")


def main():
    records = [common.Record(str(number), f"Lesson {number} about caching", "Why.") for number in range(MEMORIES)]
    with common.machine(model=True) as scratch:
        project = scratch.repository()
        scratch.run("connect", "claude")
        common.load(scratch, project, records)
        report_hooks(scratch, project, "down")
        scratch.run("start")
        time.sleep(SETTLING_SECONDS)
        report_hooks(scratch, project, "up")
        report_bridge(scratch, project)
        time.sleep(3 * SETTLING_SECONDS)
        report_idle_server(scratch)


if __name__ == "__main__":
    main()
