"""Where each event happened: in which worktree, on which branch and commit, and to which files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from capture import worktrees
from capture.events.factory import Event
from capture.models import Evidence, Session
from memories.projects.worktree_paths import LocatedPath, Worktree

WINDOWS_FOLDER = re.compile(r"[A-Za-z]:[\\/]")


class Revision(NamedTuple):
    branch: str
    commit: str


class EventLocator:
    """For some events of one session. An event's home is the worktree that its line was recorded in."""

    def __init__(self, session: Session, events: Sequence[Event]) -> None:
        self.known = worktrees.session_worktrees(session, events)
        self.homes: dict[str, Worktree] = {}
        for event in events:
            if event.cwd not in self.homes:
                folder = event.cwd or session.checkout.path
                self.homes[event.cwd] = self._worktree_at(folder)

    def _worktree_at(self, cwd: str) -> Worktree:
        """An imported transcript may name a folder where the checkout used to be."""
        if WINDOWS_FOLDER.match(cwd):
            return self.known.own
        return self.known.around(cwd) or Worktree(Path(cwd))

    def text(self, event: Event) -> str:
        """With paths as the repository spells them."""
        root = self.homes[event.cwd].root
        is_filesystem_root = root == root.parent
        if event.kind == Evidence.Kind.PROMPT or is_filesystem_root:
            return event.text
        prefix = f"{event.cwd}\\" if WINDOWS_FOLDER.match(event.cwd) else f"{root}/"
        text = event.text.replace(prefix, "")
        return worktrees.normalize_paths_in_text(text, event.kind, event.command_lines, self.known)

    def files(self, event: Event) -> list[LocatedPath]:
        return [self._locate(path, event) for path in event.files]

    def _locate(self, path: str, event: Event) -> LocatedPath:
        home = self.homes[event.cwd]
        if WINDOWS_FOLDER.match(event.cwd):  # its folder stands for the checkout
            whole = PureWindowsPath(event.cwd, path)
            if not whole.is_relative_to(event.cwd):
                return LocatedPath(path)
            return self.known.locate(whole.relative_to(event.cwd).as_posix())
        if not path.startswith("~"):
            path = os.path.join(event.cwd or home.root, path)
        located = self.known.locate(path)
        if located.worktree is None and home.holds(path):
            inside = self.known.locate(path.removeprefix(f"{home.root}/"))
            return LocatedPath(inside.path, home)
        return located

    def revision(self, event: Event, files: list[LocatedPath], is_recent: bool) -> Revision:
        """What is checked out now says something only about a recent event."""
        home = self.homes[event.cwd]
        worktree = self._worktree_of(event, files, is_recent)
        if worktree != home:
            return self._revision_away(event, worktree, is_recent)
        named = worktrees.branch_name(event.branch)
        if not is_recent:
            return Revision(named, event.commit)
        if not worktree.repository:
            return Revision(named or worktree.branch, event.commit)
        return self._recent_revision_at_home(event, worktree)

    def _worktree_of(self, event: Event, files: list[LocatedPath], is_recent: bool) -> Worktree:
        """The one that holds its files or, with none, the one that is on the branch which its line names."""
        home = self.homes[event.cwd]
        if any(file.worktree for file in files):
            return self.known.holder(files)
        if is_recent and _names_its_branch(event):
            return self.known.on(event.branch) or home
        return home

    def _revision_away(self, event: Event, worktree: Worktree, is_recent: bool) -> Revision:
        """The branch that the line names counts, unless it is only the branch of the folder that the agent ran in."""
        named = worktrees.branch_name(event.branch)
        branch = worktree.branch
        if _names_its_branch(event) and named not in self._home_branches(event):
            branch = named
        if is_recent and branch == worktree.branch:
            return Revision(branch, worktree.commit)
        return Revision(branch, commit="")

    def _home_branches(self, event: Event) -> tuple[str, str]:
        repository = self.known.own.repository
        default = repository.default_branch() if repository else ""
        return self.homes[event.cwd].branch, default

    def _recent_revision_at_home(self, event: Event, home: Worktree) -> Revision:
        named = worktrees.branch_name(event.branch)
        commit = home.commit or event.commit
        is_checked_out_elsewhere = named and self.known.on(named) not in (None, home)
        if is_checked_out_elsewhere:
            return Revision(home.branch, commit)
        if _names_its_branch(event) and named != home.branch:  # the worktree has changed branch since
            return Revision(named, commit="")
        return Revision(home.branch or named, commit)


def _names_its_branch(event: Event) -> bool:
    """A transcript that gives a commit names its branch only once, when the session starts."""
    return bool(event.branch) and not event.commit
