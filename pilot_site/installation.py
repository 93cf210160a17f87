"""Noticing that Pilot's own files have changed, by an upgrade or by a pull in its checkout."""

import hashlib
from pathlib import Path

from django.conf import settings

from memories import files

ROOT: Path = settings.SITE_DIR.parent
FOLDERS = ("pilot_site", "memories", "knowledge", "capture", "templates")
SUFFIXES = (".py", ".html", ".css", ".js", ".md")


def fingerprint() -> str:
    """Of the files as they are now. A pull changes it even when the version number stays."""
    digest = hashlib.sha256()
    for folder in FOLDERS:
        for name, _ in sorted(files.walk(ROOT / folder)):
            if not name.endswith(SUFFIXES):
                continue
            try:
                info = (ROOT / folder / name).stat()
            except OSError:  # an upgrade is under way
                continue
            # Not the change time, which a new hard link moves, and uv makes those.
            digest.update(f"{folder}/{name} {info.st_size} {info.st_mtime_ns}\n".encode())
    return digest.hexdigest()[:16]


LOADED = fingerprint()


def has_changed() -> bool:
    """Since this process began. Also if Pilot has been uninstalled."""
    return fingerprint() != LOADED
