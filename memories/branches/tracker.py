"""Following each piece of work in Git, also after its branch is gone, until every checkout has it."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memories import exclusions
from memories.branches import merges
from memories.git import reflogs, repos
from memories.git.reflogs import BranchLifetime
from memories.git.repos import Repository
from memories.lib import jobs
from memories.models import Change, Checkout, Project, Work
from memories.versions import statuses

UNKNOWN_TIME = -1  # for `Work.began`, if Git failed just then
SAME_COMMAND_SECONDS = 1  # two reflog entries of one command can be this far apart
MERGED_WORK_DAYS = 30  # after this long, a checkout that still lacks merged work counts as abandoned
UNCHANGED_BRANCH_DAYS = 7  # after this long, a branch with no changes is not expected to get any

Clones = dict[str, list[Repository]]  # the checkouts of each Git directory

logger = logging.getLogger(__name__)


def refresh_works(project: Project) -> bool:
    """Bring a project's open works up to date with Git. Return whether Git answered every question."""
    if not open_works(project.pk).exists():
        return True
    is_answered = True
    with lock_works(project):
        clones = checkouts_by_clone(project)
        works = list(open_works(project.pk))
        of_deleted_clones = [work for work in works if work.clone not in clones]  # any clone may have their commits
        for clone, checkouts in clones.items():
            of_this_clone = [work for work in works if work.clone == clone]
            try:
                for work in of_this_clone:
                    update_work(checkouts, work)
                    if _was_left_unchanged(checkouts, work):
                        _mark_merged(work, work.tip)
                detect_merges(checkouts[0], of_this_clone + of_deleted_clones)
            except repos.GitError as error:
                logger.warning("Could not follow the branches: %s", error)
                is_answered = False
        _close_merged(project, [work for work in works if work.merged_in])
    return is_answered


def open_works(project_id: int) -> QuerySet[Work]:
    """Return the works that some checkout may still lack, oldest first."""
    return Work.objects.filter(project=project_id, is_everywhere=False).order_by("pk")


def lock_works(project: Project) -> AbstractContextManager[bool]:
    return jobs.hold_lock(f"works-{project.uid}")


def checkouts_by_clone(project: Project, with_excluded: bool = False) -> Clones:
    return group_by_clone(project.checkouts.order_by("pk") if with_excluded else project.present_checkouts())


def group_by_clone(registered: Iterable[Checkout]) -> Clones:
    """Group a project's checkouts by Git directory.

    Worktrees that Pilot has not been used in yet are among them, since the user may edit one before asking anything.
    """
    checkouts = _repositories_of(registered)
    for common_dir, checkout in {checkout.common_dir: checkout for checkout in checkouts}.items():
        linked_roots = [root.resolve() for root in checkout.worktrees()]
        for root in [common_dir.parent, *linked_roots]:
            # Git's record can outlive its worktree, and another repository may be in that folder by now.
            worktree = repos.repository_at(root)
            if worktree and worktree.common_dir == common_dir and not exclusions.exclusion_for(root):
                checkouts.append(worktree)
    clones: Clones = defaultdict(list)
    for checkout in dict.fromkeys(checkouts):
        clones[str(checkout.common_dir)].append(checkout)
    return dict(clones)


def _repositories_of(checkouts: Iterable[Checkout]) -> list[Repository]:
    repositories = [repos.repository_at(checkout.root) for checkout in checkouts]
    return [repository for repository in repositories if repository]


def update_work(checkouts: list[Repository], work: Work) -> None:
    """Find where a work has got to, and save that. `checkouts` are those of its clone."""
    repository = checkouts[0]
    if work.merged_in or work.stamp == _work_stamp(repository, work):
        return
    was_on_default = work.is_on_default
    _follow_edits(work)
    if not work.branch:
        _follow_detached_head(work)
    elif not work.is_on_default:
        _follow_branch(checkouts, work)
    work.stamp = _work_stamp(repository, work)
    if not work.is_on_default and repository.has_commit(work.tip):
        _update_base_and_paths(repository, work)
    work.save()

    if work.is_on_default and not work.log_size:  # its edits were committed there, or discarded
        _mark_merged(work, work.start)
    elif was_on_default and not work.is_on_default:
        statuses.unbind_corrections(work.project_id, work.memory_set.all(), work.retraction_set.all())


def _work_stamp(repository: Repository, work: Work) -> str:
    """Return a value that changes when the work may have moved. It is read from files, so idle work runs no Git."""
    if not work.branch:
        if work.is_ended:
            return "ended"
        worktree = repos.repository_at(Path(work.folder))
        return f"{worktree.commit()} {worktree.working_branch()}" if worktree else "gone"
    branch_log = repository.reflog_signature(repos.BRANCH_PREFIX + work.branch)
    checkout = _checkout_with_edits(work)
    head_log = checkout.reflog_signature("HEAD") if checkout else ""
    return " ".join([*repository.tips(work.branch), branch_log, head_log])


def _checkout_with_edits(work: Work) -> Repository | None:
    """Return the checkout in which the work had uncommitted edits, until HEAD has been seen to move there."""
    return repos.repository_at(Path(work.folder)) if work.log_size else None


def _follow_edits(work: Work) -> None:
    """Move a work of uncommitted edits to a new branch, if creating that branch was the next thing that HEAD did."""
    checkout = _checkout_with_edits(work)
    if not checkout:
        work.log_size = 0
        return
    move = reflogs.next_head_entry(checkout, work.log_size)
    if not move:
        return
    work.log_size = 0
    branch = move.switched_to
    if not branch or move.commit != work.tip or branch == checkout.default_branch():
        return
    lifetime = lifetime_at([checkout], branch, move.commit, move.at)
    is_new_branch = lifetime.start == move.commit and lifetime.began >= move.at - SAME_COMMAND_SECONDS
    if is_new_branch:
        work.branch = branch
        work.is_on_default = False
        work.start, work.began = lifetime.start, lifetime.began


def _follow_detached_head(work: Work) -> None:
    """Follow work on no branch while its worktree builds on it. If it is given a new branch, it takes that name."""
    worktree = repos.repository_at(Path(work.folder))
    if work.is_ended or not worktree or not worktree.is_ancestor(work.tip, worktree.commit()):
        work.is_ended = True
        work.has_edits = True
        return
    branch = worktree.working_branch()
    if not branch:
        work.tip = worktree.commit()
        return
    lifetime = _last_begun(reflogs.branch_lifetimes(worktree, branch), None)
    if not lifetime or lifetime.began < work.began or branch == worktree.default_branch():
        work.is_ended = True
        return
    work.branch = branch
    work.start, work.began = lifetime.start, lifetime.began
    work.tip = lifetime.tip
    work.has_commits |= lifetime.has_commits


def _follow_branch(checkouts: list[Repository], work: Work) -> None:
    """Take the tip of the work's branch, which may have been renamed, deleted or used again for other work."""
    repository = checkouts[0]
    lifetimes = reflogs.branch_lifetimes(repository, work.branch)
    if work.began == UNKNOWN_TIME:
        latest = lifetime_at(checkouts, work.branch, work.tip, None)
        work.start, work.began = latest.start, latest.began

    lifetime = _lifetime_of(work, lifetimes)
    if not lifetime and not work.is_ended:
        names = {reflogs.current_branch_name(_head_log(checkout), work.branch, work.began) for checkout in checkouts}
        for new_name in names - {work.branch}:
            lifetime = _lifetime_of(work, reflogs.branch_lifetimes(repository, new_name))
            if lifetime:
                work.branch = new_name
                break

    if lifetime:
        work.tip = lifetime.tip
        work.has_commits = lifetime.has_commits
        work.is_ended = lifetime.ended is not None
    elif not work.is_ended:
        _recover_last_tip(checkouts, work, reused_at=lifetimes[0].began if lifetimes else None)
        work.is_ended = True


def _lifetime_of(work: Work, lifetimes: list[BranchLifetime]) -> BranchLifetime | None:
    for lifetime in lifetimes:
        if lifetime.start == work.start and lifetime.began == work.began:
            return lifetime
    return None


def _recover_last_tip(checkouts: list[Repository], work: Work, reused_at: int | None) -> None:
    """Find the commits that a deleted branch got since Pilot last looked, in HEAD's reflogs and on the remote."""
    visits = [visit for visit in _visits(checkouts, work.branch) if visit.began >= work.began]
    if reused_at is not None:
        visits = [visit for visit in visits if visit.began < reused_at]
    if not visits:  # a removed worktree takes its reflog with it, so anything may have happened
        work.has_edits = True
    reached = {work.start, work.tip}
    for visit in visits:
        has_moved = visit.has_commits or visit.tip != visit.start
        if visit.start in reached and has_moved:
            work.tip = visit.tip
            work.has_commits |= visit.has_commits
            reached.add(visit.tip)
            reached.discard(work.start)

    repository = checkouts[0]
    pushed_tips = repository.remote_tips(work.branch)
    if reused_at is not None or not pushed_tips or pushed_tips[0] == work.tip:
        return
    if not repository.has_commit(work.tip) or repository.is_ancestor(work.tip, pushed_tips[0]):
        work.tip = pushed_tips[0]
        work.has_commits = True


def _update_base_and_paths(repository: Repository, work: Work) -> None:
    """Note where the work parted from the default branch, and which files it has changed since."""
    fork = repository.merge_base(work.tip, repository.default_tips())
    has_forked = fork not in ("", work.tip)
    if has_forked:
        work.base = fork
        work.has_commits = True
    else:  # a shallow clone may not reach back to the fork, and merged work is its own fork
        work.base = work.base or work.start or work.tip
    if not fork and work.tip != work.start:
        work.has_commits = True
    if work.tip == work.after:  # those commits belong to the earlier work on its branch
        work.has_commits = False
    has_base = has_forked or repository.has_commit(work.base)
    work.paths = merges.changed_paths(repository, work.base, work.tip) if has_base else []
    work.checked = fork if has_forked else ""  # the default branch can have got the work only since then


def _was_left_unchanged(checkouts: list[Repository], work: Work) -> bool:
    """Return whether a branch was left for good with nothing changed, so that it has nothing to merge."""
    if work.merged_in or work.has_commits or work.has_edits:
        return False
    is_old = timedelta(seconds=time.time() - work.began) > timedelta(days=UNCHANGED_BRANCH_DAYS)
    is_left = work.is_ended or is_old or not repos.repository_at(Path(work.folder))
    return is_left and not any(merges.is_checked_out(checkout, work) for checkout in checkouts)


def detect_merges(repository: Repository, works: list[Work]) -> None:
    """Look for each work's changes in the default branch, if that has moved since the last look."""
    tips = repository.published_tips()
    checked = " ".join(tips)
    due = [work for work in works if work.has_commits and not work.merged_in and work.checked != checked]
    new_since = {}  # most works were last checked at the same commits
    for work in due:
        if work.checked:
            if work.checked not in new_since:
                new_since[work.checked] = merges.commits_since(repository, tips, work.checked.split())
            if not new_since[work.checked].may_have(work):
                continue
        for tip in tips:
            if merges.commit_has_work(repository, work, tip):
                _mark_merged(work, tip)
                break
    for ids in jobs.batched(work.pk for work in due):
        Work.objects.filter(pk__in=ids).update(checked=checked)


def _mark_merged(work: Work, commit: str) -> None:
    work.merged_in = commit
    work.merged_at = timezone.now()
    work.save()
    Change.record_memories(work.project_id, work.memory_set.all())


def _close_merged(project: Project, merged: list[Work]) -> None:
    """Stop following each merged work that every checkout has, and make its corrections hold everywhere."""
    still_missing: set[int] = set()
    try:
        for checkout in _repositories_of(project.present_checkouts()):
            still_missing |= merges.missing_work_ids(checkout, merged)
    except repos.GitError:
        return
    long_ago = timezone.now() - timedelta(days=MERGED_WORK_DAYS)
    for work in merged:
        is_old = work.merged_at and work.merged_at < long_ago
        if is_old or work.pk not in still_missing:
            with transaction.atomic():
                Work.objects.filter(pk=work.pk).update(is_everywhere=True)
                statuses.bind_corrections(work.project_id, work.memory_set.all(), work.retraction_set.all())


def lifetime_at(checkouts: list[Repository], branch: str, commit: str, at: int | None) -> BranchLifetime:
    """Return the use of a branch's name that was under way at a time, or the latest if the time is None."""
    lifetimes = reflogs.branch_lifetimes(checkouts[0], branch)
    # A deleted branch loses its own reflog, but HEAD's still tells when it was checked out.
    lifetime = _last_begun(lifetimes, at) or _last_begun(_visits(checkouts, branch), at)
    if lifetime:
        return lifetime
    return lifetimes[0] if lifetimes else BranchLifetime(start=commit, began=0, tip=commit)


def _last_begun(lifetimes: list[BranchLifetime], at: int | None) -> BranchLifetime | None:
    for lifetime in reversed(lifetimes):
        if at is None or lifetime.began <= at:
            return lifetime
    return None


def _visits(checkouts: list[Repository], branch: str) -> list[BranchLifetime]:
    """Return the periods for which any of the checkouts was on a branch, oldest first."""
    visits = []
    for checkout in checkouts:
        visits += reflogs.branch_visits(_head_log(checkout), branch)
    return sorted(visits, key=lambda visit: visit.began)


def _head_log(checkout: Repository) -> list[reflogs.ReflogEntry]:
    return reflogs.read_reflog(checkout, "HEAD") if checkout.commit() else []
