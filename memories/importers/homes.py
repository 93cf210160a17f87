"""Which project imported history belongs to, by the folder that it was filed under and the paths that it cites.

Only the names and places of folders decide. What a repository contains can confirm a folder, and never stands for one.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from memories import git, remotes, signs
from memories.models import Alias, Checkout, Project

INNER_WORKTREE = re.compile(r"\.(?:[\w-]+/)?worktrees/(?P<name>[^/]+)(?:/|$)")  # as in .claude/worktrees/feat
WORKTREES_BESIDE = re.compile(r"(?:/([^/]+)[._-]worktrees|worktrees/([^/]+))/[^/]+$")  # as in shop.worktrees/feat


class Certainty(IntEnum):
    REMOTE_NAME = 1
    FOLDER_NAME = 2
    PLACE = 3


@dataclass(frozen=True)
class Trace:
    """What one session left: the name of the folder that it ran in, and the absolute paths of its files."""

    name: str
    paths: frozenset[str] = frozenset()

    @property
    def names_its_folder(self) -> bool:
        return any(f"/{self.name}/" in path for path in self.paths)


@dataclass(eq=False)
class Home:
    """A project that history can go to."""

    project: Project
    checkouts: list[Checkout] = field(default_factory=list)
    aliases: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @cached_property
    def present(self) -> list[Path]:
        return [checkout.root for checkout in self.checkouts if checkout.is_present()]

    @property
    def root(self) -> Path | None:
        return next(iter(self.present), None)

    @cached_property
    def repositories(self) -> list[git.Repository]:
        return list(filter(None, map(git.at, self.present)))

    @cached_property
    def places(self) -> set[str]:
        """Where its checkouts are and have been."""
        clones = {one.common_dir: one for one in self.repositories}.values()
        worktrees = [str(root) for clone in clones for root in clone.worktrees()]
        mains = [str(clone.common_dir.parent) for clone in clones if clone.common_dir.name == ".git"]
        return {*self.aliases[Alias.Kind.PATH], *(one.path for one in self.checkouts), *worktrees, *mains}

    @cached_property
    def is_submodule(self) -> bool:
        """Its folder's name was committed, so it opens nothing."""
        return bool(self.repositories) and all("/.git/modules/" in str(one.common_dir) for one in self.repositories)

    @cached_property
    def names(self) -> dict[str, Certainty]:
        """What its top folder may have been called. A worktree's name could be any repository's."""
        if self.is_submodule:
            return {}
        by_remote = filter(None, map(remotes.name_in, self.aliases[Alias.Kind.REMOTE]))
        by_folder = [self.project.name, *(one.root.name for one in self.repositories if not one.is_linked())]
        return dict.fromkeys(by_remote, Certainty.REMOTE_NAME) | dict.fromkeys(by_folder, Certainty.FOLDER_NAME)

    @cached_property
    def labels(self) -> set[str]:
        """What a session in one of its checkouts is filed under."""
        return set() if self.is_submodule else {self.project.name, *(Path(place).name for place in self.places)}

    def has_folder(self, name: str, inner: str, certainty: Certainty) -> bool:
        """Whether a folder of that name on the way to `inner` is a subfolder or a worktree, and no other repository."""
        if worktree := INNER_WORKTREE.match(inner):
            if worktree["name"] == name:
                return True
            inner = inner[worktree.end() :]
        parts = inner.split("/")
        if name not in parts or not (self.root and self.repositories):
            return False
        folder = self.root.joinpath(*parts[: parts.index(name) + 1])
        repository = git.around(folder)
        is_sure = certainty == Certainty.PLACE and self.root != Path.home()  # a repository of dotfiles holds everything
        return bool(repository and repository.root == self.root) and (is_sure or os.path.isdir(folder))


@dataclass(frozen=True)
class Fit:
    home: Home
    top: str  # the folder that stood for the checkout
    certainty: Certainty


class Homes:
    def __init__(self) -> None:
        self._by_id = {project.pk: Home(project) for project in Project.objects.all()}
        for checkout in Checkout.objects.filter(project__lte=max(self._by_id, default=0)).order_by("pk"):
            self._by_id[checkout.project_id].checkouts.append(checkout)
        for alias in Alias.objects.filter(project__lte=max(self._by_id, default=0)):
            self._by_id[alias.project_id].aliases[alias.kind].add(alias.value)
        self.all = [home for home in self._by_id.values() if home.aliases[Alias.Kind.GIT_DIR] or home.root]
        self._by_place = {place: home for home in self.all for place in home.places}
        self._by_place |= {checkout.path: home for home in self.all for checkout in home.checkouts}
        self._by_name = defaultdict(list)
        for home in self.all:
            for name in home.names:
                self._by_name[name].append(home)
        self._tops: dict[str, list[Fit]] = {}

    def of(self, project: Project) -> Home:
        return self._by_id[project.pk]

    def decide(self, traces: Collection[Trace]) -> dict[Trace, Home | None]:
        """A session whose paths tell nothing follows the others of its name, if they and the name all agree."""
        found = {trace: {fit.home for fit in self.fits(trace)} for trace in traces}
        telling = [trace for trace in traces if found[trace] or trace.names_its_folder]
        verdicts = {trace: _only(found[trace]) for trace in telling}
        by_name: dict[str, set[Home | None]] = {name: set(self._called(name)) for name in {one.name for one in traces}}
        for trace, home in verdicts.items():
            by_name[trace.name].add(home)
        return {trace: _only(by_name[trace.name]) for trace in traces} | verdicts

    def fits(self, trace: Trace) -> list[Fit]:
        """The most certain ones."""
        found = []
        for path in trace.paths:
            for fit in self.along(path):
                inner = os.path.dirname(path).removeprefix(fit.top).lstrip("/")
                is_the_top = trace.name == os.path.basename(fit.top) or trace.name in fit.home.names
                if is_the_top or fit.home.has_folder(trace.name, inner, fit.certainty):
                    found.append(fit)
        best = max((fit.certainty for fit in found), default=None)
        return [fit for fit in found if fit.certainty == best]

    def along(self, path: str) -> Iterator[Fit]:
        """Each folder above a file that may have been a checkout, the innermost first."""
        for folder in folders_above(path):
            if folder not in self._tops:
                self._tops[folder] = self._as_top(folder)
            for fit in self._tops[folder]:
                if fit.certainty == Certainty.PLACE or not os.path.lexists(path):  # or it has not moved
                    yield fit

    def _as_top(self, folder: str) -> list[Fit]:
        if home := self._by_place.get(folder):
            return [Fit(home, folder, Certainty.PLACE)]
        beside = WORKTREES_BESIDE.search(folder)
        names = [os.path.basename(folder), *([beside[1] or beside[2]] if beside else [])]
        named = [Fit(home, folder, home.names[name]) for name in names for home in self._by_name.get(name, [])]
        if not (named and os.path.isdir(folder)):
            return named
        real = os.path.realpath(folder)
        if not (repository := git.around(Path(real))):
            home = self._by_place.get(real)
            return [Fit(home, folder, Certainty.PLACE)] if home else named
        # It is still a repository's, which can speak for itself.
        owner = signs.recognise(signs.of(repository)) if str(repository.root) == real else None
        return [Fit(fit.home, folder, Certainty.PLACE) for fit in named if fit.home.project == owner]

    def _called(self, name: str) -> list[Home]:
        """Of the checkouts with one name, `--project` or an earlier import may have chosen."""
        labelled = [home for home in self.all if name in home.labels]
        given = [home for home in self.all if name in home.aliases[Alias.Kind.NAME]]
        return [home for home in labelled if home in given] or [*labelled, *given]


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _only(homes: Collection[Home | None]) -> Home | None:
    return next(iter(homes)) if len(homes) == 1 else None
