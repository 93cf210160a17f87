"""What importing three projects costs, beside the last release: python -m benchmarks.importing DATA/sessions"""

import resource
import sys
import time
from collections import Counter
from dataclasses import dataclass

from benchmarks import common, sessions
from tests.support.machine import ROOT, eventually

SWEEP_SECONDS = 65  # within which a server hands back the memory that it has freed
MAX_WAIT_SECONDS = 1800
BACKUPS = "backups"
DATABASES = ("history.sqlite3", "index.sqlite3")


@dataclass
class Costs:
    words_seconds: float
    vectors_seconds: float
    vectors: int
    busy_mb: float  # just after the last search
    rested_mb: float
    processes: int
    file_mb: Counter
    backup_mb: float

    def totals(self):
        return {
            "CPU": self.words_seconds + self.vectors_seconds,
            "memory just after searching": self.busy_mb,
            "memory a minute later": self.rested_mb,
            "disk": self.file_mb.total(),
        }


def commands_cpu_seconds():
    """Of all the commands that have ended, with their children."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def server_cpu_seconds(scratch):
    times = common.server_process(scratch).cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def has_caught_up(scratch):
    common.wait_until_idle(scratch, MAX_WAIT_SECONDS)
    vectors = common.call(scratch, "GET", "/status")["vectors"]
    return vectors["done"] == vectors["total"]


def ask_questions(scratch, data, projects):
    for name, project in projects.items():
        for question in common.jsonl(data / name / "questions.jsonl"):
            assert common.search(scratch, project, question["question"])


def resident_mb(scratch):
    """Of the server and any other process that is left."""
    return sum(process.memory_info().rss for process in scratch.processes()) / 1e6


def file_sizes(scratch):
    """Megabytes for each database, and for the rest but the backups. A stopped server leaves no write-ahead log."""
    sizes = Counter()
    for path in scratch.data.rglob("*"):
        name = path.relative_to(scratch.data).parts[0]
        if path.is_file() and name != BACKUPS:
            sizes[name if name in DATABASES else "other files"] += path.stat().st_size / 1e6
    return sizes


def backup_mb(scratch):
    path = scratch.home / "backup.zip"
    scratch.run("backup", path)
    return path.stat().st_size / 1e6


def measure(scratch, data):
    projects = {name: scratch.repository(name) for name in sessions.ALL_PROJECTS}
    common.back_up_for_today(scratch)
    scratch.run("start")
    common.wait_until_idle(scratch, MAX_WAIT_SECONDS)

    commands_before = commands_cpu_seconds()
    server_before = server_cpu_seconds(scratch)
    for name, project in projects.items():
        common.import_history(scratch, project, data / name / "transcripts")
    words_seconds = commands_cpu_seconds() - commands_before
    eventually(lambda: has_caught_up(scratch), MAX_WAIT_SECONDS)
    vectors_seconds = server_cpu_seconds(scratch) - server_before

    ask_questions(scratch, data, projects)
    busy_mb = resident_mb(scratch)
    time.sleep(SWEEP_SECONDS)
    rested_mb = resident_mb(scratch)
    processes = len(scratch.processes())
    vectors = common.vectors_done(scratch)
    scratch.run("stop")
    file_mb = file_sizes(scratch)
    return Costs(words_seconds, vectors_seconds, vectors, busy_mb, rested_mb, processes, file_mb, backup_mb(scratch))


def report(label, costs):
    files = ", ".join(f"{name} {size:.1f}" for name, size in sorted(costs.file_mb.items()))
    print(label)
    print(f"  CPU of the commands, which store the history and index its words: {costs.words_seconds:.1f} s")
    print(f"  CPU of the server, for {costs.vectors:,} vectors and the traps: {costs.vectors_seconds:.1f} s")
    print(f"  memory: {costs.busy_mb:.0f} MB, and {costs.rested_mb:.0f} a minute later; processes: {costs.processes}")
    print(f"  disk: {costs.file_mb.total():.1f} MB ({files}), and {costs.backup_mb:.1f} for each backup", flush=True)


def main(folder):
    totals = []
    with sessions.unpacked(folder) as data, common.released_source() as released:
        for label, source in (("this tree", ROOT), ("0.2.0", released)):
            with common.machine(model=True, source=source) as scratch:
                costs = measure(scratch, data)
            report(label, costs)
            totals.append(costs.totals())
    ours, theirs = totals
    for name in ours:
        print(f"{name}: {ours[name] / theirs[name]:.2f} of 0.2.0's")


if __name__ == "__main__":
    main(sys.argv[1])
