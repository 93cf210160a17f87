"""Which worktree of a repository holds a path, and how the repository spells that path.

Migrations use this too, so it uses no models. `memories.projects.worktree_paths` adds what the history remembers.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from memories import exclusions
from memories.git import repos
from memories.lib import files
from memories.models import Checkout, Memory, Work
from memories.projects import freshness, resolver

LINE_NUMBER = re.compile(r"(?<=\w):\d+(?:[:-]\d+)?$")


def relative_path(path: str, root: Path | str) -> str:
    """A path as the repository spells it, if it is inside; otherwise as it was. A line number is dropped."""
    prefix = f"{root}/"
    path = os.path.normpath(LINE_NUMBER.sub("", path))
    if os.path.isabs(path) and not path.startswith(prefix):
        real = os.path.realpath(path)
        if real.startswith(prefix):
            return real.removeprefix(prefix)
    return path.removeprefix(prefix)


# Where tools keep a checkout's worktrees: in .worktrees/, or in worktrees/ in a hidden folder of their own.
WORKTREES_FOLDER = r"\.(?:(?!git/)[\w-]+/)?worktrees/"
IN_WORKTREES_FOLDER = re.compile(rf"(?P<before>(?:[^/]+/)*?)(?P<folder>{WORKTREES_FOLDER})(?P<after>[^/]+/.+)")
WORKTREES_MARKER = "worktrees/"
WORD = re.compile(r"(?<![\w./~@+-])[\w./@+-]{1,1000}")
BRANCH_PREFIXES = ("worktree-", "")  # before a worktree's name, in the name of the branch that was made for it
MAX_NAME_PARTS = 3  # a worktree can be named as its branch is, with slashes


@dataclass(frozen=True)
class Worktree:
    root: Path
    repository: repos.Repository | None = None  # None for one that was removed, and for a plain folder
    last_branch: str = ""  # of one that was removed, if that is known
    removed_from: repos.Repository | None = None

    @cached_property
    def branch(self) -> str:
        if self.repository:
            return self.repository.working_branch()
        if self.last_branch or not self.removed_from:
            return self.last_branch
        for prefix in BRANCH_PREFIXES:
            named_after_it = prefix + self._name()
            if self.removed_from.tips(named_after_it):
                return named_after_it
        return ""

    def _name(self) -> str:
        _, customary, name = str(self.root).rpartition(WORKTREES_MARKER)
        if customary:
            return name
        return self.root.name

    @cached_property
    def commit(self) -> str:
        if not self.repository:
            return ""
        return self.repository.commit()

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.root}/")

    def has_commit(self, commit: str) -> bool:
        if not self.repository or not commit:
            return False
        return self.repository.succeeds("merge-base", "--is-ancestor", commit, "HEAD")


@dataclass(frozen=True)
class LocatedPath:
    path: str  # as the repository spells it
    worktree: Worktree | None = None  # None for a path that is outside them all


class PathSplit(NamedTuple):
    """One way to cut a path into a worktree's folder and a path inside it."""

    folder: Path
    inner: str


class Worktrees:
    """Those of one checkout's repository. `former` maps folders that once were worktrees to their branch, or to ""."""

    def __init__(self, root: Path, former: Mapping[str, str] | None = None) -> None:
        self.own = Worktree(root, repos.repository_at(root))
        self._former = former or {}

    @cached_property
    def all(self) -> list[Worktree]:
        """The innermost first."""
        folders: list[Path | str] = []
        repository = self.own.repository
        if repository:
            folders += [repository.common_dir.parent, *repository.worktrees()]
        folders += self._former
        found = {self.own.root: self.own}
        for folder in folders:
            root = Path(os.path.realpath(folder))
            if root in found:
                continue
            worktree = self._at(root)
            if worktree:
                found[root] = worktree
        return sorted(found.values(), key=_depth, reverse=True)

    @cached_property
    def main(self) -> Worktree:
        for worktree in self.all:
            if worktree.repository and not worktree.repository.is_linked():
                return worktree
        return self.own

    @cached_property
    def signs(self) -> list[str]:
        """A path that is in another worktree contains one of these."""
        names = [f"{worktree.root.name}/" for worktree in self.all if worktree != self.own]
        return [WORKTREES_MARKER, *names]

    def may_name_another(self, text: str) -> bool:
        return any(sign in text for sign in self.signs)

    def _at(self, root: Path) -> Worktree | None:
        """None if something else is in that folder by now."""
        if not os.path.lexists(root):
            return self._removed(root, self._former.get(str(root), ""))
        ours = self.own.repository
        theirs = repos.repository_at(root)
        if not ours or not theirs or theirs.common_dir != ours.common_dir:
            return None
        if exclusions.exclusion_for(root):
            return None
        return Worktree(root, theirs)

    def _removed(self, root: Path, last_branch: str = "") -> Worktree:
        return Worktree(root, last_branch=last_branch, removed_from=self.own.repository)

    def around(self, path: str) -> Worktree | None:
        """The one that an absolute folder is in."""
        return self.locate(f"{path}/any").worktree

    def on(self, branch: str, commit: str = "") -> Worktree | None:
        """The one that has this branch checked out or, with no branch, a detached one that contains this commit."""
        candidates = []
        for worktree in [self.own, *self.all]:
            if worktree.repository and worktree.branch == branch:
                candidates.append(worktree)
        if branch:
            return next(iter(candidates), None)
        exact = [worktree for worktree in candidates if worktree.commit == commit]
        for worktree in exact or candidates:
            if worktree.has_commit(commit):
                return worktree
        return None

    def locate(self, path: str) -> LocatedPath:
        """A relative path starts at the checkout."""
        spelled = relative_path(path, self.own.root)
        full, worktree = self._resolve(spelled)
        if worktree and full != str(worktree.root):
            inner = full.removeprefix(f"{worktree.root}/")
            return self._by_custom(worktree.root, inner) or LocatedPath(inner, worktree)
        if files.is_safe_relative(spelled):
            return LocatedPath(spelled, self.own)
        return LocatedPath(spelled)

    def _resolve(self, spelled: str) -> tuple[str, Worktree | None]:
        """The absolute path, and the worktree that it is in."""
        full = os.path.normpath(self.own.root / spelled)
        worktree = self._innermost(full)
        if worktree == self.own and not os.path.lexists(full):
            # An agent that has entered a worktree may still spell paths from the checkout that it left.
            from_main = os.path.normpath(self.main.root / spelled)
            holder = self._innermost(from_main)
            if holder != self.main or IN_WORKTREES_FOLDER.match(spelled):
                full = from_main
                worktree = holder
        if worktree:
            return full, worktree
        if "\0" not in full:
            full = os.path.realpath(full)
        return full, self._innermost(full) or self._removed_elsewhere(full)

    def _innermost(self, path: str) -> Worktree | None:
        for worktree in self.all:
            if worktree.holds(path):
                return worktree
        return None

    def _removed_elsewhere(self, path: str) -> Worktree | None:
        """Tools that keep worktrees in the user's home name each after the repository, in a folder of its own."""
        name = re.escape(self.main.root.name)
        found = re.match(rf"(?P<root>.*/{WORKTREES_FOLDER}[^/]+/{name})/", path)
        if not found or os.path.lexists(found["root"]):
            return None
        return self._removed(Path(found["root"]))

    def _by_custom(self, root: Path, path: str) -> LocatedPath | None:
        """For a worktree that Git does not list here: one that was removed, a coworker's or a nested repository's."""
        if WORKTREES_MARKER not in path:
            return None
        found = IN_WORKTREES_FOLDER.match(path)
        if not found:
            return None
        nested = found["before"]  # the place of the nested repository that the worktree is of, if any
        base = root / nested
        if nested and not repos.repository_at(base):
            return None
        splits = _splits(base / found["folder"], found["after"])
        for split in splits:
            repository = repos.repository_at(split.folder)
            if repository and nested and repository.is_linked():
                return LocatedPath(nested + split.inner, self.own)
            if repository:
                return None
        if os.path.lexists(root / path):
            return None
        split = _likeliest(splits, base)
        if nested:
            return LocatedPath(nested + split.inner, self.own)
        return LocatedPath(split.inner, self._removed(split.folder))

    def holder(self, located: Iterable[LocatedPath]) -> Worktree:
        """The one that has most of these files. A linked one wins, since work there also looks at the main one."""
        counts = Counter(one.worktree for one in located if one.worktree)

        def claim(worktree: Worktree) -> tuple[bool, int]:
            return worktree != self.main, counts[worktree]

        return max(counts, key=claim, default=self.own)

    def respell(self, text: str) -> str:
        """A text with the paths of the other worktrees' files as the repository spells them."""
        if not self.may_name_another(text):
            return text
        return WORD.sub(self._respell_word, self._without_odd_roots(text))

    def _respell_word(self, match: re.Match[str]) -> str:
        word = match[0]
        if "/" not in word or not self.may_name_another(word):
            return word
        path = self.locate(word).path
        is_shortened = path != os.path.normpath(word)
        if is_shortened and word.endswith(f"/{path}"):
            return path
        return word

    def _without_odd_roots(self, text: str) -> str:
        """Remove the roots that WORD cannot match, such as one with a space."""
        for worktree in self.all:
            absolute = str(worktree.root)
            relative = absolute.removeprefix(f"{self.own.root}/")
            for spelling in (absolute, relative):
                if not WORD.fullmatch(spelling):
                    text = text.replace(f"{spelling}/", "")
        return text


def _depth(worktree: Worktree) -> int:
    return len(worktree.root.parts)


def _splits(parent: Path, path: str) -> list[PathSplit]:
    """The shortest name first."""
    parts = path.split("/")
    longest_name = min(len(parts) - 1, MAX_NAME_PARTS)
    splits = []
    for length in range(1, longest_name + 1):
        folder = parent.joinpath(*parts[:length])
        inner = "/".join(parts[length:])
        splits.append(PathSplit(folder, inner))
    return splits


def _likeliest(splits: list[PathSplit], checkout: Path) -> PathSplit:
    for split in splits:
        if os.path.lexists(checkout / split.inner):
            return split
    return splits[0]


# JOINED: Tying a memory to the worktree that holds its files.


def worktrees_of(checkout: Checkout, former: Mapping[str, str] | None = None) -> Worktrees:
    """With the removed ones that the project remembers. If the checkout is itself gone, another stands in for it."""
    if not checkout.project.pk:
        return Worktrees(checkout.root, former)
    remembered = _last_branches(checkout.project.pk)
    for folder, branch in (former or {}).items():
        remembered[folder] = branch or remembered.get(folder, "")
    root = checkout.root
    if not os.path.lexists(root):
        present = checkout.project.present_checkouts()
        if present:
            root = present[0].root
    return Worktrees(root, remembered)


def _last_branches(project_id: int) -> dict[str, str]:
    """Each folder that the project has been worked on in, with its last known branch or ""."""
    stored = Checkout.objects.filter(project=project_id).values_list("path", flat=True)
    pruned = resolver.pruned_paths(project_id)
    branches = dict.fromkeys([*stored, *pruned], "")
    works = Work.objects.filter(project=project_id).exclude(folder="")
    branches.update(works.order_by("pk").values_list("folder", "branch"))
    return branches


def normalize_paths(named: Iterable[str], checkout: Checkout) -> list[str]:
    """Paths as memories cite them, whichever worktree they were named in."""
    spelled = [relative_path(path, checkout.root) for path in named]
    if not any("/" in path for path in spelled):
        return spelled
    worktrees = worktrees_of(checkout)
    return [worktrees.locate(path).path for path in spelled]


def branch_and_commit(worktrees: Worktrees, holder: Worktree) -> dict[str, str]:
    """The branch and commit of a memory about the files in that worktree, as keyword arguments of `Memory`."""
    repository = worktrees.own.repository
    commit = holder.commit
    if repository and not holder.repository:
        commit = _tip(repository, holder.branch)
    return {"branch": holder.branch, "commit": commit}


def anchor_in_worktree(memory: Memory, worktrees: Worktrees, holder: Worktree) -> dict[str, Any]:
    """A removed worktree's files are taken from its branch or, once that has gone too, from the checkout."""
    if holder.repository:
        return freshness.anchor_files_with_git(memory, holder.root)
    found = freshness.anchor_files_with_git(memory, worktrees.own.root)
    repository = worktrees.own.repository
    if repository:
        tip = _tip(repository, holder.branch)
        if tip:
            found |= freshness.anchor_files_in_commit(memory, repository, tip)
    return found


def _tip(repository: repos.Repository, branch: str) -> str:
    if not branch:
        return ""
    return repository.ref(repos.BRANCH_PREFIX + branch)


def paths_through_worktrees(stored: Iterable[str], worktrees: Worktrees) -> dict[str, LocatedPath]:
    """Those of these paths that lead through another worktree's folder."""
    found = {}
    for path in stored:
        if not worktrees.may_name_another(path):
            continue
        located = worktrees.locate(path)
        if located.worktree and located.path != os.path.normpath(path):
            found[path] = located
    return found


def repair_memory_paths(memory: Memory, worktrees: Worktrees) -> Worktree | None:
    """Respell the files whose paths lead through a worktree, without saving. Returns that worktree, if there is one.

    Earlier releases stored such paths, together with the branch of the checkout that the session began in.
    """
    # A migration passes its own model, which has no `files`.
    moved = paths_through_worktrees(memory.files_modified + memory.files_read, worktrees)
    if not moved:
        return None
    new_paths = {path: located.path for path, located in moved.items()}
    replace_file_paths(memory, new_paths)
    kept_anchors = {}
    moved_anchors = {}
    for path, anchor in memory.anchors.items():
        if path in new_paths:
            moved_anchors[new_paths[path]] = anchor
        else:
            kept_anchors[path] = anchor
    memory.anchors = kept_anchors | moved_anchors
    return worktrees.holder(moved.values())


def replace_file_paths(memory: Memory, new_paths: Mapping[str, str]) -> None:
    memory.files_read = _replaced(memory.files_read, new_paths)
    memory.files_modified = _replaced(memory.files_modified, new_paths)


def _replaced(cited: list[str], new_paths: Mapping[str, str]) -> list[str]:
    replaced = [new_paths.get(path, path) for path in cited]
    return list(dict.fromkeys(replaced))


def repair_incoming_paths(memory: Memory, root: Path) -> None:
    """For a line that is being read or imported. Few need it, so a cheap test comes first."""
    for path in memory.files_modified + memory.files_read:
        if WORKTREES_MARKER in path:
            repair_memory_paths(memory, Worktrees(root))
            return
