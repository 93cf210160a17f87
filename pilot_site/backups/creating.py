"""Writing a backup. This runs before migrations too, so it uses no model."""

import hashlib
import json
import shutil
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from django.conf import settings

from memories import files, kept_out, work
from memories.errors import Refused
from pilot_site import __version__

FORMAT, VERSION = "pilot-memory-backup", 1
MANIFEST, HISTORY = "manifest.json", "history.sqlite3"
FOLDERS = ("spool", "knowledge")
FILES = (kept_out.FILE,)
KEPT = {"daily": 5, "before-migration": 3}
CHUNK = 1 << 20
# Copies of files that Git keeps, what is worked out again, and what belongs to this installation alone.
LEFT_OUT = (
    *("knowledge_concept", "memories_archivefile", "memories_change", "memories_recall", "django_admin_log"),
    *("capture_sighting", "capture_pass"),
)


def folder() -> Path:
    return Path(settings.DATA_DIR, "backups")


def kept(reason: str = "") -> list[Path]:
    """The backups in the data folder, oldest first."""
    return sorted(folder().glob(f"*{reason}.zip"), key=lambda path: path.stat().st_mtime)


def known() -> list[Path]:
    """Those, and the ones that were written elsewhere and are still there."""
    listed = folder() / "elsewhere.txt"
    elsewhere = map(Path, listed.read_text(errors="replace").splitlines()) if listed.exists() else ()
    return sorted({*kept(), *filter(Path.is_file, elsewhere)}, key=lambda path: path.stat().st_mtime)


def default_path(reason: str) -> Path:
    return folder() / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{reason}.zip"


def automatic(reason: str) -> None:
    path = create(default_path(reason))
    for old in [one for one in kept(reason) if one != path][: 1 - KEPT[reason]]:
        old.unlink()


@contextmanager
def scratch() -> Iterator[Path]:
    """A private folder for a copy of the history. One that a killed process left is cleared away by the next."""
    with work.lock("scratch"):
        for left in folder().glob("scratch-*"):
            shutil.rmtree(left, ignore_errors=True)
        for draft in folder().glob(".pilot-*.tmp"):
            draft.unlink()
        with tempfile.TemporaryDirectory(dir=folder(), prefix="scratch-") as path:
            yield Path(path)


def create(path: Path, progress: work.Progress = work.silent) -> Path:
    if path.is_file() and path.stat().st_size and not _is_backup(path):
        raise Refused(f"{path} exists and is not a backup. Choose another name.")
    data: Path = settings.DATA_DIR
    checksums = {}
    with scratch() as temporary, files.replacing(path, 0o600) as output:
        with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            # The spool before the history: a note that is taken meanwhile is then in one or the other.
            in_folders = (name for one in FOLDERS for name, _ in files.walk(data / one, prefix=f"{one}/"))
            for name in (*FILES, *in_folders):
                with suppress(FileNotFoundError):
                    checksums[name] = _add(archive, name, data / name)
            checksums[HISTORY] = _add(archive, HISTORY, _snapshot(temporary / HISTORY), progress)
            manifest = {"format": FORMAT, "version": VERSION, "pilot": __version__}
            manifest |= {"created_at": datetime.now(UTC).isoformat(timespec="seconds"), "files": checksums}
            archive.writestr(MANIFEST, json.dumps(manifest, indent=1))
    remember(path)
    return path


def remember(path: Path) -> None:
    """Note a backup that is kept elsewhere, for `forget --purge` to name."""
    if path not in known():
        with open(folder() / "elsewhere.txt", "a", errors="replace") as listed:
            print(path, file=listed)


def _is_backup(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {MANIFEST, HISTORY} <= set(archive.namelist())
    return False


def _snapshot(path: Path) -> Path:
    with closing(sqlite3.connect(path, isolation_level=None)) as copy:
        copy.execute("PRAGMA synchronous = OFF")
        with closing(sqlite3.connect(settings.HISTORY_FILE, timeout=30)) as history:
            history.backup(copy)
        copy.execute("PRAGMA journal_mode = OFF").fetchall()
        copy.execute("PRAGMA secure_delete = ON").fetchall()
        if copy.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
            raise Refused("The history is damaged, so it was not backed up. Run `pilot-memory doctor`.")
        for table in {name for (name,) in copy.execute("SELECT name FROM sqlite_master")} & set(LEFT_OUT):
            copy.execute(f"DELETE FROM {table}")
    return path


def _add(archive: zipfile.ZipFile, name: str, path: Path, progress: work.Progress = work.silent) -> dict[str, object]:
    digest, size, total = hashlib.sha256(), 0, path.stat().st_size
    with open(path, "rb") as source, archive.open(name, "w", force_zip64=total > 1 << 30) as target:
        while chunk := source.read(CHUNK):
            target.write(chunk)
            digest.update(chunk)
            progress(size := size + len(chunk), total)
    return {"size": size, "sha256": digest.hexdigest()}
