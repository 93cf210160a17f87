"""Finding where one author's lines are in a repository: in which checkouts, branches and stashes."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from memories.archives.serializers import AnyLine
from memories.git import objects, repos
from memories.git.repos import Repository
from memories.lib import caches, files
from memories.text import jsonl

IDLE_DAYS = 7  # a branch or stash that has not moved for this long is not waited for
DAY_SECONDS = 24 * 3600
STASH = "refs/stash"
REMOTES = "refs/remotes/"
CACHED_COMMITS = 1024
CACHED_TREES = 256
CACHED_BLOBS = 8192

DayFiles = Mapping[str, frozenset[str]]  # the uids in each day file, by its path


class Location(BaseModel, frozen=True):
    """A checkout's working files, or a ref. A line stores its last one as `carrier`, to be found without a search."""

    root: str = ""
    ref: str = ""
    mark: str = ""  # changes when the ref does
    at: float = 0  # when the ref's commit was made
    is_forced: bool = False  # the user had the line written at once
    is_waived: bool = False  # the user has asked for the line to be shared without waiting for this ref

    def still_has(self, repository: Repository, line: AnyLine) -> bool:
        """Return whether the line is still in this checkout, or this ref has not moved. It starts no process."""
        if self.root:
            root = Path(self.root)
            signature = files.file_signature(root / line.source_file)
            return line.uid in jsonl.cached_uids_in_file(root, line.source_file, signature)
        return bool(self.ref) and _ref_mark(repository, self.ref) == self.mark

    def is_idle(self, path: str) -> bool:
        """Return whether nothing has happened here, or to this day file, for IDLE_DAYS."""
        active_at = self.at
        checkout = repos.repository_at(Path(self.root)) if self.root else None
        if checkout:
            active_at = max(self.at, checkout.head_moved_at(), files.modified_at(checkout.root / path))
        return time.time() - active_at > IDLE_DAYS * DAY_SECONDS

    def belongs_to(self, checkout: Repository) -> bool:
        """Return whether this is the checkout itself, its branch, or that branch on a remote."""
        if self.root:
            return self.root == str(checkout.root)
        branch = ""  # for a stash
        if self.ref.startswith(repos.BRANCH_PREFIX):
            branch = self.ref.removeprefix(repos.BRANCH_PREFIX)
        elif self.ref.startswith(REMOTES):
            _remote, _, branch = self.ref.removeprefix(REMOTES).partition("/")
        return bool(branch) and branch == checkout.branch()


class Snapshot(NamedTuple):
    """One author's day files as they are in one location."""

    location: Location
    day_files: DayFiles


class FoundLine(NamedTuple):
    location: Location
    path: str


class IndexEntry(NamedTuple):
    blob: str
    is_regular_file: bool
    is_conflicted: bool


@dataclass
class _Folder:
    day_files: DayFiles | None = None  # in one commit; None until Git has been asked


@dataclass
class _Blob:
    uids: frozenset[str] | None = None  # until it has been read


def last_location(line: AnyLine) -> Location:
    """Return where a line was last found. Its `root` and `ref` are both empty if that is not known."""
    return Location.model_validate(line.carrier)


def find_line(line: AnyLine, snapshots: list[Snapshot]) -> FoundLine | None:
    """Return the first place that has the line and is not idle, or else the first that has it."""
    places = [FoundLine(location, path) for location, day_files in snapshots for path in paths_with(line, day_files)]
    for place in places:
        if not place.location.is_idle(place.path):
            return place
    return next(iter(places), None)


def paths_with(line: AnyLine, day_files: DayFiles) -> list[str]:
    return [path for path, uids in day_files.items() if line.uid in uids]


def all_snapshots(checkouts: list[Repository], folder: str) -> list[Snapshot]:
    """Return a folder as it is in one clone's checkouts, and then in its refs. The cost grows with the branches."""

    def read_checkouts() -> list[Snapshot]:
        return [Snapshot(Location(root=str(each.root)), day_files_in_checkout(each, folder)) for each in checkouts]

    # Checkouts are read before and after, for a line that moves to or from a stash meanwhile.
    before = read_checkouts()
    committed = ref_snapshots(checkouts[0], folder)
    return read_checkouts() + committed + before


def ref_snapshots(repository: Repository, folder: str) -> list[Snapshot]:
    """Return a folder as it is on each branch, the latest first, and then in each stash."""
    revisions = []
    fields = "--format=%(refname) %(objectname) %(committerdate:unix)"
    has_stashes = False
    for row in repository.lines("for-each-ref", "--sort=-committerdate", fields, "refs/heads", "refs/remotes", STASH):
        ref, commit, at = row.split(" ")
        if ref == STASH:
            has_stashes = True
        elif not ref.endswith("/HEAD"):
            revisions.append((Location(ref=ref, mark=commit, at=int(at or 0)), commit))
    stashes = repository.lines("stash", "list", "--format=%H %ct") if has_stashes else []
    for row in stashes:
        commit, at = row.split()
        stash = Location(ref=STASH, mark=_ref_mark(repository, STASH), at=int(at))
        revisions += [(stash, commit), (stash, f"{commit}^2"), (stash, f"{commit}^3")]  # working, staged, untracked
    day_files = day_files_in_commits(repository, {revision for _, revision in revisions}, folder)
    return [Snapshot(location, day_files[revision]) for location, revision in revisions if revision in day_files]


def _ref_mark(repository: Repository, ref: str) -> str:
    mark = repository.ref(ref)
    if ref == STASH:  # dropping an older stash changes only the log
        mark += repository.reflog_signature(STASH)
    return mark


def uids_on_default_branch(repository: Repository, folder: str) -> set[str]:
    uids: set[str] = set()
    for day_files in day_files_in_commits(repository, repository.published_tips(), folder).values():
        uids.update(*day_files.values())
    return uids


def day_files_in_commits(repository: Repository, commits: Iterable[str], folder: str) -> dict[str, DayFiles]:
    """Return the day files of each commit that has the folder. Git is asked once for all the commits that are new."""
    signature = repository.objects_signature()
    folders = {commit: _cached_folder(repository.common_dir, commit, folder, signature) for commit in commits}
    unknown = [commit for commit, cached in folders.items() if cached.day_files is None]
    if len(unknown) == 1:  # as after a commit. With more, it pays to ask first which have the same folder
        folders[unknown[0]].day_files = _uids_in_entries(repository, repository.tree(unknown[0], folder), "")
    else:
        found = objects.find_objects(repository, [f"{commit}:{folder}" for commit in unknown])
        for commit in unknown:
            tree = found.get(f"{commit}:{folder}")
            if tree and tree.kind == "tree":
                folders[commit].day_files = _read_tree(repository, tree.hash, folder)
            else:
                folders[commit].day_files = {}
    return {commit: cached.day_files for commit, cached in folders.items() if cached.day_files}


def day_files_in_checkout(checkout: Repository, folder: str) -> DayFiles:
    signatures = files.walk_files(checkout.root / folder, ".jsonl", f"{folder}/")
    return {path: jsonl.cached_uids_in_file(checkout.root, path, signature) for path, signature in signatures}


def day_files_in_index(checkout: Repository, folder: str) -> DayFiles:
    entries = index_entries(checkout, folder)
    return uids_in_blobs(checkout, {path: entry.blob for path, entry in entries.items() if entry.is_regular_file})


def index_entries(checkout: Repository, folder: str) -> Mapping[str, IndexEntry]:
    """Return what Git tracks in a folder, by path."""
    return _read_index(checkout, folder, files.file_signature(checkout.git_dir / "index"))


@caches.memoize(CACHED_TREES)
def _read_index(checkout: Repository, folder: str, index_signature: str) -> dict[str, IndexEntry]:
    entries = {}
    for entry in checkout.lines("ls-files", "--stage", "-z", "--", folder, separator="\0"):
        details, _, path = entry.partition("\t")
        mode, blob, stage = details.split()
        entries[path] = IndexEntry(blob, mode.startswith(repos.REGULAR_FILE_MODE), is_conflicted=stage != "0")
    return entries


@caches.memoize(CACHED_TREES)
def _read_tree(repository: Repository, tree: str, folder: str) -> DayFiles:
    return _uids_in_entries(repository, repository.tree(tree), f"{folder}/")


def _uids_in_entries(repository: Repository, entries: list[repos.TreeEntry], prefix: str) -> DayFiles:
    readable = [entry for entry in entries if entry.size <= jsonl.MAX_FILE_BYTES]
    return uids_in_blobs(repository, {prefix + entry.path: entry.blob for entry in readable})


def uids_in_blobs(repository: Repository, hashes_by_path: dict[str, str]) -> DayFiles:
    """Return the uids in each file's blob. Trees differ in few files, so only new blobs are read."""
    blobs = {blob_hash: _cached_blob(blob_hash) for blob_hash in hashes_by_path.values()}
    unread = {blob_hash: path for path, blob_hash in hashes_by_path.items() if blobs[blob_hash].uids is None}
    for blob_hash, content in objects.read_files(repository, unread).items():
        blobs[blob_hash].uids = jsonl.uids_in_content(content)
    return {path: blobs[blob_hash].uids or frozenset() for path, blob_hash in hashes_by_path.items()}


@caches.memoize(CACHED_COMMITS)
def _cached_folder(clone: Path, commit: str, folder: str, objects_signature: str) -> _Folder:
    return _Folder()


@caches.memoize(CACHED_BLOBS)
def _cached_blob(blob_hash: str) -> _Blob:
    return _Blob()
