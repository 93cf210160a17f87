"""Noticing work that a reset, a rebase or an undo of edits threw away, as against committing it again in a squash.

What was learned in such work gets a `Work` of its own, and so counts as not merged unless its changes come back.
"""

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
from memories.git.repos import Repository
from memories.lib import caches, files
from memories.models import Counter, Memory, Origin, Project, Work
from memories.projects import freshness
from memories.versions import statuses

REWRITE_DAYS = 30  # how far back a rewrite is looked for
LATER_STATES = 5  # work that returns within this many moves of its branch was not discarded
RECENT_MOVES = 5  # edits that are older than this many moves of HEAD have been judged already
MAX_FILES = 20  # only this many of a diff's files are compared
MAX_FILE_BYTES = 1 << 20
CACHED_ANSWERS = 256
WORKING_FILES = ""  # in place of a commit
WORD = re.compile(rb"\w+|[^\w\s]+")


class Rewrite(NamedTuple):
    """A reset or a rebase of a branch."""

    before: str
    later: tuple[str, ...]  # the commits that the branch has been at since, starting with the rewrite's result
    at: int

    @property
    def deadline(self) -> datetime:
        """Only what was learned before this can have been discarded. The reflog has whole seconds."""
        return datetime.fromtimestamp(self.at + 1, UTC)


class Diff(NamedTuple):
    base: str
    tip: str


def detect_discarded_work(project: Project, repository: Repository) -> None:
    """Give the memories of discarded work a Work of their own. Raises GitError if Git fails."""
    if not repository.commit():
        return
    for branch in {repository.default_branch(), repository.branch()} - {""}:
        _judge_new_rewrites(project, repository, branch)
    _detach_undone_edits(project, repository)


def discarded_work_at(project: Project, repository: Repository, branch: str, commit: str, at: datetime) -> Work | None:
    """Return the work for something that was learned on a commit at a time, if that commit was dropped afterwards."""
    rewrites = [rewrite for rewrite in _recent_rewrites(repository, branch) if at < rewrite.deadline]
    if not rewrites or not _commits_off_branch(repository, branch, [commit]):
        return None
    if not any(_has_dropped(repository, branch, rewrite, commit) for rewrite in rewrites):
        return None
    work, _ = Work.objects.get_or_create(**_work_fields(project, repository, commit), defaults={"tip": commit})
    return work


def _judge_new_rewrites(project: Project, repository: Repository, branch: str) -> None:
    """Judge each rewrite once, or else every rebase of the month would slow every commit down."""
    rewrites = _recent_rewrites(repository, branch)
    if not rewrites:
        return
    counter = f"rewrites {project.pk} {zlib.crc32(os.fsencode(repository.common_dir / branch))}"
    last_look = Counter.read(counter)
    now = int(time.time())
    due = [rewrite for rewrite in rewrites if rewrite.at >= last_look]
    if not due and len(rewrites[-1].later) == 1 and branch == repository.branch():
        due = rewrites[-1:]  # a soft reset leaves edits, which may have been undone since
    if not due:
        return
    tracker.refresh_works(project)  # first, since a reset may have ended a branch's work as a whole
    with tracker.lock_works(project):
        for rewrite in due:
            _detach_dropped_commits(project, repository, branch, rewrite)
        _reopen_dropped_merges(project, repository)
    Counter.add(counter, now - last_look)


def _recent_rewrites(repository: Repository, branch: str) -> list[Rewrite]:
    ref = repos.BRANCH_PREFIX + branch
    if not repository.ref(ref):
        return []
    since = time.time() - REWRITE_DAYS * 24 * 3600
    rewrites = _logged_rewrites(repository, ref, repository.reflog_signature(ref))
    return [rewrite for rewrite in rewrites if rewrite.at > since]


@caches.memoize(CACHED_ANSWERS)
def _logged_rewrites(repository: Repository, ref: str, reflog_signature: str) -> list[Rewrite]:
    """Return a branch's resets and rebases, oldest first. `reflog_signature` is only for the cache."""
    entries = reflogs.read_reflog(repository, ref)
    rewrites = []
    for number, entry in enumerate(entries):
        if number and (entry.is_reset or entry.is_rebase):
            later = tuple(state.commit for state in entries[number : number + LATER_STATES])
            rewrites.append(Rewrite(entries[number - 1].commit, later, entry.at))
    return rewrites


def _detach_dropped_commits(project: Project, repository: Repository, branch: str, rewrite: Rewrite) -> None:
    """Move the memories of each commit that the rewrite dropped to a new work."""
    log = ("log", "--ignore-missing", "--no-show-signature", "--format=%at %H %P")
    taken_off = [line.split() for line in repository.lines(*log, rewrite.before, f"^{rewrite.later[0]}", "--")]
    if not taken_off:
        return
    memories = _memories_of_branch(project, repository, branch).filter(created_at__lt=rewrite.deadline)

    # Go by the memories' times, and not only their commits, since those may have been amended or rebased before.
    first_authored = datetime.fromtimestamp(min(int(authored) for authored, *_ in taken_off), UTC)
    commits = set(memories.filter(created_at__gte=first_authored).values_list("commit", flat=True))
    # A memory of uncommitted edits names the parent of the commit that they went into.
    children = {parents[0]: commit for _, commit, *parents in taken_off if parents}
    with_edits = memories.filter(commit__in=children).exclude(anchors={}).exclude(work=None)
    commits.update(children[memory.commit] for memory in with_edits)

    for commit in _commits_off_branch(repository, branch, sorted(commits)):
        fields = _work_fields(project, repository, commit)
        if Work.objects.filter(**fields).exists():
            continue  # any memory that is left was shared on purpose since
        if not _has_dropped(repository, branch, rewrite, commit):
            continue
        on_parent = [memory for memory in with_edits if children[memory.commit] == commit]
        ids = [memory.pk for memory in on_parent if _changes_edited_files(repository, memory, commit)]
        _move_to_work(memories.filter(Q(commit=commit) | Q(pk__in=ids)), Work.objects.create(**fields, tip=commit))


def _has_dropped(repository: Repository, branch: str, rewrite: Rewrite, commit: str) -> bool:
    """Return whether a commit's changes are gone from the branch's later commits and from its working files."""
    diff = _diff_at_stake(repository, rewrite.before, rewrite.later[0], commit)
    if not diff or any(_has_survived_in_commit(repository, diff, state) for state in rewrite.later):
        return False
    if len(rewrite.later) == LATER_STATES:
        return True
    main_worktree = repos.repository_at(repository.common_dir.parent)  # where the default branch usually is
    for checkout in (repository, main_worktree):
        if checkout and checkout.branch() == branch and _has_survived(checkout, diff, WORKING_FILES):
            return False
    return True


@caches.memoize(CACHED_ANSWERS)
def _diff_at_stake(repository: Repository, before: str, after: str, commit: str) -> Diff | None:
    """Return the commit's own diff, or all that the rewrite took away if later commits had overwritten that."""
    own_diff = Diff(f"{commit}^", commit)
    if _has_survived_in_commit(repository, own_diff, before):
        return own_diff
    fork = repository.merge_base(before, [after])
    was_taken_away = repository.is_ancestor(commit, before) and not repository.is_ancestor(commit, after)
    if fork and was_taken_away and merges.changed_paths(repository, fork, before):
        return Diff(fork, before)
    return None


def _has_survived(repository: Repository, diff: Diff, state: str) -> bool:
    """Return whether a state has most of a diff's added words and lacks its removed ones. A reworked line counts."""
    if not repository.has_commit(diff.base):
        return False
    changed = 0
    kept = 0
    for path in merges.changed_paths(repository, *diff)[:MAX_FILES]:
        contents = [_file_content(repository, revision, path) for revision in (*diff, state)]
        old, new, now = (set(WORD.findall(content)) for content in contents)
        if old == new:  # the diff only used words that the file had already
            old, new, now = (set(content.splitlines()) for content in contents)
        changed += len(old ^ new)
        kept += len((old ^ new) - (now ^ new))
    return kept * 2 > changed


_has_survived_in_commit = caches.memoize(CACHED_ANSWERS)(_has_survived)  # unlike working files, commits never change


def _file_content(repository: Repository, state: str, path: str) -> bytes:
    """Return a file's bytes in a commit or in the working files. They are empty if it is missing or too large."""
    with suppress(OSError, repos.GitError):
        if state == WORKING_FILES:
            return files.read_limited(repository.root / path, MAX_FILE_BYTES)
        if int(repository.run("cat-file", "-s", f"{state}:{path}")) <= MAX_FILE_BYTES:
            return repository.run("cat-file", "blob", f"{state}:{path}")
    return b""


def _reopen_dropped_merges(project: Project, repository: Repository) -> None:
    """Undo merges that were reset away. With no remote, a merge counts as soon as the local default branch has it."""
    default = repository.default_branch()
    if repository.remote_tips(default):
        return
    merged = project.works.filter(clone=str(repository.common_dir), has_commits=True).exclude(merged_in="")
    dropped = _commits_off_branch(repository, default, list(merged.values_list("merged_in", flat=True)))
    for work in merged.filter(merged_in__in=dropped):
        Work.objects.filter(pk=work.pk).update(merged_in="", merged_at=None, is_everywhere=False, checked="")
        statuses.unbind_corrections(project.pk, work.memory_set.all(), work.retraction_set.all())


def _detach_undone_edits(project: Project, repository: Repository) -> None:
    """Move each memory of uncommitted edits to a new work, once its files are as they were before those edits."""
    undone_works = project.works.filter(clone=str(repository.common_dir), is_ended=True, branch="", tip="")
    of_undone_edits = Memory.objects.filter(work__in=undone_works.exclude(start=""))
    of_edits = _memories_of_branch(project, repository, repository.branch()).exclude(work=None).exclude(anchors={})
    if not of_edits.exists() and not of_undone_edits.exists():
        return
    moves = reflogs.read_reflog(repository, "HEAD")[-RECENT_MOVES:]
    commits = [move.commit for move in moves]
    for memory in of_undone_edits.filter(commit__in=commits):
        tip = _commit_with_edits(repository, memory, moves)
        if tip:  # the edits were put back after all
            _give_own_work(repository, memory, tip)
    for memory in of_edits.filter(commit__in=commits):
        if _were_edits_undone(repository, memory):
            # The edits may have been taken to another branch, and changed further there.
            changing = (commit for commit in commits if _changes_edited_files(repository, memory, commit))
            _give_own_work(repository, memory, _commit_with_edits(repository, memory, moves) or next(changing, ""))


def _were_edits_undone(repository: Repository, memory: Memory) -> bool:
    hashes_now = _file_hashes(freshness.anchor_files(memory, repository.root))
    if hashes_now == _file_hashes(memory.anchors):
        return False
    unedited = _hashes_before_edits(repository, memory)
    if not unedited or any(hashes_now.get(path) != unedited[path] for path in unedited):
        return False
    stash_parents = repository.lines("stash", "list", "--format=%P")
    return not any(parents.startswith(memory.commit) for parents in stash_parents)


def _hashes_before_edits(repository: Repository, memory: Memory) -> dict[str, str | None]:
    """Return the committed hash of each cited file that had uncommitted edits when the memory was learned."""
    committed = freshness.file_hashes_in_commit(memory, repository, memory.commit)
    learned = _file_hashes(memory.anchors)
    return {path: committed.get(path) for path in learned if learned[path] != committed.get(path)}


def _changes_edited_files(repository: Repository, memory: Memory, commit: str) -> bool:
    """Return whether a commit that came after the memory changes a file that had edits when it was learned."""
    unedited = _hashes_before_edits(repository, memory)
    if not unedited or not repository.is_ancestor(memory.commit, commit):
        return False
    committed = freshness.file_hashes_in_commit(memory, repository, commit)
    return any(committed.get(path) != unedited[path] for path in unedited)


def _commit_with_edits(repository: Repository, memory: Memory, moves: list[reflogs.ReflogEntry]) -> str:
    """Return a commit, on any branch, that has the memory's edits exactly, and so can still be merged; or ""."""
    learned = _file_hashes(memory.anchors)
    edited_paths = _hashes_before_edits(repository, memory).keys()
    for move in moves:
        if move.is_commit:
            committed = freshness.file_hashes_in_commit(memory, repository, move.commit)
            if all(committed.get(path) == learned[path] for path in edited_paths):
                return move.commit
    return ""


def _give_own_work(repository: Repository, memory: Memory, tip: str) -> None:
    """Move a memory of undone edits to a work that is merged when `tip` is, or never if `tip` is empty."""
    fields = _work_fields(memory.project, repository, memory.commit, int(memory.created_at.timestamp()))
    with tracker.lock_works(memory.project):
        work, _ = Work.objects.get_or_create(**fields, tip=tip, defaults={"has_commits": bool(tip)})
        _move_to_work(Memory.objects.filter(pk=memory.pk), work)
    tracker.refresh_works(memory.project)


def _file_hashes(anchors: dict[str, Any]) -> dict[str, str]:
    return {path: anchor["hash"] for path, anchor in anchors.items()}


def _memories_of_branch(project: Project, repository: Repository, branch: str) -> QuerySet[Memory]:
    """Return this person's memories that so far count as part of a branch."""
    clone = str(repository.common_dir)
    default = repository.default_branch()
    if branch == default:
        is_of_branch = Q(branch=branch) & (Q(work=None) | Q(work__is_on_default=True))
    else:
        unmerged = tracker.open_works(project.pk).filter(clone=clone, branch=branch, merged_in="")
        is_of_branch = Q(work__in=unmerged.filter(is_ended=False, is_on_default=False))
    memories = Memory.objects.filter(is_of_branch, project=project, clone=clone, origin=Origin.LOCAL, everywhere=False)
    if repository.remote_tips(default):
        memories = memories.filter(settled=False)  # the team has the others
    return memories.exclude(commit="")


def _commits_off_branch(repository: Repository, branch: str, commits: list[str]) -> set[str]:
    """Return those of the commits that are neither on a branch nor on the team's default branch."""
    commits = [commit for commit in commits if repos.COMMIT_HASH.fullmatch(commit)]
    if not commits:
        return set()
    tips = [repository.ref(repos.BRANCH_PREFIX + branch), *repository.published_tips()]
    revisions = repos.input_lines([*commits, *(f"^{tip}" for tip in tips)])
    return set(commits).intersection(repository.lines("rev-list", "--ignore-missing", "--stdin", stdin=revisions))


def _work_fields(project: Project, repository: Repository, start: str, began: int = 0) -> dict[str, Any]:
    """Return the fields that identify a discarded work, which is on no branch any more."""
    clone = str(repository.common_dir)
    return {"project": project, "clone": clone, "start": start, "began": began, "is_ended": True, "has_edits": True}


def _move_to_work(memories: QuerySet[Memory], work: Work) -> None:
    with transaction.atomic():
        memories.update(work=work)
        statuses.unbind_corrections(work.project_id, work.memory_set.all(), work.retraction_set.all())
