"""The hints that the server saves for hooks to give while it is down, as it is for the day's first session."""

import os
import time

from capture.client import fastjson

MAX_GIT_FILE_BYTES = 4096
GIT_DIR_PREFIX = "gitdir:"
SYMBOLIC = "ref: "
BRANCH_PREFIX = f"{SYMBOLIC}refs/heads/"
REFTABLE_HEAD = f"{BRANCH_PREFIX}.invalid"  # all that the file says, where refs are kept in tables
GIT_SECONDS = 0.5
# Before the key of a saved start hint, these give the hint for subagents, the line for the user, and the names.
SUBAGENT_PREFIX = "subagent "
NOTICE_PREFIX = "notice "
NAMES_PREFIX = "names "


class SavedHint:
    def __init__(self, text: object = "", notice: object = "", names: object = "") -> None:
        self.text = str(text)
        self.notice = str(notice)
        self.names = str(names)  # of its parts, with spaces between, so that the server can add what it lacked


class GitLocation:
    """A folder's checkout and repository, read from Git's own files. All worktrees have the same `repository`."""

    def __init__(self, cwd: str) -> None:
        self.root = os.path.realpath(cwd)
        self.repository = ""
        self._git_dir = ""

        checkout = self.root
        while not os.path.exists(os.path.join(checkout, ".git")):
            parent = os.path.dirname(checkout)
            if parent == checkout:
                return
            checkout = parent
        self.root = checkout
        self._git_dir = os.path.join(checkout, ".git")
        pointer = _read_git_file(self._git_dir)
        if pointer.startswith(GIT_DIR_PREFIX):  # in a worktree or a submodule, `.git` is a file
            self._git_dir = os.path.join(checkout, pointer.removeprefix(GIT_DIR_PREFIX).strip())
        common_dir = _read_git_file(os.path.join(self._git_dir, "commondir"))
        self.repository = os.path.realpath(os.path.join(self._git_dir, common_dir))

    def branch(self) -> str:
        if not self._git_dir:
            return ""
        head = _read_git_file(os.path.join(self._git_dir, "HEAD"))
        if head == REFTABLE_HEAD:
            head = SYMBOLIC + self._ask_git_for_head()
        if not head.startswith(BRANCH_PREFIX):
            return ""
        return head.removeprefix(BRANCH_PREFIX)

    def _ask_git_for_head(self) -> str:
        import subprocess  # it is slow to import, and seldom needed

        command = ["git", f"--git-dir={self._git_dir}", "symbolic-ref", "-q", "HEAD"]
        try:
            done = subprocess.run(command, capture_output=True, timeout=GIT_SECONDS)
        except (OSError, subprocess.SubprocessError):
            return ""
        return done.stdout.decode(errors="replace").strip()


def saved_start_hint(data_dir: str, location: GitLocation, prefix: str = "") -> SavedHint:
    """Return the session-start hint for a checkout or, for a worktree that Pilot has not seen, for its repository."""
    hints = _load_json(data_dir, "openings.json")
    for key in (location.root, location.repository):
        if hints.get(key):
            text = hints.get(prefix + key, "")
            return SavedHint(text, hints.get(NOTICE_PREFIX + key, ""), hints.get(NAMES_PREFIX + key, ""))
    return SavedHint()


def saved_handoff(data_dir: str, location: GitLocation, session: str) -> SavedHint:
    """Return the hint about the last session here, if it was cut short and is not the asking one."""
    last = _last_session(data_dir, location)
    if last.get("session") == session:
        return SavedHint()
    return SavedHint(last.get("text", ""), last.get("notice", ""), last.get("names", ""))


def is_handoff_out_of_date(data_dir: str, location: GitLocation, session: str) -> bool:
    """Return whether another session here has gone on since the server last looked, and so may have been cut short."""
    last = _last_session(data_dir, location)
    if last.get("is_open") and last.get("session") != session:
        return True
    spool = os.path.join(data_dir, "spool")
    try:
        names = os.listdir(spool)
    except OSError:
        return False
    for name in names:
        if not name.endswith("-UserPromptSubmit.json"):
            continue
        note = _load_json(spool, name)
        folder = os.path.realpath(str(note.get("cwd", "/")))
        is_here = f"{folder}/".startswith(f"{location.root}/")
        transcript = str(note.get("transcript"))
        exists = os.path.isfile(transcript) or os.path.isfile(os.path.dirname(transcript))  # one file may have many
        if is_here and note.get("session") != session and exists:
            return True
    return False


def _last_session(data_dir: str, location: GitLocation) -> dict[str, object]:
    """Return what the server saved about the last session on this branch, unless that has expired."""
    key = location.root
    branch = location.branch()
    if branch:
        key = f"{location.repository} {branch}"
    entry = _load_json(data_dir, "handoffs.json").get(key)
    if not isinstance(entry, dict):
        return {}
    until = entry.get("until")
    if isinstance(until, int | float) and time.time() < until:
        return entry
    return {}


def _load_json(folder: str, name: str) -> dict[str, object]:
    try:
        return fastjson.load_file(os.path.join(folder, name))
    except (OSError, ValueError):
        return {}


def _read_git_file(path: str) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_GIT_FILE_BYTES)
    except OSError:
        return ""
    return content.decode(errors="replace").strip()
