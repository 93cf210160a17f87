"""Where one author's lines are in a repository: on which branches, in which stashes and checkouts."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from memories.archives.serializers import AnyLine
from memories.branches import merges
from memories.git import repos
from memories.lib import caches, files
from memories.models import Work
from memories.text import jsonl

IDLE_DAYS = 7  # a branch or stash that has not moved for this long is not waited for
DAY_SECONDS = 24 * 3600
STASH = "refs/stash"
REMOTES = "refs/remotes/"
CACHED_TREES = 256
CACHED_BLOBS = 8192

Holdings = dict[str, set[str]]  # the uids in each day file
DayFiles = Mapping[str, frozenset[str]]


class Location(BaseModel, frozen=True):
    """A checkout's working files, or a ref. It is stored with a line, so that the line is found without a search."""

    root: str = ""
    ref: str = ""
    mark: str = ""  # changes when the ref does
    at: float = 0  # when its commit was made
    is_forced: bool = False  # the user had the line written at once
    is_waived: bool = False  # the user has asked for it to be shared without waiting for this ref

    def has(self, repository: repos.Repository, uid: str, path: str) -> bool:
        if self.root:
            root = Path(self.root)
            return uid in jsonl.cached_uids_in_file(root, path, files.file_signature(root / path))
        if not self.ref:
            return False
        return _mark(repository, self.ref) == self.mark

    def is_idle(self, path: str) -> bool:
        idle_seconds = time.time() - self._last_active(path)
        return idle_seconds > IDLE_DAYS * DAY_SECONDS

    def _last_active(self, path: str) -> float:
        if not self.root:
            return self.at
        checkout = repos.repository_at(Path(self.root))
        if not checkout:
            return self.at
        return max(self.at, checkout.moved_at(), files.modified_at(checkout.root / path))


@dataclass(frozen=True)
class Snapshot:
    carrier: Location
    day_files: DayFiles

    def belongs_to(self, repository: repos.Repository) -> bool:
        """Whether it is this checkout, its branch, or that branch on a remote."""
        if self.carrier.root:
            return self.carrier.root == str(repository.root)
        branch = _branch_name(self.carrier.ref)
        return bool(branch) and branch == repository.branch()


@dataclass
class _Blob:
    """A day file's content in Git, which never changes. Its uids are None until it has been read."""

    uids: frozenset[str] | None = None


def _branch_name(ref: str) -> str:
    """Empty for a stash."""
    if ref.startswith(repos.BRANCH_PREFIX):
        return ref.removeprefix(repos.BRANCH_PREFIX)
    if ref.startswith(REMOTES):
        _, _, name = ref.removeprefix(REMOTES).partition("/")
        return name
    return ""


def all_snapshots(repository: repos.Repository, checkouts: list[repos.Repository], folder: str) -> list[Snapshot]:
    """The checkouts first, then the latest refs. This is the one look whose cost grows with the branches."""
    # Checkouts are read before and after, for a line that moves to or from a stash meanwhile.
    before = _checkout_snapshots(checkouts, folder)
    committed = ref_snapshots(repository, folder)
    after = _checkout_snapshots(checkouts, folder)
    return after + committed + before


def ref_snapshots(repository: repos.Repository, folder: str) -> list[Snapshot]:
    """The branches, the latest first, and then the stashes."""
    revisions = _branch_revisions(repository) + _stash_revisions(repository)
    by_revision = day_files_in_commits(repository, {revision for _, revision in revisions}, folder)
    return [Snapshot(carrier, by_revision[revision]) for carrier, revision in revisions if revision in by_revision]


def _branch_revisions(repository: repos.Repository) -> list[tuple[Location, str]]:
    found = []
    fields = "--format=%(refname) %(objectname) %(committerdate:unix)"
    for row in repository.lines("for-each-ref", "--sort=-committerdate", fields, "refs/heads", "refs/remotes"):
        ref, commit, at = row.split(" ")
        if not ref.endswith("/HEAD"):
            carrier = Location(ref=ref, mark=commit, at=int(at or 0))
            found.append((carrier, commit))
    return found


def _stash_revisions(repository: repos.Repository) -> list[tuple[Location, str]]:
    found = []
    for row in repository.lines("stash", "list", "--format=%H %ct"):
        commit, at = row.split()
        carrier = Location(ref=STASH, mark=_mark(repository, STASH), at=int(at))
        found.append((carrier, commit))
        found.append((carrier, f"{commit}^2"))  # what was staged
        found.append((carrier, f"{commit}^3"))  # the untracked files
    return found


def day_files_in_commits(repository: repos.Repository, commits: Iterable[str], folder: str) -> dict[str, DayFiles]:
    """The day files of each commit that has the folder. Git is asked once for all of them."""
    commits = list(commits)
    questions = repos.input_lines(f"{commit}:{folder}" for commit in commits)
    answers = repository.lines("cat-file", "--batch-check", stdin=questions)
    found = {}
    for commit, answer in zip(commits, answers, strict=True):
        name, kind, *_ = answer.split()
        if kind == "tree":
            found[commit] = _uids_in_tree(repository, name, folder)
    return found


def uids_on_default_branch(repository: repos.Repository, folder: str) -> set[str]:
    found: set[str] = set()
    by_tip = day_files_in_commits(repository, repository.published_tips(), folder)
    for day_files in by_tip.values():
        found.update(*day_files.values())
    return found


def holdings(repository: repos.Repository, checkouts: list[repos.Repository], folder: str) -> Holdings:
    found: Holdings = defaultdict(set)
    for holder in all_snapshots(repository, checkouts, folder):
        for path, uids in holder.day_files.items():
            found[path] |= uids
    return found


def is_merged(repository: repos.Repository, branch: str, default: str) -> bool:
    """Whether the default branch has the changes of one that still exists, after a squash too."""
    tip = repository.ref(repos.BRANCH_PREFIX + branch)
    targets = repository.tips(default)
    base = repository.merge_base(tip, targets)
    if not base:
        return False
    paths = merges.changed_paths(repository, base, tip)
    work = Work(tip=tip, base=base, paths=paths, has_commits=True)
    return any(merges.commit_has_work(repository, work, target) for target in targets)


def _mark(repository: repos.Repository, ref: str) -> str:
    mark = repository.ref(ref)
    if ref == STASH:  # dropping an older stash changes only the log
        mark += repository.log_stamp(STASH)
    return mark


def _checkout_snapshots(checkouts: list[repos.Repository], folder: str) -> list[Snapshot]:
    return [
        Snapshot(Location(root=str(checkout.root)), day_files_in_checkout(checkout, folder)) for checkout in checkouts
    ]


def day_files_in_checkout(checkout: repos.Repository, folder: str) -> DayFiles:
    day_files = {}
    for path, signature in files.walk_files(checkout.root / folder, ".jsonl", f"{folder}/"):
        day_files[path] = jsonl.cached_uids_in_file(checkout.root, path, signature)
    return day_files


def day_files_in_index(checkout: repos.Repository, folder: str) -> DayFiles:
    return _in_index(checkout, folder, files.file_signature(checkout.git_dir / "index"))


@caches.memoize(CACHED_TREES)
def _in_index(checkout: repos.Repository, folder: str, stamp: str) -> DayFiles:
    hashes = {}
    for entry in checkout.lines("ls-files", "--stage", "-z", "--", folder, separator="\0"):
        details, _, path = entry.partition("\t")
        mode, blob_hash, _stage = details.split()
        if mode.startswith(repos.REGULAR_FILE_MODE):
            hashes[path] = blob_hash
    uids = _uids_in_blobs(checkout, hashes.values())
    return {path: uids[blob_hash] for path, blob_hash in hashes.items()}


@caches.memoize(CACHED_TREES)
def _uids_in_tree(repository: repos.Repository, tree: str, folder: str) -> DayFiles:
    hashes = {}
    for name, blob_hash, size in repository.tree(tree):
        if size <= jsonl.MAX_FILE_BYTES:
            hashes[f"{folder}/{name}"] = blob_hash
    uids = _uids_in_blobs(repository, hashes.values())
    return {path: uids[blob_hash] for path, blob_hash in hashes.items()}


def _uids_in_blobs(repository: repos.Repository, hashes: Iterable[str]) -> dict[str, frozenset[str]]:
    """Trees differ in few files, so only the new ones are read, in one call to Git."""
    found = {}
    unread = []
    for blob_hash in set(hashes):
        uids = _blob(blob_hash).uids
        if uids is None:
            unread.append(blob_hash)
        else:
            found[blob_hash] = uids
    if unread:
        for blob_hash, content in zip(unread, repository.blobs(unread), strict=True):
            found[blob_hash] = jsonl.uids_in_content(content)
            _blob(blob_hash).uids = found[blob_hash]
    return found


@caches.memoize(CACHED_BLOBS)
def _blob(blob_hash: str) -> _Blob:
    return _Blob()


class FoundLine(NamedTuple):
    carrier: Location
    path: str


def last_location(line: AnyLine) -> Location:
    return Location.model_validate(line.carrier)


def find_line(line: AnyLine, holders: list[Snapshot]) -> FoundLine | None:
    """The first place that has the line and is not idle, or else the first that has it."""
    places = []
    for holder in holders:
        for path, uids in holder.day_files.items():
            if line.uid in uids:
                places.append(FoundLine(holder.carrier, path))
    for place in places:
        if not place.carrier.is_idle(place.path):
            return place
    return next(iter(places), None)
