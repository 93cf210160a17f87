"""The worktrees that a session has worked in. An agent often removes one before its turn is read."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from capture.events.factory import PROMPT_SIGN, Event
from capture.models import Evidence, Session
from memories.git import repos
from memories.lib import caches
from memories.projects import worktree_paths
from memories.projects.worktree_paths import Worktrees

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
