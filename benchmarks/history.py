"""Finding answers and related sessions in the history: python -m benchmarks.history DATA/sessions"""

import json
import statistics
import sys
from collections import defaultdict
from typing import NamedTuple

from benchmarks import common, first_reply, sessions
from tests.support.machine import ROOT

TOP = 5
NEIGHBOURS = 2
SETTLING_SECONDS = 600  # at most, for a server to learn the traps
PILOT = "Pilot"
BASELINE = "stemmed FTS5"


class Opened(NamedTuple):
    """A search result, as a reader sees it on opening it with its neighbours."""

    session: str
    texts: list[str]

    def has(self, quote):
        return any(quote in text for text in self.texts)


class Baseline:
    """Stemmed FTS5 over the same evidence, whole, with the same neighbours."""

    def __init__(self, scratch, project):
        self.rows = scratch.sql(
            "SELECT key, text FROM capture_evidence JOIN capture_session s ON s.id = session_id "
            "JOIN memories_checkout c ON c.id = s.checkout_id "
            f"WHERE c.path = '{project}' AND kind != 'read' ORDER BY session_id, at, capture_evidence.id"
        )
        self.search = common.PlainSearch(text for _, text in self.rows)

    def __call__(self, query):
        return [self.open(position) for position in self.search(query, TOP)]

    def open(self, position):
        session, _ = self.rows[position]
        first = max(position - NEIGHBOURS, 0)
        around = self.rows[first : position + NEIGHBOURS + 1]
        return Opened(session, [text for key, text in around if key == session])


def open_evidence(scratch, project, row):
    found = common.call(scratch, "GET", f"/memories/{row['id']}", cwd=project, context=NEIGHBOURS)
    pieces = [*found["before"], found, *found["after"]]
    return Opened(found["session"], [piece["text"] for piece in pieces])


def share(outcomes):
    hits = outcomes.count(True)
    return f"{hits} of {len(outcomes)} ({hits / len(outcomes):.0%})"


def questions(scratch, data, projects):
    keys = sessions.session_keys(scratch)
    has_quote = defaultdict(list)
    has_session = defaultdict(list)
    for name in sessions.ALL_PROJECTS:
        project = projects[name]
        baseline = Baseline(scratch, project)
        for question in common.jsonl(data / name / "questions.jsonl"):
            quote = question["quote"]
            session = keys[question["session"]]
            rows = common.search(scratch, project, question["question"], limit=TOP)
            ours = [open_evidence(scratch, project, row) for row in rows]
            theirs = baseline(question["question"])
            for method, results in ((PILOT, ours), (BASELINE, theirs)):
                has_quote[method].append(any(result.has(quote) for result in results))
                has_session[method].append(any(result.session == session for result in results))

    for method in (PILOT, BASELINE):
        print(f"{method}: quote {share(has_quote[method])}, right session {share(has_session[method])}")


def related(scratch, data, projects):
    queries = common.jsonl(data / sessions.ISSUES / "queries.jsonl")
    scopes = {query["scope"] for query in queries}
    baselines = {scope: Baseline(scratch, projects[scope]) for scope in scopes}
    is_first = defaultdict(list)
    is_in_top = defaultdict(list)
    for query in queries:
        scope = query["scope"]
        relevant = set(query["relevant"])
        rows = common.search(scratch, projects[scope], query["query"], limit=TOP)
        ours = [row["session"] for row in rows]
        theirs = [result.session for result in baselines[scope](query["query"])]
        for method, keys in ((PILOT, ours), (BASELINE, theirs)):
            is_first[method].append(keys[0] in relevant)
            is_in_top[method].append(not relevant.isdisjoint(keys))

    for method in (PILOT, BASELINE):
        first = share(is_first[method])
        top = share(is_in_top[method])
        print(f"{method}: a related session is first for {first}, and in the first five for {top}")


def parse_only(paths):
    for path in paths:
        with open(path, "rb") as file:
            for line in file:
                try:
                    json.loads(line)
                except ValueError:
                    continue


def import_speed(data, label, groups):
    """Each group of folders is imported by one command."""
    paths = sessions.issue_transcripts(data)
    with common.machine() as scratch:
        scratch.run("status")
        parsing = [common.timed(parse_only, paths) for _ in range(2)]
        seconds = 0
        for group in groups:
            project = scratch.repository(group[0].name)
            seconds += common.timed(scratch.run, "import_transcripts", *group, "--project", project)
        parsing.append(common.timed(parse_only, paths))
    baseline = statistics.median(parsing)
    print(f"import, {label}: {seconds:.1f} s, {seconds / baseline:.1f} times parsing ({baseline:.2f} s)")


def import_all(scratch, data):
    """Returns the projects by name."""
    sources = {name: data / name / "transcripts" for name in sessions.ALL_PROJECTS}
    for folder in sessions.repositories(data):
        sources[folder.name] = folder
    projects = {}
    for name, source in sources.items():
        projects[name] = scratch.repository(name)
        common.import_history(scratch, projects[name], source)
    return projects


def main(folder):
    with sessions.unpacked(folder) as data, common.released_source() as released:
        folders = sessions.repositories(data)
        import_speed(data, "one command", [folders])
        import_speed(data, "a command for each repository", [[one] for one in folders])
        for label, source in (("0.2.0", released), ("this tree", ROOT)):
            print(label)
            with common.machine(model=True, source=source) as scratch:
                projects = import_all(scratch, data)
                common.build_vectors(scratch)
                scratch.run("start")
                common.wait_until_idle(scratch, SETTLING_SECONDS)
                first_reply.report(scratch, data, projects)
                questions(scratch, data, projects)
                related(scratch, data, projects)
                if source == ROOT:
                    first_reply.rotate(scratch, data, projects)


if __name__ == "__main__":
    main(sys.argv[1])
