"""Noticing that Pilot's own files have changed, by an upgrade or by a pull in its checkout."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings

ROOT: Path = settings.SITE_DIR.parent
FOLDERS = ("pilot_site", "memories", "knowledge", "capture", "templates")
SUFFIXES = (".py", ".html", ".css", ".js", ".md")


def source_fingerprint() -> str:
    """Return a hash of the source files' paths, sizes and times. A pull changes it even when the version stays."""
    digest = hashlib.sha256()
    for path in sorted(_source_files()):
        try:
            info = os.stat(path)
        except OSError:  # an upgrade is under way
            continue
        # Not the change time, which a new hard link moves, and uv makes those.
        entry = f"{path} {info.st_size} {info.st_mtime_ns}\n"
        digest.update(os.fsencode(entry))
    return digest.hexdigest()[:16]


def _source_files() -> Iterator[str]:
    """Yield the path of each source file. Links count, since an installer may link each file to its cache."""
    for top in FOLDERS:
        for folder, _, names in os.walk(ROOT / top):
            for name in names:
                if name.endswith(SUFFIXES) and not name.startswith("."):
                    yield os.path.join(folder, name)


LOADED_FINGERPRINT = source_fingerprint()


def has_source_changed() -> bool:
    """Return whether Pilot was upgraded, pulled or uninstalled since this process began."""
    return source_fingerprint() != LOADED_FINGERPRINT
