"""A checkout as a place to write lines: what it has, and whether a line would disturb it."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import psutil

from memories.branches import merges
from memories.branches.merges import EXCLUDE_PILOT_FOLDER
from memories.git import repos
from memories.models import Work
from memories.sharing import branches, due, team
from memories.text import jsonl

# Git leaves no mark while these run their hooks, which may put unstaged changes aside and fail if a file changes.
GIT_COMMANDS = {"commit", "merge", "pull", "rebase", "stash", "am", "cherry-pick", "revert", "push"}
HOOK_RUNNERS = {"pre-commit", "pre_commit", "prek", "lint-staged", "lefthook"}
PROGRAM_WORDS = 3  # as in `python -m pre_commit`
STATUS = ("status", "--porcelain", "-z", "-unormal", "--no-renames", "--ignore-submodules")
BUSY = "A commit, merge, rebase or bisect is under way."


@dataclass
class UserChanges:
    """The user's own, outside .pilot/."""

    staged: list[str] = field(default_factory=list)
    unstaged: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)


@dataclass
class TargetCheckout:
    """Git's answers are cached, so make a new one for each export. A failing Git raises GitError."""

    repository: repos.Repository
    email: str
    open_works: list[Work]

    @cached_property
    def folder(self) -> str:
        return due.author_folder(self.email)

    @cached_property
    def obstacle(self) -> str:
        return team.sharing_problem(self.repository.root)

    @cached_property
    def lacking(self) -> frozenset[int]:
        return merges.missing_work_ids(self.repository, self.open_works)

    @cached_property
    def tracked(self) -> set[str]:
        paths = self.repository.lines("ls-files", "-z", "--", self.folder, separator="\0")
        return set(paths)

    @cached_property
    def day_files_at_fork(self) -> branches.DayFiles:
        """As they were where this checkout's branch left the default branch."""
        repository = self.repository
        fork = repository.merge_base(repository.commit(), repository.default_tips())
        if not fork:
            return {}
        return branches.day_files_in_commits(repository, [fork], self.folder).get(fork, {})

    @cached_property
    def changes(self) -> UserChanges:
        found = UserChanges()
        for entry in self.repository.lines(*STATUS, "--", ".", EXCLUDE_PILOT_FOLDER, separator="\0"):
            in_index, in_tree = entry[0], entry[1]
            path = entry[3:]
            if in_tree == "?":
                found.untracked.append(path)
                continue
            if in_index != " ":
                found.staged.append(path)
            if in_tree != " ":
                found.unstaged.append(path)
        return found

    @cached_property
    def changed_at(self) -> float:
        """When the user last edited something that is not staged; 0 if there is nothing."""
        latest = 0.0
        for path in self.changes.unstaged + self.changes.untracked:
            file = self.repository.root / path
            if not file.exists():
                file = self.repository.root
            latest = max(latest, file.stat().st_mtime)
        return latest

    def day_file(self, day: date) -> str:
        return f"{self.folder}/{day}.jsonl"

    def is_own_branch(self, work_id: int | None) -> bool:
        for work in self.open_works:
            if work.pk == work_id:
                return merges.is_checked_out(self.repository, work)
        return False

    def is_on_a_branch(self) -> bool:
        """Work on a detached HEAD counts too, unlike a look at an old commit."""
        if self.repository.branch():
            return True
        return any(merges.is_checked_out(self.repository, work) for work in self.open_works)

    def has_work(self, work_id: int | None) -> bool:
        return work_id is None or work_id not in self.lacking

    def is_in_the_way(self, path: str) -> bool:
        """Whether a change to this file, by itself, could make Git refuse a command."""
        return path in self.tracked or self.repository.is_linked()

    def has_company(self, path: str) -> bool:
        """Whether the user has changes that are as much in the way as one to this file would be."""
        if self.changes.unstaged:
            return True
        return path not in self.tracked and bool(self.changes.untracked)

    def unstaged_uids(self, path: str) -> frozenset[str]:
        staged: frozenset[str] = frozenset()
        if path in self.tracked:
            staged = jsonl.uids_in_content(self.repository.run("show", f":{path}"))
        return jsonl.uids_in_file(self.repository.root, path) - staged

    def is_busy(self) -> bool:
        """Never cached: ask just before a file is changed."""
        return self.repository.is_busy() or is_being_committed(self.repository)


def is_being_committed(checkout: repos.Repository) -> bool:
    """Whether Git or its hooks are running there just now, and might fail if a file changed."""
    if (checkout.git_dir / "index.lock").exists():
        return True
    root = str(checkout.root)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.cwd() == root and _may_run_hooks(process.cmdline()):
                return True
    return False


def _may_run_hooks(command: list[str]) -> bool:
    names = [os.path.basename(word).removeprefix("-m") for word in command[:PROGRAM_WORDS]]
    if HOOK_RUNNERS.intersection(names):
        return True
    if names[:1] != ["git"]:
        return False
    is_own_stash_listing = command[-2:-1] == ["list"]  # see `branches`
    return bool(GIT_COMMANDS.intersection(command)) and not is_own_stash_listing
