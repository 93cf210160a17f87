"""Finding answers and related sessions in the history: python -m benchmarks.history DATA/sessions"""

import json
import statistics
import sys
from collections import Counter, defaultdict

from benchmarks import common, sessions
from pilot_site.client import render

TOP = 5
NEIGHBOURS = 2


class Baseline:
    """Stemmed FTS5 over the same evidence, whole, with the same neighbours."""

    def __init__(self, scratch, project):
        self.rows = scratch.sql(
            "SELECT key, text FROM capture_evidence JOIN capture_session s ON s.id = session_id "
            "JOIN memories_checkout c ON c.id = s.checkout_id "
            f"WHERE c.path = '{project}' AND kind != 'read' ORDER BY session_id, at, capture_evidence.id"
        )
        self.search = common.PlainSearch((text for _, text in self.rows))

    def __call__(self, query):
        """The session of each result, with the texts that opening it would give."""
        for place in self.search(query, TOP):
            session = self.rows[place][0]
            around = self.rows[max(place - NEIGHBOURS, 0) : place + NEIGHBOURS + 1]
            yield session, [text for key, text in around if key == session]


def open_evidence(scratch, project, row):
    status, found = scratch.http("GET", f"/memories/{row['id']}", cwd=project, context=NEIGHBOURS)
    assert status == 200, found
    return found


def texts_of(found):
    return [one["text"] for one in [*found["before"], found, *found["after"]]]


def characters_read(rows, opened, quote):
    """The search's rows, then each result with its neighbours in turn, until the quote has been seen."""
    count = len(render.rows({"results": rows}))
    for found in opened:
        count += sum(map(len, texts_of(found)))
        if any(quote in text for text in texts_of(found)):
            return count
    return None


def questions(scratch, data, projects):
    keys, counts, characters = sessions.session_keys(scratch), defaultdict(Counter), []
    total = 0
    for name in sessions.PROJECTS:
        baseline = Baseline(scratch, projects[name])
        for question in common.jsonl(data / name / "questions.jsonl"):
            total += 1
            rows = common.search(scratch, projects[name], question["question"], limit=TOP)
            opened = [open_evidence(scratch, projects[name], row) for row in rows]
            ours = [(found["session"], texts_of(found)) for found in opened]
            for method, results in (("Pilot", ours), ("stemmed FTS5", list(baseline(question["question"])))):
                counts[method]["quote"] += any(question["quote"] in text for _, texts in results for text in texts)
                counts[method]["session"] += any(key == keys[question["session"]] for key, _ in results)
            characters.append(characters_read(rows, opened, question["quote"]))
    for method, count in counts.items():
        print(f"{method}: quote {share(count['quote'], total)}, right session {share(count['session'], total)}")
    answered = [count for count in characters if count]
    median, mean = statistics.median(answered), statistics.mean(answered)
    print(f"characters read for an answer: median {median:,.0f}, mean {mean:,.0f}")


def related(scratch, data, projects):
    queries, counts = common.jsonl(data / sessions.ISSUES / "queries.jsonl"), defaultdict(Counter)
    baselines = {scope: Baseline(scratch, projects[scope]) for scope in {query["scope"] for query in queries}}
    for query in queries:
        ours = [row["session"] for row in common.search(scratch, projects[query["scope"]], query["query"], limit=TOP)]
        plain = [key for key, _ in baselines[query["scope"]](query["query"])]
        for method, keys in (("Pilot", ours), ("stemmed FTS5", plain)):
            counts[method]["first"] += keys[0] in query["relevant"]
            counts[method]["top"] += any(key in query["relevant"] for key in keys)
    for method, count in counts.items():
        first, top = share(count["first"], len(queries)), share(count["top"], len(queries))
        print(f"{method}: a related session is first for {first}, and in the first five for {top}")


def share(count, total):
    return f"{count} of {total} ({count / total:.0%})"


def parse_only(folders):
    for path in (path for folder in folders for path in folder.glob("*.jsonl")):
        with open(path, "rb") as file:
            for line in file:
                try:
                    json.loads(line)
                except ValueError:
                    continue


def import_speed(data):
    folders = sessions.repositories(data)
    for label, groups in (("one command", [folders]), ("a command for each repository", [[one] for one in folders])):
        with common.machine() as scratch:
            scratch.run("status")
            seconds, parsing = 0, [common.timed(parse_only, folders) for _ in range(2)]
            for group in groups:
                project = scratch.repository(group[0].name)
                seconds += common.timed(scratch.run, "import_transcripts", *group, "--project", project)
            baseline = statistics.median([*parsing, common.timed(parse_only, folders)])
            print(f"import, {label}: {seconds:.1f} s, {seconds / baseline:.1f} times parsing ({baseline:.2f} s)")


def main(folder):
    with sessions.unpacked(folder) as data:
        import_speed(data)
        with common.machine(model=True) as scratch:
            sources = {name: data / name / "transcripts" for name in sessions.PROJECTS}
            sources |= {one.name: one for one in sessions.repositories(data)}
            projects = {name: scratch.repository(name) for name in sources}
            for name, source in sources.items():
                scratch.run("import_transcripts", source, "--project", projects[name], "--history-only")
            assert "complete" in scratch.run("reindex").stdout, "The search model is not in the Hugging Face cache."
            [(count,)] = scratch.sql("SELECT count(*) FROM capture_session")
            for name in ("history", "index"):
                print(f"{name}: {(scratch.data / f'{name}.sqlite3').stat().st_size // count:,} bytes for each session")
            scratch.run("start")
            questions(scratch, data, projects)
            related(scratch, data, projects)


if __name__ == "__main__":
    main(sys.argv[1])
