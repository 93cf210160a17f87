"""Finding a project's past sessions in the agents' homes, including those of removed worktrees."""

import os
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from capture.ingest import transcript_files
from capture.transcripts.reader import TranscriptHeader
from memories.git import repos
from memories.index.analyzer import HASH
from memories.lib.errors import Refused
from memories.models import Checkout
from memories.projects.identity import normalise_remote
from memories.projects.resolver import checkout_for


@dataclass
class FoundTranscripts:
    paths: list[Path] = field(default_factory=list)
    unplaced: Counter[str] = field(default_factory=Counter)  # transcripts for each gone folder that might be ours
    unreadable: list[str] = field(default_factory=list)  # why, for each file; they may be any project's


class Owner(Enum):
    """Which project a transcript belongs to."""

    THIS = auto()
    ANOTHER = auto()
    UNKNOWN = auto()  # its folder is gone, and nothing says which project that was


def find_project_transcripts(checkout: Checkout) -> FoundTranscripts:
    found = FoundTranscripts()
    owners: dict[tuple[str, ...], Owner] = {}  # asking Git is slow, and many transcripts have the same answer
    for path in transcript_files.all_transcripts():
        try:
            header = transcript_files.read_header(path)
        except OSError as error:
            found.unreadable.append(str(error))
            continue
        if not header:
            continue
        place = (header.cwd, header.remote, header.commit, header.branch)
        if place not in owners:
            owners[place] = _owner(header, checkout)
        if owners[place] is Owner.THIS:
            found.paths.append(path)
        elif owners[place] is Owner.UNKNOWN:
            found.unplaced[header.cwd] += 1
    return found


def _owner(header: TranscriptHeader, checkout: Checkout) -> Owner:
    try:
        theirs = checkout_for(header.cwd, must_exist=False, create=False)
    except Refused:
        return Owner.ANOTHER
    is_known_project = theirs.project.pk is not None
    if theirs.path == checkout.path:
        return Owner.THIS
    if is_known_project and theirs.project.pk == checkout.project.pk:
        return Owner.THIS

    our_repository = repos.repository_at(checkout.root)
    if not our_repository:
        return Owner.ANOTHER
    their_repository = repos.repository_at(theirs.root)
    if their_repository:
        return _this_if(their_repository.common_dir == our_repository.common_dir)
    if is_known_project or os.path.isdir(header.cwd):
        return Owner.ANOTHER
    return _owner_of_gone_folder(header, our_repository, checkout.project.name)


def _owner_of_gone_folder(header: TranscriptHeader, repository: repos.Repository, project_name: str) -> Owner:
    """It may have been a worktree of this repository."""
    folder = Path(header.cwd)
    if any(map(folder.is_relative_to, repository.worktrees())):
        return Owner.THIS
    if header.remote:
        return _this_if(_is_origin(header.remote, repository))
    # A commit or a branch can be in another project too, so the folder's name must agree.
    has_project_name = any(project_name in part for part in folder.parts)
    if has_project_name and _has_its_work(repository, header):
        return Owner.THIS
    return Owner.UNKNOWN


def _this_if(is_ours: bool) -> Owner:
    return Owner.THIS if is_ours else Owner.ANOTHER


def _is_origin(remote: str, repository: repos.Repository) -> bool:
    setting = repository.ask("config", "--get-regexp", r"^remote\.origin\.url$")
    urls = setting.split()[1:]  # after the setting's name
    ours = {normalise_remote(url, repository.root) for url in urls}
    return normalise_remote(remote, repository.root) in ours


def _has_its_work(repository: repos.Repository, header: TranscriptHeader) -> bool:
    """Whether the repository has the transcript's commit, or its branch if that is not the default one."""
    if HASH.fullmatch(header.commit) and repository.succeeds("cat-file", "-e", header.commit):
        return True
    if header.branch in ("", repository.default_branch()):
        return False
    return bool(repository.tips(header.branch))
