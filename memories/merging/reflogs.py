"""What Git's reflogs say of a branch: where each use of its name began and ended."""

import re
from dataclasses import dataclass
from itertools import zip_longest

from memories import git

MAX_ENTRIES = 2000
COMMITTING = ("commit", "cherry-pick", "revert", "am:")
RESETTING = ("reset: moving to ", "branch: Reset to ")
SWITCH = re.compile(r"checkout: moving from (\S+) to (\S+)")
LOG_LINE = re.compile(r"[0-9a-f]+ ([0-9a-f]+) .* (\d+) [+-]\d+")
RENAME = re.compile(r"Branch: renamed refs/heads/(\S+) to refs/heads/(\S+)")


@dataclass(frozen=True)
class Entry:
    commit: str
    at: int
    message: str


@dataclass
class Spell:
    """A stretch of a branch's life."""

    start: str
    began: int
    tip: str
    has_commits: bool = False
    ended: int | None = None


def read(repository: git.Repository, ref: str) -> list[Entry]:
    """Oldest first."""
    log = ("log", "-g", f"-{MAX_ENTRIES}", "--no-show-signature", "--date=unix", "--format=%H %gd %gs")
    entries = []
    for line in reversed(repository.lines(*log, ref, "--")):
        commit, selector, message = line.split(" ", 2)
        entries.append(Entry(commit, int(selector.rpartition("{")[2].rstrip("}")), message))
    return entries


def spells(repository: git.Repository, branch: str) -> list[Spell]:
    """Of a branch that exists. One ends where the branch is put back on the default, to be used for something else."""
    if not (tip := repository.answer("rev-parse", "-q", "--verify", git.HEADS + branch)):
        return []
    first, *later = read(repository, git.HEADS + branch) or [Entry(tip, 0, "")]
    found = [Spell(first.commit, first.at, first.commit, first.message.startswith(COMMITTING))]
    for entry, following in zip_longest(later, later[1:]):
        is_emptied = entry.message.startswith(RESETTING) and is_on_default(repository, entry.commit)
        is_rewording = entry.message.startswith("reset: moving to HEAD")
        if is_emptied and not is_rewording and not (following and _is_squash(repository, found[-1].tip, following)):
            found[-1].ended = entry.at
            found.append(Spell(entry.commit, entry.at, entry.commit))
        else:
            found[-1].tip = entry.commit
            found[-1].has_commits = not is_emptied and (found[-1].has_commits or entry.message.startswith(COMMITTING))
    found[-1].tip = tip
    return found


def _is_squash(repository: git.Repository, tip: str, following: Entry) -> bool:
    """As after `reset --soft` and a new commit."""
    return len(set(repository.lines("rev-parse", f"{tip}^{{tree}}", f"{following.commit}^{{tree}}"))) == 1


def head_log_size(checkout: git.Repository) -> int:
    log = checkout.git_dir / "logs/HEAD"
    return log.stat().st_size if log.exists() else 0


def next_move(checkout: git.Repository, size: int) -> Entry | None:
    """The first thing that HEAD did after its reflog had this size. Git's own times are too coarse to tell."""
    if head_log_size(checkout) <= size:
        return None
    with open(checkout.git_dir / "logs/HEAD", "rb") as log:
        log.seek(size)
        about, _, message = log.readline().decode(errors="replace").rstrip("\n").partition("\t")
    found = LOG_LINE.fullmatch(about)
    return Entry(found[1], int(found[2]), message) if found else Entry("", 0, "")


def visits(entries: list[Entry], branch: str) -> list[Spell]:
    """When a checkout was on a branch, by its HEAD's reflog. That outlives the branch's own."""
    found: list[Spell] = []
    for entry in entries:
        is_there = bool(found) and found[-1].ended is None
        if switch := SWITCH.match(entry.message):
            if is_there:
                found[-1].ended = entry.at
            if switch[2] == branch:
                found.append(Spell(entry.commit, entry.at, entry.commit))
        elif is_there and not entry.message.startswith(RESETTING):  # a reset is how work is thrown away
            found[-1].tip = entry.commit
            found[-1].has_commits |= entry.message.startswith(COMMITTING)
    return found


def new_name(entries: list[Entry], branch: str, since: int) -> str:
    name = branch
    for entry in entries:
        if entry.at >= since and (rename := RENAME.match(entry.message)) and rename[1] == name:
            name = rename[2]
    return name


def is_on_default(repository: git.Repository, commit: str) -> bool:
    return any(repository.is_ancestor(commit, tip) for tip in repository.default_tips())
