"""Whether a reset or a rebase threw a commit's work away, or only committed it again, as a squash does."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from memories.git import reflogs, repos
from memories.lib import caches, files
from memories.merging import changes

REWRITE_DAYS = 30  # how far back a rewrite is looked for
LATER_STATES = 5  # of a branch after a rewrite, in which the work may come back
MAX_FILES = 20  # of a change, that are compared
MAX_FILE_BYTES = 1 << 20
CACHED_ANSWERS = 256
WORKING_FILES = ""  # stands for a commit
WORD = re.compile(rb"\w+|[^\w\s]+")


class Rewrite(NamedTuple):
    before: str
    later: tuple[str, ...]  # the commits that the branch has been at since, from the rewrite's own on
    at: int

    @property
    def deadline(self) -> datetime:
        """What was learned before this may have been discarded by it. The reflog has whole seconds."""
        return datetime.fromtimestamp(self.at + 1, UTC)


def _recent_rewrites(repository: repos.Repository, branch: str) -> list[Rewrite]:
    """The recent ones, oldest first."""
    ref = repos.BRANCH_PREFIX + branch
    if not repository.ref(ref):
        return []
    since = time.time() - REWRITE_DAYS * 24 * 3600
    return [one for one in _logged_rewrites(repository, ref, repository.log_stamp(ref)) if one.at > since]


@caches.memoize(CACHED_ANSWERS)
def _logged_rewrites(repository: repos.Repository, ref: str, stamp: str) -> list[Rewrite]:
    entries = reflogs.read_reflog(repository, ref)
    rewrites = []
    for number, entry in enumerate(entries):
        if number and (entry.is_reset or entry.is_rebase):
            later = tuple(one.commit for one in entries[number : number + LATER_STATES])
            rewrites.append(Rewrite(entries[number - 1].commit, later, entry.at))
    return rewrites


def _has_dropped(repository: repos.Repository, branch: str, rewrite: Rewrite, commit: str) -> bool:
    change = _diff_at_stake(repository, rewrite.before, rewrite.later[0], commit)
    if not change:
        return False
    if any(_has_survived_in_commit(repository, change, state) for state in rewrite.later):
        return False
    if len(rewrite.later) == LATER_STATES:
        return True
    checkouts = [
        repository,
        repos.repository_at(repository.common_dir.parent),
    ]  # a worktree looks at the default branch too
    return not any(one and one.branch() == branch and _has_survived(one, change, WORKING_FILES) for one in checkouts)


class Diff(NamedTuple):
    base: str
    tip: str


@caches.memoize(CACHED_ANSWERS)
def _diff_at_stake(repository: repos.Repository, before: str, after: str, commit: str) -> Diff | None:
    """The commit's own, if the branch had it. If later commits had overwritten it, all that the rewrite took away."""
    own = Diff(f"{commit}^", commit)
    if _has_survived_in_commit(repository, own, before):
        return own
    fork = repository.merge_base(before, [after])
    was_taken_away = repository.is_ancestor(commit, before) and not repository.is_ancestor(commit, after)
    if fork and was_taken_away and changes.changed_paths(repository, fork, before):
        return Diff(fork, before)
    return None


@caches.memoize(CACHED_ANSWERS)
def _has_survived_in_commit(repository: repos.Repository, change: Diff, commit: str) -> bool:
    return _has_survived(repository, change, commit)


def _has_survived(repository: repos.Repository, change: Diff, state: str) -> bool:
    """Whether most of the words that it added are there, and those that it removed are not. A reworked line counts."""
    if not repository.has_commit(change.base):
        return False
    changed = 0
    kept = 0
    for path in changes.changed_paths(repository, *change)[:MAX_FILES]:
        contents = [_content(repository, one, path) for one in (*change, state)]
        old, new, now = (set(WORD.findall(content)) for content in contents)
        if old == new:  # it only used words that the file had already
            old, new, now = (set(content.splitlines()) for content in contents)
        changed += len(old ^ new)
        kept += len((old ^ new) - (now ^ new))
    return kept * 2 > changed


def _content(repository: repos.Repository, state: str, path: str) -> bytes:
    """Empty if the file is not there, or is too large."""
    with suppress(OSError, repos.GitError):
        if state == WORKING_FILES:
            return files.read_limited(repository.root / path, MAX_FILE_BYTES)
        if int(repository.run("cat-file", "-s", f"{state}:{path}")) <= MAX_FILE_BYTES:
            return repository.run("cat-file", "blob", f"{state}:{path}")
    return b""
