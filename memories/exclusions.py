"""The folders that the user keeps out of Pilot.

They are listed in a file beside the history, since hooks read it too, and it must hold when the history is lost.
Nothing could rebuild that list, so it has a spare copy.
"""

import hashlib
import os
import unicodedata
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

from django.conf import settings
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError

from memories.git import repos
from memories.lib import caches, files, jobs
from memories.lib.errors import Excluded, Refused

LIST_FILE = "kept-out.json"
SPARE_FILE = "kept-out.spare.json"
WORKTREES_FILE = "kept-out-worktrees.jsonl"  # hooks add those that they meet, which may be gone by an import
MAX_BYTES = 8 << 20
MAX_FINGERPRINTS = 50
FINGERPRINT_CHARS = 16


class Exclusion(BaseModel, frozen=True):
    folder: str
    checkouts: tuple[str, ...] = ()  # of the same repository, elsewhere
    signs: tuple[str, ...] = ()  # by which a repository is known when it is moved or cloned again
    inode: int = 0  # by which, with `marks`, a plain folder is known when it is moved
    marks: tuple[str, ...] = ()
    since: datetime = Field(default_factory=timezone.now)
    until: datetime | None = None

    @property
    def folders(self) -> tuple[str, ...]:
        return (self.folder, *self.checkouts)

    def holds(self, path: Path | str) -> bool:
        """By its spelling alone."""
        return any(_is_within(str(path), folder) for folder in self.folders)

    def is_at(self, folder: Path) -> bool:
        """Whether this is the directory itself, under another name or in another place."""
        here = _identity(folder)
        if not here:
            return False
        if here in map(_identity, self.folders):
            return True
        _, inode = here
        # A deleted folder's inode is soon given to another, so something that was in it must be there too.
        return inode == self.inode and not set(self.marks).isdisjoint(folder_fingerprints(folder))

    def joined(self, other: "Exclusion") -> "Exclusion":
        checkouts = sorted({*self.checkouts, *other.checkouts})
        signs = sorted({*self.signs, *other.signs})
        return self.model_copy(update={"checkouts": tuple(checkouts), "signs": tuple(signs)})

    def refusal(self) -> Excluded:
        return Excluded(
            f"The user keeps {self.folder} out of Pilot, so nothing is read, stored or recalled here. "
            f"They can undo that with `pilot-memory connect --project {self.folder}`."
        )


class ExclusionList(BaseModel):
    entries: list[Exclusion]
    past: list[Exclusion] = []


class SeenWorktree(BaseModel):
    """A line of WORKTREES_FILE."""

    folder: str
    repository: Path


def current_exclusions() -> list[Exclusion]:
    return _current_list().entries


def exclusion_for(folder: Path) -> Exclusion | None:
    """A worktree goes with its repository, wherever it is. `folder` has no links in it."""
    return _first_covering(current_exclusions(), folder)


def has_excluded_subfolder(folder: str) -> bool:
    """Whether a kept-out folder lies somewhere below this one."""
    real = os.path.realpath(folder)
    for entry in current_exclusions():
        if any(_is_within(kept, real) for kept in entry.folders):
            return True
    return False


def was_excluded_at(folder: Path, at: datetime) -> bool:
    """Whether a folder was kept out at that time, by an entry that has since been undone."""
    in_force = []
    for entry in _current_list().past:
        if entry.until and entry.since <= at <= entry.until:
            in_force.append(entry)
    return _first_covering(in_force, folder) is not None


def was_ever_excluded(folder: Path) -> bool:
    listing = _current_list()
    return _first_covering(listing.entries + listing.past, folder) is not None


def _first_covering(listed: list[Exclusion], folder: Path) -> Exclusion | None:
    if not listed:
        return None
    folders = [folder]
    for above in (folder, *folder.parents):
        repository = repos.repository_at(above)
        if repository:
            folders.append(Path(os.path.realpath(repository.common_dir)))
    places = set(folders).union(*(one.parents for one in folders))
    for entry in listed:
        if any(map(entry.holds, folders)) or any(map(entry.is_at, places)):
            return entry
    return None


def _is_within(path: str, folder: str) -> bool:
    """Letter case and Unicode form do not count, as on macOS, unless this disk has two folders by those names."""
    prefix = folder.rstrip("/") + "/"
    if f"{path}/".startswith(prefix):
        return True
    if not _folded(f"{path}/").startswith(_folded(prefix)):
        return False
    respelled = "/".join(path.split("/")[: prefix.count("/")])
    identities = {_identity(folder), _identity(respelled)}
    return None in identities or len(identities) == 1


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _identity(folder: Path | str) -> tuple[int, int] | None:
    try:
        info = os.stat(folder)
    except (OSError, ValueError):
        return None
    return info.st_dev, info.st_ino


def folder_fingerprints(folder: Path) -> tuple[str, ...]:
    """Digests of the names and times of some things in a folder."""
    marks = []
    with suppress(OSError):
        for child in islice(sorted(folder.iterdir()), MAX_FINGERPRINTS):
            described = ascii([child.name, child.lstat().st_mtime_ns])
            marks.append(hashlib.sha256(described.encode()).hexdigest()[:FINGERPRINT_CHARS])
    return tuple(marks)


def add_exclusions(*new: Exclusion) -> None:
    merge_list(ExclusionList(entries=list(new)))


def merge_list(other: ExclusionList) -> None:
    """Add another list's entries and past spans to this one's."""
    with jobs.hold_lock("kept-out"):
        current = _current_list()
        by_folder = {entry.folder: entry for entry in current.entries}
        for entry in other.entries:
            earlier = by_folder.get(entry.folder, entry)
            by_folder[entry.folder] = earlier.joined(entry)
        past = dict.fromkeys(current.past + other.past)
        _save(ExclusionList(entries=list(by_folder.values()), past=list(past)))


def remove_exclusion(unwanted: Exclusion) -> None:
    with jobs.hold_lock("kept-out"):
        current = _current_list()
        ended = unwanted.model_copy(update={"until": timezone.now()})
        others = [entry for entry in current.entries if entry.folder != unwanted.folder]
        _save(ExclusionList(entries=others, past=[*current.past, ended]))


def repair_list() -> None:
    """Put back whichever of the list and its spare copy is missing or damaged. If both are, reading says so."""
    copies = _copies(settings.DATA_DIR)
    if not copies:
        return
    with jobs.hold_lock("kept-out"), suppress(Refused):
        _save(_read_either(copies))


def read_list(path: Path) -> ExclusionList:
    try:
        return ExclusionList.model_validate_json(files.read_limited(path, MAX_BYTES))
    except (OSError, ValidationError) as error:
        raise Refused(
            f"{path} cannot be read, so Pilot cannot tell what to keep out and does nothing. "
            "Delete it, then run `pilot-memory disconnect --project` again."
        ) from error


def _current_list() -> ExclusionList:
    data = settings.DATA_DIR
    list_stamp = files.file_signature(f"{data}/{LIST_FILE}")
    spare_stamp = files.file_signature(f"{data}/{SPARE_FILE}")
    if not list_stamp and not spare_stamp:
        return ExclusionList(entries=[])
    worktrees_stamp = files.file_signature(f"{data}/{WORKTREES_FILE}")
    return _load(data, list_stamp, spare_stamp, worktrees_stamp)


@caches.memoize(1)
def _load(data: Path, *stamps: str) -> ExclusionList:
    """The list, with the worktrees that hooks have met. `stamps` are only the cache's key."""
    listing = _read_either(_copies(data))
    met = _seen_worktrees(data / WORKTREES_FILE)
    for position, entry in enumerate(listing.entries):
        own = tuple(one.folder for one in met if entry.holds(one.repository))
        listing.entries[position] = entry.joined(Exclusion(folder=entry.folder, checkouts=own))
    return listing


def _copies(data: Path) -> list[Path]:
    return [path for path in (data / LIST_FILE, data / SPARE_FILE) if path.exists()]


def _read_either(copies: list[Path]) -> ExclusionList:
    refusals = []
    for path in copies:
        try:
            return read_list(path)
        except Refused as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]
    return ExclusionList(entries=[])


def _seen_worktrees(path: Path) -> list[SeenWorktree]:
    try:
        content = files.read_limited(path, MAX_BYTES)
    except OSError:
        return []
    met = []
    for line in content.splitlines():
        with suppress(ValidationError):  # a torn line must not hide the others
            met.append(SeenWorktree.model_validate_json(line))
    return met


def _save(listing: ExclusionList) -> None:
    content = listing.model_dump_json(indent=1).encode()
    for name in (SPARE_FILE, LIST_FILE):
        files.write_if_changed(settings.DATA_DIR / name, content)
