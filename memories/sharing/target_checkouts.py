"""Choosing the checkout and the day file for a line, so that it never gets in Git's way, or saying why it waits."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path

from django.db import transaction
from django.db.models import Count

from memories.branches import merges, origins, tracker
from memories.git import config, repos
from memories.lib import files
from memories.lib.errors import Refused
from memories.models import Memory, Project, Retraction, Work
from memories.sharing import line_locations, selection, team_files
from memories.store import actions
from memories.system import process_control
from memories.text import jsonl
from memories.versions import statuses

# Git leaves no mark while these run their hooks, which may put unstaged changes aside and fail if a file changes.
GIT_COMMANDS = {"commit", "merge", "pull", "rebase", "stash", "am", "cherry-pick", "revert", "push"}
HOOK_RUNNERS = {"pre-commit", "pre_commit", "prek", "lint-staged", "lefthook"}
PROGRAM_WORDS = 3  # as in `python -m pre_commit`
GIT_STATUS = ("status", "--porcelain", "-z", "-unormal", "--no-renames", "--ignore-submodules")

# The reasons for which lines wait.
BUSY = "A commit, merge, rebase or bisect is under way."
CLEAN = "The tree is clean; they will ride along with the next change."
READY = "They are about to be written."
NOT_MERGED = "Their work is not merged, so they stay local."
NOT_PULLED = "Their work is merged, and no checkout has pulled that yet."
NO_BRANCH = "No branch is checked out."
LASTING_REASONS = {CLEAN, NOT_MERGED, NOT_PULLED, NO_BRANCH}  # which hold until Git shows a change


@dataclass
class UserChanges:
    """The changed paths outside .pilot/."""

    staged: list[str] = field(default_factory=list)
    unstaged: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)


@dataclass
class TargetCheckout:
    """A checkout as a place to write lines. It caches Git's answers, so make a new one each time. Raises GitError."""

    repository: repos.Repository
    email: str
    open_works: list[Work]
    has_read_changes: bool = False
    was_busy: bool = False

    @cached_property
    def folder(self) -> str:
        return team_files.author_folder(self.email)

    @cached_property
    def problem(self) -> str:
        return team_files.sharing_problem(self.repository.root)

    @cached_property
    def missing_work_ids(self) -> frozenset[int]:
        return merges.missing_work_ids(self.repository, self.open_works)

    @property
    def tracked_day_files(self) -> Mapping[str, line_locations.IndexEntry]:
        """The author's day files in Git's index, as it is now."""
        return line_locations.index_entries(self.repository, self.folder)

    @cached_property
    def day_files_at_fork(self) -> line_locations.DayFiles:
        """The author's day files as they were where this checkout's branch left the default branch."""
        fork = self.repository.merge_base(self.repository.commit(), self.repository.default_tips())
        if not fork:
            return {}
        return line_locations.day_files_in_commits(self.repository, [fork], self.folder).get(fork, {})

    @cached_property
    def changes(self) -> UserChanges:
        self.has_read_changes = True
        return read_changes(self.repository)

    @cached_property
    def edited_at(self) -> float:
        """When the user last edited something that is not staged; 0 if there is nothing."""
        root = self.repository.root
        edited = [root / path for path in self.changes.unstaged + self.changes.untracked]
        return max(((file if file.exists() else root).stat().st_mtime for file in edited), default=0.0)

    def has_work(self, work_id: int | None) -> bool:
        return work_id is None or work_id not in self.missing_work_ids

    def is_working_on(self, work_id: int | None) -> bool:
        return any(work.pk == work_id and merges.is_checked_out(self.repository, work) for work in self.open_works)

    def can_take_lines(self) -> bool:
        """Return whether sharing works here and a branch is checked out.

        Work on a detached HEAD counts as a branch, but a look at an old commit does not.
        """
        with_work = (merges.is_checked_out(self.repository, work) for work in self.open_works)
        return (bool(self.repository.branch()) or any(with_work)) and not self.problem

    def would_block_git(self, path: str) -> bool:
        """Return whether a change to this day file, by itself, could make Git refuse a command."""
        return path in self.tracked_day_files or self.repository.is_linked()

    def has_changes_to_join(self, path: str) -> bool:
        """Return whether the user has changes that block Git as much as one to this day file would."""
        return bool(self.changes.unstaged or (path not in self.tracked_day_files and self.changes.untracked))

    def can_change_now(self, path: str) -> bool:
        return not self.would_block_git(path) or self.has_changes_to_join(path)

    def is_busy(self) -> bool:
        """Return whether Git is in the middle of something. This is never cached: ask just before changing a file."""
        is_busy = self.repository.is_busy() or is_being_committed(self.repository)
        self.was_busy |= is_busy
        return is_busy

    def unstaged_uids(self, path: str) -> frozenset[str]:
        uids = jsonl.uids_in_file(self.repository.root, path)
        entry = self.tracked_day_files.get(path)
        if not entry:
            return uids
        if entry.is_conflicted:
            raise repos.GitError(f"A day file has a conflict in {self.repository.root}", stderr=path)
        return uids - line_locations.uids_in_blobs(self.repository, {path: entry.blob})[path]

    def was_edited_by_hand(self, path: str) -> bool:
        """Return whether a day file was edited, as against put back by Git together with the user's other changes."""
        root = self.repository.root
        changed_at = files.modified_at(root / path)
        if not changed_at:
            return False
        if path not in self.tracked_day_files or self.unstaged_uids(path):
            return True
        if changed_at > files.modified_at(self.repository.git_dir / "index"):  # Git writes that after the files
            return True
        return any(0 < files.modified_at(root / other) < changed_at for other in self.changes.unstaged)

    def day_file(self, day: date) -> str:
        return f"{self.folder}/{day}.jsonl"

    def choose_day_file(self, day: date, snapshots: list[line_locations.Snapshot]) -> str:
        """Return the first day file, from `day` on, to which no other branch has added lines.

        GitHub ignores `merge=union`, so two pull requests that append to one file conflict.
        """
        while self._would_conflict(self.day_file(day), snapshots):
            day += timedelta(days=1)
        return self.day_file(day)

    def _would_conflict(self, path: str, snapshots: list[line_locations.Snapshot]) -> bool:
        here = jsonl.uids_in_file(self.repository.root, path)
        at_fork = self.day_files_at_fork.get(path, frozenset())
        for snapshot in snapshots:
            if path in snapshot.day_files:
                expected = here if snapshot.location.belongs_to(self.repository) else at_fork
                if snapshot.day_files[path] - expected:
                    return True
        return False


TargetsByClone = dict[str, list[TargetCheckout]]


def read_changes(checkout: repos.Repository) -> UserChanges:
    changes = UserChanges()
    for entry in checkout.lines(*GIT_STATUS, "--", ".", merges.EXCLUDE_PILOT_FOLDER, separator="\0"):
        in_index, in_tree, path = entry[0], entry[1], entry[3:]
        if in_tree == "?":
            changes.untracked.append(path)
            continue
        if in_index != " ":
            changes.staged.append(path)
        if in_tree != " ":
            changes.unstaged.append(path)
    return changes


def targets_by_clone(project: Project) -> TargetsByClone:
    """Bring the project's works up to date, and return the checkouts of each clone that has an author."""
    clones = refresh_waiting_works(project)
    open_works = list(tracker.open_works(project.pk))
    targets = {}
    for clone, checkouts in clones.items():
        email = config.user_email(checkouts[0])
        if email:
            targets[clone] = [TargetCheckout(checkout, email, open_works) for checkout in checkouts]
    return targets


def refresh_waiting_works(project: Project) -> tracker.Clones:
    """Bring the work of the waiting lines up to date, and return the clones that were asked."""
    clones = tracker.checkouts_by_clone(project)
    if clones:
        _give_work_to_old_memories(project, clones)
    tracker.refresh_works(project)
    return clones


def _give_work_to_old_memories(project: Project, clones: tracker.Clones) -> None:
    """Find the work of the due memories that release 0.1 stored, which noted only their branch."""
    unplaced = Memory.objects.filter(selection.NOT_WITHHELD, selection.UNSETTLED, project=project, is_placed=False)
    for clone, branch in set(unplaced.values_list("clone", "branch")):
        memories = unplaced.filter(clone=clone, branch=branch)
        work = None
        if branch:
            checkout = clones.get(clone, next(iter(clones.values())))[0]
            last = memories.latest("created_at")
            work = origins.find_or_create_work(project, checkout, branch, last.commit, last.created_at, has_edits=True)
        with transaction.atomic():
            if work:
                statuses.unbind_corrections(project.pk, memories, Retraction.objects.none())
            memories.update(work=work, is_placed=True)


def clone_to_write_in(learned_in: str, clones: TargetsByClone) -> str:
    """Return the clone where a line was learned, whose address signs it, or the first clone if that one is gone."""
    return learned_in if learned_in in clones else next(iter(clones))


def usual_email(clones: TargetsByClone) -> str:
    return next(iter(clones.values()))[0].email


def choose_target(work_id: int | None, targets: list[TargetCheckout], preferred: Path | None) -> TargetCheckout:
    """Return the checkout that is likeliest to commit this work's lines soon. Raises Refused if none can take them."""
    usable = _usable_targets(work_id, targets)
    if len(usable) == 1:
        return usable[0]

    def rank(target: TargetCheckout) -> tuple[bool, bool, float, bool]:
        is_linked = target.repository.is_linked()
        is_preferred = target.repository.root == preferred
        is_editing_that_work = target.is_working_on(work_id) and bool(target.edited_at)
        edited_at = target.edited_at if target.changes.unstaged or is_linked else 0.0
        return is_preferred, is_editing_that_work, edited_at, not is_linked

    return max(usable, key=rank)


def _usable_targets(work_id: int | None, targets: list[TargetCheckout]) -> list[TargetCheckout]:
    """Return the checkouts that can take this work's lines. Raises Refused, with the reason, if there is none."""
    if all(target.problem for target in targets):  # whatever else is in the way, this must be repaired first
        raise Refused(targets[0].problem)
    with_work = [target for target in targets if target.has_work(work_id)]
    if not with_work:
        work = next(work for work in targets[0].open_works if work.pk == work_id)
        raise Refused(NOT_PULLED if work.merged_in else NOT_MERGED)
    usable = [target for target in with_work if target.can_take_lines()]
    if not usable:
        raise Refused(with_work[0].problem or (BUSY if with_work[0].repository.is_busy() else NO_BRANCH))
    return usable


def waiting_reasons(project: Project) -> Counter[str]:
    """Return how many lines wait for each reason, without writing any."""
    reasons: Counter[str] = Counter()
    if not selection.has_unsettled_lines(project):
        return reasons
    clones = targets_by_clone(project)
    if not clones:  # there is no repository, or no author
        count = selection.unwritten_lines(project, "").total()
        if count:
            checkouts = project.present_checkouts() or [actions.placeholder_checkout(project)]
            reasons[team_files.missing_requirement(checkouts[0].root)] = count
        return reasons
    for lines in selection.unwritten_lines(project, usual_email(clones)):
        for clone, work_id, count in lines.values_list("clone", "work").annotate(count=Count("pk")):
            reasons[_waiting_reason(work_id, clones[clone_to_write_in(clone, clones)])] += count
    return reasons


def _waiting_reason(work_id: int | None, targets: list[TargetCheckout]) -> str:
    try:
        usable = _usable_targets(work_id, targets)
        if all(target.is_busy() for target in usable):
            return BUSY
        return READY if any(target.changes.unstaged for target in usable) else CLEAN
    except Refused as reason:
        return str(reason)
    except repos.GitError as error:
        return team_files.describe_git_failure(error)


def is_being_committed(checkout: repos.Repository) -> bool:
    """Return whether Git or its hooks are running in a checkout just now, and might fail if a file changed."""
    if (checkout.git_dir / "index.lock").exists():
        return True
    for command in process_control.commands_running_in(str(checkout.root)):
        names = [os.path.basename(word).removeprefix("-m") for word in command[:PROGRAM_WORDS]]
        if HOOK_RUNNERS.intersection(names):
            return True
        is_own_stash_listing = command[-2:-1] == ["list"]  # as `line_locations` runs
        if names[:1] == ["git"] and GIT_COMMANDS.intersection(command) and not is_own_stash_listing:
            return True
    return False
