"""Search, the prompt hook and the Console at size: python -m benchmarks.search_speed DATA/retrieval [SIZE…]"""

import http.cookiejar
import json
import random
import sqlite3
import statistics
import subprocess
import sys
import time
import urllib.request
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import common
from tests.machine import eventually

QUERIES = 300
HOOKS = 100
SIZES = (3000, 100_000)
REAL_VECTORS = 3000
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


def compare_search(scratch, project, memories, queries):
    texts = (f"{title} {text}" for _, title, text, _ in memories)
    plain = common.PlainSearch(texts, scratch.home / f"{len(memories)}.db")
    ours, baseline = common.in_turns(queries, partial(common.search, scratch, project), partial(plain, limit=10))
    for name, figure in (("median", lambda seconds: statistics.median(seconds) * 1000), ("p95", common.p95_ms)):
        mine, theirs = figure(ours), figure(baseline)
        print(f"  search, {name}: {mine:.1f} ms, stemmed FTS5 {theirs:.1f} ms, ratio {mine / theirs:.2f}")


def compare_hook(scratch, project, prompts):
    """Each prompt is a memory's title, in a new session, and only runs that bring a hint count."""
    hints = []

    def hook(prompt):
        hints.append(scratch.hook("UserPromptSubmit", project, session=f"session-{len(hints)}", prompt=prompt))

    def bare(prompt):
        subprocess.run([sys.executable, "-I", "-S", "-c", "pass"])

    def pause(prompt):
        time.sleep(0.05)  # for what the hook has set going in the server

    hooked, _, baseline = common.in_turns(prompts, hook, pause, bare)
    with_hint = [seconds for seconds, hint in zip(hooked, hints, strict=True) if hint]
    assert len(with_hint) > len(prompts) * 0.8, f"Only {len(with_hint)} hints arrived."
    mine, theirs = statistics.median(with_hint) * 1000, statistics.median(baseline) * 1000
    print(f"  prompt hook: {mine:.1f} ms, {mine / theirs:.1f} times a bare Python; {len(with_hint)} hints arrived")


def vectors_done(scratch):
    time.sleep(1)
    return json.loads(scratch.run("status", "--json").stdout)["vectors"]["done"]


def serve_with_vectors(scratch, project, queries):
    before = vectors_done(scratch)
    scratch.run("start")
    print(f"  while vectors are built: p95 {p95(scratch, project, queries):.1f} ms")
    eventually(lambda: vectors_done(scratch) >= before + REAL_VECTORS, 600)
    scratch.run("stop")
    blend_missing_vectors(scratch)
    scratch.run("start")
    p95(scratch, project, ["warm", "up"])
    common.wait_until_idle(scratch, 300)  # the day's backup is made at the start


def main(folder, *sizes):
    generator = random.Random(1)
    documents = [one for path in sorted(Path(folder).glob("*/corpus.jsonl")) for one in common.jsonl(path)]
    queries = [one["query"] for path in sorted(Path(folder).glob("*/queries.jsonl")) for one in common.jsonl(path)]
    queries = generator.sample(queries, QUERIES)
    with common.machine(model=True) as scratch:
        scratch.run("connect", "claude")
        for count in map(int, sizes or SIZES):
            print(f"{count:,} memories")
            project = scratch.repository(f"project-{count}")
            scratch.commit(project, dict.fromkeys(FILES, "def function():\n    pass\n" * 200))
            memories = list(records(documents, count, generator))
            common.load(scratch, project, memories)
            serve_with_vectors(scratch, project, queries)
            compare_search(scratch, project, memories, queries)
            # The newest have the model's own vectors.
            titles = [title for _, title, _, _ in memories[-REAL_VECTORS:] if len(title.split()) > 5]
            compare_hook(scratch, project, titles[-HOOKS:])
            usual, after_change, admin = page_ms(scratch, project)
            print(f"  Memories page {usual:.1f} ms, {after_change:.1f} ms after a change; admin list {admin:.0f} ms")
            print(f"  server {common.server_mb(scratch):.0f} MB", flush=True)
            scratch.run("stop")


if __name__ == "__main__":
    main(*sys.argv[1:])
