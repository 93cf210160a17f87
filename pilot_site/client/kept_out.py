"""Whether the user keeps a folder out, by the list that `memories.kept_out` writes."""

import os

from pilot_site.client import fastjson

FILE = "kept-out.json"


def covers(data: str, cwd: str) -> bool:
    try:
        with open(os.path.join(data, FILE), "rb") as file:
            entries = fastjson.load_object(file.read())["entries"]
    except FileNotFoundError:
        return False
    except (OSError, ValueError, LookupError, StopIteration):
        return True  # any folder may have been on it
    from pilot_site.client import saved

    places = [f"{os.path.realpath(cwd)}/", f"{saved.Place(cwd).repository}/"]
    listed = entries if isinstance(entries, list) else []
    folders = tuple(f"{folder.rstrip('/')}/" for entry in listed for folder in (entry["folder"], *entry["checkouts"]))
    return any(place.startswith(folders) for place in places)
