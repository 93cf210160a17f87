"""What hooks, the bridge and the idle server cost: python -m benchmarks.footprint"""

import json
import statistics
import subprocess
import sys
import time

import psutil

from benchmarks import common

RUNS = 60
IDLE_SECONDS = 125  # two sweeps


def against_bare(function):
    """Medians of runs that take turns with a bare interpreter, so that load touches both alike."""
    bare = [sys.executable, "-I", "-S", "-c", "pass"]
    pairs = [(function(), time.sleep(0.02), common.timed(subprocess.run, bare)) for _ in range(RUNS)]
    ours, baseline = (statistics.median(pair[place] for pair in pairs) for place in (0, 2))
    return f"{ours * 1000:.1f} ms, {ours / baseline:.2f} times a bare Python"


def main():
    with common.machine(model=True) as scratch:
        project = scratch.repository()
        scratch.run("connect", "claude")
        common.load(scratch, project, [(str(n), f"Lesson {n} about caching", "Why.", {}) for n in range(50)])

        def hooks(label):
            for event in ("SessionStart", "UserPromptSubmit", "Stop"):
                fields = {"prompt": "why is the cache stale today", "transcript_path": "/missing.jsonl"}

                def run(event=event, fields=fields):
                    if label == "down":  # as if a start had just been tried, so that it stays down
                        (scratch.data / "server.starting").touch()
                    return common.timed(scratch.hook, event, project, **fields)

                print(f"{event} hook, server {label}: {against_bare(run)}")

        hooks("down")
        scratch.run("start")
        time.sleep(5)
        hooks("up")

        sizes = []

        def first_reply():
            start = time.perf_counter()
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with psutil.Popen(
                [scratch.data / "bin/pilot-mcp"], env=scratch.env, cwd=project, bufsize=0, **pipes
            ) as bridge:
                call = {"id": 2, "method": "tools/call", "params": {"name": "search", "arguments": {"query": "cache"}}}
                bridge.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "initialize"}\n')
                assert b"instructions" in bridge.stdout.readline()
                seconds = time.perf_counter() - start
                bridge.stdin.write(json.dumps(call).encode() + b"\n")
                assert b"Lesson" in bridge.stdout.readline()
                sizes.append(bridge.memory_info().rss / 1e6)
            return seconds

        print(f"bridge's first reply: {against_bare(first_reply)}; {max(sizes):.0f} MB after a search", flush=True)
        time.sleep(15)
        server = psutil.Process(scratch.address()["pid"])
        before = sum(server.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        load = (sum(server.cpu_times()[:2]) - before) / IDLE_SECONDS
        print(
            f"idle server: {load:.2%} of a core, {len(server.children())} children, {common.server_mb(scratch):.0f} MB"
        )


if __name__ == "__main__":
    main()
