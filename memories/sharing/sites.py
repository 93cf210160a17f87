"""A checkout as a place to write lines: what it has, and whether a line would disturb it."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import psutil

from memories import git
from memories.merging import following, works
from memories.models import Work
from memories.sharing import due, lines, team

# Git leaves no mark while these run their hooks, which may put unstaged changes aside and fail if a file changes.
GIT_COMMANDS = {"commit", "merge", "pull", "rebase", "stash", "am", "cherry-pick", "revert", "push"}
HOOK_RUNNERS = {"pre-commit", "pre_commit", "prek", "lint-staged", "lefthook"}
BUSY = "A commit, merge, rebase or bisect is under way."


@dataclass
class Changes:
    """The user's own, outside .pilot/."""

    staged: list[str] = field(default_factory=list)
    unstaged: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)


@dataclass
class Site:
    """What is asked of Git is kept, so make a new one for each export. A failing Git raises GitError."""

    repository: git.Repository
    email: str
    open_works: list[Work]

    @cached_property
    def folder(self) -> str:
        return due.author_folder(self.email)

    @cached_property
    def obstacle(self) -> str:
        return team.missing(self.repository.root) or team.obstacle(self.repository)

    @cached_property
    def lacking(self) -> frozenset[int]:
        return works.lacking(self.repository, self.open_works)

    @cached_property
    def tracked(self) -> set[str]:
        return set(self.repository.lines("ls-files", "-z", "--", self.folder, separator="\0"))

    @cached_property
    def changes(self) -> Changes:
        status = ("status", "--porcelain", "-z", "-unormal", "--no-renames", "--ignore-submodules")
        found = Changes()
        for entry in self.repository.lines(*status, "--", ".", ":(exclude).pilot", separator="\0"):
            in_index, in_tree, path = entry[0], entry[1], entry[3:]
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
        times = [0.0]
        for path in [*self.changes.unstaged, *self.changes.untracked]:
            file = self.repository.root / path
            times.append((file if file.exists() else self.repository.root).stat().st_mtime)
        return max(times)

    def is_own_branch(self, work_id: int | None) -> bool:
        own = (work for work in self.open_works if following.is_checked_out(self.repository, work))
        return any(work.pk == work_id for work in own)

    def is_on_a_branch(self) -> bool:
        """Work on no branch counts, unlike a look at an old commit."""
        return bool(self.repository.branch()) or any(self.is_own_branch(work.pk) for work in self.open_works)

    def has_work(self, work_id: int | None) -> bool:
        return work_id is None or work_id not in self.lacking

    def is_in_the_way(self, path: str) -> bool:
        """Whether a change to this file, by itself, could make Git refuse a command."""
        return path in self.tracked or self.repository.is_linked()

    def has_company(self, path: str) -> bool:
        """Whether the user has changes that are as much in the way as one to this file would be."""
        return bool(self.changes.unstaged or (path not in self.tracked and self.changes.untracked))

    def unstaged_uids(self, path: str) -> frozenset[str]:
        staged = lines.uids(self.repository.run("show", f":{path}")) if path in self.tracked else frozenset()
        return lines.uids_in(self.repository.root, path) - staged

    def is_busy(self) -> bool:
        """Never cached: ask just before a file is changed."""
        is_locked = (self.repository.git_dir / "index.lock").exists()
        return self.repository.is_busy() or is_locked or self._runs_hooks()

    def _runs_hooks(self) -> bool:
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.cwd() == str(self.repository.root) and _may_run_hooks(process.cmdline()):
                    return True
        return False


def _may_run_hooks(command: list[str]) -> bool:
    names = [os.path.basename(word).removeprefix("-m") for word in command[:3]]
    is_git = names[:1] == ["git"] and not GIT_COMMANDS.isdisjoint(command) and command[-2:-1] != ["list"]
    return is_git or not HOOK_RUNNERS.isdisjoint(names)
