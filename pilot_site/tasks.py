"""The sweep, which queues whatever work is due. It runs each minute, since a laptop misses any fixed hour."""

import signal
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Max, Prefetch, Q
from django.dispatch import receiver
from django.utils import timezone
from huey import crontab
from huey.contrib.djhuey import db_periodic_task, db_task

from capture import tasks as capture_tasks
from capture.evidence import bounds
from capture.hints import saved_hints
from capture.ingest import privacy
from capture.models import Session
from memories import recalls
from memories import tasks as memory_tasks
from memories.branches import tracker
from memories.importers import waiting_projects
from memories.index import embedding
from memories.index.vectors import update_index
from memories.lib import caches, jobs
from memories.models import Change, Checkout, Machine, Project, Work
from memories.projects import resolver
from memories.sharing import last_look, selection
from memories.system import processes
from pilot_site.erasure import cleanup, retention
from pilot_site.storage import backup_files, concept_owners, installation, repair
from pilot_site.sync import exchange

BACKUP_SECONDS = 24 * 3600
ACTIVE_MINUTES = 30  # waiting lines are tried each minute while a project is in use, and otherwise this often
EXPORT_RETRY_SECONDS = (15, 30, 45)  # when, between two sweeps, waiting lines are tried again
WORKING_DAY_SECONDS = 8 * 3600
FROM_THE_START = 0  # a change id before all others
RESTART_SIGNAL = signal.SIGUSR1  # the server stops, as on SIGTERM, and then starts its successor


@dataclass
class SweepState:
    sweeps: int = 0
    last_change: int | None = None  # the id of the newest change that work has been queued for


_state = SweepState()


@caches.on_clear
def _reset_state() -> None:
    _state.sweeps = 0
    _state.last_change = None


@db_periodic_task(crontab())
def sweep() -> None:
    """Restart the server if its code has changed. Otherwise queue due work, and prune and back up once a day."""
    if installation.has_source_changed():
        processes.signal_self(RESTART_SIGNAL)
        return
    minutes = _state.sweeps
    _state.sweeps += 1
    if minutes:  # the first sweep comes as the server starts, which has just queued all due work
        jobs.forget_queued()
        jobs.queue_task(repair_files)
        jobs.queue_task(finish_erasures)
        queue_due_work(everywhere=minutes % ACTIVE_MINUTES == 0)
        bounds.age_waiting_evidence()
        recalls.store_logged_entries()
    if _is_backup_due():
        retention.prune_expired_data()
        backup_files.create_automatic_backup("daily")


def _is_backup_due() -> bool:
    if not _state.last_change:  # nothing has ever been stored
        return False
    backups = backup_files.local_backups("daily")
    if not backups:
        return True
    age = time.time() - backup_files.written_at(backups[-1])
    return abs(age) >= BACKUP_SECONDS  # it is negative if the clock was put back


def fill_new_queue() -> None:
    """Queue all due work again, including that for earlier changes, which the lost queue may have held."""
    _state.last_change = None
    queue_due_work(everywhere=True)


def write_before_leaving() -> None:
    """Exchange with the other machines, and write the shared lines that are due in any project."""
    exchange.exchange_quietly()
    for project in Project.objects.filter(sharing=True):
        last_look.look_if_changed(project)


def queue_due_work(everywhere: bool) -> None:
    """Queue the tasks that have something to do. `everywhere` adds idle projects and the occasional reviews."""
    jobs.queue_task(capture_tasks.read_transcripts)
    if Machine.objects.exists():
        jobs.queue_task(exchange_with_machines)
    if everywhere:
        jobs.queue_task(review_projects)
        jobs.queue_task(finish_erasures)
        jobs.queue_task(capture_tasks.probe_providers)
    if not embedding.is_model_ready():
        memory_tasks.fetch_model()
    _queue_work_for_changes(everywhere)
    _queue_looks(everywhere)


def _queue_work_for_changes(everywhere: bool) -> None:
    """Queue indexing, the hooks' files and the size limit, if anything has changed since they were last queued."""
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


def _queue_looks(even_if_idle: bool) -> None:
    """Queue a look at each project that shares or has unmerged work, unless nothing has changed there."""
    with_work = Work.objects.filter(is_everywhere=False, is_ended=False).values("project")
    lately = timezone.now() - timedelta(minutes=ACTIVE_MINUTES)
    with_session = set(Session.objects.filter(heard_at__gt=lately).values_list("project", flat=True))
    hashes = last_look.stored_hashes()
    checkouts = Prefetch("checkouts", Checkout.objects.order_by("pk"))
    for project in Project.objects.filter(Q(sharing=True) | Q(pk__in=with_work)).prefetch_related(checkouts):
        clones = tracker.group_by_clone(checkout for checkout in project.checkouts.all() if checkout.is_present())
        is_in_use = project.pk in with_session or _has_moved_today(clones)
        if not (is_in_use or even_if_idle) or last_look.is_unchanged(project, clones, hashes):
            continue
        jobs.queue_task(memory_tasks.look_at_project, project.pk)
        if is_in_use and project.sharing and selection.has_ready_lines(project):
            for delay in EXPORT_RETRY_SECONDS:  # an edit and its commit can be less than a minute apart
                jobs.queue_task(memory_tasks.look_at_project, project.pk, delay=delay)


def _has_moved_today(clones: tracker.Clones) -> bool:
    """Return whether something was committed or checked out within a working day."""
    day_began = time.time() - WORKING_DAY_SECONDS
    return any(checkout.head_moved_at() > day_began for checkouts in clones.values() for checkout in checkouts)


@db_task()
def review_projects() -> None:
    """Check the known checkouts, record each project's identity, and attach waiting imported history."""
    with jobs.hold_lock("review", timeout=0) as has_lock:
        if has_lock:
            resolver.review_checkouts()
            concept_owners.record_all_identities()
            with jobs.hold_lock("reading"):  # a reader would write to the project that a session has left
                waiting_projects.place_waiting_history()


@db_task()
def exchange_with_machines() -> None:
    exchange.exchange_quietly()
    _queue_work_for_changes(everywhere=False)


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
