"""Removing deleted text from the disk: from the index, from derived files and from SQLite's free pages."""

import shutil
import sqlite3
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection
from django.dispatch import receiver
from huey.contrib.djhuey import db_task

from capture.evidence import erasure_log
from capture.evidence.erasure_log import Erasure
from capture.hints import saved_hints
from capture.traps import learner
from memories.archives import incoming
from memories.index import index_file, indexer
from memories.lib import jobs
from memories.models import Counter, Project
from pilot_site.storage import backup_files

CLEANED_BYTES_COUNTER = "erasures_scrubbed"  # a counter: how many bytes of the log of erasures
FREE_SHARE = 0.2  # of a database's pages, before it is worth rewriting
VACUUM_COPIES = 2  # VACUUM needs free space for this many copies of a database


def finish_erasures(just_erased: Project | None = None) -> None:
    """Scrub after each erasure in the log that has not been followed by that, as when its process was killed."""
    size = erasure_log.log_size()
    done = Counter.read(CLEANED_BYTES_COUNTER)
    if done == size and not just_erased:
        return
    if done > size:  # the log was cut
        done = 0
    for project in Project.objects.all():
        if project == just_erased or erasure_log.project_erasures(project, start=done):
            erasure_log.apply_new_erasures(project)
            _clean_project(project)
    Counter.objects.update_or_create(name=CLEANED_BYTES_COUNTER, defaults={"value": size})


def _clean_project(project: Project) -> None:
    learner.learn_from_new_evidence()  # traps quote their evidence
    indexer.drop_orphaned_parts()
    indexer.compact_index(project)
    saved_hints.save_hook_files()
    with backup_files.scratch_folder():  # entering it deletes any copy that a killed backup or restore left behind
        vacuum_databases(always=True)


def vacuum_databases(always: bool = False) -> None:
    """Rewrite the history and the index without their free pages: always, or only if they have many."""
    connection.ensure_connection()
    _vacuum(connection.connection, settings.HISTORY_FILE, always)
    _vacuum(index_file.connect_to_index(), settings.INDEX_FILE, always)


def _vacuum(db: sqlite3.Connection, path: Path, always: bool) -> None:
    [free_pages] = db.execute("PRAGMA freelist_count").fetchone()
    [pages] = db.execute("PRAGMA page_count").fetchone()
    is_worthwhile = always or free_pages > pages * FREE_SHARE
    room_needed = VACUUM_COPIES * path.stat().st_size
    has_room = shutil.disk_usage(settings.DATA_DIR).free > room_needed
    if is_worthwhile and has_room:
        db.execute("VACUUM")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


# JOINED: Erasing the copies of memories that were purged elsewhere in the team.


@receiver(incoming.erasure_requested)
def erase_withdrawn_memories(project: Project, uids: set[str], **kwargs: Any) -> None:
    erasure_log.record_erasure(project, Erasure(memories=uids))
    jobs.queue_or_run(finish_project_erasures, project.pk)  # in the server, a search is waiting for this to return


@db_task()
def finish_project_erasures(project_id: int) -> None:
    finish_erasures(Project.objects.get(pk=project_id))
