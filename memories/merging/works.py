"""The work that lines come from: whether it is merged, and which checkouts have it."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from functools import cache
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memories import git, kept_out
from memories import work as jobs
from memories.merging import binding, changes, following
from memories.models import Change, Project, Work

ASKED_DAYS = 30  # after its merge; by then a checkout that lacks it is one that was left behind
LOOKING_DAYS = 7  # for which a branch with no changes may still get some

Clones = dict[str, list[git.Repository]]  # the checkouts of each Git directory

logger = logging.getLogger(__name__)


def clones(project: Project) -> Clones:
    """With the worktrees that Pilot has not been asked about yet: a first change can come before a first question."""
    known = _known_checkouts(project)
    roots = [root for one in {one.common_dir: one for one in known}.values() for root in _every_worktree(one)]
    others = [git.at(root) for root in roots if not kept_out.covers(root)]
    found: Clones = defaultdict(list)
    for repository in dict.fromkeys([*known, *filter(None, others)]):
        found[str(repository.common_dir)].append(repository)
    return dict(found)


def _known_checkouts(project: Project) -> list[git.Repository]:
    return [repository for checkout in project.present_checkouts() if (repository := git.at(checkout.root))]


def _every_worktree(repository: git.Repository) -> list[Path]:
    """A record can outlive its worktree, and another repository may be in that folder by now."""
    common = repository.common_dir
    roots = [common.parent, *(root.resolve() for root in repository.worktrees())]
    return [root for root in roots if (one := git.at(root)) and one.common_dir == common]


def open_in(project_id: int) -> QuerySet[Work]:
    return Work.objects.filter(project=project_id, is_everywhere=False).order_by("pk")


def follow(checkouts: list[git.Repository], work: Work) -> None:
    if work.merged_in or work.stamp == following.stamp(checkouts[0], work):
        return
    was_on_default = work.is_on_default
    following.advance(checkouts, work)
    work.save()
    if work.is_on_default and not work.log_size:  # they were committed there, or discarded
        _note_merged(work, work.start)
    elif was_on_default and not work.is_on_default:
        binding.unbind(work.project_id, work.memory_set.all(), work.retraction_set.all())


def refresh(project: Project) -> bool:
    """Follow each open piece of work. Returns whether Git answered every question."""
    if not open_in(project.pk).exists():
        return True
    is_answered = True
    with jobs.lock(f"works-{project.uid}"):
        by_clone, works = clones(project), list(open_in(project.pk))
        for clone, checkouts in by_clone.items():
            try:
                for work in works:
                    if work.clone == clone:
                        follow(checkouts, work)
                        _note_if_only_looking(checkouts, work)
                # Another clone may have the commits of one that was deleted.
                note_merges(checkouts[0], [one for one in works if one.clone == clone or one.clone not in by_clone])
            except git.GitError as error:
                logger.warning("Could not follow the branches: %s", error)
                is_answered = False
        _close([work for work in works if work.merged_in], _known_checkouts(project))
    return is_answered


def _note_if_only_looking(checkouts: list[git.Repository], work: Work) -> None:
    """A branch that was left for good with nothing changed has nothing to merge."""
    if work.merged_in or work.has_commits or work.has_edits:
        return
    is_left = work.is_ended or not git.at(Path(work.folder)) or time.time() - work.began > LOOKING_DAYS * 24 * 3600
    if is_left and not any(following.is_checked_out(checkout, work) for checkout in checkouts):
        _note_merged(work, work.tip)


def _note_merged(work: Work, commit: str) -> None:
    work.merged_in, work.merged_at = commit, timezone.now()
    work.save()
    Change.record(work.project_id, "memory", work.memory_set.values_list("pk", flat=True))


def note_merges(repository: git.Repository, works: list[Work]) -> None:
    tips = repository.published_tips()
    checked = " ".join(tips)

    @cache
    def since(earlier: str) -> changes.Stretch:
        return changes.stretch(repository, tips, earlier.split())

    due = [work for work in works if work.has_commits and not work.merged_in and work.checked != checked]
    for work in due:
        if not work.checked or since(work.checked).may_have(work):
            if tip := next((tip for tip in tips if changes.are_in(repository, work, tip)), ""):
                _note_merged(work, tip)
    for some in jobs.batched(due):
        Work.objects.filter(pk__in=[work.pk for work in some]).update(checked=checked)


def _close(merged: list[Work], checkouts: list[git.Repository]) -> None:
    """Once every checkout has it, its corrections bind."""
    try:
        still_lacking = set().union(*(lacking(checkout, merged) for checkout in checkouts))
    except git.GitError:
        return
    long_ago = timezone.now() - timedelta(days=ASKED_DAYS)
    for work in merged:
        if work.pk not in still_lacking or (work.merged_at and work.merged_at < long_ago):
            with transaction.atomic():
                Work.objects.filter(pk=work.pk).update(is_everywhere=True)
                binding.bind(work.project_id, work.memory_set.all(), work.retraction_set.all())


def lacking(repository: git.Repository, works: Iterable[Work]) -> frozenset[int]:
    """Which of these a checkout does not have. Raises GitError if Git fails."""
    head = repository.commit()

    @cache
    def ahead() -> changes.Stretch:
        return changes.stretch(repository, [head], repository.published_tips())

    def has(work: Work) -> bool:
        if work.is_on_default or following.is_checked_out(repository, work):
            return True
        if not (head and (work.has_commits or work.merged_in)):
            return False
        if work.merged_in:
            is_pulled = repository.has_commit(work.merged_in) and repository.is_ancestor(work.merged_in, head)
            return is_pulled or changes.are_in(repository, work, head)
        is_elsewhere = work.clone != str(repository.common_dir)  # so this clone's default branch was not asked
        return (is_elsewhere or ahead().may_have(work)) and changes.are_in(repository, work, head)

    return frozenset(work.pk for work in works if not has(work))
