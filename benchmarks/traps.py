"""Recognising errors that come again, with only the past known: python -m benchmarks.traps DATA/sessions [FIRINGS]

With FIRINGS, it also writes there a seeded sample of the hints that SWE-ContextBench's sessions get, for reading.
"""

import json
import random
import statistics
import sys
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks import common, sessions

BYTES_PER_TOKEN = 4
SAMPLE = 30


def ask(scratch, project, session, **fields):
    status, answer = scratch.http("POST", "/context", {"cwd": project, "agent": "replay", "session": session} | fields)
    assert status == 200, answer
    return answer


def live_through(scratch, project, path):
    scratch.run("import_transcripts", path, "--project", project, "--history-only")
    scratch.run("flush")


def was_named(scratch, project, opening, marker):
    """Whether an occasion that the opening note named has this error."""
    texts = (scratch.http("GET", f"/memories/{one}", cwd=project)[1].get("text", "") for one in opening["ids"])
    return any(marker in text for text in texts)


def replay(scratch, folder, counts, tokens):
    project, labelled = scratch.repository(folder.name), defaultdict(list)
    for row in common.jsonl(folder / "commands.jsonl"):
        labelled[row["session"]].append(row)
    for path in sorted((folder / "transcripts").iterdir()):
        opening = ask(scratch, project, path.name)
        said = [opening["text"]]
        for number, row in enumerate(labelled[path.name]):
            shell = {"command": row["command"], "output": row["output"]}
            # Each row is judged alone. The tokens are those of one session that is told each error once.
            text = ask(scratch, project, f"{path.name} {number}", **shell)["text"]
            said.append(ask(scratch, project, path.name, **shell)["text"])
            counts[row["expect"]].update(rows=1, hinted=bool(text), cured="What worked" in text)
            if row["expect"] == "repeat":
                counts["repeat"]["named"] += was_named(scratch, project, opening, row["marker"])
        tokens.append(len("".join(said).encode()) // BYTES_PER_TOKEN)
        live_through(scratch, project, path)


def shell_commands(path):
    """Each with its output, found without the readers."""
    commands = {}
    for line in path.read_text().splitlines():
        content = json.loads(line).get("message", {}).get("content") if line.startswith("{") else None
        for block in content if isinstance(content, list) else ():
            if block.get("name") == "Bash":
                commands[block["id"]] = block["input"].get("command", "")
            elif block.get("tool_use_id") in commands and isinstance(block.get("content"), str):
                yield commands[block["tool_use_id"]], block["content"]


def firings(scratch, data):
    for folder in sessions.repositories(data):
        project = scratch.repository(folder.name)
        for path in sorted(folder.glob("*.jsonl")):
            for command, output in shell_commands(path):
                if text := ask(scratch, project, path.name, command=command, output=output)["text"]:
                    yield {"command": command, "output": output, "hint": text}
            live_through(scratch, project, path)


def main(folder, sample_file=None):
    with sessions.unpacked(folder) as data, common.machine() as scratch:
        scratch.run("start")
        counts, tokens = defaultdict(Counter), []
        for name in sessions.PROJECTS:
            replay(scratch, data / name, counts, tokens)
        for expect, count in counts.items():
            print(f"{expect}: {count['hinted']} of {count['rows']} hinted ({count['hinted'] / count['rows']:.1%})")
        print(f"repeats with a cure: {counts['repeat']['cured']}; named at the start: {counts['repeat']['named']}")
        print(f"hint tokens for each session: mean {statistics.mean(tokens):.0f}, most {max(tokens)}", flush=True)
        if sample_file:
            fired = list(firings(scratch, data))
            Path(sample_file).write_text(json.dumps(random.Random(1).sample(fired, SAMPLE), indent=1))
            print(f"SWE-ContextBench: {len(fired)} hints, of which {SAMPLE} are in {sample_file}")


if __name__ == "__main__":
    main(*sys.argv[1:])
