"""Choosing the day file for a line, and adding to it."""

import os
from datetime import date, timedelta
from pathlib import Path

from memories.errors import Refused
from memories.sharing import branches, lines
from memories.sharing.branches import DayFiles, Holder
from memories.sharing.sites import Site


def shared_ground(site: Site) -> DayFiles:
    """The day files as they were where this checkout's branch left the default branch."""
    repository = site.repository
    head, tips = repository.commit(), repository.default_tips()
    fork = repository.answer("merge-base", head, *tips) if head and tips else None
    return branches.in_commits(repository, [fork], site.folder).get(fork, {}) if fork else {}


def choose(site: Site, day: date, ground: DayFiles, holders: list[Holder]) -> str:
    """That day's, or the next that no other branch has added to. GitHub ignores `merge=union`, so those would clash."""
    while True:
        path = f"{site.folder}/{day}.jsonl"
        here, common = lines.uids_in(site.repository.root, path), ground.get(path, frozenset())
        having = [(one.day_files[path], one.belongs_to(site.repository)) for one in holders if path in one.day_files]
        if all(uids <= (here if is_ours else common) for uids, is_ours in having):
            return path
        day += timedelta(days=1)


def append(path: Path, records: list[lines.Record]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    data = b"".join(map(lines.encode, records))
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, 0o644)) as file:
        size = file.seek(0, os.SEEK_END)
        if size + len(data) > lines.MAX_FILE_BYTES:
            raise Refused(f"{path.name} would pass the limit of {lines.MAX_FILE_BYTES:,} bytes.")
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            data = b"\n" + data  # a torn line must not take the new one with it
        try:
            if file.write(data) != len(data):
                raise OSError(f"The disk is full; nothing was added to {path.name}.")
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
