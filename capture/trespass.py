"""Noticing that a session which began elsewhere has gone into a folder that is kept out."""

import os
import re
from pathlib import Path

from capture.events import Event
from memories import kept_out


def is_in(folder: str, events: list[Event], began_in: str) -> bool:
    """Whether a transcript's line ran in such a folder, or its tool call names something there."""
    if not (entries := kept_out.entries()):
        return False
    cwd = folder or began_in
    paths = [folder, *(os.path.join(cwd, path) for event in events for path in event.files)]
    if any(kept_out.covers(Path(os.path.realpath(path))) for path in paths if os.path.isabs(path)):
        return True
    calls = "\n".join(event.text.partition("\n")[0] for event in events if event.kind not in ("prompt", "reply"))
    folders = [folder for entry in entries for folder in (entry.folder, *entry.checkouts)]
    return bool(calls) and any(_names(calls, folder, cwd) for folder in folders)


def _names(calls: str, folder: str, cwd: str) -> bool:
    spellings = [folder, folder.replace(str(Path.home()), "~", 1), folder.replace(str(Path.home()), "$HOME", 1)]
    if os.path.isabs(cwd):
        relative = os.path.relpath(folder, cwd)
        spellings += [relative, f"./{relative}"]
    return any(re.search(rf"(?<![\w./-]){re.escape(one)}(?![\w.-])", calls) for one in spellings)
