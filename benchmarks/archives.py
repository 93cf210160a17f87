"""Reading archives, beside plain FTS5 or another commit: python -m benchmarks.archives [LINES]"""

import argparse
import ast
import hashlib
import io
import json
import random
import re
import sqlite3
import subprocess
import sysconfig
import tarfile
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import psutil

from benchmarks import common
from tests.support.machine import ROOT, Machine, archive_line

AUTHORS = 50
CITED_MODULES = 100
RETRACTING_SHARE = 0.01
RETIRING_SHARE = 0.04  # retractions and corrections together
PAUSE_SECONDS = 0.25  # between the searches that are made meanwhile
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


class MadeUpLines:
    """A title and a narrative of words that mean nothing."""

    def __init__(self):
        self.random = random.Random(1)
        self.words = ["".join(self.random.choices("abcdefghijklmnop", k=6)) for _ in range(5000)]
        self.files = {}

    def prose(self, length):
        return " ".join(self.random.choices(self.words, k=length))

    def line(self, number):
        return archive_line(uid(number), self.prose(8), narrative=self.prose(50))


class RealisticLines:
    """English and code from Python's own docstrings, with facts, cited files, corrections and retractions."""

    def __init__(self):
        self.random = random.Random(1)
        modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))[:CITED_MODULES]
        self.files = {f"src/{path.name}": path.read_text() for path in modules}
        self.sentences = []
        self.names = {}
        for path, source in self.files.items():
            self.sentences += sentences_in(source)
            self.names[path] = re.findall(r"def (\w+)", source) or ["main"]
        self.words = " ".join(self.sentences).split()

    def prose(self, length):
        return " ".join(self.random.choices(self.words, k=length))

    def line(self, number):
        chance = self.random.random()
        if number and chance < RETRACTING_SHARE:
            target = uid(self.random.randrange(number))
            return archive_line(uid(number), retracts=target, reason=self.prose(6))
        cited = self.random.sample(list(self.files), k=self.random.randrange(4))
        names = {path: self.random.choice(self.names[path]) for path in cited}
        mentions = [f"See `{name}()` in {path}." for path, name in names.items()]
        fields = {
            "narrative": " ".join([*self.random.choices(self.sentences, k=4), *mentions]),
            "facts": self.random.choices(self.sentences, k=self.random.randrange(4)),
            "concepts": self.random.sample(["gotcha", "pattern", "how-it-works", "trade-off"], k=2),
            "filesModified": cited,
            "agent": "claude",
            "branch": "main",
            "commit": self.random.randbytes(20).hex(),
        }
        if number and chance < RETIRING_SHARE:
            fields["supersedes"] = [uid(self.random.randrange(number))]
        if number % 2:  # other tools write no anchors, so the reader works them out
            fields["anchors"] = {path: {"hash": "0" * 12, "names": [name]} for path, name in names.items()}
        return archive_line(uid(number), self.prose(8), **fields)


def sentences_in(source):
    sentences = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, DOCUMENTED):
            docstring = ast.get_docstring(node) or ""
            sentences += re.split(r"(?<=\.) ", " ".join(docstring.split()))
    return [sentence for sentence in sentences if 20 < len(sentence) < 300]


def uid(number):
    return hashlib.sha256(str(number).encode()).hexdigest()[:32]


@dataclass
class Archives:
    project: Path
    memories: int
    queries: list[str]


def write(scratch, writer, lines, per_file=10):
    """A repository with this many lines on its default branch. The commit before has none."""
    project = scratch.repository()
    day_files = {}
    for number, first in enumerate(range(0, lines, per_file)):
        day = date(2026, 1, 1) + timedelta(number // AUTHORS)
        path = f".pilot/memories/author{number % AUTHORS}@example.com/{day}.jsonl"
        end = min(first + per_file, lines)
        day_files[path] = "".join(map(writer.line, range(first, end)))
    scratch.git(project, "config", "gc.auto", "0")  # it would run beside the first reader only
    scratch.commit(project, writer.files | day_files)
    retractions = sum(text.count('"retracts":') for text in day_files.values())
    return Archives(project, lines - retractions, [writer.prose(3) for _ in range(100)])


def read_by_server(scratch, archives):
    """The seconds until a search has no notice, and a remark on how it went."""
    scratch.run("start")
    server = psutil.Process(scratch.address()["pid"])
    idle = cpu_seconds(server)
    start = time.perf_counter()
    meanwhile = []
    while True:
        query = archives.queries[len(meanwhile) % len(archives.queries)]
        asked = time.perf_counter()
        status, answer = scratch.http("GET", "/search", cwd=archives.project, query=query, scope="memories")
        meanwhile.append(time.perf_counter() - asked)
        assert status == 200, answer
        if not answer["notices"]:
            break
        time.sleep(PAUSE_SECONDS)
    seconds = time.perf_counter() - start
    assert answer["results"]
    slow = common.p95_ms(meanwhile) if len(meanwhile) > 1 else seconds * 1000
    return seconds, f"{cpu_seconds(server) - idle:.1f} s of CPU; search meanwhile p95 {slow:.0f} ms"


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def read_by_import(scratch, archives):
    elsewhere = scratch.repository()
    scratch.commit(elsewhere, {f"src/{path.name}": path.read_text() for path in archives.project.glob("src/*")})
    scratch.run("search", "anything", "--project", elsewhere)  # makes the database, which is not what is timed
    seconds, megabytes = common.measured(scratch, "import_memories", archives.project, "--project", elsewhere)
    return seconds, f"{megabytes:.0f} MB"


@contextmanager
def tree_at(commit):
    packed = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory(prefix="pilot-commit-") as folder:
        with tarfile.open(fileobj=io.BytesIO(packed)) as members:
            members.extractall(folder, filter="data")
        yield Path(folder)


def timed_reading(name, source, archives, read):
    with tempfile.TemporaryDirectory(prefix="pilot-benchmark-") as folder:
        scratch = Machine(folder, source=source)
        try:
            seconds, remark = read(scratch, archives)
            assert scratch.sql("SELECT count(*) FROM memories_memory") == [(archives.memories,)]
        finally:
            scratch.shut_down()
    print(f"{name}: {seconds:.1f} s ({remark})", flush=True)
    return seconds


def timed_baseline(archives):
    """The least that any reader must do: parse each line, store it, and index its words."""
    with tempfile.TemporaryDirectory(prefix="pilot-baseline-") as folder:
        start = time.perf_counter()
        with closing(sqlite3.connect(Path(folder, "plain.sqlite3"))) as database, database:
            database.execute("CREATE TABLE lines (uid PRIMARY KEY, line)")
            database.execute("CREATE VIRTUAL TABLE words USING fts5(title, narrative, tokenize=porter)")
            for day_file in archives.project.glob(".pilot/memories/*/*.jsonl"):
                for line in day_file.read_text().splitlines():
                    record = json.loads(line)
                    database.execute("INSERT INTO lines VALUES (?, ?)", (record["uid"], line))
                    database.execute("INSERT INTO words VALUES (?, ?)", (record.get("title"), record.get("narrative")))
        seconds = time.perf_counter() - start
    print(f"plain FTS5: {seconds:.1f} s", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lines", nargs="?", type=int, default=100_000)
    parser.add_argument("--per-file", type=int, default=10, help="lines in each day file")
    parser.add_argument("--realistic", action="store_true", help=RealisticLines.__doc__)
    parser.add_argument("--imported", action="store_true", help="time import_memories in place of the server")
    parser.add_argument("--against", metavar="COMMIT", help="take that commit's Pilot as the baseline")
    options = parser.parse_args()
    writer = RealisticLines() if options.realistic else MadeUpLines()
    read = read_by_import if options.imported else read_by_server
    with common.machine() as scratch:
        archives = write(scratch, writer, options.lines, options.per_file)
        if options.against:
            with tree_at(options.against) as tree:
                baseline = timed_reading(options.against, tree, archives, read)
        else:
            baseline = timed_baseline(archives)
        seconds = timed_reading("this tree", ROOT, archives, read)
    print(f"{options.lines:,} lines are read in {seconds / baseline:.2f} times the baseline's time")


if __name__ == "__main__":
    main()
