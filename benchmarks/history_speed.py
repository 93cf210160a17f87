"""Search in a history of 200,000 pieces of evidence: python -m benchmarks.history_speed DATA"""

import random
import re
import shutil
import sys
from pathlib import Path

from benchmarks import common, search_speed, sessions
from tests.machine import eventually

PIECES = 200_000
MEMORIES = 2000
ROUNDS = 3
ID_FIELDS = re.compile(r'("(?:uuid|parentUuid|sessionId|id|tool_use_id)":\s*")')


def fill(scratch, project, data):
    """SWE-ContextBench's sessions again and again, under new ids, as one project."""
    originals = [path for folder in sessions.repositories(data) for path in folder.glob("*.jsonl")]
    copies = scratch.home / "copies"
    number = 0
    while scratch.sql("SELECT count(*) FROM capture_evidence")[0][0] < PIECES:
        number += 1
        copies.mkdir()
        for path in originals:
            (copies / f"{number}-{path.name}").write_text(ID_FIELDS.sub(rf"\g<1>{number}-", path.read_text()))
        scratch.run("import_transcripts", copies, "--project", project, "--history-only")
        shutil.rmtree(copies)


def taking_turns(queries, *searches):
    """The p95 of each, with load touching them alike."""
    times = [[common.timed(search, query) for search in searches] for query in queries]
    return [common.p95_ms(column) for column in zip(*times, strict=True)]


def main(folder):
    generator = random.Random(1)
    documents = [one for path in sorted(Path(folder).glob("retrieval/*/corpus.jsonl")) for one in common.jsonl(path)]
    memories = list(search_speed.records(documents, MEMORIES, generator))
    with sessions.unpacked(Path(folder, "sessions")) as data, common.machine(model=True) as scratch:
        questions = [one["question"] for path in data.glob("*/questions.jsonl") for one in common.jsonl(path)]
        issues = [one["query"] for one in common.jsonl(data / sessions.ISSUES / "queries.jsonl")]
        titles = [text.strip().partition("\n")[0] for text in issues]
        project, bare = scratch.repository("with-history"), scratch.repository("without")
        for one in (project, bare):
            common.load(scratch, one, memories)
        fill(scratch, project, data)
        scratch.run("start")
        eventually(lambda: scratch.http("GET", "/status")[1]["vectors"]["done"] >= search_speed.REAL_VECTORS, 300)
        scratch.run("stop")
        search_speed.blend_missing_vectors(scratch)
        scratch.run("backup", scratch.data / "backups/now-daily.zip")  # or the server makes the day's as it starts
        scratch.run("start")
        texts = [text for (text,) in scratch.sql("SELECT text FROM capture_evidence")]
        plain = common.PlainSearch(texts, scratch.home / "plain.db")
        common.wait_until_idle(scratch, 1800)  # it first learns the traps of all that was imported

        def search(where, **options):
            return lambda query: common.search(scratch, where, query, **options)

        search(project)("warm up")
        print(f"{len(texts):,} pieces of evidence, and {MEMORIES:,} memories")
        for label, queries in (("questions and titles", [*questions, *titles]), ("whole issues", issues)):
            ours, baseline = taking_turns(queries, search(project), lambda query: plain(query, 10))
            print(f"{label}: p95 {ours:.0f} ms, stemmed FTS5 {baseline:.0f} ms, ratio {ours / baseline:.2f}")
        searches = [search(one, scope="memories") for one in (project, bare)]
        beside, alone = taking_turns([*questions, *titles] * ROUNDS, *searches)
        print(f"memories alone: p95 {beside:.1f} ms, {alone:.1f} ms without the history, ratio {beside / alone:.2f}")
        print(f"server: {common.server_mb(scratch):.0f} MB")


if __name__ == "__main__":
    main(sys.argv[1])
