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

# JOINED: Rotating logs that hold no evidence.

MAX_LOG_BYTES = 1 << 20
KEPT_LOGS = 3


class RedactingFormatter(logging.Formatter):
    def formatException(self, exc_info: Any) -> str:
        # Most exceptions' messages can quote the text that caused them. The system's do not.
        kind, error, trace = exc_info
        text = "".join(traceback.format_tb(trace)) + kind.__name__
        if isinstance(error, OSError | OperationalError | sqlite3.OperationalError):
            text += f": {error}"
        return str(text)

    def format(self, record: logging.LogRecord) -> str:
        record.exc_text = None
        return redact(super().format(record))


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


FOLDERS = ("spool", "logs", "locks", "backups")
IRREPLACEABLE_APPS = ("memories", "capture")  # the rows of `knowledge` are copies of files
GROUP_AND_OTHER_BITS = stat.S_IRWXG | stat.S_IRWXO


def make_folders() -> None:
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


def is_history_lost() -> bool:
    """Whether there was a history, to judge by the backups, and is none now."""
    history: Path = settings.HISTORY_FILE
    if history.exists() and history.stat().st_size:
        return False
    return bool(backup_files.local_backups())


def prepare_data_folder() -> None:
    with opening_history():
        migrate_history()


@contextmanager
def opening_history() -> Iterator[None]:
    """Around the first use of the history. One that is lost or damaged is refused, with the remedy."""
    make_folders()
    try:
        if is_history_lost():
            raise sqlite3.DatabaseError("it is missing or empty, although there are backups")
        yield
    except (DatabaseError, sqlite3.DatabaseError) as error:
        if files.is_disk_full():
            raise Refused(files.full_disk_message()) from error
        raise Refused(
            f"The history in {settings.HISTORY_FILE} cannot be opened: {error}. {damaged_history_remedy()}"
        ) from error


def damaged_history_remedy() -> str:
    backups = backup_files.local_backups()
    restore = "restore a backup"
    if backups:
        restore = f"run `pilot-memory restore {backups[-1]}`"
    return f"It was left as it is. If it is damaged: stop Pilot, move history.sqlite3* aside, and {restore}."


def has_unknown_migrations(executor: MigrationExecutor) -> bool:
    """Whether a later Pilot has migrated this database."""
    loader = executor.loader
    for app, name in loader.applied_migrations:
        if app in loader.migrated_apps and (app, name) not in loader.disk_migrations:
            return True
    return False


def migrate_history() -> None:
    with migrating_history() as is_due:
        if is_due:
            call_command(DjangoMigrate(), verbosity=0, skip_checks=True)


@contextmanager
def migrating_history() -> Iterator[bool]:
    """One process at a time. Yields whether any migration is due, and has then backed the history up."""
    unfinished = backup_files.backups_folder() / "migrating"
    with jobs.hold_lock("migrate"):
        _create_private_file()
        executor = MigrationExecutor(connection)
        if has_unknown_migrations(executor):
            raise Refused(f"{settings.HISTORY_FILE} was written by a newer Pilot. Upgrade this one.")
        latest = executor.loader.graph.leaf_nodes()
        is_due = bool(executor.migration_plan(latest))
        if is_due and _has_tables(executor):
            # An upgrade that was interrupted must not rotate away the backup from before it began.
            backup_files.create_automatic_backup("during-migration" if unfinished.exists() else "before-migration")
            unfinished.touch(mode=0o600)
        yield is_due
        unfinished.unlink(missing_ok=True)
        _set_journal_mode()


def _create_private_file() -> None:
    if not settings.HISTORY_FILE.exists():  # closing a file would drop the locks that SQLite holds on it
        descriptor = os.open(settings.HISTORY_FILE, os.O_CREAT, 0o600)
        os.close(descriptor)


def _has_tables(executor: MigrationExecutor) -> bool:
    applied = executor.loader.applied_migrations
    return all((app, "0001_initial") in applied for app in IRREPLACEABLE_APPS)


def _set_journal_mode() -> None:
    with connection.cursor() as cursor:
        (mode,) = cursor.execute("PRAGMA journal_mode").fetchone()
        if mode != settings.JOURNAL_MODE:
            cursor.execute(f"PRAGMA journal_mode = {settings.JOURNAL_MODE}")
