"""Recall@5 and hints on labelled sets: python -m benchmarks.recall DATA/retrieval"""

import os
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import django

from benchmarks import common
from tests.support.machine import ROOT

TOP = 5
LARGE_PROJECT = 100_000


class Scope:
    """One scope's documents, as a project in Pilot and in the baseline."""

    def __init__(self, scratch, name, documents):
        self.scratch = scratch
        self.project = scratch.repository(name)
        self.ids = [document["id"] for document in documents]
        records = [common.Record(one["id"], one["title"], one["text"]) for one in documents]
        common.load(scratch, self.project, records)
        self.plain = common.PlainSearch(f"{record.title} {record.narrative}" for record in records)

    def found_by_pilot(self, query):
        rows = common.search(self.scratch, self.project, query["query"], limit=TOP)
        return [row["uid"] for row in rows]

    def found_by_baseline(self, query):
        positions = self.plain(query["query"], TOP)
        return [self.ids[position] for position in positions]

    def hinted(self, query):
        """The local ids of the memories that the query gets as a prompt."""
        body = {"cwd": self.project, "agent": "benchmark", "session": query["id"], "prompt": query["query"]}
        return common.call(self.scratch, "POST", "/context", body)["ids"]


def recall(found, query):
    relevant = query["relevant"]
    return len(set(found) & set(relevant)) / len(relevant)


def report_recall(name, queries, scopes):
    ours = []
    baseline = []
    for query in queries:
        scope = scopes[query["scope"]]
        ours.append(recall(scope.found_by_pilot(query), query))
        baseline.append(recall(scope.found_by_baseline(query), query))
    print(f"{name}: recall@5 {statistics.mean(ours):.3f}, stemmed FTS5 {statistics.mean(baseline):.3f}", flush=True)


def report_hints(scratch, queries, scopes):
    uids = dict(scratch.sql("SELECT id, uid FROM memories_memory"))
    names = {query["scope"] for query in queries}
    helped = []
    strayed = []
    for query in queries:
        hinted = scopes[query["scope"]].hinted(query)
        found = [uids[local_id] for local_id in hinted]
        helped.append(recall(found, query) > 0)
        for name in names - {query["scope"]}:
            strayed.append(bool(scopes[name].hinted(query)))
    print(f"hints: relevant for {statistics.mean(helped):.1%}, fire on {statistics.mean(strayed):.1%} in other scopes")


def report_pruned_recall(scratch, sets, scopes):
    """Cut the vectors' shortlist to the share of a large project that it covers, by searching in this process."""
    os.environ.update(scratch.env, DJANGO_SETTINGS_MODULE="pilot_site.settings")
    django.setup()
    from memories.index import vectors
    from memories.projects.resolver import checkout_for
    from memories.search import engine, parameters, ranking

    covered_share = vectors.SHORTLIST / LARGE_PROJECT
    for name, queries in sets.items():
        recalls = []
        for query in queries:
            scope = scopes[query["scope"]]
            shortlist = round(covered_share * len(scope.ids))
            vectors.SHORTLIST = max(shortlist, ranking.POOLS[0])
            vectors.EXACT_SCAN = vectors.SHORTLIST
            checkout = checkout_for(str(scope.project))
            rows = engine.run_search(parameters.SearchRequest(query["query"], limit=TOP), checkout).results
            recalls.append(recall([row["uid"] for row in rows], query))
        print(f"{name}, pruned as at {LARGE_PROJECT:,}: {statistics.mean(recalls):.3f}")


def main(folder):
    sets = {}
    for path in sorted(folder.glob("*/queries.jsonl")):
        sets[path.parent.name] = common.jsonl(path)
    documents = defaultdict(list)
    for document in common.rows_of(folder, "*/corpus.jsonl"):
        documents[document["scope"]].append(document)

    with common.released_source() as released:
        for label, source in (("0.2.0", released), ("this tree", ROOT)):
            print(label)
            with common.machine(model=True, source=source) as scratch:
                scopes = {name: Scope(scratch, name, documents[name]) for name in documents}
                common.build_vectors(scratch)
                scratch.run("start")
                for name, queries in sets.items():
                    report_recall(name, queries, scopes)
                report_hints(scratch, sets["bugdups"], scopes)
                scratch.run("stop")
                if source == ROOT:
                    report_pruned_recall(scratch, sets, scopes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
