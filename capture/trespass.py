"""Noticing the parts of a session that are about a folder which is kept out, or was at the time."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from capture.events import Event
from memories import kept_out

PATH = re.compile(r"(?:~|\$HOME|\$\{HOME\})?[\w@./+-]+")
HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/)")
MENTION = re.compile(r"(?<!\S)@(\S+)")
MAX_PATHS = 200


def is_in(folder: str, events: list[Event], began_in: str) -> bool:
    """Whether a transcript's line ran in such a folder, or its tool call or attachment names something there."""
    entries = kept_out.entries()
    if not entries:
        return False
    requests = "\n".join(map(_request, events))
    if _names_folder_with_spaces(requests, entries):
        return True

    cwd = folder or began_in
    paths = _absolute_paths(folder, cwd, requests, events)
    for entry in entries:
        if any(map(entry.holds, paths)):
            return True
    for path in paths:
        # Most words of a command are no path at all, and are not worth a search for worktrees and links.
        is_mere_word = path.parent == Path(cwd) and not os.path.lexists(path)
        if not is_mere_word and kept_out.covers(Path(os.path.realpath(path))):
            return True
    return False


def _request(event: Event) -> str:
    """What the event asks for, without what came back."""
    if event.kind == "prompt":
        return " ".join(MENTION.findall(event.text))
    if event.kind == "reply":
        return ""
    lines = event.text.split("\n")
    return "\n".join(lines[: event.command_lines])


def _names_folder_with_spaces(text: str, entries: Sequence[kept_out.Entry]) -> bool:
    """`PATH` would take such a folder for several words."""
    unescaped = text.replace("\\ ", " ")
    for entry in entries:
        for folder in entry.folders:
            if " " in folder and folder in unescaped:
                return True
    return False


def _absolute_paths(folder: str, cwd: str, requests: str, events: list[Event]) -> list[Path]:
    """The folder, the events' files, and each word of the requests, which might be a path."""
    candidates = [folder]
    words = list(dict.fromkeys(PATH.findall(requests)))
    for word in words[:MAX_PATHS]:
        candidates.append(os.path.join(cwd, _expand_home(word)))
    for event in events:
        for path in event.files:
            candidates.append(os.path.join(cwd, path))
    absolute = filter(os.path.isabs, candidates)
    return [Path(os.path.normpath(path)) for path in absolute]


def _expand_home(word: str) -> str:
    home = HOME.match(word)
    if not home:
        return word
    return str(Path.home()) + word[home.end() :]
