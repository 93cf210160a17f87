"""What one hook leaves for the later hooks of its session: a small file, named after the session."""

import os

from capture.client import fastjson

AGENT_PROCESSES = "agent-processes"  # see `agent_process`
LATE_HINTS = "late-hints"  # of sessions that began with a saved hint, and are owed the rest; ids, and no text


def load_fields(data_dir: str, folder: str, name: str) -> dict[str, object]:
    """Return what was saved, or nothing if it is missing or damaged."""
    try:
        return fastjson.load_file(os.path.join(data_dir, folder, name))
    except (OSError, ValueError):
        return {}


def save_fields(data_dir: str, folder: str, name: str, fields: dict[str, str]) -> None:
    path = os.path.join(data_dir, folder)
    try:
        if not os.path.isdir(path):
            os.mkdir(path, 0o700)  # without its parents: a data folder that the user has removed stays removed
        with open(os.path.join(path, name), "wb") as file:
            file.write(fastjson.dump_strings(fields))
    except OSError:
        pass  # the later hooks do without


def delete_fields(data_dir: str, folder: str, name: str) -> None:
    try:  # noqa: SIM105 (importing contextlib costs milliseconds)
        os.unlink(os.path.join(data_dir, folder, name))
    except OSError:
        pass
