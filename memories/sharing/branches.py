"""Where one author's lines are in a repository: on which branches, in which stashes and checkouts."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from memories import files, git
from memories.merging import changes
from memories.models import Work
from memories.sharing import lines

IDLE_DAYS = 7  # a branch or stash that has not moved for this long is not waited for
STASH = "refs/stash"

Holdings = dict[str, set[str]]  # the uids in each day file
DayFiles = Mapping[str, frozenset[str]]


class Carrier(BaseModel, frozen=True):
    """A checkout's working files, or a ref. It is kept with a line, so that finding that again takes no search."""

    root: str = ""
    ref: str = ""
    mark: str = ""  # changes when the ref does
    at: float = 0  # when its commit was made
    is_forced: bool = False  # the user had the line written at once
    is_waived: bool = False  # the user has asked for it to be shared without waiting for this ref

    def has(self, repository: git.Repository, uid: str, path: str) -> bool:
        if self.root:
            return uid in _uids_in_file(Path(self.root), path, files.stamp(Path(self.root, path)))
        return bool(self.ref) and _mark(repository, self.ref) == self.mark

    def is_idle(self, path: str) -> bool:
        times = [self.at]
        if checkout := git.at(Path(self.root)) if self.root else None:
            places = (checkout.root / path, checkout.git_dir / "logs/HEAD")
            times += [place.stat().st_mtime for place in places if place.exists()]
        return time.time() - max(times) > IDLE_DAYS * 24 * 3600


@dataclass(frozen=True)
class Holder:
    carrier: Carrier
    day_files: DayFiles

    def belongs_to(self, repository: git.Repository) -> bool:
        """Whether it is this checkout, its branch, or that branch on a remote."""
        if self.carrier.root:
            return self.carrier.root == str(repository.root)
        steps = self.carrier.ref.split("/")
        name = "/".join(steps[3:] if steps[1] == "remotes" else steps[2:])
        return bool(name) and name == repository.branch()


def holders(repository: git.Repository, checkouts: list[git.Repository], folder: str) -> list[Holder]:
    """The checkouts first, then the latest refs. This is the one look whose cost grows with the branches."""
    before = _in_checkouts(checkouts, folder)  # and again below, for a line that moves to or from a stash meanwhile
    commits: list[tuple[Carrier, str]] = []
    fields = "--format=%(refname) %(objectname) %(committerdate:unix)"
    for row in repository.lines("for-each-ref", "--sort=-committerdate", fields, "refs/heads", "refs/remotes"):
        ref, commit, at = row.split(" ")
        if not ref.endswith("/HEAD"):
            commits.append((Carrier(ref=ref, mark=commit, at=int(at or 0)), commit))
    for commit, at in map(str.split, repository.lines("stash", "list", "--format=%H %ct")):
        stash = Carrier(ref=STASH, mark=_mark(repository, STASH), at=int(at))
        commits += [(stash, commit), (stash, f"{commit}^3")]  # the third parent has its untracked files
    by_commit = in_commits(repository, {commit for _, commit in commits}, folder)
    on_refs = [Holder(carrier, by_commit[commit]) for carrier, commit in commits if commit in by_commit]
    return [*_in_checkouts(checkouts, folder), *on_refs, *before]


def in_commits(repository: git.Repository, commits: Iterable[str], folder: str) -> dict[str, DayFiles]:
    """Most branches have the same folder, so Git is asked once for all of them."""
    asked = list(commits)
    questions = "".join(f"{commit}:{folder}\n" for commit in asked).encode()
    answers = repository.run("cat-file", "--batch-check", stdin=questions).decode(errors="replace").splitlines()
    trees = {commit: one[0] for commit, one in zip(asked, map(str.split, answers), strict=True) if one[1] == "tree"}
    return {commit: _uids_in_tree(repository, tree, folder) for commit, tree in trees.items()}


def on_default(repository: git.Repository, folder: str) -> set[str]:
    found = in_commits(repository, repository.published_tips(), folder)
    return {uid for day_files in found.values() for uids in day_files.values() for uid in uids}


def holdings(repository: git.Repository, checkouts: list[git.Repository], folder: str) -> Holdings:
    found: Holdings = defaultdict(set)
    for holder in holders(repository, checkouts, folder):
        for path, uids in holder.day_files.items():
            found[path] |= uids
    return found


def is_merged(repository: git.Repository, branch: str, default: str) -> bool:
    """Whether the default branch has the changes of one that still exists, after a squash too."""
    tip, targets = repository.ref(git.HEADS + branch), repository.tips(default)
    if not (tip and targets and (base := repository.answer("merge-base", tip, *targets))):
        return False
    work = Work(tip=tip, base=base, paths=changes.paths(repository, base, tip), has_commits=True)
    return any(changes.are_in(repository, work, target) for target in targets)


def _mark(repository: git.Repository, ref: str) -> str:
    log = files.stamp(repository.common_dir / "logs" / STASH) if ref == STASH else ""
    return repository.ref(ref) + log


def _in_checkouts(checkouts: list[git.Repository], folder: str) -> list[Holder]:
    found = []
    for checkout in checkouts:
        present = files.walk(checkout.root / folder, ".jsonl", f"{folder}/")
        day_files = {path: _uids_in_file(checkout.root, path, signature) for path, signature in present}
        found.append(Holder(Carrier(root=str(checkout.root)), day_files))
    return found


_by_blob: dict[str, frozenset[str]] = {}


@lru_cache(maxsize=256)
def _uids_in_tree(repository: git.Repository, tree: str, folder: str) -> DayFiles:
    entries = [(name, blob) for name, blob, size in repository.tree(tree) if size <= lines.MAX_FILE_BYTES]
    if unread := list({blob for _, blob in entries} - _by_blob.keys()):
        _by_blob.update(zip(unread, map(lines.uids, repository.blobs(unread)), strict=True))
    return {f"{folder}/{name}": _by_blob[blob] for name, blob in entries}


@lru_cache(maxsize=4096)
def _uids_in_file(root: Path, path: str, signature: str) -> frozenset[str]:
    return lines.uids_in(root, path)
