"""What the benchmarks share. Each runs on a scratch machine, and compares with a baseline from the same run."""

import json
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager

import psutil

from tests.machine import Machine, archive_line, eventually

IDLE_PERCENT = 3


@contextmanager
def machine(model=False):
    with tempfile.TemporaryDirectory(prefix="pilot-benchmark-") as folder:
        scratch = Machine(folder, model=model)
        try:
            yield scratch
        finally:
            scratch.shut_down()


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def median_ms(function, times):
    return statistics.median(timed(function) for _ in range(times)) * 1000


def in_turns(arguments, *functions):
    """The seconds that each function takes for each argument. They take turns, so that a busy moment costs them all."""
    seconds = [[timed(function, argument) for function in functions] for argument in arguments]
    return list(zip(*seconds, strict=True))


def p95_ms(seconds):
    return statistics.quantiles(seconds, n=20)[-1] * 1000


def measured(scratch, *arguments):
    """A command's seconds and peak megabytes."""
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "stdin": subprocess.DEVNULL}
    with psutil.Popen(scratch.command(*arguments), env=scratch.env, cwd=scratch.home, **quiet) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    assert process.returncode == 0, arguments
    return time.perf_counter() - start, peak / 1e6


def server_mb(scratch):
    return psutil.Process(scratch.address()["pid"]).memory_info().rss / 1e6


def wait_until_idle(scratch, seconds):
    """What a server catches up on after a start would otherwise be timed with the searches."""
    server = psutil.Process(scratch.address()["pid"])
    eventually(lambda: server.cpu_percent(interval=3) < IDLE_PERCENT, seconds)


def jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def load(scratch, project, records):
    """Import (uid, title, narrative, further fields) as memories."""
    path = scratch.home / "memories.jsonl"
    lines = (archive_line(uid, narrative=text, **fields | {"title": title}) for uid, title, text, fields in records)
    path.write_text("".join(lines))
    scratch.run("import_memories", path, "--project", project)


def search(scratch, project, query, **options):
    status, answer = scratch.http("GET", "/search", cwd=project, query=query, **options)
    assert status == 200, answer
    return answer["results"]


class PlainSearch:
    """The baseline: FTS5 with stemming and an OR of the query's words, called directly."""

    def __init__(self, texts, path=":memory:", tokenizer="porter"):
        self.db = sqlite3.connect(path)
        self.db.execute(f"CREATE VIRTUAL TABLE words USING fts5(text, tokenize = {tokenizer})")
        with self.db:
            self.db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", enumerate(texts))

    def __call__(self, query, limit=5):
        match = " OR ".join(f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", query))) or '""'
        select = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank LIMIT ?"
        return [row[0] for row in self.db.execute(select, [match, limit])]
