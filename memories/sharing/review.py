"""Keeping track of lines that are written and have not reached the default branch."""

import posixpath
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from memories.archives.serializers import AnyLine
from memories.git import repos
from memories.lib import files, jobs
from memories.sharing import branches, dayfiles, due, withdrawal
from memories.sharing.branches import Location, Snapshot
from memories.sharing.sites import TargetCheckout
from memories.text import jsonl


class Place(NamedTuple):
    carrier: Location
    path: str


def relocate_written_lines(
    written: list[AnyLine], sites: list[TargetCheckout], holders: Callable[[], list[Snapshot]]
) -> None:
    """Note where each line is by now. One that nothing holds any more is due again, unless its author deleted it."""
    repository = sites[0].repository
    own_folder = f"{sites[0].folder}/"
    _note_settled(written, repository)
    lost = []
    for line in due.still_wanted(written):
        if line.settled or not line.source_file.startswith(own_folder):
            continue
        if carrier_of(line).has(repository, line.uid, line.source_file):
            continue
        place = place_of(line, holders())
        if place:
            due.update_lines([line], carrier=place.carrier.model_dump(), source_file=place.path)
        else:
            lost.append(line)
    if not lost or any(site.is_busy() for site in sites):  # a commit hook may only have put them aside
        return
    for line in lost:
        is_deleted = any(_was_deleted_by_hand(line, site) for site in sites)
        due.update_lines([line], held=False, carrier={}, personal=line.personal or is_deleted)


def _note_settled(written: list[AnyLine], repository: repos.Repository) -> None:
    folders = {posixpath.dirname(line.source_file) for line in written}
    on_default: set[str] = set()
    for folder in folders:
        on_default |= branches.uids_on_default_branch(repository, folder)
    settled = [line for line in written if line.uid in on_default]
    due.update_lines(settled, settled=True, companions=[], carrier={})


def carrier_of(line: AnyLine) -> Location:
    return Location.model_validate(line.carrier)


def place_of(line: AnyLine, holders: list[Snapshot]) -> Place | None:
    """The first place that has the line and is not idle, or else the first that has it."""
    places = []
    for holder in holders:
        for path, uids in holder.day_files.items():
            if line.uid in uids:
                places.append(Place(holder.carrier, path))
    for place in places:
        if not place.carrier.is_idle(place.path):
            return place
    return next(iter(places), None)


def _was_deleted_by_hand(line: AnyLine, site: TargetCheckout) -> bool:
    """Discarding changes takes every unstaged line. Only a person takes one and leaves those beside or after it."""
    repository = site.repository
    remaining = jsonl.uids_in_file(repository.root, line.source_file)
    last_root = carrier_of(line).root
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
        if line.held and carrier_of(line).root == root:
            by_file[line.source_file].append(line)
    return by_file


def _is_misplaced(line: AnyLine, site: TargetCheckout, sites: list[TargetCheckout]) -> bool:
    if not site.has_work(line.work_id):  # an untracked file stays behind when its branch is left
        return True
    path = line.source_file
    if carrier_of(line).is_forced or site.changes.staged or site.has_company(path):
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
    with jobs.hold_lock(withdrawal.DAY_FILES_LOCK):
        dayfiles.remove_lines(site.repository.root, path, uids, is_new_file=path not in site.tracked)
        due.update_lines(misplaced, held=False, carrier={}, companions=[])
