"""The sweep. A laptop misses any fixed hour, so each minute looks for whatever is due."""

import os
import signal
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Max
from django.dispatch import receiver
from django.utils import timezone
from huey import crontab
from huey.contrib.djhuey import db_periodic_task, db_task

from capture import tasks as capture_tasks
from capture.evidence import bounds
from capture.hints import saved_hints
from capture.ingest import privacy
from capture.models import Session
from memories import recalls, tasks
from memories.branches import tracker
from memories.importers import waiting_projects
from memories.index import embedding
from memories.index.vectors import update_index
from memories.lib import caches, jobs
from memories.models import Change, Project, Work
from memories.projects import resolver
from memories.sharing import selection
from pilot_site.erasure import cleanup, retention
from pilot_site.storage import backup_files, concept_owners, installation, repair

BACKUP_SECONDS = 24 * 3600
ACTIVE_MINUTES = 30  # waiting lines are tried each minute while a project is in use, and otherwise this often
EXPORT_RETRY_SECONDS = (15, 30, 45)
WORKING_DAY_SECONDS = 8 * 3600
FROM_THE_START = 0  # as the id of a change
RESTART_SIGNAL = signal.SIGUSR1  # the server stops, as on SIGTERM, and then starts its successor


@dataclass
class SweepState:
    sweeps: int = 0
    last_change: int | None = None  # the newest that work has been queued for


_state = SweepState()


@caches.on_clear
def _reset_state() -> None:
    _state.sweeps = 0
    _state.last_change = None


@db_periodic_task(crontab())
def sweep() -> None:
    if is_outdated():
        os.kill(os.getpid(), RESTART_SIGNAL)
        return
    minutes = _state.sweeps
    _state.sweeps += 1
    if minutes:  # the first sweep comes as the server starts, and has just looked for work
        jobs.forget_queued()
        jobs.queue_task(repair_files)
        jobs.queue_task(finish_erasures)
        queue_due_work(everywhere=minutes % ACTIVE_MINUTES == 0)
        bounds.age_waiting_evidence()
        recalls.store_logged_entries()
    if _is_backup_due():
        retention.prune_expired_data()
        backup_files.create_automatic_backup("daily")


def is_outdated() -> bool:
    """Whether other code has been installed or pulled in place of what is running."""
    return installation.has_source_changed()


def _is_backup_due() -> bool:
    if not _state.last_change:  # nothing has ever been stored
        return False
    backups = backup_files.local_backups("daily")
    if not backups:
        return True
    age = time.time() - backup_files.written_at(backups[-1])
    return abs(age) >= BACKUP_SECONDS  # it is negative if the clock was put back


def fill_new_queue() -> None:
    """The work for earlier changes may have been waiting in the queue that was lost."""
    _state.last_change = None
    queue_due_work(everywhere=True)


def queue_due_work(everywhere: bool) -> None:
    jobs.queue_task(capture_tasks.read_transcripts)
    if everywhere:
        jobs.queue_task(review_projects)
        jobs.queue_task(finish_erasures)
        jobs.queue_task(capture_tasks.probe_providers)
    if not embedding.is_model_ready():
        tasks.fetch_model()
    _follow_changes(everywhere)
    _follow_unmerged_work()
    for project in Project.objects.filter(sharing=True):
        _export(project, everywhere)


def _follow_changes(everywhere: bool) -> None:
    latest = Change.objects.aggregate(latest=Max("pk", default=0))["latest"]
    if latest == _state.last_change:
        return
    since = _state.last_change or FROM_THE_START
    if everywhere or latest < since:
        since = FROM_THE_START
    jobs.queue_task(update_index)
    jobs.queue_task(save_start_hints, since)
    jobs.queue_task(enforce_history_size)
    _state.last_change = latest


def _follow_unmerged_work() -> None:
    """In a project that shares, exporting does it."""
    unmerged = Work.objects.filter(is_everywhere=False, is_ended=False, project__sharing=False)
    for project_id in set(unmerged.values_list("project", flat=True)):
        jobs.queue_task(tasks.refresh_works, project_id)


def _export(project: Project, even_if_idle: bool) -> None:
    if even_if_idle:
        jobs.queue_task(tasks.write_shared_lines, project.pk)
    elif _is_in_use(project):
        jobs.queue_task(tasks.write_shared_lines, project.pk)
        if selection.has_ready_lines(project):  # an edit and its commit can be less than a minute apart
            for delay in EXPORT_RETRY_SECONDS:
                jobs.queue_task(tasks.write_shared_lines, project.pk, delay=delay)


def _is_in_use(project: Project) -> bool:
    lately = timezone.now() - timedelta(minutes=ACTIVE_MINUTES)
    if Session.objects.filter(project=project, heard_at__gt=lately).exists():
        return True
    start_of_day = time.time() - WORKING_DAY_SECONDS
    for repositories in tracker.checkouts_by_clone(project).values():
        for repository in repositories:
            if repository.moved_at() > start_of_day:
                return True
    return False


@db_task()
def review_projects() -> None:
    with jobs.hold_lock("review", timeout=0) as mine:
        if mine:
            resolver.review_checkouts()
            concept_owners.record_all_identities()
            with jobs.hold_lock("reading"):  # a reader would write to the project that a session has left
                waiting_projects.place_waiting_history()


@db_task()
def repair_files() -> None:
    repair.repair_all_files()


@db_task()
def finish_erasures() -> None:
    cleanup.finish_erasures()


@receiver(privacy.private_evidence_erased)
def _finish_erasures_soon(**signal: Any) -> None:
    jobs.queue_task(finish_erasures)


@db_task()
def save_start_hints(since: int = FROM_THE_START) -> None:
    saved_hints.save_hook_files(since)


@db_task()
def enforce_history_size() -> None:
    bounds.enforce_history_size()
