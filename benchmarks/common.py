"""What the benchmarks share. Each runs on a scratch machine, and compares with a baseline from the same run."""

import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import django
import psutil

from tests.support.machine import ROOT, Machine, archive_line, eventually

RELEASE = "59e2e73"  # 0.2.0
IDLE_PERCENT = 3
BARE_PYTHON = [sys.executable, "-I", "-S", "-c", "pass"]
PAUSE_SECONDS = 0.02  # between two timed runs


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


@dataclass
class Record:
    """A memory to import."""

    uid: str
    title: str
    narrative: str
    fields: dict = field(default_factory=dict)


@contextmanager
def machine(model=False, source=ROOT):
    with tempfile.TemporaryDirectory(prefix="pilot-benchmark-") as folder:
        scratch = Machine(folder, model=model, source=source)
        try:
            yield scratch
        finally:
            scratch.shut_down()


@contextmanager
def in_this_process(model=False):
    """A machine on which this process is Pilot. Import Pilot's modules only afterwards."""
    with machine(model) as scratch:
        os.environ.clear()
        os.environ.update(scratch.env, DJANGO_SETTINGS_MODULE="pilot_site.settings")
        django.setup()
        from pilot_site.storage import data_folder

        data_folder.prepare_data_folder()
        yield scratch


@contextmanager
def released_source():
    """The tree of the last release, which runs on this one's dependencies."""
    with tempfile.TemporaryDirectory(prefix="pilot-release-") as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        yield Path(folder)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def median_ms(function, times):
    seconds = [timed(function) for _ in range(times)]
    return statistics.median(seconds) * 1000


def in_turns(arguments, *functions):
    """The seconds that each function takes for each argument. They alternate, so that load slows them all alike."""
    seconds = [[] for _ in functions]
    for argument in arguments:
        for function, taken in zip(functions, seconds, strict=True):
            taken.append(timed(function, argument))
    return seconds


def against_bare_python(seconds, baseline):
    ours = statistics.median(seconds)
    ratio = ours / statistics.median(baseline)
    return f"{ours * 1000:.1f} ms, {ratio:.2f} times a bare Python"


def p95_ms(seconds):
    return statistics.quantiles(seconds, n=20)[-1] * 1000


def measured(scratch, *arguments):
    """Run one of Pilot's commands, and return its cost."""
    start = time.perf_counter()
    peak = 0
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with psutil.Popen(scratch.command(*arguments), env=scratch.env, cwd=scratch.home, **quiet) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(PAUSE_SECONDS)
    assert process.returncode == 0, arguments
    return Cost(time.perf_counter() - start, peak / 1e6)


def server_process(scratch):
    return psutil.Process(scratch.address()["pid"])


def cpu_seconds_with_children(process):
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def server_mb(scratch):
    return server_process(scratch).memory_info().rss / 1e6


def wait_until_idle(scratch, seconds):
    """Otherwise the server's catching up after a start would be timed with the searches."""
    server = server_process(scratch)
    eventually(lambda: server.cpu_percent(interval=3) < IDLE_PERCENT, seconds)


def back_up_for_today(scratch):
    """Otherwise the server would make the daily backup as it starts, during the timing."""
    scratch.run("backup", scratch.data / "backups/now-daily.zip")


def build_vectors(scratch):
    assert "complete" in scratch.run("reindex").stdout, "The search model is not in the Hugging Face cache."


def jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def rows_of(folder, pattern):
    """The rows of all the JSONL files that match."""
    rows = []
    for path in sorted(folder.glob(pattern)):
        rows += jsonl(path)
    return rows


def load(scratch, project, records):
    path = scratch.home / "memories.jsonl"
    with open(path, "w") as file:
        for record in records:
            file.write(archive_line(record.uid, record.title, narrative=record.narrative, **record.fields))
    scratch.run("import_memories", path, "--project", project)


def import_history(scratch, project, source):
    scratch.run("import_transcripts", source, "--project", project, "--history-only")


def call(scratch, method, path, body=None, **query):
    """The answer of an API call that must succeed."""
    status, answer = scratch.http(method, path, body, **query)
    assert status < 300, answer
    return answer


def search(scratch, project, query, **options):
    return call(scratch, "GET", "/search", cwd=project, query=query, **options)["results"]


def save(scratch, project, title):
    call(scratch, "POST", "/memories", {"cwd": project, "type": "change", "title": title, "narrative": ""})


def vectors_done(scratch):
    return call(scratch, "GET", "/status")["vectors"]["done"]


def single_value(scratch, query):
    [(value,)] = scratch.sql(query)
    return value


class PlainSearch:
    """The baseline: FTS5 with stemming and an OR of the query's words, called directly."""

    def __init__(self, texts, path=":memory:"):
        self.db = sqlite3.connect(path)
        self.db.execute("CREATE VIRTUAL TABLE words USING fts5(text, tokenize = porter)")
        with self.db:
            self.db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", enumerate(texts))

    def __call__(self, query, limit=5):
        """The positions of the best texts."""
        words = dict.fromkeys(re.findall(r"\w+", query))
        match = " OR ".join(f'"{word}"' for word in words)
        select = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank LIMIT ?"
        rows = self.db.execute(select, [match or '""', limit])
        return [position for (position,) in rows]
