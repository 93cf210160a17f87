"""Where a finding belongs: its files, and the worktree, branch and work that they were changed in."""

import os
import re
from typing import NamedTuple

from capture.models import Evidence, Session
from memories.branches import origins
from memories.git import repos
from memories.models import Work
from memories.projects.worktree_paths import Worktree, Worktrees
from memories.text.strings import redact_and_strip

MAX_FILES = 50


class FindingLocation(NamedTuple):
    worktree: Worktree
    branch: str
    commit: str
    work: Work | None


def files_in_evidence(stated: list[str], shown: list[Evidence], worktrees: Worktrees) -> list[str]:
    """Return those of a finding's files that the evidence really names, relative to the repository."""
    texts = []
    touched: set[str] = set()
    for row in shown:
        texts += [row.text, *row.files]
        touched.update(row.files)
    shown_text = "\n".join(texts)

    files = []
    for name in map(redact_and_strip, stated[:MAX_FILES]):
        if not name:
            continue
        path = worktrees.locate(name).path
        whole_name = rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)"  # cart.py, but not old_cart.py or cart.py.bak
        if re.search(whole_name, shown_text):
            files.append(path)
        elif os.path.isabs(name) and not os.path.lexists(os.path.dirname(name)):  # as in a worktree that is gone by now
            endings = [ending for ending in touched if name.endswith(f"/{ending}")]
            if endings:
                files.append(max(endings, key=len))
    return files


def locate_finding(
    session: Session, last_cited: Evidence, shown: list[Evidence], files: list[str], worktrees: Worktrees
) -> FindingLocation:
    """Locate a finding by the last evidence that it cites or, if its files were edited elsewhere, by the last edit."""
    deciding = last_cited
    edits = [row for row in shown if row.kind == Evidence.Kind.EDIT and set(files).intersection(row.files)]
    last_edit = max(reversed(edits), key=lambda row: row.at, default=None)
    if last_edit and _was_made_elsewhere(last_edit, last_cited, worktrees):
        deciding = last_edit
    worktree = _worktree_of(session, deciding, worktrees)
    repository = worktree.repository or worktrees.own.repository
    work = None
    if repository:
        work = _work_of(session, deciding, repository, may_move=deciding is last_cited)
    return FindingLocation(worktree, deciding.branch, deciding.commit, work)


def _was_made_elsewhere(edit: Evidence, cited: Evidence, worktrees: Worktrees) -> bool:
    """Return whether an edit was made in another worktree than the one that the cited evidence is from."""
    repository = worktrees.own.repository
    if not repository:
        return False
    if edit.branch == cited.branch and edit.commit == cited.commit:
        return False
    edited_in = worktrees.on_branch(edit.branch, edit.commit)
    cited_in = worktrees.on_branch(cited.branch, cited.commit)
    if edited_in and cited_in:
        return edited_in != cited_in
    return edit.branch != cited.branch and _is_own_branch(edit.branch, repository)


def _worktree_of(session: Session, row: Evidence, worktrees: Worktrees) -> Worktree:
    """Return the worktree that now has the files which a piece of evidence is about."""
    latest = worktrees.containing(session.folder or session.checkout.path) or worktrees.own
    if _is_checked_out(row, latest):
        return latest
    checked_out = worktrees.on_branch(row.branch, row.commit)
    if checked_out:
        return checked_out
    repository = worktrees.own.repository
    if not repository or not row.branch:
        return latest
    if latest.repository and row.branch == repository.default_branch():
        return latest  # uncommitted edits were carried over to the branch that is checked out now
    return Worktree(latest.root, last_branch=row.branch)  # no worktree has the files now, only the branch


def _is_checked_out(row: Evidence, worktree: Worktree) -> bool:
    if not worktree.repository or worktree.branch != row.branch:
        return False
    return bool(row.branch) or worktree.commit == row.commit


def _work_of(session: Session, row: Evidence, repository: repos.Repository, may_move: bool) -> Work | None:
    """Return the work that a piece of evidence is part of. With `may_move`, that may be the session's later branch."""
    branch = row.branch
    at = row.at
    # Work often begins on the default branch, and gets its own branch only when it is committed.
    is_another_worktree = repository.is_linked() and str(repository.root) != session.folder
    if may_move and not is_another_worktree and not _is_own_branch(branch, repository):
        if session.branch and session.ended_at:
            branch = session.branch
            at = session.ended_at
    if session.imported and not (branch and repository.ref(repos.BRANCH_PREFIX + branch)):
        return None  # Git cannot tell whether it was merged, and imported history is not shared unasked
    has_edits = session.evidence.filter(kind=Evidence.Kind.EDIT).exists()
    return origins.find_or_create_work(session.project, repository, branch, row.commit, at, has_edits)


def _is_own_branch(branch: str, repository: repos.Repository) -> bool:
    """Return whether this is a branch for some work: neither the default branch nor a detached HEAD."""
    return branch not in ("", repository.default_branch())
