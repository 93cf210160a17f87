"""Choosing the day file for a line, adding to it, and taking a line out again."""

import os
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

from memories.lib import files
from memories.lib.errors import Refused
from memories.sharing.branches import Snapshot
from memories.sharing.sites import TargetCheckout
from memories.text import jsonl


def choose(site: TargetCheckout, day: date, holders: list[Snapshot]) -> str:
    """That day's, or the next that no other branch has added to. GitHub ignores `merge=union`, so those would clash."""
    while _would_clash(site, site.day_file(day), holders):
        day += timedelta(days=1)
    return site.day_file(day)


def _would_clash(site: TargetCheckout, path: str, holders: list[Snapshot]) -> bool:
    here = jsonl.uids_in_file(site.repository.root, path)
    at_fork = site.day_files_at_fork.get(path, frozenset())
    for holder in holders:
        if path not in holder.day_files:
            continue
        expected = here if holder.belongs_to(site.repository) else at_fork
        if holder.day_files[path] - expected:
            return True
    return False


def append_records(path: Path, records: list[jsonl.Record]) -> None:
    """All of the records are added, or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    data = b"".join(map(jsonl.encode_record, records))
    with open(path, "a+b", buffering=0, opener=_open_unless_link) as file:
        size = file.seek(0, os.SEEK_END)
        if size + len(data) > jsonl.MAX_FILE_BYTES:
            raise Refused(f"{path.name} would pass the limit of {jsonl.MAX_FILE_BYTES:,} bytes.")
        content = os.pread(file.fileno(), size, 0)
        if not _can_take_utf8(content):
            raise Refused(f"{path.name} is not UTF-8, so nothing can be added to it. Save it as UTF-8.")
        if content and not content.endswith(b"\n"):
            data = b"\n" + data  # a line that was cut short must not swallow the new one
        try:
            if file.write(data) != len(data):
                raise OSError(f"The disk is full; nothing was added to {path.name}.")
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def remove_lines(root: Path, path: str, uids: set[str], is_new_file: bool) -> None:
    """Take these lines out. A file that Git does not have goes with its last line."""
    file = files.safe_join(root, path)
    content = files.read_limited(file, jsonl.MAX_FILE_BYTES)
    lines = content.splitlines(keepends=True)
    if not _can_take_utf8(content):
        lines = [line + b"\n" for line in jsonl.split_lines(content)]
    kept = b"".join(line for line in lines if uids.isdisjoint(jsonl.uids_in_content(line)))
    if kept or not is_new_file:
        with open(file, "r+b") as stream:  # in place, since `git add -A` might trip over a temporary file
            stream.write(kept)
            stream.truncate()
    else:
        file.unlink()
        with suppress(OSError):
            file.parent.rmdir()


def _open_unless_link(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW, 0o644)


def _can_take_utf8(content: bytes) -> bool:
    """Whether a line that is added would be read back. In a file that was saved as UTF-16, it would not."""
    return jsonl.split_lines(content + b"\n{}")[-1] == b"{}"
