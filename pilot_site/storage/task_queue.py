"""The server's queue. The work itself lives in rows, so the file can be made anew at any time."""

import sqlite3
from contextlib import closing

from django.conf import settings
from huey.contrib.djhuey import HUEY

from memories.lib import files, jobs


def recreate_queue() -> None:
    storage = HUEY.storage
    draft = settings.QUEUE_FILE.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.executescript(";".join(storage.ddl))
    # It is replaced in one step, since the workers poll it meanwhile.
    draft.replace(settings.QUEUE_FILE)
    storage.close()
    jobs.forget_queued()


def is_queue_valid() -> bool:
    """Return whether the queue's file exists and is undamaged.

    This opens its own connection, since the workers' may still be on a deleted file, or answer from its cache.
    """
    if files.inode_number(settings.QUEUE_FILE) is None:
        return False
    try:
        with closing(sqlite3.connect(f"{settings.QUEUE_FILE.as_uri()}?mode=ro", uri=True)) as db:
            db.execute("SELECT count(*) FROM task, schedule").fetchall()
            return db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
