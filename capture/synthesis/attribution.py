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


def files_in_evidence(stated: list[str], shown: list[Evidence], known: Worktrees) -> list[str]:
    """The files of a finding that the evidence really names, as the repository spells them."""
    texts = []
    touched: set[str] = set()
    for row in shown:
        texts += [row.text, *row.files]
        touched.update(row.files)
    shown_text = "\n".join(texts)

    found = []
    for name in map(redact_and_strip, stated[:MAX_FILES]):
        if not name:
            continue
        path = known.locate(name).path
        if _is_named_in(shown_text, path):
            found.append(path)
        elif _is_in_removed_folder(name):  # a worktree, say, that is gone by now
            endings = [one for one in touched if name.endswith(f"/{one}")]
            if endings:
                found.append(max(endings, key=len))
    return found


def _is_named_in(text: str, path: str) -> bool:
    """As a whole name: cart.py is not named by old_cart.py or cart.py.bak."""
    whole_name = rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)"
    return bool(re.search(whole_name, text))


def _is_in_removed_folder(path: str) -> bool:
    folder = os.path.dirname(path)
    return os.path.isabs(path) and not os.path.lexists(folder)


def locate_finding(
    session: Session, last_cited: Evidence, shown: list[Evidence], files: list[str], known: Worktrees
) -> FindingLocation:
    """That of the last evidence that a finding cites, unless its files were edited in another worktree."""
    deciding = last_cited
    edit = _latest_edit(shown, files)
    if edit and _was_made_elsewhere(edit, last_cited, known):
        deciding = edit
    worktree = _worktree_of(session, deciding, known)
    repository = worktree.repository or known.own.repository
    work = None
    if repository:
        work = _work_of(session, deciding, repository, may_move=deciding is last_cited)
    return FindingLocation(worktree, deciding.branch, deciding.commit, work)


def _latest_edit(shown: list[Evidence], files: list[str]) -> Evidence | None:
    wanted = set(files)
    edits = []
    for row in shown:
        if row.kind == Evidence.Kind.EDIT and wanted.intersection(row.files):
            edits.append(row)
    return max(reversed(edits), key=lambda row: row.at, default=None)


def _was_made_elsewhere(edit: Evidence, cited: Evidence, known: Worktrees) -> bool:
    """Whether an edit was made in another worktree than the one that the cited evidence is from."""
    repository = known.own.repository
    if not repository:
        return False
    if edit.branch == cited.branch and edit.commit == cited.commit:
        return False
    edited_in = known.on(edit.branch, edit.commit)
    cited_in = known.on(cited.branch, cited.commit)
    if edited_in and cited_in:
        return edited_in != cited_in
    return edit.branch != cited.branch and _is_own_branch(edit.branch, repository)


def _worktree_of(session: Session, row: Evidence, known: Worktrees) -> Worktree:
    """Where the files are that a piece of evidence is about."""
    latest = known.around(session.folder or session.checkout.path) or known.own
    if _is_checked_out(row, latest):
        return latest
    checked_out = known.on(row.branch, row.commit)
    if checked_out:
        return checked_out
    repository = known.own.repository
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
    branch = row.branch
    at = row.at
    # Work often begins on the default branch, and gets its own branch only when it is committed.
    is_another_worktree = repository.is_linked() and str(repository.root) != session.folder
    if may_move and not is_another_worktree and not _is_own_branch(branch, repository):
        if session.branch and session.ended_at:
            branch = session.branch
            at = session.ended_at
    if session.imported and not _exists(branch, repository):
        return None  # Git cannot tell whether it was merged, and imported history is not shared unasked
    has_edits = session.evidence.filter(kind=Evidence.Kind.EDIT).exists()
    return origins.find_or_create_work(session.project, repository, branch, row.commit, at, has_edits)


def _is_own_branch(branch: str, repository: repos.Repository) -> bool:
    """Neither the default branch nor a detached head."""
    return branch not in ("", repository.default_branch())


def _exists(branch: str, repository: repos.Repository) -> bool:
    return bool(branch and repository.ref(repos.BRANCH_PREFIX + branch))
