"""Keeping what was forgotten, corrected or made personal out of the next commit.

Lines that no commit holds are a view of the database, so such a line is taken out of the working files at once. Pilot
never stages, so where Git's index or a stash still has it, the user is told.
"""

import posixpath
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Q

from memories.archives.serializers import AnyLine
from memories.branches import tracker
from memories.git import repos
from memories.lib import bulk, files, jobs
from memories.models import Memory, Origin, Project, Retraction
from memories.sharing import line_locations, selection, target_checkouts, team_files
from memories.sharing.line_locations import STASH, DayFiles, Location, Snapshot
from memories.sharing.target_checkouts import TargetCheckout
from memories.store import actions
from memories.text import jsonl
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.text.strings import plural
from memories.versions import statuses

DAY_FILES_LOCK = "day-files"  # held while a day file is changed, and while no other lock is waited for
WRITTEN_HERE = ~Q(origin=Origin.SHARED, clone="") & Q(source_file__startswith=ARCHIVE_FOLDER)
HELD = Q(held__in=[True])  # see `selection.UNSETTLED`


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
        for model, wanted in ((Memory, selection.WANTED_MEMORY), (Retraction, selection.WANTED_RETRACTION)):
            unwanted = model.objects.filter(WRITTEN_HERE, project=project_id).exclude(wanted)
            lines: set[Any] = set(unwanted.filter(selection.UNSETTLED, HELD))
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
            selection.update_lines([remains.line], carrier=remains.commit.model_dump())
        elif remains.staged or remains.stuck or remains.is_stashed:
            selection.update_lines([remains.line], carrier={"is_uncommitted": True})  # so that it is looked for again
        else:
            selection.update_lines([remains.line], held=False, carrier={}, companions=[])
    return found


def _is_still_on_its_branch(line: AnyLine, clones: tracker.Clones) -> bool:
    """A check that needs no Git process, for a line that waits on a branch for weeks."""
    carrier = Location.model_validate(line.carrier)
    if carrier.ref in ("", STASH):
        return False
    return any(carrier.has(checkouts[0], line.uid, line.source_file) for checkouts in clones.values())


def _withdraw_from_clone(checkouts: list[repos.Repository], folder: str, found: list[Leftover]) -> None:
    for holder in line_locations.ref_snapshots(checkouts[0], folder):
        for remains in found:
            if not _files_with(remains.line, holder.day_files):
                continue
            if holder.carrier.ref == STASH:
                remains.is_stashed = True
            else:
                remains.commit = remains.commit or holder.carrier

    heads = {checkout.commit() for checkout in checkouts} - {""}
    by_commit = line_locations.day_files_in_commits(checkouts[0], heads, folder)
    for checkout in checkouts:
        committed = by_commit.get(checkout.commit(), {})
        working = line_locations.day_files_in_checkout(checkout, folder)
        staged = line_locations.day_files_in_index(checkout, folder)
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
    if target_checkouts.is_being_committed(checkout):
        return False
    try:
        team_files.remove_lines(checkout.root, path, {line.uid}, is_new_file)
    except OSError:
        return False
    return True


def notices_after_change(memory: Memory) -> list[str]:
    """What to tell whoever has just saved, forgotten or restored this memory, or made it personal."""
    copies = actions.copies_retired_with(memory)
    uids = [
        memory.uid,
        *(copy.uid for copy in copies),
        *selection.with_unsettled_ancestors(memory.project, memory.supersedes),
    ]
    try:
        found = withdraw_unwanted_lines(memory.project_id, uids)
    except repos.GitError as error:
        return [
            f"The old text may still be in {ARCHIVE_FOLDER}/, so look there before you commit. {team_files.describe_git_failure(error)}"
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


# JOINED: Keeping track of lines that are written and have not reached the default branch.


def relocate_written_lines(
    written: list[AnyLine], sites: list[TargetCheckout], holders: Callable[[], list[Snapshot]]
) -> None:
    """Note where each line is by now. One that nothing holds any more is due again, unless its author deleted it."""
    repository = sites[0].repository
    own_folder = f"{sites[0].folder}/"
    _note_settled(written, repository)
    lost = []
    for line in selection.still_wanted(written):
        if line.settled or not line.source_file.startswith(own_folder):
            continue
        if line_locations.last_location(line).has(repository, line.uid, line.source_file):
            continue
        place = line_locations.find_line(line, holders())
        if place:
            selection.update_lines([line], carrier=place.carrier.model_dump(), source_file=place.path)
        else:
            lost.append(line)
    if not lost or any(site.is_busy() for site in sites):  # a commit hook may only have put them aside
        return
    for line in lost:
        is_deleted = any(_was_deleted_by_hand(line, site) for site in sites)
        selection.update_lines([line], held=False, carrier={}, personal=line.personal or is_deleted)


def _note_settled(written: list[AnyLine], repository: repos.Repository) -> None:
    folders = {posixpath.dirname(line.source_file) for line in written}
    on_default: set[str] = set()
    for folder in folders:
        on_default |= line_locations.uids_on_default_branch(repository, folder)
    settled = [line for line in written if line.uid in on_default]
    selection.update_lines(settled, settled=True, companions=[], carrier={})


def _was_deleted_by_hand(line: AnyLine, site: TargetCheckout) -> bool:
    """Discarding changes takes every unstaged line. Only a person takes one and leaves those beside or after it."""
    repository = site.repository
    remaining = jsonl.uids_in_file(repository.root, line.source_file)
    last_root = line_locations.last_location(line).root
    was_in_this_checkout = last_root == str(repository.root)
    was_on_a_ref = not last_root
    if (was_in_this_checkout or was_on_a_ref) and remaining.intersection(line.companions):
        return True
    if was_in_this_checkout and _was_changed_alone(line.source_file, site):
        return True
    return _was_deleted_in_a_commit(line, repository)


def _was_changed_alone(path: str, site: TargetCheckout) -> bool:
    """Whether a day file was edited, as against put back by Git together with the user's other changes."""
    root = site.repository.root
    changed_at = files.modified_at(root / path)
    if not changed_at:
        return False
    if path not in site.tracked or site.unstaged_uids(path):
        return True
    if changed_at > files.modified_at(site.repository.git_dir / "index"):  # Git writes that after the files
        return True
    return any(0 < files.modified_at(root / other) < changed_at for other in site.changes.unstaged)


def _was_deleted_in_a_commit(line: AnyLine, repository: repos.Repository) -> bool:
    """A revert does not count: it takes back the commit's work, and says nothing of the line."""
    if not repository.commit():
        return False
    last_subject = ("log", "-1", "--no-show-signature", "--format=%s.")  # the dot keeps an empty subject in the list
    subjects = repository.lines(*last_subject, f"-S{line.uid}", "HEAD", "--", line.source_file)
    return any(not subject.startswith("Revert ") for subject in subjects)


def remove_misplaced_lines(written: list[AnyLine], sites: list[TargetCheckout]) -> None:
    """Remove lines of Pilot's own that are not staged yet and should not be committed here. They are then due again."""
    for site in sites:
        for path, in_file in _by_file(written, site).items():
            unstaged = site.unstaged_uids(path)
            misplaced = []
            for line in in_file:
                if line.uid in unstaged and _is_misplaced(line, site, sites):
                    misplaced.append(line)
            if misplaced and not site.is_busy():
                _remove_unstaged(site, path, misplaced)


def _by_file(written: list[AnyLine], site: TargetCheckout) -> dict[str, list[AnyLine]]:
    """Those that are in this site's working files."""
    root = str(site.repository.root)
    by_file = defaultdict(list)
    for line in written:
        if line.held and line_locations.last_location(line).root == root:
            by_file[line.source_file].append(line)
    return by_file


def _is_misplaced(line: AnyLine, site: TargetCheckout, sites: list[TargetCheckout]) -> bool:
    if not site.has_work(line.work_id):  # an untracked file stays behind when its branch is left
        return True
    path = line.source_file
    if line_locations.last_location(line).is_forced or site.changes.staged or site.has_company(path):
        return False
    if site.is_in_the_way(path):  # the changes that it rode with have gone without it
        return True
    return any(_could_carry_sooner(other, line) for other in sites if other is not site)


def _could_carry_sooner(site: TargetCheckout, line: AnyLine) -> bool:
    if not site.changes.unstaged:
        return False
    return site.has_work(line.work_id) and site.is_on_a_branch() and not site.obstacle


def _remove_unstaged(site: TargetCheckout, path: str, misplaced: list[AnyLine]) -> None:
    uids = {line.uid for line in misplaced}
    site = TargetCheckout(site.repository, site.email, site.open_works)  # with none of Git's earlier answers
    if uids - site.unstaged_uids(path):  # they were staged meanwhile
        return
    with jobs.hold_lock(DAY_FILES_LOCK):
        team_files.remove_lines(site.repository.root, path, uids, is_new_file=path not in site.tracked)
        selection.update_lines(misplaced, held=False, carrier={}, companions=[])
