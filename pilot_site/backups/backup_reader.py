"""Reading a backup. It is unpacked and checked in a scratch folder before anything of the user's is touched."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from django.db import DatabaseError, connections
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model, QuerySet

from memories.lib import files
from memories.lib.errors import Refused
from memories.text.timestamps import parse_time
from pilot_site.storage import backup_files, data_folder
from pilot_site.storage.backup_files import HISTORY_NAME, MANIFEST_NAME, Checksum

DATABASE_ALIAS = "backup"
MAX_MANIFEST_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 20 << 30

M = TypeVar("M", bound=Model)


@contextmanager
def open_backup(path: Path) -> Iterator[Path]:
    """Yield a folder with the backup's files. Meanwhile its history, migrated, is the database `DATABASE_ALIAS`."""
    with backup_files.scratch_folder() as folder:
        _extract(path, folder)
        connections.settings[DATABASE_ALIAS] = connections.settings["default"] | {"NAME": folder / HISTORY_NAME}
        try:
            _migrate(path)
            yield folder
        finally:
            connections[DATABASE_ALIAS].close()
            del connections[DATABASE_ALIAS]
            del connections.settings[DATABASE_ALIAS]


def backup_time(path: Path) -> datetime | None:
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read(MANIFEST_NAME))
    return parse_time(manifest.get("created_at"))


def backup_rows(model: type[M]) -> QuerySet[M]:
    """Return a model's rows in the open backup."""
    return model._default_manager.using(DATABASE_ALIAS)


def copy_row(row: M, keep_id: bool = False, **values: object) -> M:
    """Return an unsaved copy of a backup's row for this history, with `values` in place of its own."""
    fields = {}
    for column in row._meta.concrete_fields:
        if keep_id or not column.primary_key:
            fields[column.attname] = getattr(row, column.attname)
    fields.update(values)
    return type(row)(**fields)


def _extract(path: Path, folder: Path) -> None:
    if not path.is_file():
        raise Refused(f"There is no file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            for name, checksum in _checked_listing(path, archive).items():
                target = folder / name
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(name) as source, open(target, "w+b") as copy:
                    shutil.copyfileobj(source, copy, backup_files.CHUNK_BYTES)
                    copy.seek(0)
                    digest = hashlib.file_digest(copy, "sha256").hexdigest()
                if digest != checksum["sha256"]:
                    raise Refused(f"{path} is damaged: {name} does not match its checksum.")
    except backup_files.DAMAGE_ERRORS as error:
        raise Refused(f"{path} is damaged, cut short or not a backup ({type(error).__name__}).") from error


def _checked_listing(path: Path, archive: zipfile.ZipFile) -> dict[str, Checksum]:
    """Return the manifest's checksums by file name, or refuse a zip that is unsafe, too large or not as listed."""
    sizes = {}
    for entry in archive.infolist():
        if not files.is_safe_relative(entry.filename) or "\\" in entry.filename:
            raise Refused(f"{path} has an entry that points outside the data folder: {entry.filename!r}.")
        if not entry.is_dir():
            sizes[entry.filename] = entry.file_size

    manifest = {}
    manifest_size = sizes.pop(MANIFEST_NAME, 0)
    if 0 < manifest_size <= MAX_MANIFEST_BYTES:
        manifest = json.loads(archive.read(MANIFEST_NAME))
    if manifest.get("format") != backup_files.FORMAT:
        raise Refused(f"{path} is not a Pilot backup: it has no manifest of one.")
    if manifest["version"] > backup_files.VERSION:
        raise _too_new(path)

    listing: dict[str, Checksum] = manifest["files"]
    listed_sizes = {name: checksum["size"] for name, checksum in listing.items()}
    if HISTORY_NAME not in sizes or sizes != listed_sizes:
        raise Refused(f"{path} is damaged: its files are not those in its manifest.")
    for name in sizes:
        top_folder, _, _ = name.partition("/")
        if name not in (HISTORY_NAME, *backup_files.FILES) and top_folder not in backup_files.FOLDERS:
            raise Refused(f"{path} has an entry that no backup has: {name!r}.")
    total = sum(sizes.values())
    free = shutil.disk_usage(backup_files.backups_folder()).free
    if total > min(MAX_UNPACKED_BYTES, free):
        raise Refused(
            f"{path} unpacks to {total:,} bytes, more than the free space or the limit of {MAX_UNPACKED_BYTES:,}."
        )
    return listing


def _migrate(path: Path) -> None:
    connection = connections[DATABASE_ALIAS]
    try:
        with connection.cursor() as cursor:
            verdict = cursor.execute("PRAGMA quick_check").fetchall()
        if verdict != [("ok",)]:
            raise DatabaseError("it fails SQLite's check")
        executor = MigrationExecutor(connection)
        if data_folder.has_unknown_migrations(executor):
            raise _too_new(path)
        if ("memories", "0001_initial") not in executor.loader.applied_migrations:
            raise DatabaseError("it is not Pilot's")
        executor.migrate(executor.loader.graph.leaf_nodes())
    except DatabaseError as error:
        raise Refused(f"The history in {path} cannot be used: {error}.") from error


def _too_new(path: Path) -> Refused:
    return Refused(f"{path} was made by a newer Pilot. Upgrade this one first.")
