"""Putting right the files of this package in the data folder, after one was emptied, cut, overwritten or deleted."""

from collections.abc import Callable
from pathlib import Path

from capture import context, handoff, hook_files
from capture.evidence import erasure_log
from capture.ingest import spool
from capture.traps import known_errors

WRITERS: dict[str, Callable[[], None]] = {
    hook_files.START_HINTS: context.save_openings,
    hook_files.HANDOFFS: handoff.save_handoffs,
    hook_files.KNOWN_ERRORS: known_errors.save_known_errors,
}


def repairable_paths() -> list[Path]:
    """The files that `repair_files` puts back."""
    return [erasure_log.log_path(), *map(hook_files.hook_file_path, WRITERS)]


def repair_files() -> list[str]:
    """Returns the names of those that were missing or wrong. It costs little when none is."""
    repaired = []
    if spool.make_spool_folder():
        repaired.append(spool.spool_folder().name)
    if erasure_log.repair_log():
        repaired.append(erasure_log.log_path().name)

    found = {name: hook_files.read_hook_file(name) for name in WRITERS}
    for name, content in found.items():
        if hook_files.is_as_written(name, content):
            continue
        WRITERS[name]()
        if hook_files.read_hook_file(name) != content:  # otherwise another process had written it, correctly
            repaired.append(name)
    return repaired
