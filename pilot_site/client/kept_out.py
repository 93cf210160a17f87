"""Whether the user keeps a folder out, by the list that `memories.kept_out` writes."""

import os

from pilot_site.client import fastjson

FILE = "kept-out.json"
WORKTREES_FILE = "kept-out-worktrees.jsonl"


def covers(data: str, cwd: str) -> bool:
    try:
        with open(os.path.join(data, FILE), "rb") as file:
            entries = fastjson.load_object(file.read())["entries"]
    except FileNotFoundError:
        return False
    except (OSError, ValueError, LookupError, StopIteration):
        return True  # any folder may have been on it
    from pilot_site.client import saved

    listed = entries if isinstance(entries, list) else []
    folders = tuple(f"{folder.rstrip('/')}/" for entry in listed for folder in (entry["folder"], *entry["checkouts"]))
    if f"{os.path.realpath(cwd)}/".startswith(folders):
        return True
    place = saved.Place(cwd)
    if is_its_worktree := bool(place.repository) and f"{place.repository}/".startswith(folders):
        _note_worktree(data, fastjson.dump_strings({"folder": place.root, "repository": place.repository}))
    return is_its_worktree


def _note_worktree(data: str, line: bytes) -> None:
    """Once it is removed, nothing else ties its transcripts to the repository."""
    try:
        with open(os.path.join(data, WORKTREES_FILE), "a+b") as file:
            file.seek(0)
            if line not in file.read():
                file.write(line + b"\n")
    except OSError:
        pass
