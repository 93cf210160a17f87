"""The notes that the server saves for hooks. The day's first session finds the server down."""

import os
import time

from pilot_site.client import fastjson


class Place:
    """Where a folder is, read from Git's own files. A worktree that Pilot has never seen has the same `repository`."""

    def __init__(self, cwd: str) -> None:
        self.root = folder = os.path.realpath(cwd)
        self.repository = self.branch = ""
        while not os.path.exists(os.path.join(folder, ".git")):
            if folder == os.path.dirname(folder):
                return
            folder = os.path.dirname(folder)
        self.root = folder
        git_dir = os.path.join(folder, ".git")
        if (pointer := _read(git_dir)).startswith("gitdir:"):
            git_dir = os.path.join(folder, pointer.removeprefix("gitdir:").strip())
        self.repository = os.path.realpath(os.path.join(git_dir, _read(os.path.join(git_dir, "commondir"))))
        if (head := _read(os.path.join(git_dir, "HEAD"))).startswith("ref: refs/heads/"):
            self.branch = head.removeprefix("ref: refs/heads/")


def opening(data: str, place: Place, prefix: str = "") -> str:
    notes = _load(data, "openings.json")
    return str(notes.get(prefix + place.root) or notes.get(prefix + place.repository) or "")


def handoff(data: str, place: Place, session: str) -> str:
    last = _last_session(data, place)
    return str(last.get("text", "")) if last.get("session") != session else ""


def is_out_of_date(data: str, place: Place, session: str) -> bool:
    """Whether another session here has gone on since the server last looked, and so may have been cut short."""
    last = _last_session(data, place)
    if last.get("is_open") and last.get("session") != session:
        return True
    spool = os.path.join(data, "spool")
    for name in os.listdir(spool):
        if name.endswith("-UserPromptSubmit.json"):
            note = _load(spool, name)
            is_here = os.path.realpath(str(note.get("cwd", "/"))).startswith(place.root)
            if is_here and note.get("session") != session and os.path.isfile(str(note.get("transcript"))):
                return True
    return False


def _last_session(data: str, place: Place) -> dict[str, object]:
    key = f"{place.repository} {place.branch}" if place.branch else place.root
    entry = _load(data, "handoffs.json").get(key)
    return entry if isinstance(entry, dict) and time.time() < entry["until"] else {}


def _load(folder: str, name: str) -> dict[str, object]:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return fastjson.load_object(file.read())
    except (OSError, ValueError, StopIteration):
        return {}


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(4096).decode(errors="replace").strip()
    except OSError:
        return ""
