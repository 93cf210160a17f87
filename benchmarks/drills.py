"""Fault drills with real processes and a fake provider: python -m benchmarks.drills [NAME ...] [--kills N]

Each drill returns the faults that its audit found, and counts of what it did.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from benchmarks import common, kills
from benchmarks.ledger import ERRORS, Ledger, word
from tests.support.machine import ROOT, eventually

KILLS_A_MACHINE = 100
RACING_HOOKS = 20
DISK_MEGABYTES = 8
A_WEEK_PASSES = """
from django.db import transaction
from capture.evidence import bounds
with transaction.atomic():
    for _ in range(7 * 24 * 60):
        bounds.age_waiting_evidence()
"""


def many_kills(count, first_seed):
    faults = []
    counts = Counter()
    for seed, done in enumerate(range(0, count, KILLS_A_MACHINE), first_seed):
        found, counted = kills.drill(min(KILLS_A_MACHINE, count - done), seed)
        print(f"seed {seed}: {len(found)} faults", *found, dict(counted), file=sys.stderr, flush=True)
        faults += found
        counts += counted
    return faults, counts


def crowd(rounds, agents):
    """Hooks race to start the server. Then the agents work, save, post, search and erase, all at once."""
    with common.machine() as machine:
        ledger = Ledger(machine, machine.repository())
        machine.provider("claude")
        machine.run("connect", "claude")
        with ThreadPoolExecutor(RACING_HOOKS) as pool:
            keys = map(str, range(RACING_HOOKS))
            list(pool.map(lambda key: machine.hook("SessionStart", ledger.project, session=key), keys))
        eventually(lambda: (machine.data / "server.json").exists() and len(machine.processes()) == 1, 120)
        with ThreadPoolExecutor(agents) as pool:
            statuses = sum(pool.map(lambda agent: _act(ledger, agent, rounds), range(agents)), Counter())
        faults = [f"{count} requests got {status}" for status, count in statuses.items() if status >= 300]
        faults += ledger.audit()
    return faults, Counter(requests=statuses.total(), lessons=len(ledger.lessons), erasures=len(ledger.erased))


def _act(ledger, agent, rounds):
    """One agent of the crowd. Returns the statuses of its requests."""
    statuses = Counter()
    words = map(word, range(agent * 1000, (agent + 1) * 1000))
    session = f"agent-{agent}"
    for turn in range(rounds):
        lesson = next(words)
        ledger.work(session, [lesson], ERRORS[(agent + turn) % len(ERRORS)], "PreCompact")
        statuses[ledger.save(next(words))] += 1
        statuses[ledger.post(session, [next(words)])] += 1
        status, _ = ledger.machine.http("GET", "/search", cwd=ledger.project, query=f"lesson {lesson}")
        statuses[status] += 1
        if turn == rounds // 2 and agent % 10 == 0:
            statuses[_post_and_erase(ledger, f"to-erase-{agent}", next(words))] += 1
    return statuses


def _post_and_erase(ledger, session, secret):
    ledger.post(session, [secret])
    [(pk,)] = ledger.machine.sql(f"SELECT id FROM capture_session WHERE key = '{session}'")
    status, _ = ledger.machine.http("DELETE", f"/sessions/s{pk}", cwd=ledger.project)
    ledger.enter_erasure([secret])
    return status


def bad_disk():
    """Mounts a small file system as the data folder, so it runs in a mount namespace of its own."""
    inner = "from benchmarks.drills import on_a_small_disk as drill; import json; print(json.dumps(drill()))"
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", inner]
    done = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def on_a_small_disk():
    with common.machine() as machine:
        ledger = Ledger(machine, machine.repository())
        machine.data.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MEGABYTES}m", "tmpfs", machine.data], check=True)
        try:
            machine.run("connect", "claude")
            machine.run("start")
            refused = _while_full(ledger)
            _while_read_only(ledger)
            machine.provider("claude")
            faults = ledger.audit()
        finally:
            machine.shut_down()
            subprocess.run(["umount", "--lazy", machine.data], check=True)
    return faults, {"acknowledged": len(ledger.lessons), "refused while full": refused}


def _while_full(ledger):
    """Returns how many requests were refused."""
    machine = ledger.machine
    assert ledger.post("s", [word(0)]) == 202
    filler = machine.data / "filler"
    with suppress(OSError):
        filler.write_bytes(bytes((DISK_MEGABYTES + 1) << 20))
    statuses = Counter()
    for number in range(1, 30):
        statuses[ledger.post("s", [word(number)])] += 1
        machine.hook("Stop", ledger.project)
    assert statuses.keys() <= {202, 503}, statuses
    assert "fault  Disk" in machine.run("doctor", check=False).stdout
    filler.unlink()
    assert ledger.post("s", [word(99)]) == 202, "the server did not recover"
    machine.shut_down()
    return statuses[503]


def _while_read_only(ledger):
    machine = ledger.machine
    eventually(lambda: _remount(machine.data, "ro"))
    machine.hook("UserPromptSubmit", ledger.project, prompt="anything at all here")
    for command in ("status", "doctor"):
        done = machine.run(command, check=False)
        assert done.returncode == 1
        assert "Read-only" in done.stdout + done.stderr
        assert "Traceback" not in done.stderr
    assert _remount(machine.data, "rw")


def _remount(folder, mode):
    # The options in /proc name a user id that means nothing inside the namespace.
    command = ["mount", "--options-mode", "ignore", "-o", f"remount,{mode}", folder]
    done = subprocess.run(command, stderr=subprocess.DEVNULL)
    return done.returncode == 0


def bad_providers():
    """One floods, and one hangs with children until it is killed. Then a week passes with none."""
    with common.machine() as machine:
        ledger = Ledger(machine, machine.repository())
        machine.provider("claude", flood=True, children=True)
        machine.run("start")
        ledger.post("s", list(map(word, range(20))))
        machine.run("stop")
        assert "pending" in machine.run("flush").stdout
        eventually(lambda: not machine.processes(), 10)

        machine.provider("claude", sleep=600, children=True)
        flush = psutil.Popen(machine.command("flush"), env=machine.env)
        eventually(lambda: len(flush.children(recursive=True)) >= 4)  # the guard, the CLI and its two children
        flush.kill()
        flush.wait()
        eventually(lambda: not machine.processes(), 10)

        machine.provider("claude", signed_out=True)
        machine.run("shell", "-c", A_WEEK_PASSES)
        assert "pending" in machine.run("flush").stdout
        _put_the_clock_back_a_year(machine)
        machine.provider("claude")
        machine.run("start")
        eventually(lambda: len(machine.sql("SELECT 1 FROM memories_memory")) == len(ledger.lessons))
        return ledger.audit(), {"lessons": len(ledger.lessons)}


def _put_the_clock_back_a_year(machine):
    """What the rows would say after it had been a year ahead."""
    for column in ("failed_at", "retry_at"):
        machine.sql(f"UPDATE capture_provider SET {column} = datetime({column}, '+1 year')")
    machine.sql("UPDATE capture_session SET closed = 0, heard_at = datetime(heard_at, '+1 year')")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=["crowd", "disk", "providers", "kills"])
    parser.add_argument("--kills", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1, help="of the first hundred kills")
    options = parser.parse_args()
    drills = {
        "crowd": lambda: crowd(rounds=5, agents=100),
        "disk": bad_disk,
        "providers": bad_providers,
        "kills": lambda: many_kills(options.kills, options.seed),
    }
    every_fault = []
    for name in options.names:
        faults, counts = drills[name]()
        print(name, dict(counts), *faults, sep="\n  ", flush=True)
        every_fault += faults
    if every_fault:
        sys.exit(f"{len(every_fault)} faults")


if __name__ == "__main__":
    main()
