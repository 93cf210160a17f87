"""Which worktree of a repository holds a path, and how the repository spells that path.

Migrations use this too, so it knows no models. `memories.placing` adds what the history remembers.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from memories import files, git, kept_out
from memories.projects import relative_path

# Where tools keep a checkout's worktrees: in .worktrees/, or in worktrees/ in a hidden folder of their own.
CUSTOMARY_FOLDER = r"\.(?:(?!git/)[\w-]+/)?worktrees/"
CUSTOMARY = re.compile(rf"(?P<before>(?:[^/]+/)*?)(?P<folder>{CUSTOMARY_FOLDER})(?P<after>[^/]+/.+)")
CUSTOMARY_SIGN = "worktrees/"
WORD = re.compile(r"(?<![\w./~@+-])[\w./@+-]{1,1000}")
BRANCH_PREFIXES = ("worktree-", "")  # before a worktree's name, in the name of the branch that was made for it
MAX_NAME_PARTS = 3  # a worktree can be named as its branch is, with slashes


@dataclass(frozen=True)
class Worktree:
    root: Path
    repository: git.Repository | None = None  # None for one that was removed, and for a plain folder
    last_branch: str = ""  # of one that was removed, if that is known
    removed_from: git.Repository | None = None

    @cached_property
    def branch(self) -> str:
        if self.repository:
            return self.repository.working_branch()
        if self.last_branch or not self.removed_from:
            return self.last_branch
        name = str(self.root).rpartition(CUSTOMARY_SIGN)[2] if CUSTOMARY_SIGN in str(self.root) else self.root.name
        named_after_it = (prefix + name for prefix in BRANCH_PREFIXES)
        return next((branch for branch in named_after_it if self.removed_from.tips(branch)), "")

    @cached_property
    def commit(self) -> str:
        return self.repository.commit() if self.repository else ""

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.root}/")


@dataclass(frozen=True)
class Located:
    path: str  # as the repository spells it
    worktree: Worktree | None = None  # None for a path that is outside them all


class Worktrees:
    """Those of one checkout's repository. `former` has folders that once were some, each with its branch or ""."""

    def __init__(self, root: Path, former: Mapping[str, str] | None = None) -> None:
        self.own = Worktree(root, git.at(root))
        self._former = former or {}

    @cached_property
    def all(self) -> list[Worktree]:
        """The innermost first."""
        repository = self.own.repository
        recorded = [repository.common_dir.parent, *repository.worktrees()] if repository else []
        found = {self.own.root: self.own}
        for folder in [*map(str, recorded), *self._former]:
            root = Path(os.path.realpath(folder))
            if root not in found and (worktree := self._at(root, self._former.get(str(root), ""))):
                found[root] = worktree
        return sorted(found.values(), key=lambda worktree: -len(worktree.root.parts))

    @cached_property
    def main(self) -> Worktree:
        return next((one for one in self.all if one.repository and not one.repository.is_linked()), self.own)

    def _at(self, root: Path, last_branch: str) -> Worktree | None:
        """Something else may be in that folder by now."""
        if not os.path.lexists(root):
            return self._removed(root, last_branch)
        ours, theirs = self.own.repository, git.at(root)
        if ours and theirs and theirs.common_dir == ours.common_dir and not kept_out.covers(root):
            return Worktree(root, theirs)
        return None

    def _removed(self, root: Path, last_branch: str = "") -> Worktree:
        return Worktree(root, last_branch=last_branch, removed_from=self.own.repository)

    def around(self, path: str) -> Worktree | None:
        """The one that an absolute path is in."""
        return self.locate(f"{path}/any").worktree

    def on(self, branch: str, commit: str = "") -> Worktree | None:
        """The one that has this branch checked out or, with no branch, that has gone on from this commit."""
        present = [one for one in [self.own, *self.all] if one.repository and one.branch == branch]
        if branch:
            return next(iter(present), None)
        exact = [one for one in present if one.commit == commit]
        return next((one for one in exact or present if _has(one, commit)), None)

    def locate(self, path: str) -> Located:
        """A relative path starts at the checkout."""
        spelled = relative_path(path, self.own.root)
        full = os.path.normpath(self.own.root / spelled)
        worktree = self._innermost(full)
        if worktree == self.own and not os.path.lexists(full):
            # An agent that has entered a worktree may still spell paths from the checkout that it left.
            from_main = os.path.normpath(self.main.root / spelled)
            if self._innermost(from_main) != self.main or CUSTOMARY.match(spelled):
                full, worktree = from_main, self._innermost(from_main)
        if not worktree:
            full = os.path.realpath(full) if "\0" not in full else full
            worktree = self._innermost(full) or self._removed_elsewhere(full)
        if not worktree or full == str(worktree.root):
            return Located(spelled, self.own if files.is_inside(spelled) else None)
        inner = full.removeprefix(f"{worktree.root}/")
        return self._by_custom(worktree.root, inner) or Located(inner, worktree)

    def _innermost(self, path: str) -> Worktree | None:
        return next((worktree for worktree in self.all if worktree.holds(path)), None)

    def _removed_elsewhere(self, path: str) -> Worktree | None:
        """Tools that keep worktrees in the user's home name each after the repository, in a folder of its own."""
        pattern = rf"(.*/{CUSTOMARY_FOLDER}[^/]+/{re.escape(self.main.root.name)})/"
        found = re.match(pattern, path)
        return self._removed(Path(found[1])) if found and not os.path.lexists(found[1]) else None

    def _by_custom(self, root: Path, path: str) -> Located | None:
        """For a worktree that Git does not list here: one that was removed, a coworker's or a nested repository's."""
        found = CUSTOMARY.match(path) if CUSTOMARY_SIGN in path else None
        if not found:
            return None
        base, parts = root / found["before"], found["after"].split("/")
        if found["before"] and not git.at(base):
            return None
        lengths = range(1, min(len(parts), MAX_NAME_PARTS + 1))
        splits = [(base.joinpath(found["folder"], *parts[:length]), "/".join(parts[length:])) for length in lengths]
        for folder, rest in splits:
            if repository := git.at(folder):
                is_the_nested_ones = bool(found["before"]) and repository.is_linked()
                return Located(found["before"] + rest, self.own) if is_the_nested_ones else None
        if os.path.lexists(root / path):
            return None
        folder, rest = next(((folder, rest) for folder, rest in splits if os.path.lexists(base / rest)), splits[0])
        return Located(found["before"] + rest, self.own if found["before"] else self._removed(folder))

    def holder(self, located: Iterable[Located]) -> Worktree:
        """The one that some files are about. A linked one goes first, since work there also looks at the main one."""
        counts = Counter(one.worktree for one in located if one.worktree)
        return max(counts, key=lambda one: (one != self.main, counts[one]), default=self.own)

    def respell(self, text: str) -> str:
        """A text with the paths of the other worktrees' files as the repository spells them."""
        if not any(sign in text for sign in self.signs):
            return text
        return WORD.sub(self._respelled, self._without_odd_roots(text))

    def _respelled(self, word: re.Match[str]) -> str:
        if "/" not in word[0] or not any(sign in word[0] for sign in self.signs):
            return word[0]
        located = self.locate(word[0])
        is_shortened = located.path != os.path.normpath(word[0]) and word[0].endswith(f"/{located.path}")
        return located.path if is_shortened else word[0]

    def _without_odd_roots(self, text: str) -> str:
        """Those that are more than one word, as with a space."""
        for worktree in self.all:
            for spelling in (str(worktree.root), str(worktree.root).removeprefix(f"{self.own.root}/")):
                if not WORD.fullmatch(spelling):
                    text = text.replace(f"{spelling}/", "")
        return text

    @cached_property
    def signs(self) -> list[str]:
        """A path that is in another worktree has one of these in it."""
        return [CUSTOMARY_SIGN, *(f"{worktree.root.name}/" for worktree in self.all if worktree != self.own)]


def _has(worktree: Worktree, commit: str) -> bool:
    repository = worktree.repository
    return bool(repository and commit and repository.succeeds("merge-base", "--is-ancestor", commit, "HEAD"))
