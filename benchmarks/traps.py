"""Recognising errors that come again, with only the past known: python -m benchmarks.traps DATA/sessions [FIRINGS]

With FIRINGS, it also writes there a seeded sample of the hints that SWE-ContextBench's sessions get, for reading.
"""

import json
import random
import statistics
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import common, sessions

BYTES_PER_TOKEN = 4
SAMPLE = 30


@dataclass
class Tally:
    rows: Counter = field(default_factory=Counter)  # by their label, as is the next
    hinted: Counter = field(default_factory=Counter)
    repeats_with_fix: int = 0
    repeats_named: int = 0  # as their session started
    tokens: list[int] = field(default_factory=list)  # for each session


def ask(scratch, project, session, **fields):
    body = {"cwd": project, "agent": "replay", "session": session} | fields
    return common.call(scratch, "POST", "/context", body)


def add_to_the_past(scratch, project, path):
    common.import_history(scratch, project, path)
    scratch.run("flush")


def was_named(scratch, project, start_hint, marker):
    """Whether an occasion that the session-start hint named has this error."""
    for named in start_hint["ids"]:
        _, found = scratch.http("GET", f"/memories/{named}", cwd=project)
        if marker in found.get("text", ""):
            return True
    return False


def replay_session(scratch, project, session, rows, tally):
    start_hint = ask(scratch, project, session)
    told = start_hint["text"]
    for number, row in enumerate(rows):
        shell = {"command": row["command"], "output": row["output"]}
        # Each row is judged in a session of its own. Tokens are counted in one session, which hears each error once.
        hint = ask(scratch, project, f"{session} {number}", **shell)["text"]
        told += ask(scratch, project, session, **shell)["text"]
        label = row["expect"]
        tally.rows[label] += 1
        if hint:
            tally.hinted[label] += 1
        if label == "repeat" and "What worked" in hint:
            tally.repeats_with_fix += 1
        if label == "repeat" and was_named(scratch, project, start_hint, row["marker"]):
            tally.repeats_named += 1
    tally.tokens.append(len(told.encode()) // BYTES_PER_TOKEN)


def replay_project(scratch, folder, tally):
    project = scratch.repository(folder.name)
    labelled = defaultdict(list)
    for row in common.jsonl(folder / "commands.jsonl"):
        labelled[row["session"]].append(row)
    for path in sorted((folder / "transcripts").iterdir()):
        replay_session(scratch, project, path.name, labelled[path.name], tally)
        add_to_the_past(scratch, project, path)


def report(tally):
    for label, rows in tally.rows.items():
        hinted = tally.hinted[label]
        print(f"{label}: {hinted} of {rows} hinted ({hinted / rows:.1%})")
    print(f"repeats with a fix: {tally.repeats_with_fix}; named at the start: {tally.repeats_named}")
    mean = statistics.mean(tally.tokens)
    print(f"hint tokens for each session: mean {mean:.0f}, most {max(tally.tokens)}", flush=True)


def content_blocks(path):
    for line in path.read_text().splitlines():
        if not line.startswith("{"):
            continue
        content = json.loads(line).get("message", {}).get("content")
        if isinstance(content, list):
            yield from content


def shell_commands(path):
    """Each command with its output, read without Pilot's readers."""
    commands = {}
    for block in content_blocks(path):
        call_id = block.get("tool_use_id")
        output = block.get("content")
        if block.get("name") == "Bash":
            commands[block["id"]] = block["input"].get("command", "")
        elif call_id in commands and isinstance(output, str):
            yield commands[call_id], output


def firings(scratch, folder):
    project = scratch.repository(folder.name)
    for path in sorted(folder.glob("*.jsonl")):
        for command, output in shell_commands(path):
            hint = ask(scratch, project, path.name, command=command, output=output)["text"]
            if hint:
                yield {"command": command, "output": output, "hint": hint}
        add_to_the_past(scratch, project, path)


def write_sample(scratch, data, path):
    fired = []
    for folder in sessions.repositories(data):
        fired += firings(scratch, folder)
    sample = random.Random(1).sample(fired, SAMPLE)
    path.write_text(json.dumps(sample, indent=1))
    print(f"SWE-ContextBench: {len(fired)} hints, of which {SAMPLE} are in {path}")


def main(folder, sample_file=None):
    with sessions.unpacked(folder) as data, common.machine() as scratch:
        scratch.run("start")
        tally = Tally()
        for name in sessions.PROJECTS:
            replay_project(scratch, data / name, tally)
        report(tally)
        if sample_file:
            write_sample(scratch, data, Path(sample_file))


if __name__ == "__main__":
    main(*sys.argv[1:])
