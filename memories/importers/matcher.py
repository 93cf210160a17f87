"""Which project imported history belongs to, by the folder that it was filed under and the paths that it cites.

Only the names and places of folders decide. What a repository contains can confirm a folder, and never stands for one.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from memories.git import remotes, repos
from memories.models import Alias, Checkout, Project
from memories.projects import identity

INNER_WORKTREE = re.compile(r"\.(?:[\w-]+/)?worktrees/(?P<name>[^/]+)(?:/|$)")  # as in .claude/worktrees/feat
# As in shop.worktrees/feat and worktrees/shop/feat.
WORKTREES_BESIDE = re.compile(r"(?:/(?P<before>[^/]+)[._-]worktrees|worktrees/(?P<after>[^/]+))/[^/]+$")


class Certainty(IntEnum):
    REMOTE_NAME = 1
    FOLDER_NAME = 2
    PLACE = 3


@dataclass(frozen=True)
class SessionClues:
    """What one session left: the name of the folder that it ran in, and the absolute paths of its files."""

    name: str
    paths: frozenset[str] = frozenset()

    @property
    def own_paths(self) -> list[str]:
        """Those that lead through a folder of its name."""
        folder = f"/{self.name}/"
        return [path for path in self.paths if folder in path]


@dataclass(eq=False)
class KnownProject:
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

    @property
    def can_take_history(self) -> bool:
        """A repository can, wherever it is now. A plain folder must still be there."""
        is_repository = bool(self.aliases[Alias.Kind.GIT_DIR])
        return is_repository or self.root is not None

    @property
    def imported_names(self) -> set[str]:
        """Those that earlier imports have filed under it."""
        return self.aliases[Alias.Kind.NAME]

    @cached_property
    def repositories(self) -> list[repos.Repository]:
        return list(filter(None, map(repos.repository_at, self.present)))

    @cached_property
    def places(self) -> set[str]:
        """Where its checkouts are and have been."""
        places = set(self.aliases[Alias.Kind.PATH])
        places.update(checkout.path for checkout in self.checkouts)
        clones = {repository.common_dir: repository for repository in self.repositories}
        for git_dir, clone in clones.items():
            places.update(map(str, clone.worktrees()))
            if git_dir.name == ".git":
                places.add(str(git_dir.parent))
        return places

    @cached_property
    def is_submodule(self) -> bool:
        """Anyone who commits can choose a submodule's folder name, so that name must not unlock any history."""
        git_dirs = [str(repository.common_dir) for repository in self.repositories]
        return bool(git_dirs) and all("/.git/modules/" in git_dir for git_dir in git_dirs)

    @cached_property
    def names(self) -> dict[str, Certainty]:
        """What its top folder may have been called. A worktree's name could be any repository's."""
        if self.is_submodule:
            return {}
        names = {}
        for remote in self.aliases[Alias.Kind.REMOTE]:
            name = remotes.repository_name(remote)
            if name:
                names[name] = Certainty.REMOTE_NAME
        names[self.project.name] = Certainty.FOLDER_NAME
        for repository in self.repositories:
            if not repository.is_linked():
                names[repository.root.name] = Certainty.FOLDER_NAME
        return names

    @cached_property
    def labels(self) -> set[str]:
        """What a session in one of its checkouts is filed under."""
        if self.is_submodule:
            return set()
        folder_names = {Path(place).name for place in self.places}
        return folder_names | {self.project.name}

    def has_folder(self, name: str, inner: str, certainty: Certainty) -> bool:
        """Whether a folder of that name on the way to `inner` is a subfolder or a worktree, and no other repository."""
        worktree = INNER_WORKTREE.match(inner)
        if worktree:
            if worktree["name"] == name:
                return True
            inner = inner[worktree.end() :]
        parts = inner.split("/")
        root = self.root
        if name not in parts or not root or not self.repositories:
            return False
        depth = parts.index(name) + 1
        folder = root.joinpath(*parts[:depth])
        repository = repos.repository_containing(folder)
        if not repository or repository.root != root:
            return False
        # A repository of dotfiles holds everything, so there the folder must exist.
        if certainty == Certainty.PLACE and root != Path.home():
            return True
        return os.path.isdir(folder)


@dataclass(frozen=True)
class FolderMatch:
    home: KnownProject
    top: str  # the folder that stood for the checkout
    certainty: Certainty


class ProjectMatcher:
    def __init__(self) -> None:
        self._by_id = _load()
        self.all = [home for home in self._by_id.values() if home.can_take_history]
        self._by_place: dict[str, KnownProject] = {}
        self._by_name: dict[str, list[KnownProject]] = defaultdict(list)
        self._tops: dict[str, list[FolderMatch]] = {}
        for home in self.all:
            self._by_place |= dict.fromkeys(home.places, home)
            for name in home.names:
                self._by_name[name].append(home)
        # Of the projects that have used one path, the one whose checkout it is now wins.
        for home in self.all:
            for checkout in home.checkouts:
                self._by_place[checkout.path] = home

    def of(self, project: Project) -> KnownProject:
        return self._by_id[project.pk]

    def decide(self, traces: Collection[SessionClues]) -> dict[SessionClues, KnownProject | None]:
        """A session whose paths tell nothing follows the others of its name, if they and the name all agree."""
        by_paths = {}
        candidates: dict[str, set[KnownProject | None]] = {}  # for each name
        for trace in traces:
            if trace.name not in candidates:
                candidates[trace.name] = set(self._called(trace.name))
            fitting = {fit.home for fit in self.fits(trace)}
            if fitting or trace.own_paths:
                by_paths[trace] = _only(fitting)
                candidates[trace.name].add(by_paths[trace])
        by_name = {trace: _only(candidates[trace.name]) for trace in traces}
        return by_name | by_paths

    def fits(self, trace: SessionClues) -> list[FolderMatch]:
        """The most certain ones."""
        found = []
        for path in trace.paths:
            for fit in self.along(path):
                if _explains_name(fit, trace.name, path):
                    found.append(fit)
        best = max((fit.certainty for fit in found), default=None)
        return [fit for fit in found if fit.certainty == best]

    def along(self, path: str) -> Iterator[FolderMatch]:
        """Each folder above a file that may have been a checkout, the innermost first."""
        for folder in folders_above(path):
            if folder not in self._tops:
                self._tops[folder] = self._as_top(folder)
            for fit in self._tops[folder]:
                # A file that is still there has not moved to a checkout of the same name.
                if fit.certainty == Certainty.PLACE or not os.path.lexists(path):
                    yield fit

    def _as_top(self, folder: str) -> list[FolderMatch]:
        """The projects whose checkout this folder may have been."""
        if folder in self._by_place:
            return [FolderMatch(self._by_place[folder], folder, Certainty.PLACE)]
        named = self._by_folder_name(folder)
        if not named or not os.path.isdir(folder):
            return named
        real = os.path.realpath(folder)
        repository = repos.repository_containing(Path(real))
        if not repository:
            if real in self._by_place:
                return [FolderMatch(self._by_place[real], folder, Certainty.PLACE)]
            return named
        # It is still in a repository, whose own signs count for more than a name.
        if str(repository.root) != real:
            return []
        owner = identity.recognise_project(identity.identify_repository(repository))
        return [replace(fit, certainty=Certainty.PLACE) for fit in named if fit.home.project == owner]

    def _by_folder_name(self, folder: str) -> list[FolderMatch]:
        names = [os.path.basename(folder)]
        beside = WORKTREES_BESIDE.search(folder)
        if beside:
            names.append(beside["before"] or beside["after"])
        fits = []
        for name in names:
            for home in self._by_name.get(name, []):
                fits.append(FolderMatch(home, folder, home.names[name]))
        return fits

    def _called(self, name: str) -> list[KnownProject]:
        """Of the checkouts with one name, `--project` or an earlier import may have chosen."""
        labelled = [home for home in self.all if name in home.labels]
        given = [home for home in self.all if name in home.imported_names]
        chosen = [home for home in labelled if home in given]
        return chosen or labelled + given


def _load() -> dict[int, KnownProject]:
    by_id = {project.pk: KnownProject(project) for project in Project.objects.all()}
    last_id = max(by_id, default=0)  # another process may add a project meanwhile
    for checkout in Checkout.objects.filter(project__lte=last_id).order_by("pk"):
        by_id[checkout.project_id].checkouts.append(checkout)
    for alias in Alias.objects.filter(project__lte=last_id):
        by_id[alias.project_id].aliases[alias.kind].add(alias.value)
    return by_id


def _explains_name(fit: FolderMatch, name: str, path: str) -> bool:
    """Whether a session in that checkout, which touched `path`, could have been filed under this name."""
    if name == os.path.basename(fit.top) or name in fit.home.names:
        return True
    folder = os.path.dirname(path)
    inner = folder.removeprefix(fit.top).lstrip("/")
    return fit.home.has_folder(name, inner, fit.certainty)


def folders_above(path: str) -> Iterator[str]:
    """The innermost first, and without the root."""
    folder, _, _ = path.rpartition("/")
    while folder:
        yield folder
        folder, _, _ = folder.rpartition("/")


def _only(homes: Collection[KnownProject | None]) -> KnownProject | None:
    if len(homes) != 1:
        return None
    return next(iter(homes))
