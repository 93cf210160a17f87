"""Work that was thrown away. What was learned in it counts as not merged, unless its changes come back."""

import os
import re
import time
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet

from memories.branches import merges, tracker
from memories.git import reflogs, repos
from memories.lib import caches, files, jobs
from memories.models import Counter, Memory, Origin, Project, Work
from memories.projects import freshness
from memories.versions import statuses

# JOINED: Whether a reset or a rebase threw a commit's work away, or only committed it again, as a squash does.

REWRITE_DAYS = 30  # how far back a rewrite is looked for
LATER_STATES = 5  # of a branch after a rewrite, in which the work may come back
MAX_FILES = 20  # of a change, that are compared
MAX_FILE_BYTES = 1 << 20
CACHED_ANSWERS = 256
WORKING_FILES = ""  # stands for a commit
WORD = re.compile(rb"\w+|[^\w\s]+")


class Rewrite(NamedTuple):
    before: str
    later: tuple[str, ...]  # the commits that the branch has been at since, from the rewrite's own on
    at: int

    @property
    def deadline(self) -> datetime:
        """What was learned before this may have been discarded by it. The reflog has whole seconds."""
        return datetime.fromtimestamp(self.at + 1, UTC)


def _recent_rewrites(repository: repos.Repository, branch: str) -> list[Rewrite]:
    """The recent ones, oldest first."""
    ref = repos.BRANCH_PREFIX + branch
    if not repository.ref(ref):
        return []
    since = time.time() - REWRITE_DAYS * 24 * 3600
    return [one for one in _logged_rewrites(repository, ref, repository.log_stamp(ref)) if one.at > since]


@caches.memoize(CACHED_ANSWERS)
def _logged_rewrites(repository: repos.Repository, ref: str, stamp: str) -> list[Rewrite]:
    entries = reflogs.read_reflog(repository, ref)
    rewrites = []
    for number, entry in enumerate(entries):
        if number and (entry.is_reset or entry.is_rebase):
            later = tuple(one.commit for one in entries[number : number + LATER_STATES])
            rewrites.append(Rewrite(entries[number - 1].commit, later, entry.at))
    return rewrites


def _has_dropped(repository: repos.Repository, branch: str, rewrite: Rewrite, commit: str) -> bool:
    change = _diff_at_stake(repository, rewrite.before, rewrite.later[0], commit)
    if not change:
        return False
    if any(_has_survived_in_commit(repository, change, state) for state in rewrite.later):
        return False
    if len(rewrite.later) == LATER_STATES:
        return True
    checkouts = [
        repository,
        repos.repository_at(repository.common_dir.parent),
    ]  # a worktree looks at the default branch too
    return not any(one and one.branch() == branch and _has_survived(one, change, WORKING_FILES) for one in checkouts)


class Diff(NamedTuple):
    base: str
    tip: str


@caches.memoize(CACHED_ANSWERS)
def _diff_at_stake(repository: repos.Repository, before: str, after: str, commit: str) -> Diff | None:
    """The commit's own, if the branch had it. If later commits had overwritten it, all that the rewrite took away."""
    own = Diff(f"{commit}^", commit)
    if _has_survived_in_commit(repository, own, before):
        return own
    fork = repository.merge_base(before, [after])
    was_taken_away = repository.is_ancestor(commit, before) and not repository.is_ancestor(commit, after)
    if fork and was_taken_away and merges.changed_paths(repository, fork, before):
        return Diff(fork, before)
    return None


@caches.memoize(CACHED_ANSWERS)
def _has_survived_in_commit(repository: repos.Repository, change: Diff, commit: str) -> bool:
    return _has_survived(repository, change, commit)


def _has_survived(repository: repos.Repository, change: Diff, state: str) -> bool:
    """Whether most of the words that it added are there, and those that it removed are not. A reworked line counts."""
    if not repository.has_commit(change.base):
        return False
    changed = 0
    kept = 0
    for path in merges.changed_paths(repository, *change)[:MAX_FILES]:
        contents = [_content(repository, one, path) for one in (*change, state)]
        old, new, now = (set(WORD.findall(content)) for content in contents)
        if old == new:  # it only used words that the file had already
            old, new, now = (set(content.splitlines()) for content in contents)
        changed += len(old ^ new)
        kept += len((old ^ new) - (now ^ new))
    return kept * 2 > changed


def _content(repository: repos.Repository, state: str, path: str) -> bytes:
    """Empty if the file is not there, or is too large."""
    with suppress(OSError, repos.GitError):
        if state == WORKING_FILES:
            return files.read_limited(repository.root / path, MAX_FILE_BYTES)
        if int(repository.run("cat-file", "-s", f"{state}:{path}")) <= MAX_FILE_BYTES:
            return repository.run("cat-file", "blob", f"{state}:{path}")
    return b""


RECENT_MOVES = 5  # of HEAD; edits that were made before those have been judged already


def detect_discarded_work(project: Project, repository: repos.Repository) -> None:
    """Give the memories of discarded work a Work of their own. Raises GitError if Git fails."""
    if not repository.commit():
        return
    for branch in {repository.default_branch(), repository.branch()} - {""}:
        _follow_rewrites(project, repository, branch)
    _follow_dropped_edits(project, repository)


def _follow_rewrites(project: Project, repository: repos.Repository, branch: str) -> None:
    """Each is judged once, or else every rebase of the month would slow every commit down."""
    recent = _recent_rewrites(repository, branch)
    if not recent:
        return
    mark = f"rewrites {project.pk} {zlib.crc32(os.fsencode(repository.common_dir / branch))}"
    last_look = Counter.read(mark)
    now = int(time.time())
    due = [rewrite for rewrite in recent if rewrite.at >= last_look]
    may_yet_be_undone = len(recent[-1].later) == 1 and branch == repository.branch()  # as a soft reset's edits
    if not due and may_yet_be_undone:
        due = recent[-1:]
    if not due:
        return
    tracker.refresh_works(project)  # first, since a reset may have ended a branch's work as a whole
    with jobs.hold_lock(f"works-{project.uid}"):
        for rewrite in due:
            _follow_dropped_commits(project, repository, branch, rewrite)
        _reopen_dropped_merges(project, repository)
    Counter.add(mark, now - last_look)


def discarded_work_at(
    project: Project, repository: repos.Repository, branch: str, commit: str, at: datetime
) -> Work | None:
    """The discarded work, if any, of something that was learned on this commit at that time."""
    later = [rewrite for rewrite in _recent_rewrites(repository, branch) if at < rewrite.deadline]
    if not later or not _lost_among(repository, branch, [commit]):
        return None
    if not any(_has_dropped(repository, branch, rewrite, commit) for rewrite in later):
        return None
    work, _ = Work.objects.get_or_create(
        **_discarded_work_fields(project, repository, commit, 0), defaults={"tip": commit}
    )
    return work


def _follow_dropped_commits(project: Project, repository: repos.Repository, branch: str, rewrite: Rewrite) -> None:
    log = ("log", "--ignore-missing", "--no-show-signature", "--format=%at %H %P")
    taken_off = [line.split() for line in repository.lines(*log, rewrite.before, f"^{rewrite.later[0]}", "--")]
    if not taken_off:
        return
    memories = _learned_on(project, repository, branch).filter(created_at__lt=rewrite.deadline)

    # By their times, and not only their commits, since those may have been amended or rebased before.
    first_written = min(int(written) for written, *_ in taken_off)
    since = memories.filter(created_at__gte=datetime.fromtimestamp(first_written, UTC))
    learned_on = set(since.values_list("commit", flat=True))
    children = {parents[0]: commit for _, commit, *parents in taken_off if parents}
    with_edits = memories.filter(commit__in=children).exclude(anchors={}).exclude(work=None)
    candidates = learned_on | {children[memory.commit] for memory in with_edits}

    for commit in _lost_among(repository, branch, sorted(candidates)):
        identity = _discarded_work_fields(project, repository, commit, 0)
        if Work.objects.filter(**identity).exists():
            continue  # what is left was shared on purpose since
        if not _has_dropped(repository, branch, rewrite, commit):
            continue
        pks = []  # of what was learned with its edits, before they were committed
        for memory in with_edits:
            if children[memory.commit] == commit and _changes_its_edits(repository, memory, commit):
                pks.append(memory.pk)
        _move_to_work(memories.filter(Q(commit=commit) | Q(pk__in=pks)), Work.objects.create(**identity, tip=commit))


def _reopen_dropped_merges(project: Project, repository: repos.Repository) -> None:
    """With no remote, a merge counts as soon as it is on the local default branch, from where it can be reset."""
    default = repository.default_branch()
    if repository.remote_tips(default):
        return
    merged = project.works.filter(clone=str(repository.common_dir), has_commits=True).exclude(merged_in="")
    lost = _lost_among(repository, default, list(merged.values_list("merged_in", flat=True)))
    for work in merged.filter(merged_in__in=lost):
        Work.objects.filter(pk=work.pk).update(merged_in="", merged_at=None, is_everywhere=False, checked="")
        statuses.unbind_corrections(project.pk, work.memory_set.all(), work.retraction_set.all())


def _follow_dropped_edits(project: Project, repository: repos.Repository) -> None:
    """A memory is of discarded edits if it cites files that were edited then, and are as they were before by now."""
    undone = Work.objects.filter(project=project, clone=str(repository.common_dir), is_ended=True, branch="", tip="")
    was_undone = Memory.objects.filter(work__in=undone.exclude(start=""))
    of_edits = _learned_on(project, repository, repository.branch()).exclude(work=None).exclude(anchors={})
    if not of_edits.exists() and not was_undone.exists():
        return
    moves = reflogs.read_reflog(repository, "HEAD")[-RECENT_MOVES:]
    commits = [move.commit for move in moves]
    for memory in was_undone.filter(commit__in=commits):
        tip = _commit_with_edits(repository, memory, moves)
        if tip:  # they were put back after all
            _give_own_work(repository, memory, tip)
    for memory in of_edits.filter(commit__in=commits):
        if _were_undone(repository, memory):
            # They may have been taken to another branch, and changed further there.
            changing = (move.commit for move in moves if _changes_its_edits(repository, memory, move.commit))
            _give_own_work(repository, memory, _commit_with_edits(repository, memory, moves) or next(changing, ""))


def _were_undone(repository: repos.Repository, memory: Memory) -> bool:
    now = _hashes(freshness.anchor_files(memory, repository.root))
    if now == _hashes(memory.anchors):
        return False
    original = _edited_files(repository, memory)
    if not original or any(now.get(path) != original[path] for path in original):
        return False
    stashed_on = repository.lines("stash", "list", "--format=%P")
    return not any(parents.startswith(memory.commit) for parents in stashed_on)


def _edited_files(repository: repos.Repository, memory: Memory) -> dict[str, str | None]:
    """Those of its files that had uncommitted edits when it was learned, with their hashes without them."""
    original = _hashes_in(repository, memory, memory.commit)
    return {path: original.get(path) for path, then in _hashes(memory.anchors).items() if then != original.get(path)}


def _changes_its_edits(repository: repos.Repository, memory: Memory, commit: str) -> bool:
    """Whether a commit that came after the memory changes a file that had edits then."""
    original = _edited_files(repository, memory)
    if not original or not repository.is_ancestor(memory.commit, commit):
        return False
    committed = _hashes_in(repository, memory, commit)
    return any(committed.get(path) != original[path] for path in original)


def _commit_with_edits(repository: repos.Repository, memory: Memory, moves: list[reflogs.ReflogEntry]) -> str:
    """If just those edits were committed, on any branch, that commit can still be merged."""
    then = _hashes(memory.anchors)
    edited = _edited_files(repository, memory)
    for move in moves:
        if move.is_commit:
            committed = _hashes_in(repository, memory, move.commit)
            if all(committed.get(path) == then[path] for path in edited):
                return move.commit
    return ""


def _give_own_work(repository: repos.Repository, memory: Memory, tip: str) -> None:
    identity = _discarded_work_fields(memory.project, repository, memory.commit, int(memory.created_at.timestamp()))
    with jobs.hold_lock(f"works-{memory.project.uid}"):
        work, _ = Work.objects.get_or_create(**identity, tip=tip, defaults={"has_commits": bool(tip)})
        _move_to_work(Memory.objects.filter(pk=memory.pk), work)
    tracker.refresh_works(memory.project)


def _hashes_in(repository: repos.Repository, memory: Memory, commit: str) -> dict[str, str]:
    return _hashes(freshness.anchor_files_in_commit(memory, repository, commit))


def _hashes(anchors: dict[str, Any]) -> dict[str, str]:
    return {path: anchor["hash"] for path, anchor in anchors.items()}


def _learned_on(project: Project, repository: repos.Repository, branch: str) -> QuerySet[Memory]:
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
    )
    if repository.remote_tips(repository.default_branch()):
        memories = memories.filter(settled=False)  # the team has the others
    return memories.exclude(commit="")


def _going_on(project: Project, repository: repos.Repository) -> QuerySet[Work]:
    unmerged = tracker.open_works(project.pk).filter(clone=str(repository.common_dir), merged_in="")
    return unmerged.filter(is_ended=False, is_on_default=False)


def _discarded_work_fields(project: Project, repository: repos.Repository, start: str, began: int) -> dict[str, Any]:
    """The fields of a discarded work. It is on no branch any more."""
    clone = str(repository.common_dir)
    return {"project": project, "clone": clone, "start": start, "began": began, "is_ended": True, "has_edits": True}


def _move_to_work(memories: QuerySet[Memory], work: Work) -> None:
    with transaction.atomic():
        memories.update(work=work)
        statuses.unbind_corrections(work.project_id, work.memory_set.all(), work.retraction_set.all())


def _tips(repository: repos.Repository, branch: str) -> list[str]:
    """What the team's default branch has is not discarded by a reset here."""
    return [repository.ref(repos.BRANCH_PREFIX + branch), *repository.published_tips()]


def _lost_among(repository: repos.Repository, branch: str, commits: list[str]) -> set[str]:
    """Those that are no longer on the branch."""
    commits = [commit for commit in commits if repos.COMMIT_HASH.fullmatch(commit)]
    if not commits:
        return set()
    ranges = [*commits, *(f"^{tip}" for tip in _tips(repository, branch))]
    unreachable = repository.lines("rev-list", "--ignore-missing", "--stdin", stdin=repos.input_lines(ranges))
    return set(commits).intersection(unreachable)
