"""The work that lines come from: which it is, whether it is merged, and which checkouts have it."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memories import git, kept_out, statuses
from memories import work as jobs
from memories.merging import changes, following, reflogs
from memories.models import Change, Memory, Project, Replacement, Retraction, Work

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


def of(
    project: Project,
    repository: git.Repository,
    branch: str,
    commit: str,
    at: datetime | None = None,
    has_edits: bool = False,
) -> Work | None:
    """None for what is committed on the default branch. `at` is when it was learned, unless that is now."""
    clone, detached = str(repository.common_dir), not (branch or repository.working_branch())
    is_on_default = branch == repository.default_branch()
    if (is_on_default and at) or not repository.commit() or not (branch or detached):
        return None
    checkouts = [repository, *(one for one in clones(project).get(clone, []) if one != repository)]
    work = Work(project=project, clone=clone, branch=branch, start=commit, tip=commit, began=following.UNKNOWN)
    with jobs.lock(f"works-{project.uid}"):
        try:
            if detached and not repository.is_linked() and reflogs.is_on_default(repository, repository.commit()):
                return None  # only looking at an earlier state
            is_editing = not at and changes.are_uncommitted(repository, with_new_files=False)
            if is_on_default:
                return _edits_on_default(work, repository) if is_editing else None
            work = _find(work, checkouts, at, is_editing)
            work.has_edits |= has_edits or work.has_commits or changes.are_uncommitted(repository)
            if not work.has_commits and following.is_checked_out(repository, work):
                work.folder = str(repository.root)
                work.log_size = reflogs.head_log_size(repository) if work.has_edits and work.branch else 0
        except git.GitError:  # `refresh` asks again, and until then it is not merged
            if is_on_default:
                return None
            work.has_edits = True
        work.save()
    return None if work.is_everywhere else work


def _edits_on_default(new: Work, repository: git.Repository) -> Work:
    """Every checkout counts as having them, unless they are given a branch."""
    place = {"folder": str(repository.root), "log_size": reflogs.head_log_size(repository), "is_on_default": True}
    values = {"clone": new.clone, "branch": new.branch, "start": new.start, "tip": new.tip, "has_edits": True}
    return open_in(new.project_id).get_or_create(project=new.project, merged_in="", **place, defaults=values)[0]


def _find(new: Work, checkouts: list[git.Repository], at: datetime | None, is_editing: bool) -> Work:
    repository = checkouts[0]
    for known in open_in(new.project_id).filter(clone=new.clone, is_ended=False):
        _follow(checkouts, known)  # one may have taken this name since
    known_here = Work.objects.filter(project=new.project, clone=new.clone, branch=new.branch).order_by("-pk")
    if not new.branch:
        new.folder, new.began = str(repository.root), int(time.time())
        new.start = new.tip = repository.commit()
        work = known_here.filter(folder=new.folder, is_ended=False, merged_in="").first() or new
    else:
        spell = following.spell_at(checkouts, new.branch, new.tip, int(at.timestamp()) if at else None)
        new.start, new.began, new.tip, new.has_commits = spell.start, spell.began, spell.tip, spell.has_commits
        tip = repository.ref(git.HEADS + new.branch)
        work = (
            known_here.filter(start=spell.start, began=spell.began).first() or (not tip and known_here.first()) or new
        )
        if work.merged_in and (tip not in ("", work.tip) or not work.has_commits):
            work = new  # the branch has gone on
    _follow(checkouts, work)
    _note_merges(repository, [work])
    if not (work.merged_in and is_editing):
        return work
    place = {name: getattr(work, name) for name in ("project", "clone", "branch", "folder", "start", "began", "tip")}
    return Work(**place, after=work.tip)  # these edits are not part of what was merged


def _follow(checkouts: list[git.Repository], work: Work) -> None:
    if work.merged_in or work.stamp == following.stamp(checkouts[0], work):
        return
    was_on_default = work.is_on_default
    following.advance(checkouts, work)
    work.save()
    if work.is_on_default and not work.log_size:  # they were committed there, or discarded
        _note_merged(work, work.start)
    elif was_on_default and not work.is_on_default:
        unbind(work.project_id, work.memory_set.all(), work.retraction_set.all())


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
                        _follow(checkouts, work)
                        _note_if_only_looking(checkouts, work)
                # Another clone may have the commits of one that was deleted.
                _note_merges(checkouts[0], [one for one in works if one.clone == clone or one.clone not in by_clone])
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


def _note_merges(repository: git.Repository, works: list[Work]) -> None:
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
                bind(work.project_id, work.memory_set.all(), work.retraction_set.all())


def bind(project_id: int, memories: QuerySet[Memory], retractions: QuerySet[Retraction]) -> None:
    """Let these lines hold in every checkout."""
    replacements = Replacement.objects.filter(is_binding=False, memory__in=memories)
    retractions = retractions.filter(is_binding=False)
    if targets := {*replacements.values_list("target", flat=True), *retractions.values_list("target", flat=True)}:
        with transaction.atomic():
            replacements.update(is_binding=True)
            retractions.update(is_binding=True)
            statuses.update(project_id, targets)


def unbind(project_id: int, memories: QuerySet[Memory], retractions: QuerySet[Retraction]) -> None:
    """Let these lines of one work hold only in the checkouts that have it."""
    replacements = Replacement.objects.filter(memory__in=memories.filter(personal=False))
    replacements = replacements.exclude(target__in=memories.values("uid"))
    targets = {*replacements.values_list("target", flat=True), *retractions.values_list("target", flat=True)}
    with transaction.atomic():
        replacements.update(is_binding=False)
        retractions.update(is_binding=False)
        Change.record(project_id, "memory", memories.values_list("pk", flat=True))
        statuses.update(project_id, targets)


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
