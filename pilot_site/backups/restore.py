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

# JOINED: Merging in which of the agents' homes were connected, and which the user had disconnected.


def _restore_connections() -> None:
    for old in backup_rows(Provider).filter(name__in=INTEGRATIONS):
        with transaction.atomic():
            _merge_connection(INTEGRATIONS[old.name], old)


def _merge_connection(agent: Integration, old: Provider) -> None:
    """What the user has chosen in this data folder stands."""
    provider = Provider.of(agent.name)
    provider.homes = installations.recorded_homes(agent, provider)
    if not provider.homes and not old.allowed:
        provider.allowed = False
    for home, noted in installations.recorded_homes(agent, old).items():
        if noted is None:
            provider.homes.setdefault(home, None)
        elif provider.allowed and _is_still_connected(agent, Path(home), noted):
            provider.homes.setdefault(home, noted)
    provider.save()


def _is_still_connected(agent: Integration, home: Path, noted: installations.NotedEnvironment) -> bool:
    """As after a lost history, and not on a new machine."""
    is_of_this_machine = agent.home(noted) == home
    return is_of_this_machine and not checks.config_fault(agent.name, noted)


# Counters that are not totals, and would be wrong here.
LOCAL_COUNTERS = (
    bounds.MINUTES_AWAKE,
    erasure_log.LOG_BYTES,
    erasure_log.LOG_CHECKSUM,
    cleanup.CLEANED_BYTES_COUNTER,
)


def restore_backup(path: Path, dry_run: bool = False, progress: jobs.Progress = jobs.ignore_progress) -> RestoreReport:
    """In this package, `old` is a project in the backup, and `project` is the same one here."""
    report = RestoreReport()
    if dry_run:
        with _open_for_restore(path, dry_run=True) as folder:
            _preview(path, folder, report, progress)
        return report
    with _open_for_restore(path, dry_run=False) as folder:
        with_erasures = _merge(path, folder, report, progress)
    for project in Project.objects.filter(pk__in=with_erasures):
        cleanup.finish_erasures(project)
    waiting_projects.place_waiting_history()
    return report


@contextmanager
def _open_for_restore(path: Path, dry_run: bool) -> Iterator[Path]:
    """Where the history is lost, only a real restore of a sound backup may begin a new one."""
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


def _merge(path: Path, folder: Path, report: RestoreReport, progress: jobs.Progress) -> list[int]:
    """Returns the ids of the projects from which the backup's erasures may have taken something."""
    _reserve_ids()
    _restore_choices(folder)
    with_erasures = []
    for old in list(backup_rows(Project).order_by("pk")):
        project = project_merge.restore_project(old)
        record_merge.restore_dismissals(old, project)
        if record_merge.restore_erasures(old, project):
            with_erasures.append(project.pk)
        record_merge.restore_memories(old, project, report, progress)
        record_merge.restore_evidence(old, project, report)
        concept_owners.reclaim_concepts(
            project
        )  # first, since files that outlived a lost history are newer than the backup's
        if not _was_erased_since(project, path):
            _restore_concepts(folder / "knowledge" / old.uid, project, report, dry_run=False)
    backup_files.record_location(path)
    _restore_totals()
    _restore_spool(folder / "spool")
    return with_erasures


def _restore_choices(folder: Path) -> None:
    """Before any evidence is back, so that none goes where the user had said that it must not."""
    listing = folder / exclusions.LIST_FILE
    if listing.exists():
        exclusions.merge_list(exclusions.read_list(listing))
    _restore_connections()


def _reserve_ids() -> None:
    """Ids that are given out from now on, here or by the server, must not be ones that the backup still needs."""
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


def _was_erased_since(project: Project, backup: Path) -> bool:
    if not project.pk:
        return False
    times = [erasure.at for erasure in erasure_log.project_erasures(project) if erasure.is_whole_project]
    if not times:
        return False
    made_at = backup_reader.backup_time(backup)
    return made_at is not None and made_at <= max(times)


def _restore_totals() -> None:
    spend = [copy_row(row) for row in backup_rows(Spend)]
    Spend.objects.bulk_create(spend, ignore_conflicts=True)
    totals = backup_rows(Counter).exclude(name__in=LOCAL_COUNTERS)
    counters = [copy_row(row, keep_id=True) for row in totals]
    Counter.objects.bulk_create(counters, ignore_conflicts=True)


def _restore_spool(source: Path) -> None:
    spool = settings.DATA_DIR / "spool"
    for name, _ in files.walk_files(source, ".json"):
        note = (source / name).read_bytes()
        files.write_atomically(spool / name, note, 0o600)


def _restore_concepts(source: Path, project: Project, report: RestoreReport, dry_run: bool) -> None:
    root = layout.personal_root(project)
    with jobs.hold_lock(f"saving-{project.uid}"):
        for name, _ in sorted(files.walk_files(source)):
            content = (source / name).read_bytes()
            target = root / name
            if target.is_file() and target.read_bytes() == content:
                continue
            if _is_taken(target):
                target = layout.put_aside_path(project, name, content)
                report.put_aside.append(str(target))
            elif spec.is_concept_path(name):
                report.concepts += 1
            if not dry_run:
                files.write_atomically(target, content)


def _is_taken(path: Path) -> bool:
    """Also if a file stands where one of its folders would."""
    return path.exists() or any(map(Path.is_file, path.parents))
