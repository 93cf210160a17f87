"""Making the data folder ready: folders, logs, and a migrated history."""

import os
import sqlite3
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from memories import work
from memories.errors import Refused
from pilot_site import logs
from pilot_site.backups import creating

FOLDERS = ("spool", "logs", "locks", "backups")


def make_folders() -> None:
    data: Path = settings.DATA_DIR
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        if data.stat().st_mode & 0o077:
            data.chmod(data.stat().st_mode & 0o700)
        for name in FOLDERS:
            (data / name).mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise Refused(f"The data folder {data} cannot be used: {error.strerror}.") from error
    logs.start()


def is_lost() -> bool:
    history: Path = settings.HISTORY_FILE
    return not (history.exists() and history.stat().st_size) and bool(creating.kept())


def prepare() -> None:
    make_folders()
    try:
        if is_lost():
            raise sqlite3.DatabaseError("it is missing or empty, although there are backups")
        migrate()
    except (DatabaseError, sqlite3.DatabaseError) as error:
        raise Refused(f"The history in {settings.HISTORY_FILE} cannot be opened: {error}. {remedy()}") from error


def remedy() -> str:
    backups = creating.kept()
    restore = f"run `pilot-memory restore {backups[-1]}`" if backups else "restore a backup"
    return f"It was left as it is. If it is damaged: stop Pilot, move history.sqlite3* aside, and {restore}."


def is_newer(executor: MigrationExecutor) -> bool:
    """Whether a later Pilot has migrated this database."""
    loader = executor.loader
    return any(
        key not in loader.disk_migrations and key[0] in loader.migrated_apps for key in loader.applied_migrations
    )


def migrate() -> None:
    with work.lock("migrate"):
        if not settings.HISTORY_FILE.exists():  # closing a file would drop the locks that SQLite holds on it
            os.close(os.open(settings.HISTORY_FILE, os.O_CREAT, 0o600))
        executor = MigrationExecutor(connection)
        if is_newer(executor):
            raise Refused(f"{settings.HISTORY_FILE} was written by a newer Pilot. Upgrade this one.")
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            if all((app, "0001_initial") in executor.loader.applied_migrations for app in ("memories", "capture")):
                creating.automatic("before-migration")
            call_command("migrate", verbosity=0, skip_checks=True)
        with connection.cursor() as cursor:
            if cursor.execute("PRAGMA journal_mode").fetchone()[0] != settings.JOURNAL_MODE:
                cursor.execute(f"PRAGMA journal_mode = {settings.JOURNAL_MODE}")
