"""Work that `git reset` threw away. What was learned in it counts as not merged, unless its changes come back."""

import time
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet

from memories import caches, freshness, git
from memories import work as jobs
from memories.merging import binding, changes, reflogs, works
from memories.models import Memory, Origin, Project, Work

RESET_DAYS = 30  # how far back a reset is looked for
CACHED_LOGS = 256
MAX_LATER_COMMITS = 5  # among which discarded edits are looked for


class Reset(NamedTuple):
    before: str
    after: str
    at: int

    @property
    def deadline(self) -> datetime:
        """What was learned before this may have been discarded by it. The reflog has whole seconds."""
        return datetime.fromtimestamp(self.at + 1, UTC)


def follow(project: Project, repository: git.Repository) -> None:
    """Give the memories of discarded work a Work of their own. Raises GitError if Git fails."""
    if not repository.commit():
        return
    default = repository.default_branch()
    branches = {default, *_going_on(project, repository).values_list("branch", flat=True)} - {""}
    were_reset = [branch for branch in branches if _resets(repository, git.HEADS + branch)]
    head_resets = _resets(repository, "HEAD")
    if not were_reset and not head_resets:
        return
    works.refresh(project)  # first, since a reset may have ended a branch's work as a whole
    with jobs.lock(f"works-{project.uid}"):
        for branch in were_reset:
            _follow_dropped_commits(project, repository, branch)
        if default in were_reset:
            _reopen_dropped_merges(project, repository)
        if head_resets:
            _follow_dropped_edits(project, repository, head_resets[-1])


def work_at(project: Project, repository: git.Repository, branch: str, commit: str, at: datetime) -> Work | None:
    """The discarded work, if any, of something that was learned on this commit at that time."""
    resets = [reset for reset in _resets(repository, git.HEADS + branch) if at < reset.deadline]
    if not resets or not _lost_among(repository, branch, [commit]):
        return None
    fork = repository.merge_base(commit, _tips(repository, branch))
    if not fork:
        return None
    # A rebase or an amendment leaves a commit behind too, so a reset must have dropped changes to the same files.
    changed = set(changes.paths(repository, fork, commit))
    if all(changed.isdisjoint(changes.paths(repository, reset.after, reset.before)) for reset in resets):
        return None
    work, _ = Work.objects.get_or_create(**_identity(project, repository, commit, 0), defaults={"tip": commit})
    return work


def _follow_dropped_commits(project: Project, repository: git.Repository, branch: str) -> None:
    last_reset = _resets(repository, git.HEADS + branch)[-1]
    memories = _learned_on(project, repository, branch, before=last_reset)
    times = dict(memories.order_by("-created_at").values_list("commit", "created_at"))  # the earliest for each
    for commit in _lost_among(repository, branch, list(times)):
        if Work.objects.filter(**_identity(project, repository, commit, 0)).exists():
            continue  # what is left was shared on purpose since
        work = work_at(project, repository, branch, commit, times[commit])
        if work:
            _move(memories.filter(commit=commit), work)


def _reopen_dropped_merges(project: Project, repository: git.Repository) -> None:
    """With no remote, a merge counts as soon as it is on the local default branch, from where it can be reset."""
    default = repository.default_branch()
    if repository.remote_tips(default):
        return
    merged = project.works.filter(clone=str(repository.common_dir), has_commits=True).exclude(merged_in="")
    lost = _lost_among(repository, default, list(merged.values_list("merged_in", flat=True)))
    for work in merged.filter(merged_in__in=lost):
        Work.objects.filter(pk=work.pk).update(merged_in="", merged_at=None, is_everywhere=False, checked="")
        binding.unbind(project.pk, work.memory_set.all(), work.retraction_set.all())


def _follow_dropped_edits(project: Project, repository: git.Repository, reset: Reset) -> None:
    """A memory is of discarded edits if it cites files that were edited then, and are as they were before by now."""
    identity = _identity(project, repository, reset.after, reset.at)
    memories = _learned_on(project, repository, repository.branch(), before=reset)
    memories = memories.filter(commit=reset.after).exclude(anchors={})
    if not memories or Work.objects.filter(**identity).exists():
        return
    if any(parents.startswith(reset.after) for parents in repository.lines("stash", "list", "--format=%P")):
        return  # stashing is logged as a reset
    for memory in memories:
        then = _hashes(memory.anchors)
        now = _hashes(freshness.anchor(memory, repository.root))
        if now == then:
            continue
        original = _hashes(freshness.anchor_in_commit(memory, repository, memory.commit))
        edited = [path for path in then if then[path] != original.get(path)]
        if edited and all(now.get(path) == original.get(path) for path in edited):
            work, _ = Work.objects.get_or_create(**identity, tip=_commit_with_edits(repository, memory, edited))
            _move(Memory.objects.filter(pk=memory.pk), work)


def _commit_with_edits(repository: git.Repository, memory: Memory, edited: list[str]) -> str:
    """If the edits were committed, on any branch, that commit can still be merged."""
    since = int(memory.created_at.timestamp())
    later = [entry for entry in reflogs.read(repository, "HEAD") if entry.is_commit and entry.at >= since]
    for entry in later[:MAX_LATER_COMMITS]:
        hashes = _hashes(freshness.anchor_in_commit(memory, repository, entry.commit))
        if all(hashes.get(path) == memory.anchors[path]["hash"] for path in edited):
            return entry.commit
    return ""


def _hashes(anchors: dict[str, Any]) -> dict[str, str]:
    return {path: anchor["hash"] for path, anchor in anchors.items()}


def _learned_on(project: Project, repository: git.Repository, branch: str, before: Reset) -> QuerySet[Memory]:
    """This person's memories that so far count as part of the branch."""
    is_of_branch = Q(work__in=_going_on(project, repository).filter(branch=branch))
    if branch == repository.default_branch():
        is_of_branch = Q(branch=branch) & (Q(work=None) | Q(work__is_on_default=True))
    memories = Memory.objects.filter(
        is_of_branch,
        project=project,
        clone=str(repository.common_dir),
        origin=Origin.LOCAL,
        everywhere=False,
        created_at__lt=before.deadline,
    )
    if repository.remote_tips(repository.default_branch()):
        memories = memories.filter(settled=False)  # the team has the others
    return memories.exclude(commit="")


def _going_on(project: Project, repository: git.Repository) -> QuerySet[Work]:
    unmerged = works.open_in(project.pk).filter(clone=str(repository.common_dir), merged_in="")
    return unmerged.filter(is_ended=False, is_on_default=False)


def _identity(project: Project, repository: git.Repository, start: str, began: int) -> dict[str, Any]:
    """The fields of a discarded work. It is on no branch any more."""
    clone = str(repository.common_dir)
    return {"project": project, "clone": clone, "start": start, "began": began, "is_ended": True, "has_edits": True}


def _move(memories: QuerySet[Memory], work: Work) -> None:
    with transaction.atomic():
        memories.update(work=work)
        binding.unbind(work.project_id, work.memory_set.all(), work.retraction_set.all())


def _tips(repository: git.Repository, branch: str) -> list[str]:
    """What the team's default branch has is not discarded by a reset here."""
    return [repository.ref(git.HEADS + branch), *repository.published_tips()]


def _lost_among(repository: git.Repository, branch: str, commits: list[str]) -> set[str]:
    """Those that are no longer on the branch."""
    commits = [commit for commit in commits if git.COMMIT.fullmatch(commit)]
    if not commits:
        return set()
    ranges = [*commits, *(f"^{tip}" for tip in _tips(repository, branch))]
    unreachable = repository.lines("rev-list", "--ignore-missing", "--stdin", stdin=git.input_lines(ranges))
    return set(commits).intersection(unreachable)


def _resets(repository: git.Repository, ref: str) -> list[Reset]:
    """The recent ones, oldest first."""
    if not repository.ref(ref):
        return []
    since = time.time() - RESET_DAYS * 24 * 3600
    return [reset for reset in _logged_resets(repository, ref, repository.log_stamp(ref)) if reset.at > since]


@caches.remember(CACHED_LOGS)
def _logged_resets(repository: git.Repository, ref: str, stamp: str) -> list[Reset]:
    resets = []
    for earlier, entry in pairwise(reflogs.read(repository, ref)):
        if entry.is_reset:
            resets.append(Reset(earlier.commit, entry.commit, entry.at))
    return resets
