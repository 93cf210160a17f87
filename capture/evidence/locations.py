"""The worktrees that a session has worked in. An agent often removes one before its turn is read."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from capture.events.factory import PROMPT_SIGN, Event
from capture.models import Evidence, Session
from memories.git import repos
from memories.lib import caches
from memories.projects import worktree_paths
from memories.projects.worktree_paths import LocatedPath, Worktree, Worktrees

WORKTREE_ADD = "worktree add "
WORKTREE_ADD_COMMAND = re.compile(r"(?:^\$? ?|&& |; )git worktree add ([^;&|<>\n]+)", re.MULTILINE)
OPTIONS_WITH_VALUES = ("-b", "-B", "--reason")
DETACHED = "HEAD"  # what a transcript gives as the branch when there is none
GIT_HISTORY_SECONDS = 5
CACHED_FOLDERS = 256


def session_worktrees(session: Session, events: Sequence[Event] = ()) -> Worktrees:
    """`events` are those that are not stored yet."""
    commands = _adding_commands(session, events)
    former = dict(worktrees_added_by(commands, session.checkout.root))
    if session.folder and not session.imported:
        former.setdefault(session.folder, "")
    known = worktree_paths.worktrees_of(session.checkout, former)

    worked_in = {event.cwd: event.branch for event in events if event.cwd}
    vanished = dict(_removed_worktrees(worked_in, known))
    if not vanished:
        return known
    return worktree_paths.worktrees_of(session.checkout, former | vanished)


def current_worktree(session: Session, cwd: str) -> str:
    """The worktree that holds `cwd`, if it belongs to the repository where the session began."""
    first = repos.repository_at(session.checkout.root)
    present = repos.repository_containing(Path(cwd))
    if first and present and first.common_dir == present.common_dir:
        return str(present.root.resolve())
    return ""


def branch_name(recorded: str) -> str:
    """The branch that a transcript names, or nothing for a detached HEAD."""
    return "" if recorded == DETACHED else recorded


def _adding_commands(session: Session, events: Sequence[Event]) -> list[str]:
    """The session's commands that may have added a worktree, oldest first."""
    commands: list[str] = []
    if session.pk and session.ended_at:
        stored = session.evidence.filter(kind=Evidence.Kind.COMMAND, text__contains=WORKTREE_ADD)
        commands += stored.order_by("pk").values_list("text", flat=True)
    for event in events:
        if event.kind == Evidence.Kind.COMMAND and WORKTREE_ADD in event.text:
            commands.append(event.text)
    return commands


def worktrees_added_by(commands: Iterable[str], root: Path) -> Iterator[tuple[str, str]]:
    """The folder and branch of each worktree that these commands make."""
    for command in commands:
        for written in WORKTREE_ADD_COMMAND.findall(command):
            try:
                arguments = shlex.split(written)
            except ValueError:
                continue
            path = _first_operand(arguments)
            if path is not None:
                folder = os.path.realpath(root / os.path.expanduser(path))
                yield folder, _new_branch(arguments)


def _first_operand(arguments: list[str]) -> str | None:
    previous = ""
    for argument in arguments:
        if not argument.startswith("-") and previous not in OPTIONS_WITH_VALUES:
            return argument
        previous = argument
    return None


def _new_branch(arguments: list[str]) -> str:
    following = dict(pairwise(arguments))
    return following.get("-b") or following.get("-B", "")


def _removed_worktrees(worked_in: dict[str, str], known: Worktrees) -> Iterator[tuple[str, str]]:
    """Of the folders that a transcript names, each with its branch, those that were worktrees and are gone."""
    for folder, branch in worked_in.items():
        if not os.path.isabs(folder) or os.path.lexists(folder):
            continue
        around = known.around(folder)
        if around is None:
            yield folder, branch_name(branch)
        elif around.repository is None:
            if around != known.own:
                yield str(around.root), branch_name(branch)
        elif branch not in ("", around.branch, around.repository.default_branch()):
            # It was inside a worktree and on another branch, but it may only be a folder of that branch.
            if not _was_ever_tracked(around.repository, folder):
                yield folder, branch_name(branch)


@caches.memoize(CACHED_FOLDERS)
def _was_ever_tracked(repository: repos.Repository, folder: str) -> bool:
    try:
        commit = repository.run("rev-list", "-1", "--all", "--", f":(literal){folder}", timeout=GIT_HISTORY_SECONDS)
    except repos.GitError:
        return True
    return bool(commit)


def normalize_paths_in_text(text: str, kind: str, command_lines: int, worktrees: Worktrees) -> str:
    """Evidence with its worktrees' paths as the repository spells them.

    What the user typed and what an edit wrote stay as they are. So does a command, which may copy between worktrees.
    """
    if kind == Evidence.Kind.PROMPT:
        return text
    if kind == Evidence.Kind.EDIT:
        headline, newline, change = text.partition("\n")
        return worktrees.respell(headline) + newline + change
    if kind != Evidence.Kind.COMMAND and not text.startswith(PROMPT_SIGN):
        return worktrees.respell(text)
    parts = text.split("\n", command_lines)
    if len(parts) > command_lines:
        parts[-1] = worktrees.respell(parts[-1])  # the output
    return "\n".join(parts)


# JOINED: Where each event happened: in which worktree, on which branch and commit, and to which files.

WINDOWS_FOLDER = re.compile(r"[A-Za-z]:[\\/]")


class Revision(NamedTuple):
    branch: str
    commit: str


class EventLocator:
    """For some events of one session. An event's home is the worktree that its line was recorded in."""

    def __init__(self, session: Session, events: Sequence[Event]) -> None:
        self.known = session_worktrees(session, events)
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
        return normalize_paths_in_text(text, event.kind, event.command_lines, self.known)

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
        named = branch_name(event.branch)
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
        named = branch_name(event.branch)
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
        named = branch_name(event.branch)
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
