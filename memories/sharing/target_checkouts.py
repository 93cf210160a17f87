"""A checkout as a place to write lines: what it has, and whether a line would disturb it."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import psutil
from django.db import transaction
from django.db.models import Count, QuerySet

from memories.branches import merges, origins, tracker
from memories.branches.merges import EXCLUDE_PILOT_FOLDER
from memories.git import repos
from memories.lib.errors import Refused
from memories.models import Memory, Project, Retraction, Work
from memories.sharing import line_locations, selection, team_files
from memories.store import actions
from memories.text import jsonl
from memories.versions import statuses

# Git leaves no mark while these run their hooks, which may put unstaged changes aside and fail if a file changes.
GIT_COMMANDS = {"commit", "merge", "pull", "rebase", "stash", "am", "cherry-pick", "revert", "push"}
HOOK_RUNNERS = {"pre-commit", "pre_commit", "prek", "lint-staged", "lefthook"}
PROGRAM_WORDS = 3  # as in `python -m pre_commit`
STATUS = ("status", "--porcelain", "-z", "-unormal", "--no-renames", "--ignore-submodules")
BUSY = "A commit, merge, rebase or bisect is under way."


@dataclass
class UserChanges:
    """The user's own, outside .pilot/."""

    staged: list[str] = field(default_factory=list)
    unstaged: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)


@dataclass
class TargetCheckout:
    """Git's answers are cached, so make a new one for each export. A failing Git raises GitError."""

    repository: repos.Repository
    email: str
    open_works: list[Work]

    @cached_property
    def folder(self) -> str:
        return team_files.author_folder(self.email)

    @cached_property
    def obstacle(self) -> str:
        return team_files.sharing_problem(self.repository.root)

    @cached_property
    def lacking(self) -> frozenset[int]:
        return merges.missing_work_ids(self.repository, self.open_works)

    @cached_property
    def tracked(self) -> set[str]:
        paths = self.repository.lines("ls-files", "-z", "--", self.folder, separator="\0")
        return set(paths)

    @cached_property
    def day_files_at_fork(self) -> line_locations.DayFiles:
        """As they were where this checkout's branch left the default branch."""
        repository = self.repository
        fork = repository.merge_base(repository.commit(), repository.default_tips())
        if not fork:
            return {}
        return line_locations.day_files_in_commits(repository, [fork], self.folder).get(fork, {})

    @cached_property
    def changes(self) -> UserChanges:
        found = UserChanges()
        for entry in self.repository.lines(*STATUS, "--", ".", EXCLUDE_PILOT_FOLDER, separator="\0"):
            in_index, in_tree = entry[0], entry[1]
            path = entry[3:]
            if in_tree == "?":
                found.untracked.append(path)
                continue
            if in_index != " ":
                found.staged.append(path)
            if in_tree != " ":
                found.unstaged.append(path)
        return found

    @cached_property
    def changed_at(self) -> float:
        """When the user last edited something that is not staged; 0 if there is nothing."""
        latest = 0.0
        for path in self.changes.unstaged + self.changes.untracked:
            file = self.repository.root / path
            if not file.exists():
                file = self.repository.root
            latest = max(latest, file.stat().st_mtime)
        return latest

    def day_file(self, day: date) -> str:
        return f"{self.folder}/{day}.jsonl"

    def is_own_branch(self, work_id: int | None) -> bool:
        for work in self.open_works:
            if work.pk == work_id:
                return merges.is_checked_out(self.repository, work)
        return False

    def is_on_a_branch(self) -> bool:
        """Work on a detached HEAD counts too, unlike a look at an old commit."""
        if self.repository.branch():
            return True
        return any(merges.is_checked_out(self.repository, work) for work in self.open_works)

    def has_work(self, work_id: int | None) -> bool:
        return work_id is None or work_id not in self.lacking

    def is_in_the_way(self, path: str) -> bool:
        """Whether a change to this file, by itself, could make Git refuse a command."""
        return path in self.tracked or self.repository.is_linked()

    def has_company(self, path: str) -> bool:
        """Whether the user has changes that are as much in the way as one to this file would be."""
        if self.changes.unstaged:
            return True
        return path not in self.tracked and bool(self.changes.untracked)

    def unstaged_uids(self, path: str) -> frozenset[str]:
        staged: frozenset[str] = frozenset()
        if path in self.tracked:
            staged = jsonl.uids_in_content(self.repository.run("show", f":{path}"))
        return jsonl.uids_in_file(self.repository.root, path) - staged

    def is_busy(self) -> bool:
        """Never cached: ask just before a file is changed."""
        return self.repository.is_busy() or is_being_committed(self.repository)


def is_being_committed(checkout: repos.Repository) -> bool:
    """Whether Git or its hooks are running there just now, and might fail if a file changed."""
    if (checkout.git_dir / "index.lock").exists():
        return True
    root = str(checkout.root)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.cwd() == root and _may_run_hooks(process.cmdline()):
                return True
    return False


def _may_run_hooks(command: list[str]) -> bool:
    names = [os.path.basename(word).removeprefix("-m") for word in command[:PROGRAM_WORDS]]
    if HOOK_RUNNERS.intersection(names):
        return True
    if names[:1] != ["git"]:
        return False
    is_own_stash_listing = command[-2:-1] == ["list"]  # see `branches`
    return bool(GIT_COMMANDS.intersection(command)) and not is_own_stash_listing


# JOINED: Where a line could be written, or else why it waits.

CLEAN = "The tree is clean; they will ride along with the next change."
READY = "They are about to be written."
NOT_MERGED = "Their work is not merged, so they stay local."
NOT_PULLED = "Their work is merged, and no checkout has pulled that yet."
NO_BRANCH = "No branch is checked out."

TargetsByClone = dict[str, list[TargetCheckout]]


def refresh_waiting_works(project: Project) -> tracker.Clones:
    """Bring the work of the waiting lines up to date. Returns the clones that were asked."""
    clones = tracker.checkouts_by_clone(project)
    if clones:
        _place_earlier_lines(project, clones)
    tracker.refresh_works(project)
    return clones


def targets_by_clone(project: Project) -> TargetsByClone:
    """The sites of each clone that has an author."""
    clones = refresh_waiting_works(project)
    open_works = list(tracker.open_works(project.pk))
    found = {}
    for clone, checkouts in clones.items():
        email = checkouts[0].email()
        if email:
            found[clone] = [TargetCheckout(checkout, email, open_works) for checkout in checkouts]
    return found


def clone_to_write_in(clone: str, clones: TargetsByClone) -> str:
    """A line goes in the clone where it was learned, under that one's address. If that is gone, in the first."""
    if clone in clones:
        return clone
    return next(iter(clones))


def usual_email(clones: TargetsByClone) -> str:
    first_clones_sites = next(iter(clones.values()))
    return first_clones_sites[0].email


def usable_targets(work_id: int | None, sites: list[TargetCheckout]) -> list[TargetCheckout]:
    """The sites where this work's lines could be written. Raises Refused, with the reason, if there is none."""
    if all(site.obstacle for site in sites):  # whatever else is in the way, this must be mended first
        raise Refused(sites[0].obstacle)
    having = [site for site in sites if site.has_work(work_id)]
    if not having:
        work = next(one for one in sites[0].open_works if one.pk == work_id)
        raise Refused(NOT_PULLED if work.merged_in else NOT_MERGED)
    able = [site for site in having if site.is_on_a_branch() and not site.obstacle]
    if able:
        return able
    first = having[0]
    if first.obstacle:
        raise Refused(first.obstacle)
    if first.repository.is_busy():
        raise Refused(BUSY)
    raise Refused(NO_BRANCH)


def waiting_reasons(project: Project) -> Counter[str]:
    """How many lines wait for each reason. It writes no file."""
    if not selection.has_unsettled_lines(project):
        return Counter()
    clones = targets_by_clone(project)
    if not clones:
        return _reason_without_an_author(project)
    found: Counter[str] = Counter()
    for table in selection.unwritten_lines(project, usual_email(clones)):
        groups = table.values_list("clone", "work").annotate(count=Count("pk"))
        for clone, work_id, count in groups:
            sites = clones[clone_to_write_in(clone, clones)]
            found[_reason(work_id, sites)] += count
    return found


def _reason_without_an_author(project: Project) -> Counter[str]:
    count = selection.unwritten_lines(project, "").total()
    if not count:
        return Counter()
    checkouts = project.present_checkouts() or [actions.placeholder_checkout(project)]
    reason = team_files.missing_requirement(checkouts[0].root)
    return Counter({reason: count})


def _reason(work_id: int | None, sites: list[TargetCheckout]) -> str:
    try:
        able = usable_targets(work_id, sites)
        if all(site.is_busy() for site in able):
            return BUSY
        if any(site.changes.unstaged for site in able):
            return READY
    except Refused as reason:
        return str(reason)
    except repos.GitError as error:
        return team_files.describe_git_failure(error)
    return CLEAN


def _place_earlier_lines(project: Project, clones: tracker.Clones) -> None:
    """Release 0.1 noted only a line's branch. Its work is looked for when the line is first due."""
    earlier = Memory.objects.filter(selection.NOT_WITHHELD, selection.UNSETTLED, project=project, is_placed=False)
    first_clone = next(iter(clones.values()))
    for clone, branch in set(earlier.values_list("clone", "branch")):
        checkouts = clones.get(clone, first_clone)
        _place(project, checkouts[0], branch, earlier.filter(clone=clone, branch=branch))


def _place(project: Project, repository: repos.Repository, branch: str, memories: QuerySet[Memory]) -> None:
    work = None
    if branch:
        latest = memories.latest("created_at")
        work = origins.find_or_create_work(
            project, repository, branch, latest.commit, latest.created_at, has_edits=True
        )
    with transaction.atomic():
        if work:
            statuses.unbind_corrections(project.pk, memories, Retraction.objects.none())
        memories.update(work=work, is_placed=True)
