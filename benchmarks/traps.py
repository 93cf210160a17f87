"""Hints at errors, with only the past known: python -m benchmarks.traps DATA/sessions [PROJECT…] [--hints FILE]

Each project's sessions are replayed in order, in this process, through the hook's own filter. With `--hints`, every
hint is written to FILE with its command and output, in a seeded random order, for labelling.
"""

import argparse
import io
import json
import random
import statistics
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

from benchmarks import common, sessions

BYTES_PER_TOKEN = 4
SHOWN_CHARS = 3000


def ask(scratch, project, session, **fields):
    """What the hook would print."""
    from django.test import RequestFactory

    from capture import api
    from capture.client import known_errors

    if "output" in fields and not known_errors.may_have_known_error(str(scratch.data), fields["output"]):
        return ""
    body = api.ContextIn(cwd=str(project), agent="replay", session=session, **fields)
    return api.get_context(RequestFactory().post("/"), body).text


def shell_commands(path):
    """Each command of a transcript with its whole output, as the agent's reader comes upon them."""
    from capture.events import factory
    from capture.ingest import transcript_files
    from capture.registry import READERS
    from capture.transcripts import stream

    header = transcript_files.read_header(path)
    reader = READERS[header.agent]({})
    with patch.object(factory, "tool_event", wraps=factory.tool_event) as tool_event:
        for entry, offset in stream.read_entries(path):
            if isinstance(entry, dict):
                reader.read(entry, offset)
    for called in tool_event.call_args_list:
        _, call, output, *_ = called.args
        if call.text.startswith(factory.PROMPT_SIGN):
            yield call.text.removeprefix(factory.PROMPT_SIGN), output[:1_000_000].replace(f"{header.cwd}/", "")


def add_to_the_past(project, path):
    from django.core.management import call_command

    from capture.traps import learner

    quiet = {"stdout": io.StringIO(), "stderr": io.StringIO()}
    call_command("import_transcripts", str(path), "--project", str(project), "--history-only", **quiet)
    learner.learn_from_new_evidence()


def replay_project(scratch, folder):
    """Print the project's figures, and return its hints."""
    from capture.ingest import transcript_files
    from capture.traps import known_errors

    project = scratch.repository(folder.name)
    known_errors.save_known_errors()
    labelled = defaultdict(list)
    if (folder / "commands.jsonl").exists():
        for row in common.jsonl(folder / "commands.jsonl"):
            labelled[row["session"]].append(row)
    rows = Counter()
    hinted = Counter()
    hints = []
    tokens = []
    for path in sorted(folder.glob("transcripts/*.jsonl")) or sorted(folder.glob("*.jsonl")):
        session = transcript_files.read_header(path).session
        for number, row in enumerate(labelled[path.name]):  # each as a new recipient, which has heard nothing
            rows[row["expect"]] += 1
            shell = {"command": row["command"], "output": row["output"], "subagent": f"{path.name} {number}"}
            hinted[row["expect"]] += bool(ask(scratch, project, session, **shell))
        told = 0
        for command, output in shell_commands(path):
            if hint := ask(scratch, project, session, command=command, output=output):
                hints.append(
                    {"project": folder.name, "command": command, "output": output[-SHOWN_CHARS:], "hint": hint}
                )
                told += len(hint.encode())
        tokens.append(told // BYTES_PER_TOKEN)
        add_to_the_past(project, path)

    counts = ", ".join(f"{label} {hinted[label]} of {rows[label]}" for label in sorted(rows))
    with_step = sum("What worked" in hint["hint"] or "What came next:" in hint["hint"] for hint in hints)
    print(f"{folder.name}: hinted {counts}. In all commands: {len(hints)} hints, {with_step} with a step;", end="")
    print(f" tokens for each transcript: mean {statistics.mean(tokens):.0f}, most {max(tokens)}", flush=True)
    return hints


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("projects", nargs="*", default=sessions.ALL_PROJECTS)
    parser.add_argument("--hints", type=Path)
    options = parser.parse_args()
    hints = []
    with sessions.unpacked(options.data) as data, common.in_this_process() as scratch:
        for name in options.projects:
            hints += replay_project(scratch, data / name)
    if options.hints:
        random.Random(1).shuffle(hints)
        options.hints.write_text(json.dumps(hints, indent=1))


if __name__ == "__main__":
    main()
