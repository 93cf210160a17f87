"""The work that lines come from: whether it is merged, and which checkouts have it."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memories import exclusions
from memories.git import repos
from memories.lib import jobs
from memories.merging import changes, following
from memories.models import Change, Project, Work
from memories.versions import statuses

MERGED_WORK_DAYS = 30  # after its merge; by then a checkout that lacks it is one that was left behind
UNCHANGED_BRANCH_DAYS = 7  # for which a branch with no changes may still get some

Clones = dict[str, list[repos.Repository]]  # the checkouts of each Git directory

logger = logging.getLogger(__name__)


def checkouts_by_clone(project: Project, even_kept_out: bool = False) -> Clones:
    """With the worktrees that Pilot has not been asked about yet: a first change can come before a first question."""
    checkouts = _known_checkouts(project, even_kept_out)
    one_of_each_clone = {checkout.common_dir: checkout for checkout in checkouts}
    for checkout in one_of_each_clone.values():
        checkouts += _every_worktree(checkout)
    found: Clones = defaultdict(list)
    for checkout in dict.fromkeys(checkouts):
        found[str(checkout.common_dir)].append(checkout)
    return dict(found)


def _known_checkouts(project: Project, even_kept_out: bool = False) -> list[repos.Repository]:
    checkouts = project.checkouts.order_by("pk") if even_kept_out else project.present_checkouts()
    repositories = [repos.repository_at(checkout.root) for checkout in checkouts]
    return [repository for repository in repositories if repository]


def _every_worktree(repository: repos.Repository) -> list[repos.Repository]:
    """Git's record can outlive its worktree, and another repository may be in that folder by now."""
    linked_roots = [root.resolve() for root in repository.worktrees()]
    found = []
    for root in [repository.common_dir.parent, *linked_roots]:
        worktree = repos.repository_at(root)
        if worktree and worktree.common_dir == repository.common_dir and not exclusions.exclusion_for(root):
            found.append(worktree)
    return found


def open_works(project_id: int) -> QuerySet[Work]:
    return Work.objects.filter(project=project_id, is_everywhere=False).order_by("pk")


def update_work(checkouts: list[repos.Repository], work: Work) -> None:
    if work.merged_in or work.stamp == following._work_stamp(checkouts[0], work):
        return
    was_on_default = work.is_on_default
    following._advance_work(checkouts, work)
    work.save()
    if work.is_on_default and not work.log_size:  # its edits were committed there, or discarded
        _mark_merged(work, work.start)
    elif was_on_default and not work.is_on_default:
        statuses.unbind_corrections(work.project_id, work.memory_set.all(), work.retraction_set.all())


def refresh_works(project: Project) -> bool:
    """Follow each open piece of work. Returns whether Git answered every question."""
    if not open_works(project.pk).exists():
        return True
    is_answered = True
    with jobs.hold_lock(f"works-{project.uid}"):
        by_clone = checkouts_by_clone(project)
        works = list(open_works(project.pk))
        for clone in by_clone:
            try:
                _refresh_clone(clone, by_clone, works)
            except repos.GitError as error:
                logger.warning("Could not follow the branches: %s", error)
                is_answered = False
        merged = [work for work in works if work.merged_in]
        _close_merged(merged, _known_checkouts(project))
    return is_answered


def _refresh_clone(clone: str, by_clone: Clones, works: list[Work]) -> None:
    checkouts = by_clone[clone]
    own = [work for work in works if work.clone == clone]
    for work in own:
        update_work(checkouts, work)
        if _was_left_unchanged(checkouts, work):
            _mark_merged(work, work.tip)
    of_deleted_clones = [work for work in works if work.clone not in by_clone]  # this one may have their commits
    detect_merges(checkouts[0], own + of_deleted_clones)


def _was_left_unchanged(checkouts: list[repos.Repository], work: Work) -> bool:
    """A branch that was left for good with nothing changed has nothing to merge."""
    if work.merged_in or work.has_commits or work.has_edits:
        return False
    if not _is_left(work):
        return False
    return not any(following.is_checked_out(checkout, work) for checkout in checkouts)


def _is_left(work: Work) -> bool:
    if work.is_ended:
        return True
    if not repos.repository_at(Path(work.folder)):
        return True
    age = timedelta(seconds=time.time() - work.began)
    return age > timedelta(days=UNCHANGED_BRANCH_DAYS)


def _mark_merged(work: Work, commit: str) -> None:
    work.merged_in = commit
    work.merged_at = timezone.now()
    work.save()
    Change.record_memories(work.project_id, work.memory_set.all())


def detect_merges(repository: repos.Repository, works: list[Work]) -> None:
    """Look for each work's changes in the default branch, if that has moved since the last look."""
    tips = repository.published_tips()
    checked = " ".join(tips)
    unmerged = [work for work in works if work.has_commits and not work.merged_in]
    due = [work for work in unmerged if work.checked != checked]
    new_since = {}  # most were last checked at the same commits
    for work in due:
        if work.checked:
            if work.checked not in new_since:
                new_since[work.checked] = changes.commits_since(repository, tips, work.checked.split())
            if not new_since[work.checked].may_have(work):
                continue
        for tip in tips:
            if changes.commit_has_work(repository, work, tip):
                _mark_merged(work, tip)
                break
    for ids in jobs.batched(work.pk for work in due):
        Work.objects.filter(pk__in=ids).update(checked=checked)


def _close_merged(merged: list[Work], checkouts: list[repos.Repository]) -> None:
    """Once every checkout has a work, its corrections bind."""
    still_lacking: set[int] = set()
    try:
        for checkout in checkouts:
            still_lacking |= lacking(checkout, merged)
    except repos.GitError:
        return
    long_ago = timezone.now() - timedelta(days=MERGED_WORK_DAYS)
    for work in merged:
        is_old = work.merged_at and work.merged_at < long_ago
        if is_old or work.pk not in still_lacking:
            with transaction.atomic():
                Work.objects.filter(pk=work.pk).update(is_everywhere=True)
                statuses.bind_corrections(work.project_id, work.memory_set.all(), work.retraction_set.all())


def lacking(repository: repos.Repository, works: Iterable[Work]) -> frozenset[int]:
    """The ids of those that a checkout does not have. Raises GitError if Git fails."""
    head = _Head(repository, repository.commit())
    return frozenset(work.pk for work in works if not head.has(work))


@dataclass
class _Head:
    """What a checkout has checked out."""

    repository: repos.Repository
    commit: str

    @cached_property
    def branch(self) -> str:
        return self.repository.working_branch()

    @cached_property
    def ahead_of_default(self) -> changes.CommitRange:
        return changes.commits_since(self.repository, [self.commit], self.repository.published_tips())

    def has(self, work: Work) -> bool:
        repository = self.repository
        may_be_its_own = work.branch in ("", self.branch)  # which spares reading HEAD for every other
        if work.is_on_default or (may_be_its_own and following.is_checked_out(repository, work)):
            return True
        if not self.commit:
            return False
        if work.merged_in:
            is_pulled = repository.has_commit(work.merged_in) and repository.is_ancestor(work.merged_in, self.commit)
            return is_pulled or changes.commit_has_work(repository, work, self.commit)
        if not work.has_commits:
            return False
        # The default branch of the work's own clone is known to lack it. That of another clone was not asked.
        if work.clone == str(repository.common_dir) and not self.ahead_of_default.may_have(work):
            return False
        return changes.commit_has_work(repository, work, self.commit)
