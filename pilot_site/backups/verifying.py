"""Opening a backup: everything is checked in a scratch folder before anything of the user's is touched."""

import hashlib
import json
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from django.db import DatabaseError, connections
from django.db.migrations.executor import MigrationExecutor

from memories import files
from memories.errors import Refused
from memories.text import parse_time
from pilot_site import storage
from pilot_site.backups import creating
from pilot_site.backups.creating import CHUNK, FILES, FOLDERS, FORMAT, HISTORY, MANIFEST, VERSION

ALIAS = "backup"
MAX_MANIFEST_BYTES = 64 << 20
MAX_BYTES = 20 << 30
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, LookupError, TypeError, AttributeError)


@contextmanager
def opened(path: Path) -> Iterator[Path]:
    """The backup's files in a folder, and its history, migrated, as the database `ALIAS`."""
    with creating.scratch() as folder:
        _extract(path, folder)
        connections.settings[ALIAS] = connections.settings["default"] | {"NAME": folder / HISTORY}
        try:
            _migrate(path)
            yield folder
        finally:
            connections[ALIAS].close()
            del connections[ALIAS], connections.settings[ALIAS]


def _extract(path: Path, folder: Path) -> None:
    if not path.is_file():
        raise Refused(f"There is no file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            for name, expected in _listing(path, archive).items():
                (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(name) as source, open(target, "w+b") as copy:
                    shutil.copyfileobj(source, copy, CHUNK)
                    copy.seek(0)
                    if hashlib.file_digest(copy, "sha256").hexdigest() != expected["sha256"]:
                        raise Refused(f"{path} is damaged: {name} does not match its checksum.")
    except DAMAGE as error:
        raise Refused(f"{path} is damaged, cut short or not a backup ({type(error).__name__}).") from error


def _listing(path: Path, archive: zipfile.ZipFile) -> dict[str, Any]:
    sizes = {info.filename: info.file_size for info in archive.infolist() if not info.is_dir()}
    for name in archive.namelist():
        if not files.is_inside(name) or "\\" in name:
            raise Refused(f"{path} has an entry that points outside the data folder: {name!r}.")
    manifest = json.loads(archive.read(MANIFEST)) if 0 < sizes.pop(MANIFEST, 0) <= MAX_MANIFEST_BYTES else {}
    if manifest.get("format") != FORMAT:
        raise Refused(f"{path} is not a Pilot backup: it has no manifest of one.")
    if manifest["version"] > VERSION:
        raise Refused(f"{path} was made by a newer Pilot. Upgrade this one first.")
    listing: dict[str, Any] = manifest["files"]
    if HISTORY not in sizes or sizes != {name: entry["size"] for name, entry in listing.items()}:
        raise Refused(f"{path} is damaged: its files are not those in its manifest.")
    if strays := [name for name in sizes if name not in (HISTORY, *FILES) and name.partition("/")[0] not in FOLDERS]:
        raise Refused(f"{path} has an entry that no backup has: {strays[0]!r}.")
    if (total := sum(sizes.values())) > min(MAX_BYTES, shutil.disk_usage(creating.folder()).free):
        raise Refused(f"{path} unpacks to {total:,} bytes, more than the free space or the limit of {MAX_BYTES:,}.")
    return listing


def _migrate(path: Path) -> None:
    try:
        with connections[ALIAS].cursor() as cursor:
            if cursor.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
                raise DatabaseError("it fails SQLite's check")
        executor = MigrationExecutor(connections[ALIAS])
        if storage.is_newer(executor):
            raise Refused(f"{path} was made by a newer Pilot. Upgrade this one first.")
        if ("memories", "0001_initial") not in executor.loader.applied_migrations:
            raise DatabaseError("it is not Pilot's")
        executor.migrate(executor.loader.graph.leaf_nodes())
    except DatabaseError as error:
        raise Refused(f"The history in {path} cannot be used: {error}.") from error


def examine(path: Path, question: Callable[[sqlite3.Connection], bool]) -> bool:
    """Ask whether a backup's history has something. One that cannot be read might."""
    try:
        with creating.scratch() as folder, zipfile.ZipFile(path) as archive:
            with closing(sqlite3.connect(archive.extract(HISTORY, folder))) as db:
                return question(db)
    except (*DAMAGE, OSError, sqlite3.Error):
        return True


def holds(path: Path, uid: str) -> bool:
    """Whether a backup has a memory's text."""
    query = "SELECT 1 FROM memories_memory WHERE uid = ? AND NOT purged"
    return examine(path, lambda db: bool(db.execute(query, [uid]).fetchall()))


def made_at(path: Path) -> datetime | None:
    with zipfile.ZipFile(path) as archive:
        return parse_time(json.loads(archive.read(MANIFEST)).get("created_at"))
