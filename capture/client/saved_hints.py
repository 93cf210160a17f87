"""The notes that the server saves for hooks. The day's first session finds the server down."""

import os
import time

from capture.client import fastjson

MAX_GIT_FILE_BYTES = 4096
GIT_DIR_PREFIX = "gitdir:"
SYMBOLIC = "ref: "
BRANCH_PREFIX = f"{SYMBOLIC}refs/heads/"
REFTABLE_HEAD = f"{BRANCH_PREFIX}.invalid"  # all that the file says, where refs are kept in tables
GIT_SECONDS = 0.5


class GitLocation:
    """Where a folder is, read from Git's own files. A worktree that Pilot has never seen has the same `repository`."""

    def __init__(self, cwd: str) -> None:
        self.root = os.path.realpath(cwd)
        self.repository = ""
        self._git_dir = ""
        checkout = _checkout_around(self.root)
        if not checkout:
            return
        self.root = checkout
        self._git_dir = _git_dir(checkout)
        common_dir = _read(os.path.join(self._git_dir, "commondir"))
        self.repository = os.path.realpath(os.path.join(self._git_dir, common_dir))

    def branch(self) -> str:
        if not self._git_dir:
            return ""
        head = _read(os.path.join(self._git_dir, "HEAD"))
        if head == REFTABLE_HEAD:
            head = SYMBOLIC + _ask_git(self._git_dir, "symbolic-ref", "-q", "HEAD")
        if not head.startswith(BRANCH_PREFIX):
            return ""
        return head.removeprefix(BRANCH_PREFIX)


def _ask_git(git_dir: str, *arguments: str) -> str:
    import subprocess  # it is slow to import, and seldom needed

    try:
        done = subprocess.run(["git", f"--git-dir={git_dir}", *arguments], capture_output=True, timeout=GIT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()


def _checkout_around(folder: str) -> str | None:
    while not os.path.exists(os.path.join(folder, ".git")):
        parent = os.path.dirname(folder)
        if parent == folder:
            return None
        folder = parent
    return folder


def _git_dir(checkout: str) -> str:
    """In a worktree or a submodule, `.git` is a file that points to it."""
    dot_git = os.path.join(checkout, ".git")
    pointer = _read(dot_git)
    if not pointer.startswith(GIT_DIR_PREFIX):
        return dot_git
    target = pointer.removeprefix(GIT_DIR_PREFIX).strip()
    return os.path.join(checkout, target)


def saved_start_hint(data: str, place: GitLocation, prefix: str = "") -> str:
    notes = _load(data, "openings.json")
    for key in (place.root, place.repository):
        note = notes.get(prefix + key)
        if note:
            return str(note)
    return ""


def saved_handoff(data: str, place: GitLocation, session: str) -> str:
    last = _last_session(data, place)
    if last.get("session") == session:
        return ""
    return str(last.get("text", ""))


def is_handoff_out_of_date(data: str, place: GitLocation, session: str) -> bool:
    """Whether another session here has gone on since the server last looked, and so may have been cut short."""
    last = _last_session(data, place)
    if last.get("is_open") and last.get("session") != session:
        return True
    spool = os.path.join(data, "spool")
    try:
        names = os.listdir(spool)
    except OSError:
        return False
    for name in names:
        if name.endswith("-UserPromptSubmit.json"):
            if _is_of_another_session_here(_load(spool, name), place, session):
                return True
    return False


def _is_of_another_session_here(note: dict[str, object], place: GitLocation, session: str) -> bool:
    cwd = str(note.get("cwd", "/"))
    if not os.path.realpath(cwd).startswith(place.root):
        return False
    if note.get("session") == session:
        return False
    return os.path.isfile(str(note.get("transcript")))


def _last_session(data: str, place: GitLocation) -> dict[str, object]:
    key = place.root
    branch = place.branch()
    if branch:
        key = f"{place.repository} {branch}"
    entry = _load(data, "handoffs.json").get(key)
    if not isinstance(entry, dict):
        return {}
    until = entry.get("until")
    if isinstance(until, int | float) and time.time() < until:
        return entry
    return {}


def _load(folder: str, name: str) -> dict[str, object]:
    try:
        return fastjson.load_file(os.path.join(folder, name))
    except (OSError, ValueError):
        return {}


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_GIT_FILE_BYTES)
    except OSError:
        return ""
    return content.decode(errors="replace").strip()
