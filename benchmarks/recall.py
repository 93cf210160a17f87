"""Recall@5 and hints on labelled sets: python -m benchmarks.recall DATA/retrieval"""

import os
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import common


def share(found, query):
    return len(set(found) & set(query["relevant"])) / len(query["relevant"])


def hinted(scratch, project, query, uids):
    body = {"cwd": project, "agent": "benchmark", "session": query["id"], "prompt": query["query"]}
    text = scratch.http("POST", "/context", body)[1]["text"]
    return [uids[int(line.split()[0][1:])] for line in text.splitlines()[1:]]


def pruned_recall(scratch, sets, projects, sizes):
    """With the vectors' shortlist cut to the share of a project that it covers at 100,000. Not through HTTP."""
    import django

    os.environ.update(scratch.env, DJANGO_SETTINGS_MODULE="pilot_site.settings")
    django.setup()
    from memories.projects import checkout_for
    from memories.search import find, ranking, vectors

    shortlist = vectors.SHORTLIST
    for name, queries in sets.items():
        shares = []
        for query in queries:
            scale = sizes[query["scope"]] / 100_000
            vectors.EXACT_SCAN = vectors.SHORTLIST = max(round(shortlist * scale), ranking.POOLS[0])
            rows = find.search(checkout_for(str(projects[query["scope"]])), query["query"], limit=5).results
            shares.append(share([row["uid"] for row in rows], query))
        print(f"{name}, pruned as at 100,000: {statistics.mean(shares):.3f}")


def main(folder):
    with common.machine(model=True) as scratch:
        sets, documents = {}, defaultdict(list)
        for path in sorted(Path(folder).glob("*/")):
            sets[path.name] = common.jsonl(path / "queries.jsonl")
            for document in common.jsonl(path / "corpus.jsonl"):
                documents[document["scope"]].append(document)
        projects = {scope: scratch.repository(scope) for scope in documents}
        for scope, some in documents.items():
            common.load(scratch, projects[scope], [(one["id"], one["title"], one["text"], {}) for one in some])
        assert "complete" in scratch.run("reindex").stdout, "The search model is not in the Hugging Face cache."
        scratch.run("start")
        plain = {
            scope: common.PlainSearch(f"{d['title']} {d['text']}" for d in some) for scope, some in documents.items()
        }

        for name, queries in sets.items():
            ours, baseline = [], []
            for query in queries:
                scope = query["scope"]
                ours.append(
                    share(
                        [row["uid"] for row in common.search(scratch, projects[scope], query["query"], limit=5)], query
                    )
                )
                baseline.append(share([documents[scope][place]["id"] for place in plain[scope](query["query"])], query))
            print(
                f"{name}: recall@5 {statistics.mean(ours):.3f}, stemmed FTS5 {statistics.mean(baseline):.3f}",
                flush=True,
            )

        queries, uids = sets["bugdups"], dict(scratch.sql("SELECT id, uid FROM memories_memory"))
        scopes = {query["scope"] for query in queries}
        helped = [share(hinted(scratch, projects[q["scope"]], q, uids), q) > 0 for q in queries]
        strayed = [bool(hinted(scratch, projects[s], q, uids)) for q in queries for s in scopes - {q["scope"]}]
        print(
            f"hints: relevant for {statistics.mean(helped):.1%}, fire on {statistics.mean(strayed):.1%} in other scopes"
        )
        scratch.run("stop")
        pruned_recall(scratch, sets, projects, {scope: len(some) for scope, some in documents.items()})


if __name__ == "__main__":
    main(sys.argv[1])
