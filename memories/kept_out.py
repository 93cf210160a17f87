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

from memories import caches, files, git, work
from memories.errors import KeptOut, Refused

FILE = "kept-out.json"
SPARE_FILE = "kept-out.spare.json"
WORKTREES_FILE = "kept-out-worktrees.jsonl"  # hooks add those that they meet, which may be gone by an import
MAX_BYTES = 8 << 20
MAX_MARKS = 50
MARK_CHARS = 16


class Entry(BaseModel, frozen=True):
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
        return inode == self.inode and not set(self.marks).isdisjoint(marks_of(folder))

    def joined(self, other: "Entry") -> "Entry":
        checkouts = sorted({*self.checkouts, *other.checkouts})
        signs = sorted({*self.signs, *other.signs})
        return self.model_copy(update={"checkouts": tuple(checkouts), "signs": tuple(signs)})

    def refusal(self) -> KeptOut:
        return KeptOut(
            f"The user keeps {self.folder} out of Pilot, so nothing is read, stored or recalled here. "
            f"They can undo that with `pilot-memory connect --project {self.folder}`."
        )


class Listing(BaseModel):
    entries: list[Entry]
    past: list[Entry] = []


class MetWorktree(BaseModel):
    """A line of WORKTREES_FILE."""

    folder: str
    repository: Path


def entries() -> list[Entry]:
    return _listing().entries


def covers(folder: Path) -> Entry | None:
    """A worktree goes with its repository, wherever it is. `folder` has no links in it."""
    return _holder(entries(), folder)


def lies_below(folder: str) -> bool:
    """Whether a kept-out folder lies somewhere below this one."""
    real = os.path.realpath(folder)
    for entry in entries():
        if any(_is_within(kept, real) for kept in entry.folders):
            return True
    return False


def covered_at(folder: Path, at: datetime) -> bool:
    """Whether a folder was kept out at that time, by an entry that has since been undone."""
    in_force = []
    for entry in _listing().past:
        if entry.until and entry.since <= at <= entry.until:
            in_force.append(entry)
    return _holder(in_force, folder) is not None


def ever_covered(folder: Path) -> bool:
    listing = _listing()
    return _holder(listing.entries + listing.past, folder) is not None


def _holder(listed: list[Entry], folder: Path) -> Entry | None:
    if not listed:
        return None
    folders = [folder]
    for above in (folder, *folder.parents):
        repository = git.at(above)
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


def marks_of(folder: Path) -> tuple[str, ...]:
    """Digests of the names and times of some things in a folder."""
    marks = []
    with suppress(OSError):
        for child in islice(sorted(folder.iterdir()), MAX_MARKS):
            described = ascii([child.name, child.lstat().st_mtime_ns])
            marks.append(hashlib.sha256(described.encode()).hexdigest()[:MARK_CHARS])
    return tuple(marks)


def add(*new: Entry) -> None:
    restore(Listing(entries=list(new)))


def restore(other: Listing) -> None:
    """Add another list's entries and past spans to this one's."""
    with work.lock("kept-out"):
        current = _listing()
        by_folder = {entry.folder: entry for entry in current.entries}
        for entry in other.entries:
            earlier = by_folder.get(entry.folder, entry)
            by_folder[entry.folder] = earlier.joined(entry)
        past = dict.fromkeys(current.past + other.past)
        _save(Listing(entries=list(by_folder.values()), past=list(past)))


def remove(unwanted: Entry) -> None:
    with work.lock("kept-out"):
        current = _listing()
        ended = unwanted.model_copy(update={"until": timezone.now()})
        others = [entry for entry in current.entries if entry.folder != unwanted.folder]
        _save(Listing(entries=others, past=[*current.past, ended]))


def mend() -> None:
    """Put back whichever of the list and its spare copy is missing or damaged. If both are, reading says so."""
    copies = _copies(settings.DATA_DIR)
    if not copies:
        return
    with work.lock("kept-out"), suppress(Refused):
        _save(_read_either(copies))


def read(path: Path) -> Listing:
    try:
        return Listing.model_validate_json(files.read_limited(path, MAX_BYTES))
    except (OSError, ValidationError) as error:
        raise Refused(
            f"{path} cannot be read, so Pilot cannot tell what to keep out and does nothing. "
            "Delete it, then run `pilot-memory disconnect --project` again."
        ) from error


def _listing() -> Listing:
    data = settings.DATA_DIR
    list_stamp = files.stamp(f"{data}/{FILE}")
    spare_stamp = files.stamp(f"{data}/{SPARE_FILE}")
    if not list_stamp and not spare_stamp:
        return Listing(entries=[])
    worktrees_stamp = files.stamp(f"{data}/{WORKTREES_FILE}")
    return _load(data, list_stamp, spare_stamp, worktrees_stamp)


@caches.remember(1)
def _load(data: Path, *stamps: str) -> Listing:
    """The list, with the worktrees that hooks have met. `stamps` are only the cache's key."""
    listing = _read_either(_copies(data))
    met = _met_worktrees(data / WORKTREES_FILE)
    for position, entry in enumerate(listing.entries):
        own = tuple(one.folder for one in met if entry.holds(one.repository))
        listing.entries[position] = entry.joined(Entry(folder=entry.folder, checkouts=own))
    return listing


def _copies(data: Path) -> list[Path]:
    return [path for path in (data / FILE, data / SPARE_FILE) if path.exists()]


def _read_either(copies: list[Path]) -> Listing:
    refusals = []
    for path in copies:
        try:
            return read(path)
        except Refused as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]
    return Listing(entries=[])


def _met_worktrees(path: Path) -> list[MetWorktree]:
    try:
        content = files.read_limited(path, MAX_BYTES)
    except OSError:
        return []
    met = []
    for line in content.splitlines():
        with suppress(ValidationError):  # a torn line must not hide the others
            met.append(MetWorktree.model_validate_json(line))
    return met


def _save(listing: Listing) -> None:
    content = listing.model_dump_json(indent=1).encode()
    for name in (SPARE_FILE, FILE):
        files.write_if_changed(settings.DATA_DIR / name, content)
