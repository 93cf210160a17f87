"""What the server's jobs cost with ten times the worktrees, branches and sessions: python -m benchmarks.worktrees"""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime

from benchmarks import common
from tests.support.machine import ROOT, claude_lines

FEW = 10
MANY = 100


def add_worktree(scratch, shop, name):
    """With a commit, a memory and a session of its own."""
    from capture.client import hook
    from memories.projects import resolver
    from memories.store import actions

    folder = scratch.folder / name
    scratch.git(shop, "worktree", "add", "-b", name, folder)
    scratch.commit(folder, {f"{name}.py": "done = True\n"})
    checkout = resolver.checkout_for(str(folder))
    actions.save_memory(checkout, type="decision", title=f"Take care with {name}", narrative="", rule=True)
    steps = [("user", f"Do {name}"), ("agent", "Done")]
    lines = claude_lines(*steps, session=name, cwd=folder, gitBranch=name, timestamp=datetime.now(UTC).isoformat())
    note = {"agent": "claude", "session": name, "event": "Stop", "subagent": "", "cwd": str(folder)}
    hook.leave_note(str(scratch.data), note | {"transcript": str(scratch.write(f"{name}.jsonl", lines))})


def cpu_seconds():
    """Of this process and of Git."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def costs(scratch, count):
    """Each job's, just after a commit on the default branch."""
    from capture.hints import handoff, saved_hints
    from capture.ingest import transcript_cursors
    from memories.projects import resolver
    from memories.search import engine, parameters
    from memories.sharing import controls, outgoing

    shop = scratch.repository()
    checkout = resolver.checkout_for(str(shop))
    controls.set_sharing(checkout, on=True)
    scratch.commit(shop)
    for number in range(count):
        add_worktree(scratch, shop, f"task{number}")
    jobs = {
        "a turn": lambda: (transcript_cursors.read_new_evidence(), handoff.save_handoffs()),
        "a search": lambda: engine.search_project(parameters.SearchIn(cwd=str(shop), query="care")),
        "saving the session-start hints": saved_hints.save_hook_files,
        "writing shared lines": lambda: outgoing.write_due_lines(checkout.project),
        "reviewing the checkouts": resolver.review_checkouts,
    }
    found = {}
    for name, job in jobs.items():
        job()
        scratch.commit(shop, {"cart.py": name})
        before = cpu_seconds()
        job()
        found[name] = cpu_seconds() - before
    return found


def costs_in_a_new_process(count):
    command = [sys.executable, "-m", "benchmarks.worktrees", str(count)]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


if __name__ == "__main__":
    if sys.argv[1:]:
        with common.in_this_process() as machine:
            print(json.dumps(costs(machine, int(sys.argv[1]))))
    else:
        few = costs_in_a_new_process(FEW)
        for job, seconds in costs_in_a_new_process(MANY).items():
            print(f"{job}: {seconds:.2f} s of CPU with {MANY}, {seconds / few[job]:.1f} times that with {FEW}")
