"""Writing this person's lines into the repository, where their work is and when that disturbs nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from memories.archives import incoming, serializers
from memories.archives.serializers import AnyLine
from memories.git import repos
from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.models import Memory, Origin, Project, Retraction, Work
from memories.sharing import line_locations, selection, target_checkouts, team_files, withdrawal
from memories.sharing.line_locations import Location, Snapshot
from memories.sharing.target_checkouts import BUSY, TargetCheckout
from memories.sharing.team_files import append_records
from memories.store import lookup
from memories.text import jsonl


def _choose_day_file(site: TargetCheckout, day: date, holders: list[Snapshot]) -> str:
    """That day's, or the next that no other branch has added to. GitHub ignores `merge=union`, so those would clash."""
    while _would_conflict(site, site.day_file(day), holders):
        day += timedelta(days=1)
    return site.day_file(day)


def _would_conflict(site: TargetCheckout, path: str, holders: list[Snapshot]) -> bool:
    here = jsonl.uids_in_file(site.repository.root, path)
    at_fork = site.day_files_at_fork.get(path, frozenset())
    for holder in holders:
        if path not in holder.day_files:
            continue
        expected = here if holder.belongs_to(site.repository) else at_fork
        if holder.day_files[path] - expected:
            return True
    return False


MAX_COMPANIONS = 6
OVERTAKEN_BY = 5  # later branches of this person's that are merged first


@dataclass
class WriteResult:
    written: int = 0
    waiting: Counter[str] = field(default_factory=Counter)  # how many lines for each reason
    warnings: list[str] = field(default_factory=list)  # of text that was taken back, and could yet be committed


class Preference(NamedTuple):
    """How much a site is preferred for a line. Earlier fields count first."""

    is_asking: bool
    is_working_on_it: bool
    changed_at: float
    is_main_worktree: bool


@dataclass
class Export:
    """One clone's part of an export."""

    project: Project
    clone: str
    clones: target_checkouts.TargetsByClone
    at_once: bool
    asking: Path | None
    outcome: WriteResult

    @property
    def sites(self) -> list[TargetCheckout]:
        return self.clones[self.clone]

    @cached_property
    def holders(self) -> list[Snapshot]:
        """Costly, so looked for only when needed. Other clones push to the same remote, so theirs count too."""
        found = self._holders_in(self.sites)
        for clone, sites in self.clones.items():
            if clone != self.clone:
                with suppress(repos.GitError):
                    found += self._holders_in(sites)
        return found

    def _holders_in(self, sites: list[TargetCheckout]) -> list[Snapshot]:
        checkouts = [site.repository for site in sites]
        return line_locations.all_snapshots(checkouts[0], checkouts, self.sites[0].folder)

    def its_lines(self, tables: selection.LineQuerySets) -> list[AnyLine]:
        return [
            line for line in tables.lines() if target_checkouts.clone_to_write_in(line.clone, self.clones) == self.clone
        ]

    def note_waiting(self, some: Iterable[AnyLine], reason: str) -> None:
        count = sum(1 for line in some if not line.held)
        if count:
            self.outcome.waiting[reason] += count


def count_unwritten(project: Project, email: str) -> int:
    return selection.unwritten_lines(project, email).total()


def write_due_lines(project: Project, at_once: bool = False, asking: Path | None = None) -> WriteResult:
    """Write the lines that can be written now. `at_once` does so even in a clean tree, the asking one first."""
    outcome = WriteResult()
    with suppress(repos.GitError):  # the export below reports it
        outcome.warnings = withdrawal.leftover_warnings(withdrawal.withdraw_unwanted_lines(project.pk))
    if not (project.sharing and selection.has_unsettled_lines(project)):
        return outcome
    with jobs.hold_lock(f"export-{project.uid}"):
        clones = target_checkouts.targets_by_clone(project)
        if not clones:
            return outcome
        email = target_checkouts.usual_email(clones)
        for checkout in project.present_checkouts():
            incoming.read_if_changed(checkout)
        selection.retract_replaced_for_team(project, email)
        for clone in clones:
            try:
                _export_clone(Export(project, clone, clones, at_once, asking, outcome), email)
            except repos.GitError as error:
                outcome.waiting[team_files.describe_git_failure(error)] += count_unwritten(project, email)
        if outcome.written:
            Project.objects.filter(pk=project.pk).update(exported_at=timezone.now())
    return outcome


def _export_clone(export: Export, email: str) -> None:
    own = selection.own_lines(export.project, email)
    written = export.its_lines(own.filter(held=True))
    withdrawal.relocate_written_lines(written, export.sites, lambda: export.holders)
    travelling = selection.still_wanted(line for line in written if not line.settled)
    withdrawal.remove_misplaced_lines(travelling, export.sites)

    by_root = _assign_to_sites(export, _due_by_work(export, email))
    for site in export.sites:
        going = sorted(by_root[site.repository.root], key=lambda line: line.created_at)
        try:
            for day, days_lines in _by_day(going).items():
                _write_day(export, site, day, days_lines)
        except repos.GitError:  # an OSError too, but it ends the whole clone's export
            raise
        except (Refused, OSError) as reason:
            export.note_waiting(going, str(reason))


def _due_by_work(export: Export, email: str) -> dict[int | None, list[AnyLine]]:
    """Under None are the lines whose work every checkout has."""
    open_ids = {one.pk for one in export.sites[0].open_works}
    by_work: dict[int | None, list[AnyLine]] = defaultdict(list)
    for line in export.its_lines(selection.shareable_lines(export.project, email)):
        if line.held and not _is_stranded(line):
            continue
        work_id = line.work_id if line.work_id in open_ids else None
        by_work[work_id].append(line)
    return by_work


def _assign_to_sites(export: Export, by_work: dict[int | None, list[AnyLine]]) -> dict[Path, list[AnyLine]]:
    by_root: dict[Path, list[AnyLine]] = defaultdict(list)
    for work_id, works_lines in by_work.items():
        try:
            site = _site_for(work_id, export)
        except Refused as reason:
            export.note_waiting(works_lines, str(reason))
        else:
            by_root[site.repository.root] += works_lines
    return by_root


def _is_stranded(line: AnyLine) -> bool:
    """Whether a written line must be written again, since its carrier is not going to be merged."""
    if not line.carrier:
        return False
    return _is_given_up(line, line_locations.last_location(line), line.source_file)


def _is_given_up(line: AnyLine, carrier: Location, path: str) -> bool:
    """Git does not say that a pull request was rejected. If it was not, the line is there twice, which is harmless."""
    if carrier.is_idle(path):
        return True
    if not carrier.ref:
        return False
    is_urgent = isinstance(line, Retraction) and (line.erase or line.for_others)
    if is_urgent or line_locations.last_location(line).is_waived:
        return True
    later_works = Work.objects.filter(project=line.project_id, began__gt=carrier.at, has_commits=True)
    return later_works.exclude(merged_in="").count() >= OVERTAKEN_BY


def _site_for(work_id: int | None, export: Export) -> TargetCheckout:
    """Its own branch, if that is being worked on. Else wherever the latest changes are."""
    able = target_checkouts.usable_targets(work_id, export.sites)
    if len(able) == 1:
        return able[0]
    return max(able, key=lambda site: _preference(site, work_id, export))


def _preference(site: TargetCheckout, work_id: int | None, export: Export) -> Preference:
    is_linked = site.repository.is_linked()
    changed_at = 0.0
    if site.changes.unstaged or is_linked:
        changed_at = site.changed_at
    return Preference(
        is_asking=export.at_once and site.repository.root == export.asking,
        is_working_on_it=site.is_own_branch(work_id) and bool(site.changed_at),
        changed_at=changed_at,
        is_main_worktree=not is_linked,
    )


def _by_day(going: list[AnyLine]) -> dict[date, list[AnyLine]]:
    by_day = defaultdict(list)
    for line in going:
        day = line.created_at.astimezone(UTC).date()
        by_day[day].append(line)
    return by_day


def _write_day(export: Export, site: TargetCheckout, day: date, going: list[AnyLine]) -> None:
    if not _may_write(export, site, site.day_file(day)):
        export.note_waiting(going, target_checkouts.CLEAN)
        return
    new = []
    for line in going:
        place = _live_copy(line, site, export.holders)
        if place:
            selection.update_lines([line], held=True, source_file=place.path, carrier=place.carrier.model_dump())
        else:
            new.append(line)
    if not new:
        return
    path = _choose_day_file(site, day, export.holders)
    if not _may_write(export, site, path):
        export.note_waiting(new, target_checkouts.CLEAN)
        return
    with jobs.hold_lock(withdrawal.DAY_FILES_LOCK):
        new = selection.still_wanted(new)  # some may have been taken back since the export began
        if new:
            _add_lines(export, site, path, new)
    export.outcome.written += len(new)


def _may_write(export: Export, site: TargetCheckout, path: str) -> bool:
    return export.at_once or not site.is_in_the_way(path) or site.has_company(path)


def _live_copy(line: AnyLine, site: TargetCheckout, holders: list[Snapshot]) -> line_locations.FoundLine | None:
    """Where the line is written already, as just before a crash, or on a branch that has come back."""
    place = line_locations.find_line(line, holders)
    if not place:
        return None
    if not _is_given_up(line, place.carrier, place.path):
        return place
    if line.uid in jsonl.uids_in_file(site.repository.root, place.path):
        return place
    return None


def _add_lines(export: Export, site: TargetCheckout, path: str, new: list[AnyLine]) -> None:
    project = export.project
    root = site.repository.root
    to_sign = [line for line in new if line.origin != Origin.SHARED]
    for line in to_sign:
        line.author = site.email
    records = []
    for line in new:
        if isinstance(line, Memory):
            line.supersedes = selection.with_unsettled_ancestors(project, line.supersedes)
        records.append(serializers.line_to_record(line, project.name, root))
    earlier_uids = site.unstaged_uids(path)
    if site.is_busy():
        raise Refused(BUSY)
    append_records(files.safe_join(root, path), records)

    companions = [line.uid for line in new[:MAX_COMPANIONS]]
    carrier = Location(root=str(root), is_forced=export.at_once)
    with transaction.atomic():
        selection.update_lines(lookup.memories_with_uids(project, earlier_uids), companions=companions)
        selection.update_lines(
            new,
            held=True,
            source_file=path,
            companions=companions,
            carrier=carrier.model_dump(),
            clone=str(site.repository.common_dir),
        )
        selection.update_lines(to_sign, author=site.email)
