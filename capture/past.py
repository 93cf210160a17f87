"""Finding a project's past sessions in the agents' homes, those of removed worktrees included."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from capture.agents import AGENTS
from capture.providers import homes
from capture.transcripts import READERS, stream
from capture.transcripts.reader import Header
from memories import git
from memories.errors import Refused
from memories.models import Checkout
from memories.projects import checkout_for, normalise_remote
from memories.search.words import HASH

HEADER_LINES = 200


@dataclass
class Found:
    paths: list[Path] = field(default_factory=list)
    unplaced: Counter[str] = field(default_factory=Counter)  # transcripts for each gone folder that might be ours


def header_of(path: Path) -> Header | None:
    with suppress(OSError):
        for entry, _ in islice(stream.entries(path), HEADER_LINES):
            for reader in READERS.values():
                if entry and (header := reader.header(entry, path)):
                    return header
    return None


def find(checkout: Checkout) -> Found:
    found = Found()
    verdicts: dict[tuple[str, ...], bool | None] = {}
    for agent in AGENTS.values():
        folders = dict.fromkeys([agent.home(os.environ), *homes.connected(agent)])
        for path in (path for folder in folders for path in agent.reader.history(folder)):
            if not (header := header_of(path)):
                continue
            place = (header.cwd, header.remote, header.commit, header.branch)
            if place not in verdicts:
                verdicts[place] = _belongs(header, checkout)
            if verdicts[place]:
                found.paths.append(path)
            elif verdicts[place] is None:
                found.unplaced[header.cwd] += 1
    return found


def _belongs(header: Header, checkout: Checkout) -> bool | None:
    """None if its folder is gone, and nothing says which project that was."""
    try:
        theirs = checkout_for(header.cwd, must_exist=False, create=False)
    except Refused:
        return False
    if theirs.path == checkout.path or (theirs.project.pk and theirs.project.pk == checkout.project.pk):
        return True
    ours, other = git.at(checkout.root), git.at(theirs.root)
    if ours and other:
        return ours.common_dir == other.common_dir
    if not ours or os.path.isdir(header.cwd) or theirs.project.pk:
        return False
    return _was_a_worktree(header, ours, checkout.project.name)


def _was_a_worktree(header: Header, repository: git.Repository, name: str) -> bool | None:
    folder = Path(header.cwd)
    if any(folder.is_relative_to(worktree) for worktree in repository.worktrees()):
        return True
    if header.remote:
        remotes = repository.ask("config", "--get-regexp", r"^remote\.origin\.url$").split()[1:]
        ours = {normalise_remote(url, repository.root) for url in remotes}
        return normalise_remote(header.remote, repository.root) in ours
    # A commit or a branch can be in another project too, so the folder's name must agree.
    if any(name in part for part in folder.parts):
        if HASH.fullmatch(header.commit) and repository.succeeds("cat-file", "-e", header.commit):
            return True
        if header.branch != repository.default_branch() and header.branch and repository.tips(header.branch):
            return True
    return None
