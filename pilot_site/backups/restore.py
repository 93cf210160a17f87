"""Merging a backup into the data folder, in short transactions that can each be repeated."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connections, transaction

from capture.connections import checks
from capture.connections.integration import INTEGRATIONS, Integration
from capture.evidence import bounds, erasure_log
from capture.models import Evidence, Provider, Session, Spend
from capture.providers import installations
from knowledge.bundles import layout
from knowledge.okf import spec
from memories import exclusions
from memories.importers import waiting_projects
from memories.lib import files, jobs
from memories.models import Counter, Memory, Project
from pilot_site.backups import backup_reader, project_merge, record_merge
from pilot_site.backups.backup_reader import backup_rows, copy_row
from pilot_site.backups.record_merge import RestoreReport
from pilot_site.erasure import cleanup
from pilot_site.storage import backup_files, concept_owners, data_folder

# These counters describe the state of one data folder, and would be wrong in another.
LOCAL_COUNTERS = (
    bounds.MINUTES_AWAKE,
    erasure_log.LOG_BYTES,
    erasure_log.LOG_CHECKSUM,
    cleanup.CLEANED_BYTES_COUNTER,
)


def restore_backup(path: Path, dry_run: bool = False, progress: jobs.Progress = jobs.ignore_progress) -> RestoreReport:
    """Merge a backup into the data folder, and return what was added. A dry run only counts."""
    report = RestoreReport()
    with _open_for_restore(path, dry_run) as folder:
        if dry_run:
            _preview(path, folder, report, progress)
            return report
        _reserve_ids()

        # The user's choices come back before any evidence, so that none goes where they had said it must not.
        exclusion_list = folder / exclusions.LIST_FILE
        if exclusion_list.exists():
            exclusions.merge_list(exclusions.read_list(exclusion_list))
        for old_provider in backup_rows(Provider).filter(name__in=INTEGRATIONS):
            _restore_connection(INTEGRATIONS[old_provider.name], old_provider)

        ids_to_clean = []
        for old in list(backup_rows(Project).order_by("pk")):
            project = project_merge.restore_project(old)
            record_merge.restore_dismissals(old, project)
            if record_merge.restore_erasures(old, project):
                ids_to_clean.append(project.pk)
            record_merge.restore_memories(old, project, report, progress)
            record_merge.restore_evidence(old, project, report)
            # Concepts that outlived a lost history are newer than the backup's, so they are put in place first.
            concept_owners.reclaim_concepts(project)
            if not _was_erased_since(project, path):
                _restore_concepts(folder / "knowledge" / old.uid, project, report, dry_run=False)

        backup_files.record_location(path)
        _restore_totals()
        for name, _ in files.walk_files(folder / "spool", ".json"):
            note = (folder / "spool" / name).read_bytes()
            files.write_atomically(settings.DATA_DIR / "spool" / name, note, 0o600)

    for project in Project.objects.filter(pk__in=ids_to_clean):
        cleanup.finish_erasures(project)
    waiting_projects.place_waiting_history()
    return report


@contextmanager
def _open_for_restore(path: Path, dry_run: bool) -> Iterator[Path]:
    """Prepare the data folder, open the backup, and yield the folder of its files.

    If the history is lost, a new one is begun only once the backup proves valid, and a dry run deletes it again.
    """
    data_folder.make_folders()
    is_lost = data_folder.is_history_lost()
    if not is_lost:
        data_folder.prepare_data_folder()
    with backup_reader.open_backup(path) as folder:
        if is_lost:
            data_folder.migrate_history()
        try:
            yield folder
        finally:
            if is_lost and dry_run:
                connections["default"].close()
                settings.HISTORY_FILE.unlink()


def _preview(path: Path, folder: Path, report: RestoreReport, progress: jobs.Progress) -> None:
    for old in list(backup_rows(Project).order_by("pk")):
        project = project_merge.matching_project(old)
        record_merge.count_memories(old, project, report, progress)
        record_merge.count_evidence(old, project, report)
        if not _was_erased_since(project, path):
            _restore_concepts(folder / "knowledge" / old.uid, project, report, dry_run=True)


def _reserve_ids() -> None:
    """Advance the id sequences past the backup's, so that no row stored meanwhile takes an id that it needs."""
    with connections[backup_reader.DATABASE_ALIAS].cursor() as source, connections["default"].cursor() as target:
        highest_ids = dict(source.execute("SELECT name, seq FROM sqlite_sequence").fetchall())
        for model in (Memory, Evidence, Session):
            table = model._meta.db_table
            if table not in highest_ids:
                continue
            highest = highest_ids[table]
            target.execute("UPDATE sqlite_sequence SET seq = max(seq, %s) WHERE name = %s", [highest, table])
            if not target.rowcount:
                target.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, highest])


@transaction.atomic
def _restore_connection(agent: Integration, old_provider: Provider) -> None:
    """Merge in which of an agent's homes were connected or disconnected. Choices made in this data folder stand."""
    provider = Provider.named(agent.name)
    provider.homes = installations.recorded_homes(agent, provider)
    if not provider.homes and not old_provider.allowed:
        provider.allowed = False
    for home, environment in installations.recorded_homes(agent, old_provider).items():
        if environment is None:  # it was disconnected
            provider.homes.setdefault(home, None)
            continue
        # A connection is restored only if it still works, as after a lost history and not on a new machine.
        is_usable = provider.allowed and agent.home(environment) == Path(home)
        if is_usable and not checks.config_fault(agent.name, environment):
            provider.homes.setdefault(home, environment)
    provider.save()


def _was_erased_since(project: Project, backup: Path) -> bool:
    """Return whether the whole project was erased after the backup was made."""
    if not project.pk:
        return False
    times = [erasure.at for erasure in erasure_log.project_erasures(project) if erasure.is_whole_project]
    if not times:
        return False
    made_at = backup_reader.backup_time(backup)
    return made_at is not None and made_at <= max(times)


def _restore_concepts(source: Path, project: Project, report: RestoreReport, dry_run: bool) -> None:
    """Copy personal concepts from the backup. One whose place is taken by another file is put aside."""
    root = layout.personal_root(project)
    with jobs.hold_lock(f"saving-{project.uid}"):
        for name, _ in sorted(files.walk_files(source)):
            content = (source / name).read_bytes()
            target = root / name
            if target.is_file() and target.read_bytes() == content:
                continue
            if target.exists() or any(map(Path.is_file, target.parents)):
                target = layout.put_aside_path(project, name, content)
                report.put_aside.append(str(target))
            elif spec.is_concept_path(name):
                report.concepts += 1
            if not dry_run:
                files.write_atomically(target, content)


def _restore_totals() -> None:
    spend = [copy_row(row) for row in backup_rows(Spend)]
    Spend.objects.bulk_create(spend, ignore_conflicts=True)
    totals = backup_rows(Counter).exclude(name__in=LOCAL_COUNTERS)
    counters = [copy_row(row, keep_id=True) for row in totals]
    Counter.objects.bulk_create(counters, ignore_conflicts=True)
