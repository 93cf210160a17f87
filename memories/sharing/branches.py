"""Where one author's lines are in a repository: on which branches, in which stashes and checkouts."""

from collections import defaultdict
from functools import lru_cache

from memories import files, git
from memories.sharing import incoming, lines

Holdings = dict[str, set[str]]  # the uids in each day file


def holdings(repository: git.Repository, checkouts: list[git.Repository], folder: str) -> Holdings:
    found: Holdings = defaultdict(set)

    def look_in_checkouts() -> None:
        for checkout in checkouts:
            for path, signature in files.walk(checkout.root / folder, ".jsonl", f"{folder}/"):
                found[path] |= _uids_in_file(checkout, path, signature)

    look_in_checkouts()  # and again below, so that a line which moves to or from a stash meanwhile is still seen
    listing = repository.run("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes")
    stashes = repository.ask("stash", "list", "--format=%H").split()
    # A stash's third parent has its untracked files.
    commits = {*listing.decode().split(), *stashes, *(f"{stash}^3" for stash in stashes)}
    for tree in _trees(repository, commits | {one.commit() for one in checkouts} - {""}, folder):
        for name, uids in _uids_in_tree(repository, tree).items():
            found[f"{folder}/{name}"] |= uids
    look_in_checkouts()
    return found


def on_default(repository: git.Repository, folder: str) -> set[str]:
    """The uids on the default branch: on origin's, if there is one, since a local commit can still be reset."""
    default = repository.default_branch()
    tip = repository.ref(f"refs/remotes/origin/{default}") or repository.ref(f"refs/heads/{default}")
    trees = _trees(repository, {tip} - {""}, folder)
    return {uid for tree in trees for uids in _uids_in_tree(repository, tree).values() for uid in uids}


def is_merged(repository: git.Repository, branch: str, default: str) -> bool:
    """Whether a branch has nothing left to give the default branch, after a squash merge too."""
    tip = repository.ref(f"refs/heads/{branch}")
    return any(_is_merged(repository, tip, base) for base in repository.tips(default))


@lru_cache(maxsize=256)
def _is_merged(repository: git.Repository, tip: str, base: str) -> bool:
    if repository.succeeds("merge-base", "--is-ancestor", tip, base):
        return True
    touched = repository.ask("diff", "--name-only", "--no-renames", "-z", f"{base}...{tip}").split("\0")
    differing = repository.ask("diff", "--name-only", "--no-renames", "-z", base, tip).split("\0")
    return not set(touched) & set(differing) - {""}


def _trees(repository: git.Repository, commits: set[str], folder: str) -> set[str]:
    """Most branches have the same folder, so ask once for all of them."""
    questions = "".join(f"{commit}:{folder}\n" for commit in commits).encode()
    answers = repository.run("cat-file", "--batch-check", stdin=questions).decode(errors="replace")
    return {fields[0] for fields in map(str.split, answers.splitlines()) if fields[1:2] == ["tree"]}


_by_blob: dict[str, frozenset[str]] = {}


@lru_cache(maxsize=64)
def _uids_in_tree(repository: git.Repository, tree: str) -> dict[str, frozenset[str]]:
    entries = [(name, blob) for name, blob, size in repository.tree(tree) if size <= lines.MAX_FILE_BYTES]
    if unread := list({blob for _, blob in entries} - _by_blob.keys()):
        _by_blob.update(zip(unread, map(lines.uids, repository.blobs(unread)), strict=True))
    return {name: _by_blob[blob] for name, blob in entries}


@lru_cache(maxsize=4096)
def _uids_in_file(checkout: git.Repository, path: str, signature: str) -> frozenset[str]:
    return incoming.uids_in(checkout.root, path)
