"""Deciding which work a new memory or retraction comes from."""

import time
from contextlib import suppress
from datetime import datetime

from memories.branches import discards, merges, tracker
from memories.git import reflogs, repos
from memories.git.repos import Repository
from memories.models import Project, Work


def find_or_create_work(
    project: Project,
    repository: Repository,
    branch: str,
    commit: str,
    at: datetime | None = None,
    has_edits: bool = False,
) -> Work | None:
    """Return the work in which something was learned, or None if every checkout has it, as on the default branch.

    `at` is when it was learned, unless that is now. With `has_edits`, the work needs a merge even if no file changed.
    """
    if not repository.commit() or (not branch and repository.working_branch()):
        return None
    clone = str(repository.common_dir)
    new = Work(project=project, clone=clone, branch=branch, start=commit, tip=commit, began=tracker.UNKNOWN_TIME)
    work = None
    if branch != repository.default_branch():
        with tracker.lock_works(project):
            try:
                work = _work_off_default(new, repository, at, has_edits)
            except repos.GitError:  # `tracker.refresh_works` asks again, and until then it is not merged
                work = new
                work.has_edits = True
            if not work or work.is_everywhere:
                return None
            work.save()
        if work.is_ended or work.merged_in:
            return work
    elif not at:
        return _edits_on_default(new, repository)

    if at:  # its commit may have been thrown away before it was distilled
        with suppress(repos.GitError):
            return discards.discarded_work_at(project, repository, branch, commit, at) or work
    return work


def unplaced_work(project: Project, repository: Repository) -> Work:
    """Return the clone's one row for work that Git cannot place, which is therefore never found merged."""
    fields = {"project": project, "clone": str(repository.common_dir), "branch": "", "start": "", "is_ended": True}
    return Work.objects.filter(**fields).first() or Work.objects.create(**fields, has_edits=True)


def _edits_on_default(new: Work, repository: Repository) -> Work | None:
    """Return a work for uncommitted edits on the default branch. Every checkout has it, unless it gets a branch."""
    with suppress(repos.GitError):  # if Git cannot tell, there may be edits
        if not merges.has_uncommitted_changes(repository, with_new_files=False):
            return None
    new.folder = str(repository.root)
    new.log_size = reflogs.head_log_size(repository)
    unmerged = tracker.open_works(new.project_id).filter(merged_in="", is_on_default=True)
    stored = unmerged.filter(folder=new.folder, log_size=new.log_size).first()
    if stored:
        return stored
    new.began = 0  # it has no branch of its own yet
    new.is_on_default = True
    new.has_edits = True
    new.save()
    return new


def _work_off_default(new: Work, repository: Repository, at: datetime | None, has_edits: bool) -> Work | None:
    """Return the up-to-date work of a branch or a detached HEAD, for the caller to save."""
    if not new.branch and not repository.is_linked() and reflogs.is_on_default(repository, repository.commit()):
        return None  # the main worktree is only looking at an old commit
    of_its_clone = tracker.checkouts_by_clone(new.project).get(new.clone, [])
    checkouts = [repository, *(checkout for checkout in of_its_clone if checkout != repository)]
    for stored in tracker.open_works(new.project_id).filter(clone=new.clone, is_ended=False):
        tracker.update_work(checkouts, stored)  # one may have taken this branch's name since

    work = _stored_or_new_work(new, checkouts, at)
    tracker.update_work(checkouts, work)
    tracker.detect_merges(repository, [work])
    if work.merged_in and not at and merges.has_uncommitted_changes(repository, with_new_files=False):
        # Edits on a branch after its merge are new work.
        kept = {name: getattr(work, name) for name in ("project", "clone", "branch", "folder", "start", "began", "tip")}
        work = Work(**kept, after=work.tip)
    if has_edits or work.has_commits or merges.has_uncommitted_changes(repository):
        work.has_edits = True
    if not work.has_commits and merges.is_checked_out(repository, work):
        work.folder = str(repository.root)
        work.log_size = reflogs.head_log_size(repository) if work.has_edits and work.branch else 0
    return work


def _stored_or_new_work(new: Work, checkouts: list[Repository], at: datetime | None) -> Work:
    """Fill in where and when `new` began, and return the stored row for that same work if there is one."""
    repository = checkouts[0]
    same_name = Work.objects.filter(project=new.project, clone=new.clone, branch=new.branch).order_by("-pk")
    if not new.branch:
        new.folder = str(repository.root)
        new.began = int(time.time())
        new.start = new.tip = repository.commit()
        return same_name.filter(folder=new.folder, is_ended=False, merged_in="").first() or new

    lifetime = tracker.lifetime_at(checkouts, new.branch, new.tip, int(at.timestamp()) if at else None)
    new.start, new.began = lifetime.start, lifetime.began
    new.tip = lifetime.tip
    new.has_commits = lifetime.has_commits

    branch_tip = repository.ref(repos.BRANCH_PREFIX + new.branch)
    stored = same_name.filter(start=new.start, began=new.began).first()
    if not stored and not branch_tip:
        stored = same_name.first()
    if not stored:
        return new
    has_gone_on = branch_tip not in ("", stored.tip) or not stored.has_commits
    return new if stored.merged_in and has_gone_on else stored
