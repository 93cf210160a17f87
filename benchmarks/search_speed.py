"""Search and the Console at size: python -m benchmarks.search_speed DATA/retrieval [SIZE… | --beside-release]

With `--beside-release`, it times only the search, at 3,000 memories, here and in the last release.
"""

import json
import random
import re
import sqlite3
import statistics
import sys
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks import common
from tests.support.bundles import form_of
from tests.support.machine import eventually

QUERIES = 300
SIZES = (3000, 100_000)
REAL_VECTORS = 3000
BLEND_SCALE = 0.65  # brings the sum of two vectors back to about the length of one
FORGOTTEN_AT_ONCE = 1000
PAGES = {
    "Project's page": "/",
    "Memories": "/memories/",
    "A search for an unfinished word": "/memories/?q=connec",
    "A file's page": "/file/?path=src/module_7.py",
    "Rules": "/rules/",
    "Admin's list": "/admin/memories/memory/",
}
FILES = [f"src/module_{number}.py" for number in range(200)]


def records(documents, count, generator):
    """Each memory has one document's title and two documents' words, cites a file, and is under two years old."""
    for number in range(count):
        first, second = generator.sample(documents, 2)
        narrative = f"{first['text'][:300]} {second['text'][:100]}"
        age = timedelta(days=730) * (1 - number / count)
        created_at = datetime.now(UTC) - age
        fields = {"filesModified": [generator.choice(FILES)], "createdAt": created_at.isoformat()}
        yield common.Record(f"{count}-{number}", first["title"], narrative, fields)


def blend_missing_vectors(scratch):
    """The model needs half an hour for 100,000. A scan costs the same over blends of the real ones."""
    generator = np.random.default_rng(1)
    with closing(sqlite3.connect(scratch.data / "index.sqlite3")) as db, db:
        rows = db.execute("SELECT vector FROM vectors LIMIT ?", [REAL_VECTORS])
        real = np.array([np.frombuffer(vector, np.int8) for (vector,) in rows])
        for document, project in db.execute("SELECT document, project FROM unembedded").fetchall():
            pair = real[generator.integers(len(real), size=2)]
            blend = pair.sum(axis=0) * BLEND_SCALE
            vector = blend.clip(-127, 127).astype(np.int8)
            db.execute("INSERT INTO vectors VALUES (NULL, ?, ?, ?)", [project, document, vector.tobytes()])
        db.execute("DELETE FROM unembedded")


class Console:
    """A signed-in browser, on one project."""

    def __init__(self, scratch, project):
        self.site = scratch.address()["url"]
        self.project_id = common.single_value(
            scratch, f"SELECT project_id FROM memories_checkout WHERE path = '{project}'"
        )
        self.browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        self.browser.open(scratch.run("open", "--print").stdout.strip()).read()

    def fetch(self, path, form=None):
        """Return a page's text, after any redirect. With `form`, it is posted."""
        separator = "&" if "?" in path else "?"
        address = self.site + path if "/admin/" in path else f"{self.site}{path}{separator}project={self.project_id}"
        return self.browser.open(address, form and urllib.parse.urlencode(form).encode()).read().decode()


def report_pages(scratch, project):
    console = Console(scratch, project)
    for name, path in PAGES.items():
        fetch = partial(console.fetch, path)
        fetch()
        usual = common.median_ms(fetch, 20)
        seconds = []
        for _ in range(5):
            common.save(scratch, project, "New")
            time.sleep(1.5)
            seconds.append(common.timed(fetch))
        print(f"  {name}: {usual:.0f} ms, {statistics.median(seconds) * 1000:.0f} ms after a change")


def report_forgetting(scratch, project):
    """Time the confirmed form, with the list that follows it."""
    console = Console(scratch, project)
    oldest = iter(
        scratch.sql(f"SELECT id FROM memories_memory WHERE project_id = {console.project_id} AND status = 'active'")
    )

    def forget(count):
        ids = [pk for (pk,) in islice(oldest, count)]
        form = form_of(SimpleNamespace(text=console.fetch("/bulk/?action=forget")), ids=",".join(map(str, ids)))
        common.wait_until_idle(scratch, 300)
        start = time.perf_counter()
        page = console.fetch("/bulk/?action=forget", form)
        seconds = time.perf_counter() - start
        assert int(re.search(r"Forgot ([\d,]+)", page)[1].replace(",", "")) >= count  # copies go too
        return seconds

    one = statistics.median(forget(1) for _ in range(5))
    many = statistics.median(forget(FORGOTTEN_AT_ONCE) for _ in range(2))
    print(f"  forgetting one: {one * 1000:.0f} ms; {FORGOTTEN_AT_ONCE:,}: {many * 1000:.0f} ms, ratio {many / one:.1f}")


def print_comparison(name, ours, baseline):
    print(f"  {name}: {ours:.1f} ms, stemmed FTS5 {baseline:.1f} ms, ratio {ours / baseline:.2f}")


def compare_search(projects, memories, queries):
    """`projects` has a machine and its project for each name. Each search is followed by one of the baseline's."""
    [(first, _), *_] = projects.values()
    texts = (f"{memory.title} {memory.narrative}" for memory in memories)
    plain = common.PlainSearch(texts, first.home / f"{len(memories)}.db")
    functions = []
    for scratch, project in projects.values():
        functions += [partial(common.search, scratch, project), partial(plain, limit=10)]
    seconds = common.in_turns(queries, *functions)
    for name, ours, baseline in zip(projects, seconds[0::2], seconds[1::2], strict=True):
        print_comparison(f"{name}, median", statistics.median(ours) * 1000, statistics.median(baseline) * 1000)
        print_comparison(f"{name}, p95", common.p95_ms(ours), common.p95_ms(baseline))


def vectors_done(scratch):
    """Asked of a command, since the server may be stopped."""
    time.sleep(1)
    status = json.loads(scratch.run("status", "--json").stdout)
    return status["vectors"]["done"]


def serve_with_vectors(scratch, project, queries):
    search = partial(common.search, scratch, project)
    before = vectors_done(scratch)
    scratch.run("start")
    [seconds] = common.in_turns(queries, search)
    print(f"  while vectors are built: p95 {common.p95_ms(seconds):.1f} ms")
    eventually(lambda: vectors_done(scratch) >= before + REAL_VECTORS, 600)
    scratch.run("stop")
    blend_missing_vectors(scratch)
    scratch.run("start")
    search("warm")
    search("up")
    common.wait_until_idle(scratch, 300)  # the daily backup is made at the start


def make_project(scratch, memories):
    project = scratch.repository(f"project-{len(memories)}")
    scratch.commit(project, dict.fromkeys(FILES, "def function():\n    pass\n" * 200))
    common.load(scratch, project, memories)
    return project


def serve_small_project(scratch, memories):
    project = make_project(scratch, memories)
    common.build_vectors(scratch)
    common.back_up_for_today(scratch)
    scratch.run("start")
    common.search(scratch, project, "warm up")
    common.wait_until_idle(scratch, 300)
    return scratch, project


def compare_with_release(memories, queries):
    with (
        common.released_source() as source,
        common.machine(model=True) as ours,
        common.machine(model=True, source=source) as released,
        ThreadPoolExecutor() as threads,
    ):
        here, there = threads.map(partial(serve_small_project, memories=memories), [ours, released])
        print(f"{len(memories):,} memories")
        compare_search({"search": here, "search in 0.2.0": there}, memories, queries)


def measure_project(scratch, memories, queries):
    print(f"{len(memories):,} memories")
    project = make_project(scratch, memories)
    serve_with_vectors(scratch, project, queries)
    compare_search({"search": (scratch, project)}, memories, queries)
    report_pages(scratch, project)
    print(f"  server {common.server_mb(scratch):.0f} MB", flush=True)
    report_forgetting(scratch, project)
    scratch.run("stop")


def main(folder, *sizes):
    generator = random.Random(1)
    documents = common.rows_of(Path(folder), "*/corpus.jsonl")
    all_queries = [row["query"] for row in common.rows_of(Path(folder), "*/queries.jsonl")]
    queries = generator.sample(all_queries, QUERIES)
    if sizes == ("--beside-release",):
        compare_with_release(list(records(documents, SIZES[0], generator)), queries)
        return
    with common.machine(model=True) as scratch:
        for size in sizes or SIZES:
            memories = list(records(documents, int(size), generator))
            measure_project(scratch, memories, queries)


if __name__ == "__main__":
    main(*sys.argv[1:])
