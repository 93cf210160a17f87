"""What Git's reflogs say of a branch: where each use of its name began and ended."""

import re
from dataclasses import dataclass
from itertools import zip_longest

from memories.git import repos

MAX_ENTRIES = 2000
COMMITTING = ("commit", "cherry-pick", "revert", "am:")
RESETTING = ("reset: moving to ", "branch: Reset to ")
REWORKING = "reset: moving to HEAD"  # as in HEAD~2: taking commits back, to make them again
SWITCH = re.compile(r"checkout: moving from \S+ to (?P<branch>\S+)")
RENAME = re.compile(r"Branch: renamed refs/heads/(?P<old>\S+) to refs/heads/(?P<new>\S+)")


@dataclass(frozen=True)
class ReflogEntry:
    commit: str
    at: int
    message: str

    @property
    def is_commit(self) -> bool:
        return self.message.startswith(COMMITTING)

    @property
    def is_reset(self) -> bool:
        return self.message.startswith(RESETTING)

    @property
    def is_rebase(self) -> bool:
        return "(finish): refs/heads/" in self.message

    @property
    def switched_to(self) -> str:
        """What was checked out; empty for any other kind of entry."""
        switch = SWITCH.match(self.message)
        if not switch:
            return ""
        return switch["branch"]


@dataclass
class BranchLifetime:
    """One use of a branch's name, for one piece of work."""

    start: str
    began: int
    tip: str
    has_commits: bool = False
    ended: int | None = None

    @classmethod
    def beginning_at(cls, entry: ReflogEntry) -> "BranchLifetime":
        return cls(start=entry.commit, began=entry.at, tip=entry.commit, has_commits=entry.is_commit)


def read_reflog(repository: repos.Repository, ref: str) -> list[ReflogEntry]:
    """Oldest first."""
    log = ("log", "-g", f"-{MAX_ENTRIES}", "--no-show-signature", "--date=unix", "--format=%H %gd %gs")
    entries = []
    for line in reversed(repository.lines(*log, ref, "--")):
        commit, selector, message = line.split(" ", 2)
        _, _, at = selector.rstrip("}").rpartition("{")  # main@{1786358968}
        entries.append(ReflogEntry(commit, int(at), message))
    return entries


def branch_lifetimes(repository: repos.Repository, branch: str) -> list[BranchLifetime]:
    """The spells of a branch that exists. One ends where the branch is reset to the default, for other work."""
    ref = repos.BRANCH_PREFIX + branch
    tip = repository.answer("rev-parse", "-q", "--verify", ref)
    if not tip:
        return []
    first, *later = read_reflog(repository, ref) or [ReflogEntry(tip, 0, "")]
    spell = BranchLifetime.beginning_at(first)
    found = [spell]
    for entry, following in zip_longest(later, later[1:]):
        is_emptied = entry.is_reset and is_on_default(repository, entry.commit)
        if is_emptied and not _is_reworking(repository, spell, entry, following):
            spell.ended = entry.at
            spell = BranchLifetime.beginning_at(entry)
            found.append(spell)
            continue
        spell.tip = entry.commit
        if is_emptied:
            spell.has_commits = False
        elif entry.is_commit:
            spell.has_commits = True
    spell.tip = tip
    return found


def _is_reworking(
    repository: repos.Repository, spell: BranchLifetime, reset: ReflogEntry, following: ReflogEntry | None
) -> bool:
    """Whether the work goes on after a reset. It does if the next commit has the same files, as in a squash."""
    if reset.message.startswith(REWORKING):
        return True
    if not following:
        return False
    trees = repository.lines("rev-parse", f"{spell.tip}^{{tree}}", f"{following.commit}^{{tree}}")
    return len(set(trees)) == 1


def head_log_size(checkout: repos.Repository) -> int:
    """How many entries its HEAD's reflog has."""
    return int(checkout.ask("rev-list", "-g", "--count", "HEAD") or 0)


def next_head_entry(checkout: repos.Repository, size: int) -> ReflogEntry | None:
    """The first thing that HEAD did after its reflog had this size. Git's own times are too coarse to tell."""
    added = head_log_size(checkout) - size
    if not added:
        return None
    if not 0 < added <= MAX_ENTRIES:  # the log was cut, so it moved in some unknown way
        return ReflogEntry("", 0, "")
    return read_reflog(checkout, "HEAD")[-added]


def branch_visits(entries: list[ReflogEntry], branch: str) -> list[BranchLifetime]:
    """When a checkout was on a branch, by its HEAD's reflog. That outlives the branch's own."""
    found = []
    visit = None
    for entry in entries:
        switched_to = entry.switched_to
        if switched_to:
            if visit:
                visit.ended = entry.at
            visit = None
            if switched_to == branch:
                visit = BranchLifetime.beginning_at(entry)
                found.append(visit)
        elif visit and not entry.is_reset:  # a reset is how work is thrown away
            visit.tip = entry.commit
            visit.has_commits |= entry.is_commit
    return found


def current_branch_name(entries: list[ReflogEntry], branch: str, since: int) -> str:
    """What the branch is called after any renames since then."""
    name = branch
    for entry in entries:
        if entry.at < since:
            continue
        rename = RENAME.match(entry.message)
        if rename and rename["old"] == name:
            name = rename["new"]
    return name


def is_on_default(repository: repos.Repository, commit: str) -> bool:
    return any(repository.is_ancestor(commit, tip) for tip in repository.default_tips())
