"""Whether the user has excluded a folder, by the list that `memories.exclusions` writes."""

import os

from capture.client import fastjson

FILE = "kept-out.json"
SPARE_FILE = "kept-out.spare.json"
WORKTREES_FILE = "kept-out-worktrees.jsonl"


def is_excluded(data_dir: str, cwd: str) -> bool:
    """Return whether `cwd` is in an excluded folder, or in a worktree of an excluded repository."""
    prefixes = _excluded_prefixes(data_dir)
    if not prefixes:
        return False
    if _is_below(os.path.realpath(cwd), prefixes):
        return True

    from capture.client import saved_hints

    location = saved_hints.GitLocation(cwd)
    if location.repository and _is_below(location.repository, prefixes):
        _record_worktree(data_dir, location.root, location.repository)
        return True
    return False


def _excluded_prefixes(data_dir: str) -> tuple[str, ...]:
    """Return each excluded folder with a slash at its end, from the first copy of the list that can be read."""
    is_damaged = False
    for name in (FILE, SPARE_FILE):
        try:
            entries = fastjson.load_file(os.path.join(data_dir, name))["entries"]
            if not isinstance(entries, list):
                raise ValueError("the entries are not a list")
            folders = []
            for entry in entries:
                folders += [entry["folder"], *entry["checkouts"]]
            return tuple(folder.rstrip("/") + "/" for folder in folders)
        except FileNotFoundError:
            continue
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            is_damaged = True
    if is_damaged:
        return ("/",)  # any folder may have been on the list
    return ()


def _is_below(folder: str, prefixes: tuple[str, ...]) -> bool:
    """Compare by path and, since one directory can have several spellings, by device and inode too."""
    if f"{folder}/".startswith(prefixes):
        return True
    listed = set(map(_device_and_inode, prefixes)) - {None}
    while folder != "/":
        if _device_and_inode(folder) in listed:
            return True
        folder = os.path.dirname(folder)
    return False


def _device_and_inode(folder: str) -> tuple[int, int] | None:
    try:
        info = os.stat(folder)
    except OSError:
        return None
    return info.st_dev, info.st_ino


def _record_worktree(data_dir: str, folder: str, repository: str) -> None:
    """Record whose worktree a folder is. Once it is removed, nothing else ties its transcripts to the repository."""
    line = fastjson.dump_strings({"folder": folder, "repository": repository})
    try:
        with open(os.path.join(data_dir, WORKTREES_FILE), "a+b") as file:
            file.seek(0)
            recorded = file.read()
            if line in recorded:
                return
            if recorded and not recorded.endswith(b"\n"):  # the file was cut in the middle of a line
                line = b"\n" + line
            file.write(line + b"\n")
    except OSError:
        pass
