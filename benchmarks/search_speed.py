"""Search, the prompt hook and the Console as a project grows: python -m benchmarks.search_speed DATA/retrieval"""

import http.cookiejar
import random
import sqlite3
import subprocess
import sys
import time
import urllib.request
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks import common
from tests.machine import eventually

QUERIES = 300
REAL_VECTORS = 1000
FILES = [f"src/module_{number}.py" for number in range(200)]


def records(documents, count, generator):
    """Each memory is one document's title with two documents' words, cites a file, and falls in the last two years."""
    for number in range(count):
        first, second = generator.sample(documents, 2)
        at = datetime.now(UTC) - timedelta(days=730) * (1 - number / count)
        fields = {"filesModified": [generator.choice(FILES)], "createdAt": at.isoformat()}
        yield f"{count}-{number}", first["title"], f"{first['text'][:300]} {second['text'][:100]}", fields


def blend_missing_vectors(scratch):
    """The model needs half an hour for 100,000. A scan costs the same over blends of the real ones."""
    generator = np.random.default_rng(1)
    with closing(sqlite3.connect(scratch.data / "index.sqlite3")) as db, db:
        real = np.array(
            [np.frombuffer(row[0], np.int8) for row in db.execute(f"SELECT vector FROM vectors LIMIT {REAL_VECTORS}")]
        )
        for document, project in db.execute("SELECT document, project FROM unembedded").fetchall():
            blend = real[generator.integers(len(real), size=2)].sum(axis=0) * 0.65
            vector = blend.clip(-127, 127).astype(np.int8).tobytes()
            db.execute("INSERT INTO vectors VALUES (NULL, ?, ?, ?)", [project, document, vector])
        db.execute("DELETE FROM unembedded")


def p95(scratch, project, queries):
    return common.p95_ms([common.timed(common.search, scratch, project, query) for query in queries])


def page_ms(scratch, project):
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    )
    browser.open(scratch.run("open", "--print").stdout.strip()).read()
    [(number,)] = scratch.sql(f"SELECT project_id FROM memories_checkout WHERE path = '{project}'")

    def page(path=f"/?project={number}"):
        return browser.open(scratch.address()["url"] + path).read()

    page()
    usual, after_change = common.median_ms(page, 20), []
    for _ in range(5):
        scratch.http("POST", "/memories", {"cwd": project, "type": "change", "title": "New", "narrative": ""})
        time.sleep(1.5)
        after_change.append(common.timed(page) * 1000)
    return usual, sorted(after_change)[2], common.median_ms(lambda: page("/admin/memories/memory/"), 5)


def main(folder):
    generator = random.Random(1)
    documents = [one for path in sorted(Path(folder).glob("*/corpus.jsonl")) for one in common.jsonl(path)]
    queries = [one["query"] for path in sorted(Path(folder).glob("*/queries.jsonl")) for one in common.jsonl(path)]
    queries = generator.sample(queries, QUERIES)
    with common.machine(model=True) as scratch:
        scratch.run("connect", "claude")
        projects = {}
        for count in (1000, 10_000, 100_000):
            project = projects[count] = scratch.repository(f"project-{count}")
            scratch.commit(project, dict.fromkeys(FILES, "def function():\n    pass\n" * 200))
            memories = list(records(documents, count, generator))
            common.load(scratch, project, memories)
            scratch.run("start")
            time.sleep(3)
            building = p95(scratch, project, queries)
            if count == 1000:
                eventually(lambda: scratch.http("GET", "/status")[1]["vectors"]["done"] >= REAL_VECTORS, 300)
            scratch.run("stop")
            blend_missing_vectors(scratch)
            scratch.run("start")
            p95(scratch, project, ["warm", "up"])
            time.sleep(8)  # the day's backup is made at the start

            plain = common.PlainSearch(
                (f"{title} {text}" for _, title, text, _ in memories), scratch.home / f"{count}.db"
            )
            ours, baseline = (
                p95(scratch, project, queries),
                common.p95_ms([common.timed(plain, q, 10) for q in queries]),
            )
            print(f"{count:,} memories: p95 {ours:.1f} ms, plain FTS5 {baseline:.1f} ms, ratio {ours / baseline:.2f}")
            print(f"  while vectors are built: p95 {building:.1f} ms; server {common.server_mb(scratch):.0f} MB")
            print(f"  the project of 1,000 beside it: p95 {p95(scratch, projects[1000], queries):.1f} ms")
            prompts = iter(queries)
            hook = common.median_ms(lambda: scratch.hook("UserPromptSubmit", project, prompt=next(prompts)), 60)  # noqa: B023
            bare = common.median_ms(lambda: subprocess.run([sys.executable, "-I", "-S", "-c", "pass"]), 60)
            print(f"  prompt hook {hook:.1f} ms, {hook / bare:.1f} times a bare Python")
            print(
                "  Memories page {:.1f} ms, {:.1f} ms after a change; admin list {:.0f} ms".format(
                    *page_ms(scratch, project)
                ),
                flush=True,
            )
            scratch.run("stop")


if __name__ == "__main__":
    main(sys.argv[1])
