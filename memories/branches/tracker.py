"""Following one piece of work in Git: where its branch has got to, also after that is gone."""

import logging
import time
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memories import exclusions
from memories.branches import merges
from memories.git import reflogs, repos
from memories.git.reflogs import BranchLifetime
from memories.lib import jobs
from memories.models import Change, Project, Work
from memories.versions import statuses

UNKNOWN_TIME = -1  # when a work began, if Git failed just then
SAME_COMMAND_SECONDS = 1  # two reflog entries of one command can be this far apart


def _work_stamp(repository: repos.Repository, work: Work) -> str:
    """Changes when the work may have moved. It is read from files, so that idle work costs no process."""
    if not work.branch:
        if work.is_ended:
            return "ended"
        worktree = repos.repository_at(Path(work.folder))
        if not worktree:
            return "gone"
        return f"{worktree.commit()} {worktree.working_branch()}"
    branch_log = repository.log_stamp(repos.BRANCH_PREFIX + work.branch)
    head_log = ""
    checkout = _checkout_with_edits(work)
    if checkout:
        head_log = checkout.log_stamp("HEAD")
    return " ".join([*repository.tips(work.branch), branch_log, head_log])


def lifetime_at(checkouts: list[repos.Repository], branch: str, commit: str, at: int | None) -> BranchLifetime:
    """The use of this branch name in which something was learned: at that time, or else now."""
    spells = reflogs.branch_lifetimes(checkouts[0], branch)
    spell = _last_begun(spells, at)
    if not spell:  # the branch was deleted since, and its own reflog with it
        spell = _last_begun(_visits(checkouts, branch), at)
    if spell:
        return spell
    if spells:
        return spells[0]
    return BranchLifetime(start=commit, began=0, tip=commit)


def _last_begun(spells: list[BranchLifetime], at: int | None) -> BranchLifetime | None:
    for spell in reversed(spells):
        if at is None or spell.began <= at:
            return spell
    return None


def _advance_work(checkouts: list[repos.Repository], work: Work) -> None:
    """Bring it up to date, without saving it. `checkouts` are those of its clone."""
    repository = checkouts[0]
    _follow_edits(work)
    if not work.branch:
        _advance_detached(work)
    elif not work.is_on_default:
        _advance_branch(checkouts, work)
    work.stamp = _work_stamp(repository, work)
    if not work.is_on_default and repository.has_commit(work.tip):
        _update_base_and_paths(repository, work)


def set_lifetime(work: Work, spell: BranchLifetime) -> None:
    """These two fields say which use of its branch's name the work is."""
    work.start = spell.start
    work.began = spell.began


def _checkout_with_edits(work: Work) -> repos.Repository | None:
    """The checkout in which it had uncommitted edits, until HEAD has moved there."""
    if not work.log_size:
        return None
    return repos.repository_at(Path(work.folder))


def _follow_edits(work: Work) -> None:
    """Uncommitted edits go along to a new branch, if making that is the next thing that happens."""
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
    spell = lifetime_at([checkout], branch, move.commit, move.at)
    is_new_branch = spell.start == move.commit and spell.began >= move.at - SAME_COMMAND_SECONDS
    if is_new_branch:
        work.branch = branch
        work.is_on_default = False
        set_lifetime(work, spell)


def _advance_branch(checkouts: list[repos.Repository], work: Work) -> None:
    spells = reflogs.branch_lifetimes(checkouts[0], work.branch)
    if work.began == UNKNOWN_TIME:
        set_lifetime(work, lifetime_at(checkouts, work.branch, work.tip, None))
    own = _own_lifetime(spells, work)
    if not own and not work.is_ended:
        own = _follow_rename(checkouts, work)
    if own:
        work.tip = own.tip
        work.has_commits = own.has_commits
        work.is_ended = own.ended is not None
    elif not work.is_ended:
        reused_at = spells[0].began if spells else None
        _find_last_tip(checkouts, work, reused_at)
        work.is_ended = True


def _own_lifetime(spells: list[BranchLifetime], work: Work) -> BranchLifetime | None:
    for spell in spells:
        if spell.start == work.start and spell.began == work.began:
            return spell
    return None


def _follow_rename(checkouts: list[repos.Repository], work: Work) -> BranchLifetime | None:
    """If its branch was renamed, the work takes the new name, and its spell there is returned."""
    names = {reflogs.current_branch_name(_head_log(one), work.branch, work.began) for one in checkouts}
    for name in names - {work.branch}:
        own = _own_lifetime(reflogs.branch_lifetimes(checkouts[0], name), work)
        if own:
            work.branch = name
            return own
    return None


def _find_last_tip(checkouts: list[repos.Repository], work: Work, reused_at: int | None) -> None:
    """Its branch is gone, and its last commits may have been made since Pilot last looked."""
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
    if reused_at is None:
        _take_pushed_tip(checkouts[0], work)


def _take_pushed_tip(repository: repos.Repository, work: Work) -> None:
    pushed_tips = repository.remote_tips(work.branch)
    if not pushed_tips or pushed_tips[0] == work.tip:
        return
    pushed = pushed_tips[0]
    if not repository.has_commit(work.tip) or repository.is_ancestor(work.tip, pushed):
        work.tip = pushed
        work.has_commits = True


def _advance_detached(work: Work) -> None:
    """Work on no branch goes on while its worktree builds on it, and takes the name of a branch that it is given."""
    worktree = repos.repository_at(Path(work.folder))
    if work.is_ended or not worktree or not worktree.is_ancestor(work.tip, worktree.commit()):
        work.is_ended = True
        work.has_edits = True
        return
    branch = worktree.working_branch()
    if not branch:
        work.tip = worktree.commit()
        return
    spell = _last_begun(reflogs.branch_lifetimes(worktree, branch), None)
    if not spell or spell.began < work.began or branch == worktree.default_branch():
        work.is_ended = True
        return
    work.branch = branch
    set_lifetime(work, spell)
    work.tip = spell.tip
    work.has_commits |= spell.has_commits


def _update_base_and_paths(repository: repos.Repository, work: Work) -> None:
    """Note where it parted from the default branch, and which files it has changed since."""
    fork = repository.merge_base(work.tip, repository.default_tips())
    # A shallow clone may not reach back to the fork, and work that is merged is its own.
    if fork and fork != work.tip:
        work.base = fork
        work.has_commits = True
    else:
        work.base = work.base or work.start or work.tip
    if not fork and work.tip != work.start:
        work.has_commits = True
    if work.tip == work.after:  # those commits are of the earlier work on its branch
        work.has_commits = False
    work.paths = []
    if repository.has_commit(work.base):
        work.paths = merges.changed_paths(repository, work.base, work.tip)
    work.checked = ""


def _visits(checkouts: list[repos.Repository], branch: str) -> list[BranchLifetime]:
    visits = []
    for checkout in checkouts:
        visits += reflogs.branch_visits(_head_log(checkout), branch)
    return sorted(visits, key=lambda visit: visit.began)


def _head_log(checkout: repos.Repository) -> list[reflogs.ReflogEntry]:
    if not checkout.commit():
        return []
    return reflogs.read_reflog(checkout, "HEAD")


# JOINED: The work that lines come from: whether it is merged, and which checkouts have it.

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
    if work.merged_in or work.stamp == _work_stamp(checkouts[0], work):
        return
    was_on_default = work.is_on_default
    _advance_work(checkouts, work)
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
    return not any(merges.is_checked_out(checkout, work) for checkout in checkouts)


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
                new_since[work.checked] = merges.commits_since(repository, tips, work.checked.split())
            if not new_since[work.checked].may_have(work):
                continue
        for tip in tips:
            if merges.commit_has_work(repository, work, tip):
                _mark_merged(work, tip)
                break
    for ids in jobs.batched(work.pk for work in due):
        Work.objects.filter(pk__in=ids).update(checked=checked)


def _close_merged(merged: list[Work], checkouts: list[repos.Repository]) -> None:
    """Once every checkout has a work, its corrections bind."""
    still_lacking: set[int] = set()
    try:
        for checkout in checkouts:
            still_lacking |= merges.missing_work_ids(checkout, merged)
    except repos.GitError:
        return
    long_ago = timezone.now() - timedelta(days=MERGED_WORK_DAYS)
    for work in merged:
        is_old = work.merged_at and work.merged_at < long_ago
        if is_old or work.pk not in still_lacking:
            with transaction.atomic():
                Work.objects.filter(pk=work.pk).update(is_everywhere=True)
                statuses.bind_corrections(work.project_id, work.memory_set.all(), work.retraction_set.all())
