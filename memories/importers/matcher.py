"""Finds the project that imported history belongs to, from the folder name it was filed under and the paths it cites.

Only the names and places of folders decide. What a repository contains can confirm a folder, but never identifies one.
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
    """Why a folder is taken for a project's checkout, from the weakest reason to the strongest."""

    REMOTE_NAME = 1
    FOLDER_NAME = 2
    PLACE = 3  # a checkout is, or was, at that very path


@dataclass(frozen=True)
class SessionClues:
    """The name of the folder that a session ran in, and the absolute paths of the files that it touched."""

    name: str
    paths: frozenset[str] = frozenset()

    @property
    def own_paths(self) -> list[str]:
        """The paths that lead through a folder with the session's name."""
        folder = f"/{self.name}/"
        return [path for path in self.paths if folder in path]


@dataclass(eq=False)
class KnownProject:
    """A project, with the paths and names by which its history can be recognised."""

    project: Project
    checkouts: list[Checkout] = field(default_factory=list)
    aliases: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @cached_property
    def present_roots(self) -> list[Path]:
        return [checkout.root for checkout in self.checkouts if checkout.is_present()]

    @property
    def root(self) -> Path | None:
        """The oldest checkout that is still on disk."""
        return next(iter(self.present_roots), None)

    @property
    def can_take_history(self) -> bool:
        """Whether history may go here. A repository qualifies even if it has moved, and a plain folder must exist."""
        is_repository = bool(self.aliases[Alias.Kind.GIT_DIR])
        return is_repository or self.root is not None

    @property
    def imported_names(self) -> set[str]:
        """The names whose rows earlier imports gave to this project."""
        return self.aliases[Alias.Kind.NAME]

    @cached_property
    def repositories(self) -> list[repos.Repository]:
        return list(filter(None, map(repos.repository_at, self.present_roots)))

    @cached_property
    def places(self) -> set[str]:
        """The paths where its checkouts and worktrees are, and have been."""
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
        """Whether it is only a submodule. Any committer can choose that folder's name, so it attracts no history."""
        git_dirs = [str(repository.common_dir) for repository in self.repositories]
        return bool(git_dirs) and all("/.git/modules/" in git_dir for git_dir in git_dirs)

    @cached_property
    def names(self) -> dict[str, Certainty]:
        """The names that its top folder may have had. A worktree's is left out, since it could be any repository's."""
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
    def filed_names(self) -> set[str]:
        """The names under which the other tool files a session that ran at the top of one of its checkouts."""
        if self.is_submodule:
            return set()
        folder_names = {Path(place).name for place in self.places}
        return folder_names | {self.project.name}

    def has_folder(self, name: str, inner: str, certainty: Certainty) -> bool:
        """Whether the path `inner`, relative to a checkout, passes through a subfolder or worktree called `name`.

        A folder that belongs to a nested repository does not count.
        """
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
    """A folder in an imported path that may have been a checkout of a project."""

    candidate: KnownProject
    top: str  # that folder's absolute path
    certainty: Certainty


class ProjectMatcher:
    """A snapshot of all projects, against which sessions are matched."""

    def __init__(self) -> None:
        self._by_id = {project.pk: KnownProject(project) for project in Project.objects.all()}
        last_id = max(self._by_id, default=0)  # another process may add a project meanwhile
        for checkout in Checkout.objects.filter(project__lte=last_id).order_by("pk"):
            self._by_id[checkout.project_id].checkouts.append(checkout)
        for alias in Alias.objects.filter(project__lte=last_id):
            self._by_id[alias.project_id].aliases[alias.kind].add(alias.value)

        self.candidates = [candidate for candidate in self._by_id.values() if candidate.can_take_history]
        self._by_place: dict[str, KnownProject] = {}
        self._by_name: dict[str, list[KnownProject]] = defaultdict(list)
        self._folder_matches: dict[str, list[FolderMatch]] = {}  # a cache
        for candidate in self.candidates:
            self._by_place |= dict.fromkeys(candidate.places, candidate)
            for name in candidate.names:
                self._by_name[name].append(candidate)
        # Of the projects that have used one path, the one whose checkout it is now wins.
        for candidate in self.candidates:
            for checkout in candidate.checkouts:
                self._by_place[checkout.path] = candidate

    def known_project(self, project: Project) -> KnownProject:
        return self._by_id[project.pk]

    def match_sessions(self, sessions: Collection[SessionClues]) -> dict[SessionClues, KnownProject | None]:
        """Return each session's project, or None where that is unknown or ambiguous.

        Its paths decide. If they tell nothing, its name does, provided that the other sessions of that name agree.
        """
        by_paths = {}
        options: dict[str, set[KnownProject | None]] = {}  # for each name
        for clues in sessions:
            if clues.name not in options:
                options[clues.name] = set(self._projects_named(clues.name))
            matched = {match.candidate for match in self.best_matches(clues)}
            if matched or clues.own_paths:
                by_paths[clues] = _only(matched)
                options[clues.name].add(by_paths[clues])
        by_name = {clues: _only(options[clues.name]) for clues in sessions}
        return by_name | by_paths

    def best_matches(self, clues: SessionClues) -> list[FolderMatch]:
        """Return the most certain of the matches in a session's paths that also explain its name."""
        matches = []
        for path in clues.paths:
            for match in self.matches_above(path):
                if _explains_name(match, clues.name, path):
                    matches.append(match)
        best = max((match.certainty for match in matches), default=None)
        return [match for match in matches if match.certainty == best]

    def matches_above(self, path: str) -> Iterator[FolderMatch]:
        """Yield each folder above a file that may have been a checkout, the innermost first."""
        for folder in folders_above(path):
            if folder not in self._folder_matches:
                self._folder_matches[folder] = self._match_folder(folder)
            for match in self._folder_matches[folder]:
                # A file that is still there has not moved to a checkout of the same name.
                if match.certainty == Certainty.PLACE or not os.path.lexists(path):
                    yield match

    def _match_folder(self, folder: str) -> list[FolderMatch]:
        """Return a match for each project whose checkout this folder may have been."""
        if folder in self._by_place:
            return [FolderMatch(self._by_place[folder], folder, Certainty.PLACE)]
        names = [os.path.basename(folder)]
        beside = WORKTREES_BESIDE.search(folder)
        if beside:
            names.append(beside["before"] or beside["after"])
        by_name = []
        for name in names:
            for candidate in self._by_name.get(name, []):
                by_name.append(FolderMatch(candidate, folder, candidate.names[name]))
        if not by_name or not os.path.isdir(folder):
            return by_name

        real_path = os.path.realpath(folder)
        repository = repos.repository_containing(Path(real_path))
        if not repository:
            if real_path in self._by_place:
                return [FolderMatch(self._by_place[real_path], folder, Certainty.PLACE)]
            return by_name
        # The folder is still in a repository, whose identity counts for more than a name.
        if str(repository.root) != real_path:
            return []
        owner = identity.recognise_project(identity.identify_repository(repository))
        return [replace(match, certainty=Certainty.PLACE) for match in by_name if match.candidate.project == owner]

    def _projects_named(self, name: str) -> list[KnownProject]:
        """Return the projects that a name may mean. Of namesakes, one that an earlier import chose is preferred."""
        by_folder = [candidate for candidate in self.candidates if name in candidate.filed_names]
        by_import = [candidate for candidate in self.candidates if name in candidate.imported_names]
        by_both = [candidate for candidate in by_folder if candidate in by_import]
        return by_both or by_folder + by_import


def _explains_name(match: FolderMatch, name: str, path: str) -> bool:
    """Whether a session in that checkout, which touched `path`, could have been filed under this name."""
    if name == os.path.basename(match.top) or name in match.candidate.names:
        return True
    folder = os.path.dirname(path)
    inner = folder.removeprefix(match.top).lstrip("/")
    return match.candidate.has_folder(name, inner, match.certainty)


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders above an absolute path, the innermost first, and without `/`."""
    folder, _, _ = path.rpartition("/")
    while folder:
        yield folder
        folder, _, _ = folder.rpartition("/")


def _only(projects: Collection[KnownProject | None]) -> KnownProject | None:
    if len(projects) != 1:
        return None
    return next(iter(projects))
