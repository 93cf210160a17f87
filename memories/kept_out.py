"""The folders that the user keeps out of Pilot.

They are listed in a file beside the history, since hooks read it too, and it must hold when the history is lost.
"""

import json
import os
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError

from memories import files, git, work
from memories.errors import KeptOut, Refused

FILE = "kept-out.json"
WORKTREES_FILE = "kept-out-worktrees.jsonl"  # hooks add those that they meet, which may be gone by an import
MAX_BYTES = 8 << 20


class Entry(BaseModel, frozen=True):
    folder: str
    checkouts: tuple[str, ...] = ()  # of the same repository, elsewhere
    signs: tuple[str, ...] = ()  # by which a repository is known when it is moved or cloned again
    since: datetime = Field(default_factory=timezone.now)
    until: datetime | None = None

    @property
    def folders(self) -> tuple[str, ...]:
        return (self.folder, *self.checkouts)

    def holds(self, path: Path) -> bool:
        return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in self.folders)

    def joined(self, other: "Entry") -> "Entry":
        checkouts, signs = sorted({*self.checkouts, *other.checkouts}), sorted({*self.signs, *other.signs})
        return self.model_copy(update={"checkouts": tuple(checkouts), "signs": tuple(signs)})

    def refusal(self) -> KeptOut:
        return KeptOut(
            f"The user keeps {self.folder} out of Pilot, so nothing is read, stored or recalled here. "
            f"They can undo that with `pilot-memory connect --project {self.folder}`."
        )


class Listing(BaseModel):
    entries: list[Entry]
    past: list[Entry] = []


def entries() -> list[Entry]:
    return _listing().entries


def _listing() -> Listing:
    path, worktrees = Path(settings.DATA_DIR, FILE), Path(settings.DATA_DIR, WORKTREES_FILE)
    stamp = files.stamp(path)
    return _with_worktrees(path, worktrees, stamp + files.stamp(worktrees)) if stamp else Listing(entries=[])


@lru_cache(maxsize=1)
def _with_worktrees(path: Path, worktrees: Path, stamp: str) -> Listing:
    listing, met = read(path), []
    with suppress(OSError, ValueError):
        met = [json.loads(line) for line in files.read_limited(worktrees, MAX_BYTES).splitlines()]
    for place, entry in enumerate(listing.entries):
        own = tuple(one["folder"] for one in met if entry.holds(Path(one["repository"])))
        listing.entries[place] = entry.joined(Entry(folder=entry.folder, checkouts=own))
    return listing


def read(path: Path) -> Listing:
    try:
        return Listing.model_validate_json(files.read_limited(path, MAX_BYTES))
    except (OSError, ValidationError) as error:
        message = f"{path} cannot be read, so Pilot cannot tell what to keep out and does nothing."
        raise Refused(f"{message} Delete it, then run `pilot-memory disconnect --project` again.") from error


def covers(folder: Path) -> Entry | None:
    """A worktree goes with its repository, wherever it is. `folder` has no links in it."""
    return _holder(entries(), folder)


def covered_at(folder: Path, at: datetime) -> bool:
    return bool(_holder([one for one in _listing().past if one.until and one.since <= at <= one.until], folder))


def _holder(listed: list[Entry], folder: Path) -> Entry | None:
    if not listed:
        return None
    repositories = filter(None, map(git.at, (folder, *folder.parents)))
    places = [folder, *(Path(os.path.realpath(repository.common_dir)) for repository in repositories)]
    return next((entry for entry in listed if any(map(entry.holds, places))), None)


def add(*new: Entry) -> None:
    with work.lock("kept-out"):
        by_folder = {entry.folder: entry for entry in entries()}
        for entry in new:
            by_folder[entry.folder] = by_folder.get(entry.folder, entry).joined(entry)
        _save(Listing(entries=list(by_folder.values()), past=_listing().past))


def remove(unwanted: Entry) -> None:
    with work.lock("kept-out"):
        ended = unwanted.model_copy(update={"until": timezone.now()})
        others = [entry for entry in entries() if entry.folder != unwanted.folder]
        _save(Listing(entries=others, past=[*_listing().past, ended]))


def _save(listing: Listing) -> None:
    files.write_atomically(Path(settings.DATA_DIR, FILE), listing.model_dump_json(indent=1).encode(), 0o600)
