"""The processes that a save starts, and what idle repositories cost: python -m benchmarks.processes"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice

from benchmarks import common
from tests.support.machine import ROOT, claude_lines, eventually

REPOSITORIES = 50
STATES = ("pushed", "committed", "on a branch", "in a new day file", "waiting for a change")  # of the last line
SETTLING_SECONDS = 1.5  # longer than a worker of 0.2.0 sleeps
IDLE_SECONDS = 120  # two sweeps


def edit(project):
    with open(project / "cart.py", "a") as file:
        file.write("# more\n")


def save(scratch, project, title):
    memory = {"cwd": project, "type": "change", "title": title, "narrative": "Why.", "files": ["cart.py"]}
    common.call(scratch, "POST", "/memories", memory)


def share_now(scratch, project):
    common.call(scratch, "PUT", "/sharing", {"cwd": project, "enabled": True})


def processes_for_a_save(scratch, project, title):
    """Only Git is on the machine's PATH, and the server starts nothing else for a save."""
    edit(project)
    with scratch.git_calls() as calls:
        save(scratch, project, title)
        eventually(lambda: any(title in path.read_text() for path in project.glob(".pilot/memories/*/*")))
        time.sleep(SETTLING_SECONDS)
    return len(calls)


def count_saves(source):
    """Each save comes before any sweep has seen what Git did, so it pays for that too."""
    with common.machine(source=source) as scratch:
        project = scratch.with_remote(scratch.repository())
        scratch.run("share", "on", "--project", project)
        scratch.commit(project)
        scratch.git(project, "push")
        scratch.run("start")
        time.sleep(SETTLING_SECONDS)
        counts = {}

        def count(when):
            counts[when] = processes_for_a_save(scratch, project, f"Learned {when}")

        count("on the default branch, first after a start")
        count("again")
        scratch.commit(project)
        scratch.git(project, "push")
        count("after a commit and a push")
        scratch.commit(project)
        scratch.git(project, "push")
        scratch.git(project, "switch", "-c", "feature")
        count("on a new branch")
        scratch.commit(project)
        count("after a commit there")
        count("again there")
        return counts


def make_repository(scratch, number, state):
    """A sharing project with two memories and a past session."""
    project = scratch.with_remote(scratch.repository(f"project-{number}"))
    steps = [("user", f"Why is cart {number} slow?"), ("agent", "It rounds each price.")]
    yesterday = datetime.now(UTC) - timedelta(days=1)
    transcript = claude_lines(*steps, session=f"s{number}", cwd=project, timestamp=yesterday.isoformat())
    scratch.write(f".claude/projects/{number}/s{number}.jsonl", transcript)
    save(scratch, project, "Prices are cents")
    if state == "on a branch":
        scratch.git(project, "switch", "-c", "feature")
        edit(project)
    if state != "waiting for a change":
        save(scratch, project, "Round once")
    share_now(scratch, project)
    if state != "in a new day file":
        scratch.commit(project)
    if state in ("pushed", "waiting for a change"):
        scratch.git(project, "push")
    if state == "waiting for a change":
        save(scratch, project, "Round once")
        # For a working day after a commit, Pilot keeps asking Git for a change that the line could join.
        os.utime(project / ".git/logs/HEAD", (yesterday.timestamp(), yesterday.timestamp()))


def start_and_settle(scratch):
    scratch.run("start")
    common.wait_until_idle(scratch, 120)


def prepare_idle_server(scratch):
    """Return the number of Git calls at a start, when nothing has changed since the last server left."""
    scratch.run("start")
    for number, state in enumerate(islice(cycle(STATES), REPOSITORIES)):
        make_repository(scratch, number, state)
    scratch.run("stop")
    scratch.run("import_transcripts", scratch.home / ".claude/projects", "--history-only")
    scratch.sql("UPDATE capture_session SET heard_at = datetime('now', '-1 day')")
    assert common.single_value(scratch, "SELECT count(DISTINCT project_id) FROM capture_session") == REPOSITORIES
    start_and_settle(scratch)
    scratch.run("stop")
    with scratch.git_calls() as calls:
        start_and_settle(scratch)
    return len(calls)


def idle_load(scratch):
    server = common.server_process(scratch)
    before = common.cpu_seconds_with_children(server)
    time.sleep(IDLE_SECONDS)
    return (common.cpu_seconds_with_children(server) - before) / IDLE_SECONDS


def main():
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        sources = [ROOT, stack.enter_context(common.released_source())]
        ours, released = threads.map(count_saves, sources)
        for when, count in ours.items():
            print(f"a save {when}: {count} processes, {released[when]} in 0.2.0", flush=True)

        machines = [stack.enter_context(common.machine(model=True, source=source)) for source in sources]
        ours, released = threads.map(prepare_idle_server, machines)
        print(f"a start with {REPOSITORIES} idle repositories: {ours} processes, {released} in 0.2.0", flush=True)
        ours, released = threads.map(idle_load, machines)
        print(f"{REPOSITORIES} idle repositories: {ours:.2%} of a core, {released:.2%} in 0.2.0")


if __name__ == "__main__":
    main()
