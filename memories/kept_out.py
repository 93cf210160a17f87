"""The folders that the user keeps out of Pilot.

They are listed in a file beside the history, since hooks read it too, and it must hold when the history is lost.
"""

import os
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from pydantic import BaseModel, ValidationError

from memories import files, git, work
from memories.errors import KeptOut, Refused

FILE = "kept-out.json"
MAX_BYTES = 8 << 20


class Entry(BaseModel, frozen=True):
    folder: str
    checkouts: tuple[str, ...] = ()  # of the same repository, elsewhere
    signs: tuple[str, ...] = ()  # by which a repository is known when it is moved or cloned again

    def holds(self, path: Path) -> bool:
        return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in (self.folder, *self.checkouts))

    def refusal(self) -> KeptOut:
        return KeptOut(
            f"The user keeps {self.folder} out of Pilot, so nothing is read, stored or recalled here. "
            f"They can undo that with `pilot-memory connect --project {self.folder}`."
        )


class Listing(BaseModel):
    entries: list[Entry]


def entries() -> list[Entry]:
    path = Path(settings.DATA_DIR, FILE)
    return read(path, stamp) if (stamp := files.stamp(path)) else []


@lru_cache(maxsize=1)
def read(path: Path, stamp: str = "") -> list[Entry]:
    try:
        return Listing.model_validate_json(files.read_limited(path, MAX_BYTES)).entries
    except (OSError, ValidationError) as error:
        message = f"{path} cannot be read, so Pilot cannot tell what to keep out and does nothing."
        raise Refused(f"{message} Delete it, then run `pilot-memory disconnect --project` again.") from error


def covers(folder: Path) -> Entry | None:
    """A worktree goes with its repository, wherever it is. `folder` has no links in it."""
    if not (listed := entries()):
        return None
    places = [folder]
    for parent in (folder, *folder.parents):
        if repository := git.at(parent):
            places.append(Path(os.path.realpath(repository.common_dir)))
    return next((entry for entry in listed if any(map(entry.holds, places))), None)


def add(*new: Entry) -> None:
    with work.lock("kept-out"):
        by_folder = {entry.folder: entry for entry in entries()}
        for entry in new:
            old = by_folder.get(entry.folder, entry)
            checkouts, signs = sorted({*old.checkouts, *entry.checkouts}), sorted({*old.signs, *entry.signs})
            by_folder[entry.folder] = Entry(folder=entry.folder, checkouts=tuple(checkouts), signs=tuple(signs))
        _save(list(by_folder.values()))


def remove(unwanted: Entry) -> None:
    with work.lock("kept-out"):
        _save([entry for entry in entries() if entry.folder != unwanted.folder])


def _save(listed: list[Entry]) -> None:
    content = Listing(entries=listed).model_dump_json(indent=1)
    files.write_atomically(Path(settings.DATA_DIR, FILE), content.encode(), 0o600)
