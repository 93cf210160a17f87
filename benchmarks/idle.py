"""What is left running after the last agent, beside the last release: python -m benchmarks.idle

It waits in real time, for up to an hour.
"""

import time
from contextlib import suppress

import psutil

from benchmarks import common
from tests.support.machine import claude_lines, eventually

HOUR_SECONDS = 3600
LOOK_SECONDS = 10
RULE = "Always keep totals in cents"


def run_session(scratch):
    """A session whose hooks start the server, and which is distilled. Return its project."""
    project = scratch.repository()
    scratch.provider("claude")
    scratch.run("connect", "claude")
    transcript = scratch.write("s1.jsonl", claude_lines(("user", "LESSON cents"), ("agent", "Done."), cwd=project))
    for event in ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"):
        scratch.hook(event, project, transcript_path=transcript)
    eventually(lambda: scratch.sql("SELECT 1 FROM memories_memory"), seconds=120)
    common.call(
        scratch, "POST", "/memories", {"cwd": project, "type": "decision", "title": RULE, "narrative": "", "rule": True}
    )
    return project


def describe_processes(scratch):
    megabytes = []
    for process in scratch.processes():
        with suppress(psutil.NoSuchProcess):
            megabytes.append(process.memory_info().rss / 1e6)
    return f"{len(megabytes)} left, holding {sum(megabytes):.0f} MB"


def main():
    with (
        common.released_source() as source,
        common.machine(model=True, source=source) as released,
        common.machine(model=True) as scratch,
    ):
        run_session(released)
        project = run_session(scratch)
        began = time.monotonic()
        while scratch.processes() and time.monotonic() - began < HOUR_SECONDS:
            time.sleep(LOOK_SECONDS)
        print(f"processes {(time.monotonic() - began) / 60:.1f} minutes after the last agent:")
        print(f"  now: {describe_processes(scratch)}")
        print(f"  released: {describe_processes(released)}")

        began = time.monotonic()
        has_rule = RULE in scratch.hook("SessionStart", project, session="s2")
        print(f"the next session's opening note has the rule: {has_rule}")
        eventually((scratch.data / "server.json").exists)
        print(f"the server is back after {time.monotonic() - began:.1f} seconds")


if __name__ == "__main__":
    main()
