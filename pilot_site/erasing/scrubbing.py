"""Making sure that what left the history has left the disk."""

import shutil

from django.conf import settings
from django.db import connection

from capture import context
from capture.traps import learning
from memories.models import Project
from memories.search import index
from pilot_site.backups import creating

FREE_SHARE = 0.2  # of a database's pages, before it is worth rewriting


def scrub(project: Project) -> None:
    learning.catch_up()  # traps quote their evidence
    index.drop_strays()
    index.compact(project)
    context.save_openings()
    with creating.scratch():  # which clears away the copy that a killed backup or restore left
        return_space(always=True)


def return_space(always: bool = False) -> None:
    connection.ensure_connection()
    for db, path in ((connection.connection, settings.HISTORY_FILE), (index.connect(), settings.INDEX_FILE)):
        free, pages = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("freelist_count", "page_count"))
        has_room = shutil.disk_usage(settings.DATA_DIR).free > 2 * path.stat().st_size
        if has_room and (always or free > pages * FREE_SHARE):
            db.execute("VACUUM")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
