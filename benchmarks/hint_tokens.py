"""All the hints of whole sessions: python -m benchmarks.hint_tokens DATA/sessions

Sessions are replayed in order: the start, then each prompt, read and command. In place of a provider's work, each past
session leaves a memory for each of its prompts, which cites the files that were edited next. Compactions are ignored.
"""

import statistics
import sys
from collections import Counter

from benchmarks import common, sessions, traps

BYTES_PER_TOKEN = 4
TITLE_CHARS = 100
CITED_FILES = 5


def events_of(path):
    from capture.ingest import transcript_files
    from capture.registry import READERS
    from capture.transcripts import stream

    header = transcript_files.read_header(path)
    reader = READERS[header.agent]({})
    for entry, offset in stream.read_entries(path):
        if isinstance(entry, dict):
            for event in reader.read(entry, offset):
                yield event, [file.removeprefix(f"{header.cwd}/") for file in event.files]


def hint_bytes(scratch, project, path):
    """The size of a transcript's hints, by their moment."""
    questions = [("start", {})]
    for event, files in events_of(path):
        if event.kind == "prompt":
            questions.append(("prompts", {"prompt": event.text[:4000]}))
        elif event.kind == "read" and files:
            questions.append(("files", {"files": files}))
    questions += [("errors", {"command": text, "output": output}) for text, output in traps.shell_commands(path)]
    sizes = Counter()
    for moment, fields in questions:
        sizes[moment] += len(traps.ask(scratch, project, path.name, **fields).encode())
        if "command" in fields:  # it may have read a file
            sizes["files"] += len(traps.ask(scratch, project, path.name, command=fields["command"]).encode())
    return sizes


def leave_memories(project, path):
    from django.test import RequestFactory

    from memories import api

    turns = []
    for event, files in events_of(path):
        if event.kind == "prompt":
            turns.append((" ".join(event.text.split())[:TITLE_CHARS], []))
        elif event.kind == "edit" and turns:
            turns[-1][1].extend(file for file in files if not file.startswith("/"))
    for title, edited in turns:
        files = list(dict.fromkeys(edited))[:CITED_FILES]
        for file in files:
            (project / file).parent.mkdir(parents=True, exist_ok=True)
            (project / file).touch()
        if files:
            body = api.MemoryIn(cwd=str(project), type="change", title=title, narrative="", files=files)
            api.save_memory(RequestFactory().post("/"), body)


def main(folder):
    with sessions.unpacked(folder) as data, common.in_this_process() as scratch:
        from capture.traps import known_errors

        known_errors.save_known_errors()
        for name in sessions.ALL_PROJECTS:
            project = scratch.repository(name)
            sizes = []
            for path in sorted((data / name).glob("transcripts/*.jsonl")):
                sizes.append(hint_bytes(scratch, project, path))
                traps.add_to_the_past(project, path)
                leave_memories(project, path)
            tokens = [size.total() // BYTES_PER_TOKEN for size in sizes]
            everything = sum(sizes, Counter())
            shares = ", ".join(f"{moment} {size / everything.total():.0%}" for moment, size in everything.items())
            print(
                f"{name}: tokens for each transcript: mean {statistics.mean(tokens):.0f}, most {max(tokens)}; {shares}"
            )


if __name__ == "__main__":
    main(sys.argv[1])
