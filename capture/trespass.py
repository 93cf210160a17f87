"""Noticing the parts of a session that are about a folder which is, or then was, kept out."""

import os
import re
from pathlib import Path

from capture.events import Event
from memories import kept_out

PATH = re.compile(r"(?:~|\$HOME|\$\{HOME\})?[\w@./+-]+")
MENTION = re.compile(r"(?<!\S)@(\S+)")
MAX_PATHS = 200


def is_in(folder: str, events: list[Event], began_in: str) -> bool:
    """Whether a transcript's line ran in such a folder, or its tool call or attachment names something there."""
    if not (entries := kept_out.entries()):
        return False
    cwd, calls = folder or began_in, "\n".join(map(_call, events))
    if any(one in calls.replace("\\ ", " ") for entry in entries for one in entry.folders if " " in one):
        return True
    words = [_expanded(word) for word in dict.fromkeys(PATH.findall(calls))][:MAX_PATHS]
    files = [path for event in events for path in event.files]
    named = [os.path.join(cwd, path) for path in [*words, *files]]
    paths = [Path(os.path.normpath(path)) for path in [folder, *named] if os.path.isabs(path)]
    if any(entry.holds(path) for entry in entries for path in paths):
        return True
    # Most words of a command are no path at all, and are not worth looking for worktrees and links.
    likely = [path for path in paths if path.parent != Path(cwd) or os.path.lexists(path)]
    return any(kept_out.covers(Path(os.path.realpath(path))) for path in likely)


def _call(event: Event) -> str:
    """What it asks for, without what came back."""
    if event.kind == "prompt":
        return " ".join(MENTION.findall(event.text))
    return "" if event.kind == "reply" else "\n".join(event.text.split("\n")[: event.command_lines])


def _expanded(word: str) -> str:
    return re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/)", lambda _: str(Path.home()), word)
