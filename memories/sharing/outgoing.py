"""Writing this person's lines into day files, and following each until it reaches the default branch."""

import posixpath
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date
from functools import cached_property
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from memories.archives import incoming, serializers
from memories.archives.serializers import AnyLine
from memories.git import repos
from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.models import Memory, Origin, Project, Retraction, Work
from memories.sharing import line_locations, selection, target_checkouts, team_files, withdrawal
from memories.sharing.line_locations import Location, Snapshot, last_location
from memories.sharing.target_checkouts import TargetCheckout, TargetsByClone
from memories.store import lookup
from memories.text import jsonl

MAX_UIDS_BESIDE = 6  # a line notes this many that were written beside it, to tell later if it was deleted by hand
OVERTAKEN_BY = 5  # a branch counts as abandoned once this many later branches of this person's were merged


@dataclass
class WriteResult:
    written: int = 0
    waiting: Counter[str] = field(default_factory=Counter)  # how many lines wait for each reason
    warnings: list[str] = field(default_factory=list)  # about text that was taken back, and could yet be committed
    depends_on_edits: bool = False  # the user's uncommitted changes had a part in it
    was_hindered: bool = False  # Git failed or was busy

    def is_final(self) -> bool:
        """Return whether another call would do no more, as long as neither the memories nor the checkouts change."""
        return not (self.was_hindered or self.warnings) and self.waiting.keys() <= target_checkouts.LASTING_REASONS

    def note_waiting(self, lines: list[AnyLine], reason: str) -> None:
        self.waiting.update(reason for line in lines if not line.held)


@dataclass
class CloneRun:
    """One clone's part of a call to `write_due_lines`."""

    project: Project
    clone: str
    clones: TargetsByClone
    at_once: bool
    result: WriteResult

    @property
    def targets(self) -> list[TargetCheckout]:
        return self.clones[self.clone]

    @cached_property
    def snapshots(self) -> list[Snapshot]:
        """The author's day files in every checkout and ref. That is costly, so it is read only when needed."""
        folder = self.targets[0].folder
        snapshots = line_locations.all_snapshots([target.repository for target in self.targets], folder)
        for clone, targets in self.clones.items():
            if clone != self.clone:  # it pushes to the same remote, so its files count too
                with suppress(repos.GitError):
                    snapshots += line_locations.all_snapshots([target.repository for target in targets], folder)
        return snapshots

    def lines_among(self, querysets: selection.LineQuerySets) -> list[AnyLine]:
        """Return those of the lines that this clone is to write."""
        lines = querysets.lines()
        return [line for line in lines if target_checkouts.clone_to_write_in(line.clone, self.clones) == self.clone]


def write_due_lines(project: Project, at_once: bool = False, asking: Path | None = None) -> WriteResult:
    """Take a project's saved memories and retractions to the repository: write every line that can be written now.

    A save (`store.actions`) ends in `statuses.memories_changed`, on which `memories.tasks` queues this. The sweep and
    `share now` call it too. With `at_once`, lines are written even in a clean tree, preferably the `asking` one.
    """
    result = WriteResult()

    # 1. Take out the uncommitted lines that were forgotten, corrected or made personal, even with the switch off.
    try:
        leftovers = withdrawal.withdraw_unwanted_lines(project.pk)
        result.warnings = withdrawal.leftover_warnings(leftovers)
    except repos.GitError:  # the later steps report a failing Git
        result.was_hindered = True
    if not (project.sharing and selection.has_unsettled_lines(project)):
        return result

    with jobs.hold_lock(sharing_lock_name(project)):
        # 2. Find out which branches are merged, and list the checkouts that lines could be written in.
        clones = target_checkouts.targets_by_clone(project)
        if not clones:
            return result
        email = target_checkouts.usual_email(clones)

        # 3. Read what has been pulled, since it may show that this person's lines were merged or replaced.
        for checkout in project.present_checkouts():
            incoming.read_if_changed(checkout)

        # 4. Retract each shared memory that was replaced only on this machine. If "Use cents" is committed, and is then
        #    corrected by a personal memory, coworkers never get the correction and would go on believing "Use cents".
        selection.retract_for_team(selection.replaced_only_here(project, email))

        for clone, targets in clones.items():
            run = CloneRun(project, clone, clones, at_once, result)
            try:
                # 5. Note where the lines that were written earlier are by now: merged, moved, or lost and due again.
                written = run.lines_among(selection.own_lines(project, email).written())
                _relocate_written_lines(run, written)

                # 6. Take out unstaged lines that should not be committed where they are. They are due again.
                _take_out_unstaged_lines(targets, written)

                # 7. Give each due line a checkout that has its work, or else note why it waits.
                shareable = run.lines_among(selection.shareable_lines(project, email))
                due = [line for line in shareable if _is_due(line)]
                lines_by_root = _assign_to_checkouts(run, due, asking if at_once else None)

                # 8. Append them to day files there, unless that would get in Git's way.
                for target in targets:
                    _write_in_checkout(run, target, lines_by_root[target.repository.root])
            except repos.GitError as error:
                reason = team_files.describe_git_failure(error)
                result.waiting[reason] += selection.unwritten_lines(project, email).total()
            result.depends_on_edits |= any(target.has_read_changes for target in targets)
            result.was_hindered |= any(target.was_busy for target in targets)

        if result.written:
            Project.objects.filter(pk=project.pk).update(exported_at=timezone.now())
    return result


def sharing_lock_name(project: Project) -> str:
    """Return the lock to hold while deciding which of a project's lines to append to day files."""
    return f"export-{project.uid}"


def _relocate_written_lines(run: CloneRun, written: list[AnyLine]) -> None:
    """Store where each line is now. One that is nowhere is due again, or personal if its author deleted it by hand."""
    repository = run.targets[0].repository
    on_default: set[str] = set()
    for folder in {posixpath.dirname(line.source_file) for line in written}:
        on_default |= line_locations.uids_on_default_branch(repository, folder)
    settled = [line for line in written if line.uid in on_default]
    selection.update_lines(settled, settled=True, companions=[], carrier={})

    lost = []
    for line in selection.still_wanted(written):
        if line.settled or not line.source_file.startswith(f"{run.targets[0].folder}/"):
            continue
        if last_location(line).still_has(repository, line):
            continue
        found = line_locations.find_line(line, run.snapshots)
        if found:
            selection.update_lines([line], carrier=found.location.model_dump(), source_file=found.path)
        else:
            lost.append(line)
    if not lost or any(target.is_busy() for target in run.targets):  # a commit hook may only have put them aside
        return
    for line in lost:
        is_deleted = any(_was_deleted_by_hand(line, target) for target in run.targets)
        selection.update_lines([line], held=False, carrier={}, personal=line.personal or is_deleted)


def _was_deleted_by_hand(line: AnyLine, target: TargetCheckout) -> bool:
    """Return whether the author deleted a missing line on purpose, as against discarding it with other changes."""
    repository = target.repository
    last_root = last_location(line).root
    was_here = last_root == str(repository.root)
    # Discarding changes takes every unstaged line. Only a person takes one and leaves those beside or after it.
    remaining = jsonl.uids_in_file(repository.root, line.source_file)
    if (was_here or not last_root) and remaining.intersection(line.companions):
        return True
    if was_here and target.was_edited_by_hand(line.source_file):
        return True
    if not repository.commit():
        return False
    # A commit may have deleted it. A revert does not count: it takes back work, and says nothing about the line.
    last_subject = ("log", "-1", "--no-show-signature", "--format=%s.")  # the dot keeps an empty subject in the list
    subjects = repository.lines(*last_subject, f"-S{line.uid}", "HEAD", "--", line.source_file)
    return any(not subject.startswith("Revert ") for subject in subjects)


def _take_out_unstaged_lines(targets: list[TargetCheckout], written: list[AnyLine]) -> None:
    """Remove from each checkout's day files the lines that `_should_leave` it, and mark them as not written."""
    wanted = selection.still_wanted([line for line in written if not line.settled])
    for target in targets:
        root = target.repository.root
        lines_by_file = defaultdict(list)
        for line in wanted:
            if line.held and last_location(line).root == str(root):
                lines_by_file[line.source_file].append(line)

        for path, lines in lines_by_file.items():
            unstaged = target.unstaged_uids(path)
            leaving = [line for line in lines if line.uid in unstaged and _should_leave(line, target, targets)]
            if not leaving or target.is_busy():
                continue
            uids = {line.uid for line in leaving}
            if uids - target.unstaged_uids(path):  # they were staged meanwhile
                continue
            with jobs.hold_lock(team_files.DAY_FILES_LOCK):
                team_files.remove_lines(root, path, uids, is_new_file=path not in target.tracked_day_files)
                selection.update_lines(leaving, held=False, carrier={}, companions=[])


def _should_leave(line: AnyLine, target: TargetCheckout, targets: list[TargetCheckout]) -> bool:
    """Return whether an unstaged line lacks its work here, is in Git's way, or could be committed sooner elsewhere."""
    if not target.has_work(line.work_id):  # an untracked file stays behind when its branch is left
        return True
    path = line.source_file
    if len(targets) == 1 and not target.would_block_git(path):
        return False
    if last_location(line).is_forced or target.changes.staged or target.has_changes_to_join(path):
        return False
    if target.would_block_git(path):  # the changes that it was to join have gone without it
        return True
    in_use = (other for other in targets if other is not target and other.changes.unstaged)
    return any(other.has_work(line.work_id) and other.can_take_lines() for other in in_use)


def _is_due(line: AnyLine) -> bool:
    """Return whether a line is not written yet, or only in a place that is not going to be merged."""
    if not line.held:
        return True
    return bool(line.carrier) and _is_abandoned(line, last_location(line), line.source_file)


def _is_abandoned(line: AnyLine, location: Location, path: str) -> bool:
    """Return whether to stop waiting for a checkout or ref that has the line.

    Git does not say that a pull request was rejected. If it is merged after all, the line is there twice, harmlessly.
    """
    if location.is_idle(path):
        return True
    if not location.ref:
        return False
    is_urgent = isinstance(line, Retraction) and (line.erase or line.for_others)
    if is_urgent or last_location(line).is_waived:
        return True
    later_works = Work.objects.filter(project=line.project_id, began__gt=location.at, has_commits=True)
    return later_works.exclude(merged_in="").count() >= OVERTAKEN_BY


def _assign_to_checkouts(run: CloneRun, due: list[AnyLine], preferred: Path | None) -> dict[Path, list[AnyLine]]:
    """Return the lines to write in each checkout, by its root. Those that none can take are noted as waiting."""
    open_ids = {work.pk for work in run.targets[0].open_works}
    lines_by_work = defaultdict(list)  # under None are the lines whose work every checkout has
    for line in due:
        lines_by_work[line.work_id if line.work_id in open_ids else None].append(line)

    lines_by_root: dict[Path, list[AnyLine]] = defaultdict(list)
    for work_id, lines in lines_by_work.items():
        try:
            target = target_checkouts.choose_target(work_id, run.targets, preferred)
        except Refused as reason:
            run.result.note_waiting(lines, str(reason))
        else:
            lines_by_root[target.repository.root] += lines
    return lines_by_root


def _write_in_checkout(run: CloneRun, target: TargetCheckout, lines: list[AnyLine]) -> None:
    lines_by_day = defaultdict(list)
    for line in sorted(lines, key=lambda line: line.created_at):
        lines_by_day[line.created_at.astimezone(UTC).date()].append(line)
    try:
        for day, days_lines in lines_by_day.items():
            _write_day(run, target, day, days_lines)
    except repos.GitError:  # an OSError too, but it ends the whole clone's run
        raise
    except (Refused, OSError) as reason:
        run.result.note_waiting(lines, str(reason))


def _write_day(run: CloneRun, target: TargetCheckout, day: date, lines: list[AnyLine]) -> None:
    """Append the lines that were made on one day to a day file, or note that they wait for the user's next change."""
    if not (run.at_once or target.can_change_now(target.day_file(day))):
        run.result.note_waiting(lines, target_checkouts.CLEAN)
        return

    new = []
    for line in lines:
        # It may be there already: written just before a crash, or on a branch that has come back.
        found = line_locations.find_line(line, run.snapshots)
        if found and (
            not _is_abandoned(line, found.location, found.path)
            or line.uid in jsonl.uids_in_file(target.repository.root, found.path)
        ):
            selection.update_lines([line], held=True, source_file=found.path, carrier=found.location.model_dump())
        else:
            new.append(line)
    if not new:
        return

    path = target.choose_day_file(day, run.snapshots)
    if not (run.at_once or target.can_change_now(path)):
        run.result.note_waiting(new, target_checkouts.CLEAN)
        return
    with jobs.hold_lock(team_files.DAY_FILES_LOCK):
        new = selection.still_wanted(new)  # some may have been taken back since the run began
        if new:
            _append_lines(run, target, path, new)
    run.result.written += len(new)


def _append_lines(run: CloneRun, target: TargetCheckout, path: str, lines: list[AnyLine]) -> None:
    """Sign the lines with the checkout's address, append them to a day file, and store where they are."""
    project = run.project
    root = target.repository.root
    to_sign = [line for line in lines if line.origin != Origin.SHARED]
    for line in to_sign:
        line.author = target.email
    for line in lines:
        if isinstance(line, Memory):
            line.supersedes = selection.with_unsettled_ancestors(project, line.supersedes)
    records = [serializers.line_to_record(line, project.name, root) for line in lines]
    earlier_uids = target.unstaged_uids(path)
    if target.is_busy():
        raise Refused(target_checkouts.BUSY)
    team_files.append_records(files.safe_join(root, path), records)

    beside = [line.uid for line in lines[:MAX_UIDS_BESIDE]]
    location = Location(root=str(root), is_forced=run.at_once).model_dump()
    clone = str(target.repository.common_dir)
    with transaction.atomic():
        selection.update_lines(list(lookup.memories_with_uids(project, earlier_uids)), companions=beside)
        selection.update_lines(lines, held=True, source_file=path, companions=beside, carrier=location, clone=clone)
        selection.update_lines(to_sign, author=target.email)
