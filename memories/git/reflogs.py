"""What Git's reflogs say about a branch: when it was created, reused, checked out and renamed."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest

from memories.git import repos
from memories.lib import caches

MAX_ENTRIES = 2000
CACHED_REFLOGS = 8
COMMIT_PREFIXES = ("commit", "cherry-pick", "revert", "am:")
RESET_PREFIXES = ("reset: moving to ", "branch: Reset to ")
UNDO_PREFIX = "reset: moving to HEAD"  # as in HEAD~2: taking commits back, to make them again
SWITCH = re.compile(r"checkout: moving from \S+ to (?P<branch>\S+)")
RENAME = re.compile(r"Branch: renamed refs/heads/(?P<old>\S+) to refs/heads/(?P<new>\S+)")


@dataclass(frozen=True, slots=True)
class ReflogEntry:
    commit: str
    at: int
    message: str

    @property
    def is_commit(self) -> bool:
        return self.message.startswith(COMMIT_PREFIXES)

    @property
    def is_reset(self) -> bool:
        return self.message.startswith(RESET_PREFIXES)

    @property
    def is_rebase(self) -> bool:
        return "(finish): refs/heads/" in self.message

    @property
    def switched_to(self) -> str:
        """The branch or commit that this entry checked out, or "" for any other kind of entry."""
        switch = SWITCH.match(self.message)
        if not switch:
            return ""
        return switch["branch"]


@dataclass
class BranchLifetime:
    """A period in which a branch's name stood for one piece of work."""

    start: str  # the commit that it began on
    began: int  # Unix time, like `ended`
    tip: str
    has_commits: bool = False
    ended: int | None = None

    @classmethod
    def beginning_at(cls, entry: ReflogEntry) -> "BranchLifetime":
        return cls(start=entry.commit, began=entry.at, tip=entry.commit, has_commits=entry.is_commit)


def read_reflog(repository: repos.Repository, ref: str) -> list[ReflogEntry]:
    """Return the latest entries of a ref's reflog, oldest first."""
    return list(_reflog_entries(repository, ref, repository.reflog_signature(ref)))


@caches.memoize(CACHED_REFLOGS)
def _reflog_entries(repository: repos.Repository, ref: str, signature: str) -> list[ReflogEntry]:
    log = ("log", "-g", f"-{MAX_ENTRIES}", "--no-show-signature", "--date=unix", "--format=%H %gd %gs")
    entries = []
    for line in reversed(repository.lines(*log, ref, "--")):
        commit, selector, message = line.split(" ", 2)
        _, _, at = selector.rstrip("}").rpartition("{")  # main@{1786358968}
        entries.append(ReflogEntry(commit, int(at), message))
    return entries


def branch_lifetimes(repository: repos.Repository, branch: str) -> list[BranchLifetime]:
    """Return an existing branch's lifetimes, oldest first. A reset to the default branch starts a new one."""
    ref = repos.BRANCH_PREFIX + branch
    tip: str | None = repository.ref(ref)
    if not repos.COMMIT_HASH.fullmatch(tip or ""):  # only Git can say for certain that the branch is gone
        tip = repository.output_or_none("rev-parse", "-q", "--verify", ref)
    if not tip:
        return []
    first, *later = read_reflog(repository, ref) or [ReflogEntry(tip, 0, "")]
    lifetime = BranchLifetime.beginning_at(first)
    lifetimes = [lifetime]
    for entry, following in zip_longest(later, later[1:]):
        is_emptied = entry.is_reset and is_on_default(repository, entry.commit)
        if is_emptied and not _continues_after_reset(repository, lifetime, entry, following):
            lifetime.ended = entry.at
            lifetime = BranchLifetime.beginning_at(entry)
            lifetimes.append(lifetime)
            continue
        lifetime.tip = entry.commit
        if is_emptied:
            lifetime.has_commits = False
        elif entry.is_commit:
            lifetime.has_commits = True
    lifetime.tip = tip
    return lifetimes


def _continues_after_reset(
    repository: repos.Repository, lifetime: BranchLifetime, reset: ReflogEntry, following: ReflogEntry | None
) -> bool:
    """Return whether a reset only undid commits to make them again, as in a squash, which keeps the same files."""
    if reset.message.startswith(UNDO_PREFIX):
        return True
    if not following:
        return False
    trees = repository.lines("rev-parse", f"{lifetime.tip}^{{tree}}", f"{following.commit}^{{tree}}")
    return len(set(trees)) == 1


def head_log_size(checkout: repos.Repository) -> int:
    """Return the number of entries in HEAD's reflog."""
    with suppress(repos.GitError):
        size = len(read_reflog(checkout, "HEAD"))
        if size < MAX_ENTRIES:
            return size
    return int(checkout.output_or_empty("rev-list", "-g", "--count", "HEAD") or 0)


def next_head_entry(checkout: repos.Repository, size: int) -> ReflogEntry | None:
    """Return the first entry that HEAD's reflog gained after it had `size` entries, or None if it gained none.

    Entries are counted because their times, in whole seconds, are too coarse.
    """
    added = head_log_size(checkout) - size
    if not added:
        return None
    if not 0 < added <= MAX_ENTRIES:  # the log was cut, so it moved in some unknown way
        return ReflogEntry("", 0, "")
    return read_reflog(checkout, "HEAD")[-added]


def branch_visits(entries: list[ReflogEntry], branch: str) -> list[BranchLifetime]:
    """Return the periods in which a checkout was on a branch, from HEAD's reflog, which outlives the branch's own."""
    visits = []
    visit = None
    for entry in entries:
        switched_to = entry.switched_to
        if switched_to:
            if visit:
                visit.ended = entry.at
            visit = None
            if switched_to == branch:
                visit = BranchLifetime.beginning_at(entry)
                visits.append(visit)
        elif visit and not entry.is_reset:  # a reset is how work is thrown away
            visit.tip = entry.commit
            visit.has_commits |= entry.is_commit
    return visits


def current_branch_name(entries: list[ReflogEntry], branch: str, since: int) -> str:
    """Return what a branch is called after the renames from the Unix time `since` on."""
    name = branch
    for entry in entries:
        if entry.at < since:
            continue
        rename = RENAME.match(entry.message)
        if rename and rename["old"] == name:
            name = rename["new"]
    return name


def is_on_default(repository: repos.Repository, commit: str) -> bool:
    """Return whether the default branch has a commit, here or on one of the team's remotes."""
    return any(repository.is_ancestor(commit, tip) for tip in repository.default_tips())
