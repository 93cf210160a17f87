"""The folders that the user has excluded from Pilot. `exclusion_for` says whether a folder is one of them.

They are listed in a file beside the database, since hooks read it too, and it must apply even if the database is lost.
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
WORKTREES_FILE = "kept-out-worktrees.jsonl"  # hooks log worktrees here, since one may be gone before an import
MAX_BYTES = 8 << 20
MAX_FINGERPRINTS = 50
FINGERPRINT_CHARS = 16


class Exclusion(BaseModel, frozen=True):
    """One excluded folder. The field names are the keys in the list's file."""

    folder: str
    checkouts: tuple[str, ...] = ()  # the same repository's other clones and worktrees
    signs: tuple[str, ...] = ()  # the repository's identity, which survives a move or a new clone
    inode: int = 0  # with `marks`, this identifies a plain folder after a move
    marks: tuple[str, ...] = ()  # from `folder_fingerprints`
    since: datetime = Field(default_factory=timezone.now)
    until: datetime | None = None  # set when the user undoes it
    machine: str = ""  # the other machine that it was made on
    also_since: tuple[datetime, ...] = ()  # when other machines excluded the same folder

    @property
    def folders(self) -> tuple[str, ...]:
        return (self.folder, *self.checkouts)

    def contains(self, path: Path | str) -> bool:
        """Return whether the path names one of the excluded folders or something below one. No link is followed."""
        return any(_is_within(str(path), folder) for folder in self.folders)

    def is_at(self, folder: Path) -> bool:
        """Return whether `folder` is the excluded folder itself, even under another name or after a move."""
        identity = _device_and_inode(folder)
        if not identity:
            return False
        if identity in map(_device_and_inode, self.folders):
            return True
        _, inode = identity
        # A deleted folder's inode is soon given to another, so something that was in it must be there too.
        return inode == self.inode and not set(self.marks).isdisjoint(folder_fingerprints(folder))

    def merged_with(self, other: "Exclusion") -> "Exclusion":
        """Return a copy that also has the other's checkouts and repository identity."""
        checkouts = sorted({*self.checkouts, *other.checkouts})
        signs = sorted({*self.signs, *other.signs})
        also_since = sorted({*self.also_since, other.since} - {self.since}) if other.machine else self.also_since
        merged = {"checkouts": tuple(checkouts), "signs": tuple(signs), "also_since": tuple(also_since)}
        return self.model_copy(update=merged)

    def refusal(self) -> Excluded:
        return Excluded(
            f"The user keeps {self.folder} out of Pilot, so nothing is read, stored or recalled here. "
            f"They can undo that with `pilot-memory connect --project {self.folder}`."
        )


class ExclusionList(BaseModel):
    entries: list[Exclusion]
    past: list[Exclusion] = []


NO_EXCLUSIONS = ExclusionList(entries=[])  # made once, since each line of a transcript asks


class SeenWorktree(BaseModel):
    """A line of WORKTREES_FILE."""

    folder: str
    repository: Path


def exclusion_for(folder: Path) -> Exclusion | None:
    """Return the exclusion that covers a folder, if any. The caller must have resolved its links.

    A worktree is excluded with its repository, wherever it is.
    """
    return _first_covering(current_exclusions(), folder)


def current_exclusions() -> list[Exclusion]:
    return _current_list().entries


def past_exclusions() -> list[Exclusion]:
    return _current_list().past


def has_excluded_subfolder(folder: str) -> bool:
    real = os.path.realpath(folder)
    for exclusion in current_exclusions():
        if any(_is_within(excluded, real) for excluded in exclusion.folders):
            return True
    return False


def was_excluded_at(folder: Path, at: datetime) -> bool:
    """Return whether an exclusion that has since been undone covered the folder at that time."""
    in_force = []
    for exclusion in _current_list().past:
        if exclusion.until and exclusion.since <= at <= exclusion.until:
            in_force.append(exclusion)
    return _first_covering(in_force, folder) is not None


def was_ever_excluded(folder: Path) -> bool:
    stored = _current_list()
    return _first_covering(stored.entries + stored.past, folder) is not None


def _first_covering(exclusions: list[Exclusion], folder: Path) -> Exclusion | None:
    if not exclusions:
        return None
    folders = [folder]
    for ancestor in (folder, *folder.parents):
        repository = repos.repository_at(ancestor)
        if repository:
            folders.append(Path(os.path.realpath(repository.common_dir)))
    with_ancestors = set(folders).union(*(path.parents for path in folders))
    for exclusion in exclusions:
        if any(map(exclusion.contains, folders)) or any(map(exclusion.is_at, with_ancestors)):
            return exclusion
    return None


def _is_within(path: str, folder: str) -> bool:
    """Return whether `path` is `folder` or lies below it.

    Letter case and Unicode form are ignored, as on macOS, unless the disk has separate folders for the two spellings.
    """
    prefix = folder.rstrip("/") + "/"
    if f"{path}/".startswith(prefix):
        return True
    caseless_path = unicodedata.normalize("NFC", f"{path}/").casefold()
    caseless_prefix = unicodedata.normalize("NFC", prefix).casefold()
    if not caseless_path.startswith(caseless_prefix):
        return False
    same_depth = "/".join(path.split("/")[: prefix.count("/")])
    identities = {_device_and_inode(folder), _device_and_inode(same_depth)}
    return None in identities or len(identities) == 1


def _device_and_inode(folder: Path | str) -> tuple[int, int] | None:
    try:
        info = os.stat(folder)
    except (OSError, ValueError):
        return None
    return info.st_dev, info.st_ino


def folder_fingerprints(folder: Path) -> tuple[str, ...]:
    """Return digests of the names and modification times of the first entries in a folder."""
    fingerprints = []
    with suppress(OSError):
        for child in islice(sorted(folder.iterdir()), MAX_FINGERPRINTS):
            described = ascii([child.name, child.lstat().st_mtime_ns])
            fingerprints.append(hashlib.sha256(described.encode()).hexdigest()[:FINGERPRINT_CHARS])
    return tuple(fingerprints)


def add_exclusions(*new: Exclusion) -> None:
    merge_list(ExclusionList(entries=list(new)))


def merge_list(other: ExclusionList) -> None:
    """Add another list's current and past exclusions to the stored list."""
    with jobs.hold_lock("kept-out"):
        current = _current_list()
        by_folder = {exclusion.folder: exclusion for exclusion in current.entries}
        for exclusion in other.entries:
            earlier = by_folder.get(exclusion.folder, exclusion)
            by_folder[exclusion.folder] = earlier.merged_with(exclusion)
        past = dict.fromkeys(current.past + other.past)
        _save_list(ExclusionList(entries=list(by_folder.values()), past=list(past)))


def remove_exclusion(unwanted: Exclusion) -> None:
    """End an exclusion. It is kept as a past one, so that what happened meanwhile is never imported."""
    with jobs.hold_lock("kept-out"):
        current = _current_list()
        ended = unwanted.model_copy(update={"until": timezone.now()})
        others = [exclusion for exclusion in current.entries if exclusion.folder != unwanted.folder]
        _save_list(ExclusionList(entries=others, past=[*current.past, ended]))


def repair_list() -> None:
    """Rewrite the list or its spare copy from the other. If both are damaged, leave them for a reader to report."""
    copies = _existing_copies(settings.DATA_DIR)
    if not copies:
        return
    with jobs.hold_lock("kept-out"), suppress(Refused):
        _save_list(_read_first_valid(copies))


def read_list(path: Path) -> ExclusionList:
    try:
        return ExclusionList.model_validate_json(files.read_limited(path, MAX_BYTES))
    except (OSError, ValidationError) as error:
        raise Refused(
            f"{path} cannot be read, so Pilot cannot tell what to keep out and does nothing. "
            "Delete it, then run `pilot-memory disconnect --project` again."
        ) from error


def _current_list() -> ExclusionList:
    data_dir = settings.DATA_DIR
    list_signature = files.file_signature(f"{data_dir}/{LIST_FILE}")
    spare_signature = files.file_signature(f"{data_dir}/{SPARE_FILE}")
    if not list_signature and not spare_signature:
        return NO_EXCLUSIONS
    worktrees_signature = files.file_signature(f"{data_dir}/{WORKTREES_FILE}")
    return _load_list(data_dir, list_signature, spare_signature, worktrees_signature)


@caches.memoize(1)
def _load_list(data_dir: Path, *signatures: str) -> ExclusionList:
    """Read the list, and add the worktrees that hooks have logged. `signatures` are only the cache's key."""
    stored = _read_first_valid(_existing_copies(data_dir))
    worktrees = _seen_worktrees(data_dir / WORKTREES_FILE)
    for position, exclusion in enumerate(stored.entries):
        checkouts = tuple(worktree.folder for worktree in worktrees if exclusion.contains(worktree.repository))
        stored.entries[position] = exclusion.merged_with(Exclusion(folder=exclusion.folder, checkouts=checkouts))
    return stored


def _existing_copies(data_dir: Path) -> list[Path]:
    return [path for path in (data_dir / LIST_FILE, data_dir / SPARE_FILE) if path.exists()]


def _read_first_valid(copies: list[Path]) -> ExclusionList:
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
    worktrees = []
    for line in content.splitlines():
        with suppress(ValidationError):  # a torn line must not hide the others
            worktrees.append(SeenWorktree.model_validate_json(line))
    return worktrees


def _save_list(stored: ExclusionList) -> None:
    content = stored.model_dump_json(indent=1).encode()
    for name in (SPARE_FILE, LIST_FILE):
        files.write_if_changed(settings.DATA_DIR / name, content)
