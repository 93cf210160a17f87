"""Which work a new line comes from."""

import time
from contextlib import suppress
from datetime import datetime

from django.db.models import QuerySet

from memories.branches import discards, merges, tracker
from memories.git import reflogs, repos
from memories.lib import jobs
from memories.models import Project, Work


def find_or_create_work(
    project: Project,
    repository: repos.Repository,
    branch: str,
    commit: str,
    at: datetime | None = None,
    has_edits: bool = False,
) -> Work | None:
    """None for what is committed on the default branch. `at` is when it was learned, unless that is now."""
    if not repository.commit():
        return None
    if not branch and repository.working_branch():
        return None
    clone = str(repository.common_dir)
    new = Work(project=project, clone=clone, branch=branch, start=commit, tip=commit, began=tracker.UNKNOWN_TIME)
    if branch == repository.default_branch():
        if at:
            return _discarded(project, repository, branch, commit, at)
        return _edits_on_default(new, repository)
    with jobs.hold_lock(f"works-{project.uid}"):
        try:
            work = _off_default(new, repository, at, has_edits)
        except repos.GitError:  # `tracker.refresh_works` asks again, and until then it is not merged
            work = new
            work.has_edits = True
        if not work or work.is_everywhere:
            return None
        work.save()
    if at and not work.is_ended and not work.merged_in:
        return _discarded(project, repository, branch, commit, at) or work
    return work


def unplaced_work(project: Project, repository: repos.Repository) -> Work:
    """Work that Git cannot place, and which is therefore never found merged."""
    fields = {"project": project, "clone": str(repository.common_dir), "branch": "", "start": "", "is_ended": True}
    return Work.objects.filter(**fields).first() or Work.objects.create(**fields, has_edits=True)


def _discarded(project: Project, repository: repos.Repository, branch: str, commit: str, at: datetime) -> Work | None:
    """For what is distilled after the commit that it was learned on has been thrown away."""
    with suppress(repos.GitError):
        return discards.discarded_work_at(project, repository, branch, commit, at)
    return None


def _edits_on_default(new: Work, repository: repos.Repository) -> Work | None:
    """Uncommitted edits on the default branch. Every checkout counts as having them, unless they are given a branch."""
    with suppress(repos.GitError):  # then there may be some
        if not merges.has_uncommitted_changes(repository, with_new_files=False):
            return None
    new.folder = str(repository.root)
    new.log_size = reflogs.head_log_size(repository)
    unmerged = tracker.open_works(new.project_id).filter(merged_in="", is_on_default=True)
    known = unmerged.filter(folder=new.folder, log_size=new.log_size).first()
    if known:
        return known
    new.began = 0  # it is no spell of any branch yet
    new.is_on_default = True
    new.has_edits = True
    new.save()
    return new


def _off_default(new: Work, repository: repos.Repository, at: datetime | None, has_edits: bool) -> Work | None:
    if _is_looking_at_the_past(new, repository):
        return None
    of_its_clone = tracker.checkouts_by_clone(new.project).get(new.clone, [])
    others = [one for one in of_its_clone if one != repository]
    checkouts = [repository, *others]
    for known in tracker.open_works(new.project_id).filter(clone=new.clone, is_ended=False):
        tracker.update_work(checkouts, known)  # one may have taken this name since

    work = _on_branch(new, checkouts, at) if new.branch else _on_no_branch(new, repository)
    tracker.update_work(checkouts, work)
    tracker.detect_merges(repository, [work])
    if work.merged_in and not at and merges.has_uncommitted_changes(repository, with_new_files=False):
        work = _sequel_to(work)
    if has_edits or work.has_commits or merges.has_uncommitted_changes(repository):
        work.has_edits = True
    if not work.has_commits and merges.is_checked_out(repository, work):
        work.folder = str(repository.root)
        work.log_size = 0
        if work.has_edits and work.branch:
            work.log_size = reflogs.head_log_size(repository)
    return work


def _is_looking_at_the_past(new: Work, repository: repos.Repository) -> bool:
    """The main worktree is detached at a commit of the default branch."""
    if new.branch or repository.is_linked():
        return False
    return reflogs.is_on_default(repository, repository.commit())


def _sequel_to(merged: Work) -> Work:
    """New work for edits that were made on a branch after its merge."""
    return Work(
        project=merged.project,
        clone=merged.clone,
        branch=merged.branch,
        folder=merged.folder,
        start=merged.start,
        began=merged.began,
        tip=merged.tip,
        after=merged.tip,
    )


def _on_branch(new: Work, checkouts: list[repos.Repository], at: datetime | None) -> Work:
    timestamp = int(at.timestamp()) if at else None
    spell = tracker.lifetime_at(checkouts, new.branch, new.tip, timestamp)
    tracker.set_lifetime(new, spell)
    new.tip = spell.tip
    new.has_commits = spell.has_commits

    branch_tip = checkouts[0].ref(repos.BRANCH_PREFIX + new.branch)
    known = _of_that_name(new).filter(start=spell.start, began=spell.began).first()
    if not known and not branch_tip:
        known = _of_that_name(new).first()
    if not known:
        return new
    has_gone_on = branch_tip not in ("", known.tip) or not known.has_commits
    if known.merged_in and has_gone_on:
        return new
    return known


def _on_no_branch(new: Work, repository: repos.Repository) -> Work:
    new.folder = str(repository.root)
    new.began = int(time.time())
    new.start = repository.commit()
    new.tip = new.start
    known = _of_that_name(new).filter(folder=new.folder, is_ended=False, merged_in="").first()
    return known or new


def _of_that_name(new: Work) -> QuerySet[Work]:
    """The latest first."""
    return Work.objects.filter(project=new.project, clone=new.clone, branch=new.branch).order_by("-pk")
