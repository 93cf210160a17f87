"""Making the data folder ready: folders, logs, and a migrated history."""

import logging
import os
import sqlite3
import stat
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.commands.migrate import Command as DjangoMigrate
from django.db import DatabaseError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.redaction.redactor import redact
from pilot_site.storage import backup_files

FOLDERS = ("spool", "logs", "locks", "backups")
IRREPLACEABLE_APPS = ("memories", "capture")  # the rows of `knowledge` are copies of files
GROUP_AND_OTHER_BITS = stat.S_IRWXG | stat.S_IRWXO
MAX_LOG_BYTES = 1 << 20
KEPT_LOGS = 3


class RedactingFormatter(logging.Formatter):
    """Keeps secrets and evidence out of the log."""

    def formatException(self, exc_info: Any) -> str:
        # Most exceptions' messages can quote the text that caused them. Those of the OS and SQLite do not.
        kind, error, trace = exc_info
        text = "".join(traceback.format_tb(trace)) + kind.__name__
        if isinstance(error, OSError | OperationalError | sqlite3.OperationalError):
            text += f": {error}"
        return str(text)

    def format(self, record: logging.LogRecord) -> str:
        record.exc_text = None
        return redact(super().format(record))


def prepare_data_folder() -> None:
    """Make the folders, start the log, and create or migrate the history."""
    with opening_history():
        migrate_history()


@contextmanager
def opening_history() -> Iterator[None]:
    """Wrap the first use of the history, so that a lost or damaged one is refused with a remedy."""
    make_folders()
    try:
        if is_history_lost():
            raise sqlite3.DatabaseError("it is missing or empty, although there are backups")
        yield
    except (DatabaseError, sqlite3.DatabaseError) as error:
        if files.is_disk_full():
            raise Refused(files.full_disk_message()) from error
        remedy = damaged_history_remedy()
        raise Refused(f"The history in {settings.HISTORY_FILE} cannot be opened: {error}. {remedy}") from error


def make_folders() -> None:
    """Make the data folder and its subfolders, readable only by the user, and start the log."""
    data: Path = settings.DATA_DIR
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        mode = data.stat().st_mode
        if mode & GROUP_AND_OTHER_BITS:
            data.chmod(mode & stat.S_IRWXU)
        for name in FOLDERS:
            (data / name).mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise Refused(f"The data folder {data} cannot be used: {error.strerror}.") from error
    start_logging()


def start_logging() -> None:
    path = settings.DATA_DIR / "logs" / "pilot.log"
    handler = RotatingFileHandler(path, maxBytes=MAX_LOG_BYTES, backupCount=KEPT_LOGS, encoding="utf-8", delay=True)
    handler.setFormatter(RedactingFormatter("%(asctime)s %(levelname)s %(name)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.raiseExceptions = False
    for name in ("pilot_site", "memories", "knowledge", "capture"):
        logging.getLogger(name).setLevel(logging.INFO)
    for name in ("django.request", "waitress.queue"):
        logging.getLogger(name).setLevel(logging.ERROR)


def is_history_lost() -> bool:
    """Return whether the history is missing or empty although backups show that there was one."""
    history: Path = settings.HISTORY_FILE
    if history.exists() and history.stat().st_size:
        return False
    return bool(backup_files.local_backups())


def damaged_history_remedy() -> str:
    backups = backup_files.local_backups()
    restore = "restore a backup"
    if backups:
        restore = f"run `pilot-memory restore {backups[-1]}`"
    return f"It was left as it is. If it is damaged: stop Pilot, move history.sqlite3* aside, and {restore}."


def migrate_history() -> None:
    with migrating_history() as is_due:
        if is_due:
            call_command(DjangoMigrate(), verbosity=0, skip_checks=True)


@contextmanager
def migrating_history() -> Iterator[bool]:
    """Hold the migration lock, back the history up if a migration is due, and yield whether one is."""
    unfinished = backup_files.backups_folder() / "migrating"
    with jobs.hold_lock("migrate"):
        if not settings.HISTORY_FILE.exists():  # closing an existing file would drop SQLite's locks on it
            os.close(os.open(settings.HISTORY_FILE, os.O_CREAT, 0o600))
        executor = MigrationExecutor(connection)
        if has_unknown_migrations(executor):
            raise Refused(f"{settings.HISTORY_FILE} was written by a newer Pilot. Upgrade this one.")
        latest = executor.loader.graph.leaf_nodes()
        is_due = bool(executor.migration_plan(latest))
        has_data = all((app, "0001_initial") in executor.loader.applied_migrations for app in IRREPLACEABLE_APPS)
        if is_due and has_data:
            # An upgrade that was interrupted must not rotate away the backup from before it began.
            backup_files.create_automatic_backup("during-migration" if unfinished.exists() else "before-migration")
            unfinished.touch(mode=0o600)
        yield is_due
        unfinished.unlink(missing_ok=True)
        _set_journal_mode()


def has_unknown_migrations(executor: MigrationExecutor) -> bool:
    """Return whether a later release of Pilot has migrated this database."""
    loader = executor.loader
    for app, name in loader.applied_migrations:
        if app in loader.migrated_apps and (app, name) not in loader.disk_migrations:
            return True
    return False


def _set_journal_mode() -> None:
    with connection.cursor() as cursor:
        (mode,) = cursor.execute("PRAGMA journal_mode").fetchone()
        if mode != settings.JOURNAL_MODE:
            cursor.execute(f"PRAGMA journal_mode = {settings.JOURNAL_MODE}")
