"""The worktrees that a session has worked in. An agent often removes one before its turn is read."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from capture.events import Event
from capture.models import Evidence, Session
from memories import git, placing
from memories.paths import Worktrees

ADDING = "worktree add "
ADDITION = re.compile(r"(?:^\$? ?|&& |; )git worktree add ([^;&|<>\n]+)", re.MULTILINE)
OPTIONS_WITH_VALUES = ("-b", "-B", "--reason")
HISTORY_SECONDS = 5


def of(session: Session, events: Sequence[Event] = ()) -> Worktrees:
    """`events` are those that are not stored yet."""
    commands = [event.text for event in events if event.kind == Evidence.Kind.COMMAND and ADDING in event.text]
    if session.pk and session.ended_at:
        stored = session.evidence.filter(kind=Evidence.Kind.COMMAND, text__contains=ADDING).order_by("pk")
        commands = [*stored.values_list("text", flat=True), *commands]
    former = dict(added_by(commands, session.checkout.root))
    if session.folder and not session.imported:
        former.setdefault(session.folder, "")
    known = placing.worktrees_of(session.checkout, former)
    worked_in = {event.cwd: event.branch for event in events if event.cwd}
    vanished = dict(removed_among(worked_in, known))
    return placing.worktrees_of(session.checkout, former | vanished) if vanished else known


def added_by(commands: Iterable[str], root: Path) -> Iterator[tuple[str, str]]:
    """The folder and branch of each worktree that these commands make."""
    for command in commands:
        for written in ADDITION.findall(command):
            try:
                words = shlex.split(written)
            except ValueError:
                continue
            following = dict(pairwise(words))
            plain = [
                word
                for before, word in pairwise(["", *words])
                if not word.startswith("-") and before not in OPTIONS_WITH_VALUES
            ]
            if plain:
                folder = os.path.realpath(root / os.path.expanduser(plain[0]))
                yield folder, following.get("-b") or following.get("-B") or ""


def removed_among(worked_in: dict[str, str], known: Worktrees) -> Iterator[tuple[str, str]]:
    """Of the folders that a transcript names, each with its branch, those that were worktrees."""
    for folder, branch in worked_in.items():
        if not os.path.isabs(folder) or os.path.lexists(folder):
            continue
        around = known.around(folder)
        named = "" if branch == "HEAD" else branch
        if around is None:
            yield folder, named
        elif around.repository is None and around != known.own:
            yield str(around.root), named
        elif around.repository and branch not in ("", around.branch, around.repository.default_branch()):
            if not _was_ever_tracked(around.repository, folder):
                yield folder, named


@lru_cache(maxsize=256)
def _was_ever_tracked(repository: git.Repository, folder: str) -> bool:
    try:
        return bool(repository.run("rev-list", "-1", "--all", "--", f":(literal){folder}", timeout=HISTORY_SECONDS))
    except git.GitError:
        return True


def respell(text: str, kind: str, command_lines: int, worktrees: Worktrees) -> str:
    """What the user typed and what an edit wrote stay, and so does a command, which may copy between worktrees."""
    if kind == Evidence.Kind.PROMPT:
        return text
    if kind == Evidence.Kind.EDIT:
        headline, newline, change = text.partition("\n")
        return worktrees.respell(headline) + newline + change
    if not (kind == Evidence.Kind.COMMAND or text.startswith("$ ")):
        return worktrees.respell(text)
    lines = text.split("\n", command_lines)
    return "\n".join([*lines[:command_lines], *map(worktrees.respell, lines[command_lines:])])
