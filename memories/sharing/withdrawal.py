"""Keeping what was forgotten, corrected or made personal out of the next commit.

Lines that no commit holds are a view of the database, so such a line is taken out of the working files at once. Pilot
never stages, so where Git's index or a stash still has it, the user is told.
"""

import posixpath
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Q

from memories.archives.serializers import AnyLine
from memories.branches import tracker
from memories.git import repos
from memories.lib import bulk, jobs
from memories.models import Memory, Origin, Project, Retraction
from memories.sharing import branches, dayfiles, due, sites, team
from memories.sharing.branches import STASH, DayFiles, Location
from memories.store import actions
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.text.strings import plural
from memories.versions import statuses

DAY_FILES_LOCK = "day-files"  # held while a day file is changed, and while no other lock is waited for
WRITTEN_HERE = ~Q(origin=Origin.SHARED, clone="") & Q(source_file__startswith=ARCHIVE_FOLDER)
HELD = Q(held__in=[True])  # see `due.UNSETTLED`


@dataclass
class Leftover:
    """Where a line that is no longer wanted still is."""

    line: AnyLine
    commit: Location | None = None
    is_stashed: bool = False
    is_out_of_reach: bool = False
    staged: list[tuple[Path, str]] = field(default_factory=list)  # each checkout, and the day file in it
    stuck: list[tuple[Path, str]] = field(default_factory=list)  # working files that could not be changed just now


def withdraw_after_commit(project_id: int, **signal: Any) -> None:
    """At once, and not in the background: the user's next step may be a commit."""
    transaction.on_commit(lambda: withdraw_unwanted_lines(project_id), robust=True)


def withdraw_unwanted_lines(project_id: int, uids: Collection[str] = ()) -> list[Leftover]:
    """Take the unwanted lines out of the working files. With `uids`, also those that a commit was known to hold."""
    found: list[Leftover] = []
    with jobs.hold_lock(DAY_FILES_LOCK):
        # Memories first, since a retraction is wanted only if a commit holds its target.
        for model, wanted in ((Memory, due.WANTED_MEMORY), (Retraction, due.WANTED_RETRACTION)):
            unwanted = model.objects.filter(WRITTEN_HERE, project=project_id).exclude(wanted)
            lines: set[Any] = set(unwanted.filter(due.UNSETTLED, HELD))
            if uids:
                lines.update(unwanted.filter(uid__in=bulk.in_list(uids), settled=True))
            if lines:
                found += _withdraw_lines(Project.objects.get(pk=project_id), lines, uids)
    uncommitted = [remains.line.uid for remains in found if not remains.line.is_published]
    if uncommitted:  # forgetting what nobody else has needs no merge
        retractions = Retraction.objects.filter(project=project_id, target__in=bulk.in_list(uncommitted))
        statuses.bind_corrections(project_id, Memory.objects.none(), retractions)
    return found


def _withdraw_lines(project: Project, lines: Iterable[AnyLine], named: Collection[str]) -> list[Leftover]:
    clones = tracker.checkouts_by_clone(project, even_kept_out=True)  # keeping a repository out leaves its lines there
    found = [Leftover(line) for line in lines if line.uid in named or not _is_still_on_its_branch(line, clones)]
    if not clones:  # its checkouts may have been moved, or only be unmounted
        for remains in found:
            remains.is_out_of_reach = not remains.line.settled
        return found
    for folder in {posixpath.dirname(remains.line.source_file) for remains in found}:
        for checkouts in clones.values():
            _withdraw_from_clone(checkouts, folder, found)

    for remains in found:
        if remains.line.settled:
            continue
        if remains.commit:
            due.update_lines([remains.line], carrier=remains.commit.model_dump())
        elif remains.staged or remains.stuck or remains.is_stashed:
            due.update_lines([remains.line], carrier={"is_uncommitted": True})  # so that it is looked for again
        else:
            due.update_lines([remains.line], held=False, carrier={}, companions=[])
    return found


def _is_still_on_its_branch(line: AnyLine, clones: tracker.Clones) -> bool:
    """A check that needs no Git process, for a line that waits on a branch for weeks."""
    carrier = Location.model_validate(line.carrier)
    if carrier.ref in ("", STASH):
        return False
    return any(carrier.has(checkouts[0], line.uid, line.source_file) for checkouts in clones.values())


def _withdraw_from_clone(checkouts: list[repos.Repository], folder: str, found: list[Leftover]) -> None:
    for holder in branches.ref_snapshots(checkouts[0], folder):
        for remains in found:
            if not _files_with(remains.line, holder.day_files):
                continue
            if holder.carrier.ref == STASH:
                remains.is_stashed = True
            else:
                remains.commit = remains.commit or holder.carrier

    heads = {checkout.commit() for checkout in checkouts} - {""}
    by_commit = branches.day_files_in_commits(checkouts[0], heads, folder)
    for checkout in checkouts:
        committed = by_commit.get(checkout.commit(), {})
        working = branches.day_files_in_checkout(checkout, folder)
        staged = branches.day_files_in_index(checkout, folder)
        for remains in found:
            if _files_with(remains.line, committed):
                remains.commit = remains.commit or Location(root=str(checkout.root))
                continue
            for path in _files_with(remains.line, staged):
                remains.staged.append((checkout.root, path))
            for path in _files_with(remains.line, working):
                if not _take_out(checkout, path, remains.line, is_new_file=path not in committed):
                    remains.stuck.append((checkout.root, path))


def _files_with(line: AnyLine, day_files: DayFiles) -> list[str]:
    return [path for path, uids in day_files.items() if line.uid in uids]


def _take_out(checkout: repos.Repository, path: str, line: AnyLine, is_new_file: bool) -> bool:
    if sites.is_being_committed(checkout):
        return False
    try:
        dayfiles.remove_lines(checkout.root, path, {line.uid}, is_new_file)
    except OSError:
        return False
    return True


def notices_after_change(memory: Memory) -> list[str]:
    """What to tell whoever has just saved, forgotten or restored this memory, or made it personal."""
    copies = actions.copies_retired_with(memory)
    uids = [
        memory.uid,
        *(copy.uid for copy in copies),
        *due.with_unsettled_ancestors(memory.project, memory.supersedes),
    ]
    try:
        found = withdraw_unwanted_lines(memory.project_id, uids)
    except repos.GitError as error:
        return [
            f"The old text may still be in {ARCHIVE_FOLDER}/, so look there before you commit. {team.describe_git_failure(error)}"
        ]
    notices = leftover_warnings(found)
    if copies:
        others = plural(len(copies), "copy", "copies")
        notices.insert(0, f"It stood for {others} with the same words, which went too. Undoing brings back all.")
    own = [remains for remains in found if remains.line.uid in uids]
    if any(remains.commit or remains.line.settled for remains in own):
        when = "" if memory.project.sharing else " once Team sharing is on"
        notices.append(f"Git keeps the text that was committed. It is taken back from coworkers{when}.")
    return notices


def leftover_warnings(found: list[Leftover]) -> list[str]:
    """For the text that could yet go out with a commit."""
    stuck = defaultdict(list)  # by day file, as `staged` is
    staged = defaultdict(list)
    sentences = []
    for remains in found:
        for place in remains.stuck:
            stuck[place].append(remains)
        for place in remains.staged:
            staged[place].append(remains)
    for (root, path), group in stuck.items():
        sentences.append(
            f"{_name(group)} could not be taken out of {root / path} just now. "
            "Run `pilot-memory share now` before your next commit."
        )
    for (root, path), group in staged.items():
        command = shlex.join(["git", "-C", str(root), "add", path])
        sentences.append(f"{_name(group)} is still staged, and would go out with your next commit. Run `{command}`.")
    stashed = [remains for remains in found if remains.is_stashed and not remains.commit]
    if stashed:
        sentences.append(f"{_name(stashed)} is still in a stash. After applying that, run `pilot-memory share now`.")
    lost = [remains for remains in found if remains.is_out_of_reach]
    if lost:
        sentences.append(
            f"{_name(lost)} may still be in a checkout that Pilot cannot find. "
            "Run `pilot-memory share now` there before your next commit."
        )
    return sentences


def _name(group: list[Leftover]) -> str:
    numbers = [f"#{remains.line.pk}" for remains in group if isinstance(remains.line, Memory)]
    return f"The text of {', '.join(numbers)}" if numbers else "A retraction"
