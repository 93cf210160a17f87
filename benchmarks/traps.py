"""Hints at errors, with only the past known: python -m benchmarks.traps DATA/sessions [PROJECT…] [OPTION…]

Each project's sessions are replayed in order, in this process, through the hook's own filter. With `--hints`, every
hint is written to FILE with its command and output, in a seeded random order, for labelling. With `--rotate`, the
constants are chosen on all projects but one, and measured on that one, in turn.
"""

import argparse
import io
import json
import random
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks import common, sessions

SHOWN_CHARS = 3000
MAX_FALSE_ALARMS = 0.01
# What `--rotate` chooses from. The first of equals wins, so Pilot's own values come last.
SETTINGS = [
    {"events.error_lines.VARIABLE_WORDS": 3},
    {"events.error_lines.VARIABLE_WORDS": 6},
    {"events.error_lines.RARE_WORDS": 4},
    {"events.error_lines.RARE_WORDS": 9},
    {"traps.matching.MIN_SHARE": 0.3},
    {"traps.matching.MIN_SHARE": 0.8},
    {},
]


class Replay(NamedTuple):
    rows: Counter
    hinted: Counter
    hints: list

    def __str__(self):
        return "hinted " + ", ".join(
            f"{label} {self.hinted[label]} of {self.rows[label]}" for label in sorted(self.rows)
        )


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


def replay_project(scratch, folder, name, every_command=True):
    """Return how many labelled commands there are and how many got a hint, by label, and the hints of all commands."""
    from capture.ingest import transcript_files
    from capture.traps import known_errors

    project = scratch.repository(name)
    known_errors.save_known_errors()
    labelled = defaultdict(list)
    for row in common.rows_of(folder, "commands.jsonl"):
        labelled[row["session"]].append(row)
    rows = Counter()
    hinted = Counter()
    hints = []
    for path in sorted(folder.glob("transcripts/*.jsonl")) or sorted(folder.glob("*.jsonl")):
        session = transcript_files.read_header(path).session
        for number, row in enumerate(labelled[path.name]):  # each as a new recipient, which has heard nothing
            rows[row["expect"]] += 1
            shell = {"command": row["command"], "output": row["output"], "subagent": f"{path.name} {number}"}
            hinted[row["expect"]] += bool(ask(scratch, project, session, **shell))
        for command, output in shell_commands(path) if every_command else ():
            if hint := ask(scratch, project, session, command=command, output=output):
                hints.append({"project": name, "command": command, "output": output[-SHOWN_CHARS:], "hint": hint})
        add_to_the_past(project, path)
    return Replay(rows, hinted, hints)


def rotate(scratch, data, names):
    replays = []
    for number, setting in enumerate(SETTINGS):
        with ExitStack() as stack:
            for constant, value in setting.items():
                stack.enter_context(patch(f"capture.{constant}", value))
            replays.append({name: replay_project(scratch, data / name, f"{name}-{number}", False) for name in names})
        print(setting, *(f"  {name}: {replay}" for name, replay in replays[-1].items()), sep="\n", flush=True)
    for left_out in names:
        scores = [merit([replay[name] for name in names if name != left_out]) for replay in replays]
        best = scores.index(max(scores))
        print(f"{left_out}, with {SETTINGS[best]} chosen on the others: {replays[best][left_out]}")


def merit(replays):
    rows = sum((replay.rows for replay in replays), Counter())
    hinted = sum((replay.hinted for replay in replays), Counter())
    return hinted["quiet"] <= MAX_FALSE_ALARMS * rows["quiet"], hinted["repeat"], -hinted["quiet"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("projects", nargs="*", default=sessions.ALL_PROJECTS)
    parser.add_argument("--hints", type=Path)
    parser.add_argument("--rotate", action="store_true")
    options = parser.parse_args()
    hints = []
    with sessions.unpacked(options.data) as data, common.in_this_process() as scratch:
        if options.rotate:
            rotate(scratch, data, options.projects)
            return
        for name in options.projects:
            replay = replay_project(scratch, data / name, Path(name).name)
            with_step = sum("What worked" in row["hint"] or "What came next:" in row["hint"] for row in replay.hints)
            print(f"{name}: {replay}. In all commands: {len(replay.hints)} hints, {with_step} with a step", flush=True)
            hints += replay.hints
    if options.hints:
        random.Random(1).shuffle(hints)
        options.hints.write_text(json.dumps(hints, indent=1))


if __name__ == "__main__":
    main()
