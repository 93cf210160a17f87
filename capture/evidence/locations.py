"""Where each event happened: in which worktree, on which branch and commit, and to which files.

An agent often removes a worktree before its turn is read, so removed ones are worked out from the session itself.
"""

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
WINDOWS_FOLDER = re.compile(r"[A-Za-z]:[\\/]")
DETACHED = "HEAD"  # what a transcript gives as the branch when there is none
GIT_HISTORY_SECONDS = 5
CACHED_FOLDERS = 256


class Revision(NamedTuple):
    branch: str
    commit: str


class EventLocator:
    """Locates some events of one session among its worktrees."""

    def __init__(self, session: Session, events: Sequence[Event]) -> None:
        self.worktrees = session_worktrees(session, events)
        self.by_cwd: dict[str, Worktree] = {}  # the worktree that the agent ran in, for each event's `cwd`
        for cwd in dict.fromkeys(event.cwd for event in events):
            folder = cwd or session.checkout.path
            if WINDOWS_FOLDER.match(folder):
                self.by_cwd[cwd] = self.worktrees.own
            else:  # an imported transcript may name a folder where the checkout used to be
                self.by_cwd[cwd] = self.worktrees.containing(folder) or Worktree(Path(folder))

    def text(self, event: Event) -> str:
        """Return the event's text with its paths relative to the repository."""
        root = self.by_cwd[event.cwd].root
        is_filesystem_root = root == root.parent
        if event.kind == Evidence.Kind.PROMPT or is_filesystem_root:
            return event.text
        prefix = f"{event.cwd}\\" if WINDOWS_FOLDER.match(event.cwd) else f"{root}/"
        text = event.text.replace(prefix, "")
        return normalize_paths_in_text(text, event.kind, event.command_lines, self.worktrees)

    def files(self, event: Event) -> list[LocatedPath]:
        return [self._locate(path, event) for path in event.files]

    def _locate(self, path: str, event: Event) -> LocatedPath:
        ran_in = self.by_cwd[event.cwd]
        if WINDOWS_FOLDER.match(event.cwd):  # its folder stands for the checkout
            whole = PureWindowsPath(event.cwd, path)
            if not whole.is_relative_to(event.cwd):
                return LocatedPath(path)
            return self.worktrees.locate(whole.relative_to(event.cwd).as_posix())
        if not path.startswith("~"):
            path = os.path.join(event.cwd or ran_in.root, path)
        located = self.worktrees.locate(path)
        if located.worktree is None and ran_in.holds(path):
            inside = self.worktrees.locate(path.removeprefix(f"{ran_in.root}/"))
            return LocatedPath(inside.path, ran_in)
        return located

    def revision(self, event: Event, files: list[LocatedPath], is_recent: bool) -> Revision:
        """Return the event's branch and commit. What is checked out now says something only about a recent event."""
        ran_in = self.by_cwd[event.cwd]
        named = _branch_name(event.branch)
        worktree = ran_in
        if any(file.worktree for file in files):
            worktree = self.worktrees.with_most_files(files)
        elif is_recent and _names_its_branch(event):
            worktree = self.worktrees.on_branch(event.branch) or ran_in
        if worktree != ran_in:
            return self._revision_elsewhere(event, worktree, is_recent)

        if not is_recent:
            return Revision(named, event.commit)
        if not worktree.repository:
            return Revision(named or worktree.branch, event.commit)
        commit = worktree.commit or event.commit
        is_checked_out_elsewhere = named and self.worktrees.on_branch(named) not in (None, worktree)
        if is_checked_out_elsewhere:
            return Revision(worktree.branch, commit)
        if _names_its_branch(event) and named != worktree.branch:  # the worktree has changed branch since
            return Revision(named, commit="")
        return Revision(worktree.branch or named, commit)

    def _revision_elsewhere(self, event: Event, worktree: Worktree, is_recent: bool) -> Revision:
        """Return the revision of an event in another worktree than the one that the agent ran in.

        The branch that its line names counts, unless that is only the agent's own branch or the default one.
        """
        branch = worktree.branch
        if _names_its_branch(event):
            named = _branch_name(event.branch)
            repository = self.worktrees.own.repository
            default = repository.default_branch() if repository else ""
            if named not in (self.by_cwd[event.cwd].branch, default):
                branch = named
        if is_recent and branch == worktree.branch:
            return Revision(branch, worktree.commit)
        return Revision(branch, commit="")


def _names_its_branch(event: Event) -> bool:
    """Return whether the event's own line gave its branch. A transcript with commits gives both only at its start."""
    return bool(event.branch) and not event.commit


def _branch_name(recorded: str) -> str:
    """Return the branch that a transcript names, or nothing for a detached HEAD."""
    return "" if recorded == DETACHED else recorded


def session_worktrees(session: Session, events: Sequence[Event] = ()) -> Worktrees:
    """Return the worktrees that a session may have worked in, removed ones too. `events` are not stored yet."""
    commands: list[str] = []
    if session.pk and session.ended_at:
        stored = session.evidence.filter(kind=Evidence.Kind.COMMAND, text__contains=WORKTREE_ADD)
        commands += stored.order_by("pk").values_list("text", flat=True)
    commands += [event.text for event in events if event.kind == Evidence.Kind.COMMAND and WORKTREE_ADD in event.text]
    former = dict(worktrees_added_by(commands, session.checkout.root))
    if session.folder and not session.imported:
        former.setdefault(session.folder, "")
    worktrees = worktree_paths.worktrees_of(session.checkout, former)

    worked_in = {event.cwd: event.branch for event in events if event.cwd}
    removed = dict(_removed_worktrees(worked_in, worktrees))
    if not removed:
        return worktrees
    return worktree_paths.worktrees_of(session.checkout, former | removed)


def current_worktree(session: Session, cwd: str) -> str:
    """Return the root of the worktree that holds `cwd`, if it belongs to the repository where the session began."""
    first = repos.repository_at(session.checkout.root)
    present = repos.repository_containing(Path(cwd))
    if first and present and first.common_dir == present.common_dir:
        return str(present.root.resolve())
    return ""


def worktrees_added_by(commands: Iterable[str], root: Path) -> Iterator[tuple[str, str]]:
    """Yield the folder and the new branch of each worktree that these commands make."""
    for command in commands:
        for written in WORKTREE_ADD_COMMAND.findall(command):
            try:
                arguments = shlex.split(written)
            except ValueError:
                continue
            following = dict(pairwise(arguments))
            branch = following.get("-b") or following.get("-B", "")
            for previous, argument in pairwise(["", *arguments]):
                if not argument.startswith("-") and previous not in OPTIONS_WITH_VALUES:
                    yield os.path.realpath(root / os.path.expanduser(argument)), branch
                    break


def _removed_worktrees(worked_in: dict[str, str], worktrees: Worktrees) -> Iterator[tuple[str, str]]:
    """Of the folders that a transcript names, each with its branch, yield those that were worktrees and are gone."""
    for folder, branch in worked_in.items():
        if not os.path.isabs(folder) or os.path.lexists(folder):
            continue
        enclosing = worktrees.containing(folder)
        if enclosing is None:
            yield folder, _branch_name(branch)
        elif enclosing.repository is None:
            if enclosing != worktrees.own:
                yield str(enclosing.root), _branch_name(branch)
        elif branch not in ("", enclosing.branch, enclosing.repository.default_branch()):
            # It was inside a worktree and on another branch, but it may only be a folder of that branch.
            if not _was_ever_tracked(enclosing.repository, folder):
                yield folder, _branch_name(branch)


@caches.memoize(CACHED_FOLDERS)
def _was_ever_tracked(repository: repos.Repository, folder: str) -> bool:
    try:
        commit = repository.run("rev-list", "-1", "--all", "--", f":(literal){folder}", timeout=GIT_HISTORY_SECONDS)
    except repos.GitError:
        return True
    return bool(commit)


def normalize_paths_in_text(text: str, kind: str, command_lines: int, worktrees: Worktrees) -> str:
    """Return evidence's text with paths in any worktree made relative to the repository.

    What the user typed and what an edit wrote stay as they are. So does a command, which may copy between worktrees.
    """
    if kind == Evidence.Kind.PROMPT:
        return text
    if kind == Evidence.Kind.EDIT:
        headline, newline, change = text.partition("\n")
        return worktrees.normalize_text(headline) + newline + change
    if kind != Evidence.Kind.COMMAND and not text.startswith(PROMPT_SIGN):
        return worktrees.normalize_text(text)
    parts = text.split("\n", command_lines)
    if len(parts) > command_lines:
        parts[-1] = worktrees.normalize_text(parts[-1])  # the output
    return "\n".join(parts)
