"""The sweep. A laptop misses any fixed hour, so each minute looks for whatever is due."""

import os
import signal
import time
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef
from django.utils import timezone
from huey import crontab
from huey.contrib.djhuey import db_periodic_task, db_task

from capture import bounds, context
from capture import tasks as capture_tasks
from capture.models import Session
from memories import recalls, work
from memories import tasks as memory_tasks
from memories.models import Change, Project
from memories.search import embedding
from pilot_site import __version__, retention
from pilot_site.backups import creating

BACKUP_SECONDS = 24 * 3600
ACTIVE_MINUTES = 30  # waiting lines are tried each minute while a project is in use, and otherwise this often

_last_change = -1
_minutes = 0


def look_for_work(everywhere: bool) -> None:
    global _last_change
    work.soon(capture_tasks.read_transcripts)
    if not embedding.is_ready():
        memory_tasks.fetch_model()
    if (latest := Change.objects.order_by("-pk").values_list("pk", flat=True).first() or 0) != _last_change:
        _last_change = latest
        work.soon(memory_tasks.update_index)
        work.soon(save_openings)
        work.soon(bound_history)
    sharing = Project.objects.filter(sharing=True)
    if not everywhere:
        lately = timezone.now() - timedelta(minutes=ACTIVE_MINUTES)
        sharing = sharing.filter(Exists(Session.objects.filter(project=OuterRef("pk"), heard_at__gt=lately)))
    for project_id in sharing.values_list("pk", flat=True):
        work.soon(memory_tasks.export, project_id)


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
    latest = creating.kept("daily")[-1:]
    if _last_change > 0 and not (latest and abs(time.time() - latest[0].stat().st_mtime) < BACKUP_SECONDS):
        retention.prune()
        creating.automatic("daily")


@db_task()
def save_openings() -> None:
    context.save_openings()


@db_task()
def bound_history() -> None:
    bounds.enforce_history_size()


def is_outdated() -> bool:
    """Whether another version has been installed in place of the one that is running."""
    try:
        return f'"{__version__}"' not in (settings.SITE_DIR / "__init__.py").read_text()
    except OSError:
        return False
