"""Removing deleted text from the disk: from the index, from derived files and from SQLite's free pages."""

import shutil
import sqlite3
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection
from huey.contrib.djhuey import db_task

from capture.evidence import erasure_log
from capture.evidence.erasure_log import Erasure
from capture.hints import saved_hints
from capture.traps import learner
from memories.index import index_file, indexer
from memories.lib import jobs
from memories.models import Counter, Project
from pilot_site.storage import backup_files

CLEANED_BYTES_COUNTER = "erasures_scrubbed"  # how far into the erasure log this cleanup has got
FREE_SHARE = 0.2  # a database is worth rewriting once more of its pages than this are free
VACUUM_COPIES = 2  # VACUUM needs free space for this many copies of a database


def finish_erasures(just_erased: Project | None = None) -> None:
    """Clean up after each erasure in the log that has not been cleaned up yet, as when its process was killed.

    `just_erased` is cleaned whether or not the log has a new entry for it.
    """
    size = erasure_log.log_size()
    cleaned = Counter.read(CLEANED_BYTES_COUNTER)
    if cleaned == size and not just_erased:
        return
    if cleaned > size:  # the log was cut
        cleaned = 0
    for project in Project.objects.all():
        if project == just_erased or erasure_log.project_erasures(project, start=cleaned):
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


def erase_withdrawn_memories(project: Project, uids: set[str], **kwargs: Any) -> None:
    """Erase this machine's copies of memories that a coworker has purged."""
    erasure_log.record_erasure(project, Erasure(memories=uids))
    jobs.queue_or_run(finish_project_erasures, project.pk)  # in the server, a search is waiting


@db_task()
def finish_project_erasures(project_id: int) -> None:
    finish_erasures(Project.objects.get(pk=project_id))
