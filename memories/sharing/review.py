"""Keeping track of lines that are written and have not reached the default branch."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from memories import files
from memories.models import Memory, Retraction
from memories.sharing import branches, due, lines
from memories.sharing.branches import Carrier, Holder
from memories.sharing.lines import AnyLine
from memories.sharing.sites import Site


def find_again(held: list[AnyLine], sites: list[Site], holders: Callable[[], list[Holder]]) -> None:
    """Note where each line is by now. One that nothing holds any more is due again, unless its author deleted it."""
    repository = sites[0].repository
    folders = {line.source_file.rpartition("/")[0] for line in held}
    settled = set().union(*(branches.on_default(repository, folder) for folder in folders))
    due.note([line for line in held if line.uid in settled], settled=True, companions=[], carrier={})
    travelling = [line for line in held if not line.settled and line.source_file.startswith(f"{sites[0].folder}/")]
    moved = [line for line in travelling if not carrier_of(line).has(repository, line.uid, line.source_file)]
    for line in moved:
        if found := place_of(line, holders()):
            due.note([line], carrier=found[0].model_dump(), source_file=found[1])
    lost = [line for line in moved if not place_of(line, holders())]
    if lost and not any(site.is_busy() for site in sites):  # a hook may only have put it aside
        for line in lost:
            is_deleted = any(_was_deleted_by_hand(line, site) for site in sites)
            due.note([line], held=False, carrier={}, personal=line.personal or is_deleted)


def carrier_of(line: AnyLine) -> Carrier:
    return Carrier.model_validate(line.carrier)


def place_of(line: AnyLine, holders: list[Holder]) -> tuple[Carrier, str] | None:
    """A carrier that is not idle, if any is."""
    places = [(one.carrier, path) for one in holders for path, uids in one.day_files.items() if line.uid in uids]
    return min(places, key=lambda place: place[0].is_idle(place[1]), default=None)


def _was_deleted_by_hand(line: AnyLine, site: Site) -> bool:
    """Discarding changes takes every unstaged line. Only a person takes one and leaves those beside or after it."""
    repository = site.repository
    if not (left := lines.uids_in(repository.root, line.source_file)):
        return False
    was_written_here = carrier_of(line).root in ("", str(repository.root))
    if was_written_here and left & set(line.companions):
        return True
    if carrier_of(line).root == str(repository.root) and site.unstaged_uids(line.source_file):
        return True
    if not repository.commit():
        return False
    search = ("log", "-1", "--no-show-signature", "--format=%s.", f"-S{line.uid}", "HEAD", "--", line.source_file)
    return any(not subject.startswith("Revert ") for subject in repository.lines(*search))


def take_out_misplaced(held: list[AnyLine], sites: list[Site]) -> None:
    """Remove lines of Pilot's own that are not staged yet and should not be committed here. Most are then due again."""
    for site in sites:
        by_file = defaultdict(list)
        for line in held:
            if line.held and carrier_of(line).root == str(site.repository.root):
                by_file[line.source_file].append(line)
        for path, some in by_file.items():
            unstaged = site.unstaged_uids(path)
            misplaced = [line for line in some if line.uid in unstaged and _is_misplaced(line, site, sites)]
            if misplaced and not site.is_busy() and _remove(site, path, {line.uid for line in misplaced}):
                due.note(misplaced, held=False, carrier={}, companions=[])


def _is_misplaced(line: AnyLine, site: Site, sites: list[Site]) -> bool:
    if _is_taken_back(line) or not site.has_work(line.work_id):  # a new file stays when its branch is left
        return True
    path = line.source_file
    if carrier_of(line).is_forced or site.changes.staged or site.has_company(path):
        return False
    if site.is_in_the_way(path):  # the changes that it rode with have gone without it
        return True
    busier = [other for other in sites if other is not site and other.changes.unstaged]
    return any(other.has_work(line.work_id) and other.is_on_a_branch() and not other.obstacle for other in busier)


def _is_taken_back(line: AnyLine) -> bool:
    if not isinstance(line, Memory):
        return False
    retractions = Retraction.objects.filter(target=line.uid, for_others=True)
    return line.personal or line.purged or retractions.exists()


def _remove(site: Site, path: str, uids: set[str]) -> bool:
    """In place, since `git add -A` might trip over a temporary file. Returns False if they were staged meanwhile."""
    now = Site(site.repository, site.email, site.open_works)
    if not uids <= now.unstaged_uids(path):
        return False
    file = files.below(site.repository.root, path)
    content = files.read_limited(file, lines.MAX_FILE_BYTES).splitlines(keepends=True)
    kept = b"".join(raw for raw in content if not lines.uids(raw) & uids)
    if kept or path in now.tracked:
        with open(file, "r+b") as stream:
            stream.write(kept)
            stream.truncate()
    else:
        file.unlink()
        with suppress(OSError):
            file.parent.rmdir()
    return True
