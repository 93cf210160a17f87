"""What requests to a provider hold, beside release 0.2.0: python -m benchmarks.synthesis DATA/sessions [PROJECT…]

It also prints each session's title with no provider, and each request that is marked ASKED BEFORE, for labelling.
"""

import json
import re
import sys
from collections import Counter
from dataclasses import dataclass

from benchmarks import common, scripted_provider, sessions
from memories import render
from tests.support.machine import ROOT

MARKED = re.compile(r"^\[\d+\] user, (ASKED BEFORE.*)\n\| (.{0,140})", re.MULTILINE)
WEEK_SESSIONS = 10


@dataclass
class Replay:
    requests: list[str]
    instruction_chars: int
    titles: dict[str, str]  # of each labelled error's memory

    @property
    def size(self):
        return sum(map(len, self.requests)) + len(self.requests) * self.instruction_chars

    def quotes(self, folder):
        """The labelled quotes that reach a request, whatever their spacing."""
        text = single_spaced(re.sub(r"(?m)^\| ", "", "\n".join(self.requests)))
        quotes = [question["quote"] for question in common.jsonl(folder / "questions.jsonl")]
        return {quote for quote in quotes if single_spaced(quote) in text}

    def known_errors(self):
        """For each request that has an error with a memory from an earlier one, whether that memory is shown."""
        outcomes = []
        for marker, title in self.titles.items():
            having = [text for text in self.requests if marker in command_text(text)]
            outcomes += [title in text for text in having[1:]]
        return outcomes


def single_spaced(text):
    return " ".join(text.split())


def command_text(request):
    return "\n".join(line for _, lines in scripted_provider.items_of(request, "command") for line in lines)


def replay(folder, source):
    """Import a project's sessions, and have them distilled in order."""
    with common.machine(model=True, source=source) as scratch:
        project = scratch.repository(folder.name)
        common.import_history(scratch, project, folder / "transcripts")
        scratch.run("stop")
        if source == ROOT:
            report_titles(scratch, project)
        state = scratch.home / "titles.json"
        ask = [sys.executable, scripted_provider.__file__, str(folder / "commands.jsonl"), str(state)]
        for agent in ("claude", "codex"):
            scratch.provider(agent, ask=ask)
        scratch.run("import_transcripts", folder / "transcripts", "--project", project)
        scratch.run("flush")
        if source == ROOT:
            report_timeline(scratch, project)
        [instructions] = source.glob("capture/**/instructions.md")
        requests = [request["text"] for request in scratch.requests()]
        return Replay(requests, len(instructions.read_text()), json.loads(state.read_text()))


def listed_sessions(scratch, project):
    return json.loads(scratch.run("sessions", "--project", project, "--limit", 100, "--json").stdout)["results"]


def report_titles(scratch, project):
    titles = [session["title"] for session in listed_sessions(scratch, project)]
    for title in titles:
        print(f"    {title}")
    counts = Counter(titles)
    print(
        f"  titles that no other session has: {sum(counts[title] == 1 for title in titles if title)} of {len(titles)}"
    )


def report_timeline(scratch, project):
    """The longest answer for ten sessions in a row."""
    rows = listed_sessions(scratch, project)
    weeks = [rows[start : start + WEEK_SESSIONS] for start in range(len(rows))]
    longest = max(len(render.format_timeline({"sessions": week, "results": []})) for week in weeks)
    print(f"  a timeline of ten sessions: at most {longest:,} characters")


def compare(folder, release):
    print(folder.name)
    ours = replay(folder, ROOT)
    theirs = replay(folder, release)
    for mark, prompt in MARKED.findall("\n".join(ours.requests)):
        print(f"    {mark} | {prompt}")
    for name, run in (("now", ours), ("0.2.0", theirs)):
        shown = run.known_errors()
        print(
            f"  {name}: {len(run.requests)} requests, {run.size:,} characters, {len(run.quotes(folder))} quotes;",
            end="",
        )
        print(f" a known error's memory is shown {sum(shown)} of {len(shown)} times")
    print(f"  size {ours.size / theirs.size:.2f}; quotes lost: {theirs.quotes(folder) - ours.quotes(folder) or 'none'}")


def main(folder, *names):
    with sessions.unpacked(folder) as data, common.released_source() as release:
        for name in names or sessions.ALL_PROJECTS:
            compare(data / name, release)


if __name__ == "__main__":
    main(*sys.argv[1:])
