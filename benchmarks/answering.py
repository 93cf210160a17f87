"""Answer a project's requests yourself, or with any model: python -m benchmarks.answering TRANSCRIPTS FOLDER

Each request appears in FOLDER as N.txt, beside instructions.md, and waits for its answer in N.json. At the end, the
current memories and the sessions' summaries are written there too.
"""

import shutil
import sys
from pathlib import Path

from benchmarks import common
from tests.support.machine import ROOT, eventually

# The provider. A call that timed out comes again with the same number.
WAIT_FOR_ANSWER = """
import pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
number = len(list(folder.glob("*.json"))) + 1
(folder / f"{number}.txt").write_text(sys.stdin.read())
answer = folder / f"{number}.json"
while not answer.exists() or not answer.read_text().strip():
    time.sleep(0.2)
print(answer.read_text())
"""
PATIENCE_SECONDS = 6 * 3600


def is_finished(scratch):
    waiting = "SELECT count(*) FROM capture_evidence WHERE state = 'pending'"
    importing = "SELECT count(*) FROM capture_transcript WHERE importing"
    return not common.single_value(scratch, importing) and not common.single_value(scratch, waiting)


def main(transcripts, folder):
    folder.mkdir(exist_ok=True)
    shutil.copy(ROOT / "capture/synthesis/instructions.md", folder)
    with common.machine(model=True) as scratch:
        project = scratch.repository(transcripts.parent.name)
        for agent in ("claude", "codex"):
            scratch.provider(agent, ask=[sys.executable, "-c", WAIT_FOR_ANSWER, str(folder)])
        scratch.run("import_transcripts", transcripts, "--project", project)
        eventually(lambda: is_finished(scratch), PATIENCE_SECONDS)
        rows = common.search(scratch, project, "", scope="memories", limit=100)
        memories = scratch.run("show", *(row["id"] for row in rows)).stdout
        sessions = scratch.run("sessions", "--project", project, "--limit", 100).stdout
        brief = scratch.run("brief", "--project", project).stdout
        (folder / "result.md").write_text("\n\n".join([memories, sessions, brief]))
        print(f"{len(rows)} current memories. See {folder / 'result.md'}.")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
