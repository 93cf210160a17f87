"""The public sessions, unpacked."""

import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

PROJECTS = ("context-evaluator", "cyspbot")
ALL_PROJECTS = (*PROJECTS, "git-sync")
ISSUES = "swe-context"


@contextmanager
def unpacked(folder):
    with tempfile.TemporaryDirectory(prefix="pilot-sessions-") as scratch:
        for archive in Path(folder).glob("*.tar.xz"):
            with tarfile.open(archive) as members:
                members.extractall(scratch, filter="data")
        yield Path(scratch)


def repositories(data):
    """The folder of transcripts for each repository of SWE-ContextBench."""
    return sorted((data / ISSUES / "transcripts").iterdir())


def issue_transcripts(data):
    return sorted(data.glob(f"{ISSUES}/transcripts/*/*.jsonl"))


def session_keys(scratch):
    """The agent's own session id for each transcript's file name."""
    query = "SELECT path, key FROM capture_transcript JOIN capture_session ON capture_session.id = session_id"
    return {Path(path).name: key for path, key in scratch.sql(query)}
