"""The sweep. A laptop misses any fixed hour, so each minute looks for whatever is due."""

import os
import signal
import time
from datetime import timedelta

from django.conf import settings
from django.utils import timezone
from huey import crontab
from huey.contrib.djhuey import db_periodic_task, db_task

from capture import bounds, context
from capture import tasks as capture_tasks
from capture.models import Session
from memories import projects, recalls, work
from memories import tasks as memory_tasks
from memories.importers import placing
from memories.merging import works
from memories.models import Change, Project, Work
from memories.search import embedding
from memories.sharing import due
from pilot_site import __version__, backup_files, retention

BACKUP_SECONDS = 24 * 3600
ACTIVE_MINUTES = 30  # waiting lines are tried each minute while a project is in use, and otherwise this often
RIDE_SECONDS = (15, 30, 45)
WORKING_DAY_SECONDS = 8 * 3600

_last_change = -1
_minutes = 0


def look_for_work(everywhere: bool) -> None:
    global _last_change
    work.soon(capture_tasks.read_transcripts)
    if everywhere:
        work.soon(review_projects)
        work.soon(capture_tasks.probe_providers)
    if not embedding.is_ready():
        memory_tasks.fetch_model()
    if (latest := Change.objects.order_by("-pk").values_list("pk", flat=True).first() or 0) != _last_change:
        work.soon(memory_tasks.update_index)
        work.soon(save_openings, 0 if everywhere or latest < _last_change else _last_change)
        work.soon(bound_history)
        _last_change = latest
    following = Work.objects.filter(is_everywhere=False, is_ended=False, project__sharing=False)
    for project_id in set(following.values_list("project", flat=True)):
        work.soon(memory_tasks.follow_work, project_id)
    for project in Project.objects.filter(sharing=True):
        is_in_use = _is_in_use(project)
        if everywhere or is_in_use:
            work.soon(memory_tasks.export, project.pk)
        if is_in_use and not everywhere and due.is_any_ready(project):  # an edit and its commit can be close together
            for delay in RIDE_SECONDS:
                work.soon(memory_tasks.export, project.pk, delay=delay)


def _is_in_use(project: Project) -> bool:
    lately = timezone.now() - timedelta(minutes=ACTIVE_MINUTES)
    if Session.objects.filter(project=project, heard_at__gt=lately).exists():
        return True
    logs = [one.git_dir / "logs/HEAD" for checkouts in works.clones(project).values() for one in checkouts]
    return any(log.exists() and time.time() - log.stat().st_mtime < WORKING_DAY_SECONDS for log in logs)


@db_periodic_task(crontab())
def sweep() -> None:
    global _minutes
    if is_outdated():
        os.kill(os.getpid(), signal.SIGTERM)
        return
    if _minutes:  # the first comes as the server starts
        look_for_work(everywhere=_minutes % ACTIVE_MINUTES == 0)
        bounds.pass_a_minute()
        recalls.take()
    _minutes += 1
    latest = backup_files.kept("daily")[-1:]
    if _last_change > 0 and not (latest and abs(time.time() - latest[0].stat().st_mtime) < BACKUP_SECONDS):
        retention.prune()
        backup_files.automatic("daily")


@db_task()
def review_projects() -> None:
    with work.lock("review", timeout=0) as mine:
        if mine:
            projects.review()
            with work.lock("reading"):  # a reader would write to the project that a session has left
                placing.place_all()


@db_task()
def save_openings(since: int = 0) -> None:
    context.save_openings(since)


@db_task()
def bound_history() -> None:
    bounds.enforce_history_size()


def is_outdated() -> bool:
    """Whether another version has been installed in place of the one that is running."""
    try:
        return f'"{__version__}"' not in (settings.SITE_DIR / "__init__.py").read_text()
    except OSError:
        return False
