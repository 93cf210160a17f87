"""Hints at prompts, with no provider and only the past known: python -m benchmarks.prompts DATA/sessions [--first-half]

It replays `git-sync`'s sessions in order, and asks for the hint at each labelled prompt, as a new recipient.
"""

import argparse
import re
from collections import Counter

from benchmarks import common, sessions, traps

PROJECT = "git-sync"


def replay(scratch, project, paths, rows, file_names):
    """Count the outcomes for these transcripts' labelled prompts. `file_names` gains each one's name, by session id."""
    from capture.ingest import transcript_files
    from capture.models import Session

    counts = Counter()
    for path in paths:
        key = transcript_files.read_header(path).session
        for row in rows:
            if row["session"] != path.name:
                continue
            hint = traps.ask(scratch, project, key, prompt=row["prompt"][:4000], subagent=str(row["line"]))
            named = re.search(r"session,? (s\d+)", hint)
            outcome = "nothing"
            if hint:
                outcome = "right" if file_names[named[1]] & set(row.get("sessions", [])) else "wrong"
            counts[row["expect"], outcome] += 1
        traps.add_to_the_past(project, path)
        for session in Session.objects.filter(key=key):
            file_names.setdefault(session.label, set()).add(path.name)
    return counts


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("--first-half", action="store_true", help="for choosing rules, without seeing the second")
    options = parser.parse_args()
    with sessions.unpacked(options.data) as data, common.in_this_process() as scratch:
        project = scratch.repository(PROJECT)
        rows = common.jsonl(data / PROJECT / "prompts.jsonl")
        paths = sorted((data / PROJECT).glob("transcripts/*.jsonl"))
        halves = {"first half": paths[: len(paths) // 2]}
        if not options.first_half:
            halves["second half"] = paths[len(paths) // 2 :]
        file_names = {}
        for name, half in halves.items():
            counts = replay(scratch, project, half, rows, file_names)
            outcomes = "; ".join(f"{label}, {outcome}: {count}" for (label, outcome), count in sorted(counts.items()))
            print(f"{name}: {outcomes}", flush=True)


if __name__ == "__main__":
    main()
