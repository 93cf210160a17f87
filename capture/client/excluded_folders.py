"""Whether the user keeps a folder out, by the list that `memories.exclusions` writes."""

import os

from capture.client import fastjson

FILE = "kept-out.json"
SPARE_FILE = "kept-out.spare.json"
WORKTREES_FILE = "kept-out-worktrees.jsonl"


def is_excluded(data: str, cwd: str) -> bool:
    prefixes = _prefixes_from_either_copy(data)
    if not prefixes:
        return False
    if _is_below(os.path.realpath(cwd), prefixes):
        return True

    from capture.client import saved_hints

    place = saved_hints.GitLocation(cwd)
    if place.repository and _is_below(place.repository, prefixes):
        _note_worktree(data, place.root, place.repository)
        return True
    return False


def _is_below(folder: str, prefixes: tuple[str, ...]) -> bool:
    """By its path or, since one directory can have several spellings, by device and inode."""
    if f"{folder}/".startswith(prefixes):
        return True
    listed = set(map(_identity, prefixes)) - {None}
    while folder != "/":
        if _identity(folder) in listed:
            return True
        folder = os.path.dirname(folder)
    return False


def _identity(folder: str) -> tuple[int, int] | None:
    try:
        info = os.stat(folder)
    except OSError:
        return None
    return info.st_dev, info.st_ino


def _prefixes_from_either_copy(data: str) -> tuple[str, ...]:
    is_damaged = False
    for name in (FILE, SPARE_FILE):
        try:
            return _listed_prefixes(os.path.join(data, name))
        except FileNotFoundError:
            continue
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            is_damaged = True
    if is_damaged:
        return ("/",)  # any folder may have been on the list
    return ()


def _listed_prefixes(path: str) -> tuple[str, ...]:
    """Each folder on the list, with a slash at its end."""
    entries = fastjson.load_file(path)["entries"]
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
