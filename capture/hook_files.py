"""The files that hooks read without asking the server. Each is derived from the history, and can be written again.

A process remembers a checksum of what it wrote, so it can tell cheaply that a file has changed or gone since.
"""

import os
import zlib
from pathlib import Path

from django.conf import settings
from django.core.cache import cache

from memories.lib import files

START_HINTS = "openings.json"
HANDOFFS = "handoffs.json"
KNOWN_ERRORS = "known-errors"  # installed hook lines name it


def hook_file_path(name: str) -> Path:
    return Path(settings.DATA_DIR, name)


def write_hook_file(name: str, content: bytes) -> None:
    files.write_if_changed(hook_file_path(name), content)
    cache.set(_checksum_key(name), zlib.crc32(content), timeout=None)


def read_hook_file(name: str) -> bytes | None:
    """Return the file's content, or None if it cannot be read."""
    try:
        return hook_file_path(name).read_bytes()
    except OSError:
        return None


def names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(hook_file_path(folder)))
    except OSError:
        return set()


def is_as_written(name: str, content: bytes | None) -> bool:
    """Whether this is the content that this process last gave the file."""
    if content is None:
        return False
    written: int | None = cache.get(_checksum_key(name))
    return zlib.crc32(content) == written


def _checksum_key(name: str) -> str:
    return f"hook-file-checksum:{name}"
