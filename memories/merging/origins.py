"""Which work a new line comes from."""

import time
from datetime import datetime

from django.db.models import QuerySet

from memories import git
from memories import work as jobs
from memories.merging import changes, following, reflogs, works
from memories.models import Project, Work

PLACE = ("project", "clone", "branch", "folder", "start", "began", "tip")


def of(
    project: Project,
    repository: git.Repository,
    branch: str,
    commit: str,
    at: datetime | None = None,
    has_edits: bool = False,
) -> Work | None:
    """None for what is committed on the default branch. `at` is when it was learned, unless that is now."""
    if not repository.commit() or (not branch and repository.working_branch()):
        return None
    clone = str(repository.common_dir)
    new = Work(project=project, clone=clone, branch=branch, start=commit, tip=commit, began=following.UNKNOWN)
    if branch == repository.default_branch():
        return None if at else _edits_on_default(new, repository)
    with jobs.lock(f"works-{project.uid}"):
        try:
            work = _off_default(new, repository, at, has_edits)
        except git.GitError:  # `works.refresh` asks again, and until then it is not merged
            work, new.has_edits = new, True
        if not work or work.is_everywhere:
            return None
        work.save()
    return work


def _edits_on_default(new: Work, repository: git.Repository) -> Work | None:
    """Every checkout counts as having them, unless they are given a branch."""
    try:
        if not changes.are_uncommitted(repository, with_new_files=False):
            return None
    except git.GitError:
        pass  # there may be some
    place = {"folder": str(repository.root), "log_size": reflogs.head_log_size(repository), "is_on_default": True}
    values = {"clone": new.clone, "branch": new.branch, "start": new.start, "tip": new.tip, "has_edits": True}
    unmerged = works.open_in(new.project_id).filter(merged_in="")
    return unmerged.filter(**place).first() or Work.objects.create(project=new.project, **place, **values)


def _off_default(new: Work, repository: git.Repository, at: datetime | None, has_edits: bool) -> Work | None:
    if not (new.branch or repository.is_linked()) and reflogs.is_on_default(repository, repository.commit()):
        return None  # only looking at an earlier state
    others = [one for one in works.clones(new.project).get(new.clone, []) if one != repository]
    checkouts = [repository, *others]
    for known in works.open_in(new.project_id).filter(clone=new.clone, is_ended=False):
        works.follow(checkouts, known)  # one may have taken this name since
    work = _on_branch(new, checkouts, at) if new.branch else _on_no_branch(new, repository)
    works.follow(checkouts, work)
    works.note_merges(repository, [work])
    if work.merged_in and not at and changes.are_uncommitted(repository, with_new_files=False):
        work = Work(**{name: getattr(work, name) for name in PLACE}, after=work.tip)  # these edits were not merged
    work.has_edits |= has_edits or work.has_commits or changes.are_uncommitted(repository)
    if not work.has_commits and following.is_checked_out(repository, work):
        work.folder = str(repository.root)
        work.log_size = reflogs.head_log_size(repository) if work.has_edits and work.branch else 0
    return work


def _on_branch(new: Work, checkouts: list[git.Repository], at: datetime | None) -> Work:
    spell = following.spell_at(checkouts, new.branch, new.tip, int(at.timestamp()) if at else None)
    new.start, new.began, new.tip, new.has_commits = spell.start, spell.began, spell.tip, spell.has_commits
    tip = checkouts[0].ref(git.HEADS + new.branch)
    known = _of_that_name(new).filter(start=spell.start, began=spell.began).first()
    if not (known or tip):
        known = _of_that_name(new).first()
    if not known:
        return new
    has_gone_on = tip not in ("", known.tip) or not known.has_commits
    return new if known.merged_in and has_gone_on else known


def _on_no_branch(new: Work, repository: git.Repository) -> Work:
    new.folder, new.began = str(repository.root), int(time.time())
    new.start = new.tip = repository.commit()
    return _of_that_name(new).filter(folder=new.folder, is_ended=False, merged_in="").first() or new


def _of_that_name(new: Work) -> QuerySet[Work]:
    """The latest first."""
    return Work.objects.filter(project=new.project, clone=new.clone, branch=new.branch).order_by("-pk")
