"""Whether the user keeps a folder out, by the list that `memories.kept_out` writes."""

import os

from pilot_site.client import fastjson

FILE = "kept-out.json"
WORKTREES_FILE = "kept-out-worktrees.jsonl"


def covers(data: str, cwd: str) -> bool:
    try:
        prefixes = _listed_prefixes(data)
    except FileNotFoundError:
        return False
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return True  # the list is damaged, and any folder may have been on it
    if f"{os.path.realpath(cwd)}/".startswith(prefixes):
        return True

    from pilot_site.client import saved

    place = saved.Place(cwd)
    if place.repository and f"{place.repository}/".startswith(prefixes):
        _note_worktree(data, place.root, place.repository)
        return True
    return False


def _listed_prefixes(data: str) -> tuple[str, ...]:
    """Each folder on the list, with a slash at its end."""
    entries = fastjson.load_file(os.path.join(data, FILE))["entries"]
    if not isinstance(entries, list):
        raise ValueError("the entries are not a list")
    prefixes = []
    for entry in entries:
        for folder in (entry["folder"], *entry["checkouts"]):
            prefixes.append(folder.rstrip("/") + "/")
    return tuple(prefixes)


def _note_worktree(data: str, folder: str, repository: str) -> None:
    """Once the worktree is removed, nothing else ties its transcripts to the repository."""
    line = fastjson.dump_strings({"folder": folder, "repository": repository})
    try:
        with open(os.path.join(data, WORKTREES_FILE), "a+b") as file:
            file.seek(0)
            noted = file.read()
            if line in noted:
                return
            if noted and not noted.endswith(b"\n"):  # the file was cut in the middle of a line
                line = b"\n" + line
            file.write(line + b"\n")
    except OSError:
        pass
