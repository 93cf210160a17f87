"""Finding a project's past sessions in the agents' homes, including those of removed worktrees."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from capture.ingest import transcript_files
from capture.transcripts.reader import TranscriptHeader
from memories.git import remotes, repos
from memories.index.analyzer import HASH
from memories.lib.errors import Refused
from memories.models import Checkout
from memories.projects.resolver import checkout_for


@dataclass
class FoundTranscripts:
    paths: list[Path] = field(default_factory=list)
    unplaced: Counter[str] = field(default_factory=Counter)  # transcripts for each gone folder that might be ours
    unreadable: list[str] = field(default_factory=list)  # why, for each file; they may be any project's


def find_project_transcripts(checkout: Checkout) -> FoundTranscripts:
    transcripts = FoundTranscripts()
    answers: dict[tuple[str, ...], bool | None] = {}  # asking Git is slow, and many transcripts have the same answer
    for path in transcript_files.all_transcripts():
        try:
            header = transcript_files.read_header(path)
        except OSError as error:
            transcripts.unreadable.append(str(error))
            continue
        if not header:
            continue
        place = (header.cwd, header.remote, header.commit, header.branch)
        if place not in answers:
            answers[place] = _belongs_to(checkout, header)
        if answers[place]:
            transcripts.paths.append(path)
        elif answers[place] is None:
            transcripts.unplaced[header.cwd] += 1
    return transcripts


def _belongs_to(checkout: Checkout, header: TranscriptHeader) -> bool | None:
    """Whether a transcript is of the checkout's project. None if its folder is gone and nothing says whose that was."""
    try:
        recorded_in = checkout_for(header.cwd, must_exist=False, create=False)
    except Refused:
        return False
    is_known_project = recorded_in.project.pk is not None
    if recorded_in.path == checkout.path or (is_known_project and recorded_in.project.pk == checkout.project.pk):
        return True

    repository = repos.repository_at(checkout.root)
    if not repository:
        return False
    recorded_repository = repos.repository_at(recorded_in.root)
    if recorded_repository:
        return recorded_repository.common_dir == repository.common_dir
    if is_known_project or os.path.isdir(header.cwd):
        return False
    return _was_worktree_of(repository, checkout.project.name, header)


def _was_worktree_of(repository: repos.Repository, project_name: str, header: TranscriptHeader) -> bool | None:
    """Whether a transcript's folder, which is gone, was a worktree of the repository. None if nothing says."""
    folder = Path(header.cwd)
    if any(map(folder.is_relative_to, repository.worktrees())):
        return True
    if header.remote:
        setting = repository.output_or_empty("config", "--get-regexp", r"^remote\.origin\.url$")
        urls = setting.split()[1:]  # after the setting's name
        origins = {remotes.normalize_url(url, repository.root, rewrites=[])[0] for url in urls}
        return remotes.normalize_url(header.remote, repository.root, rewrites=[])[0] in origins
    # A commit or a branch can be in another project too, so the folder's name must agree.
    if not any(project_name in part for part in folder.parts):
        return None
    if HASH.fullmatch(header.commit) and repository.succeeds("cat-file", "-e", header.commit):
        return True
    if header.branch not in ("", repository.default_branch()) and repository.tips(header.branch):
        return True
    return None
