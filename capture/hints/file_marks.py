"""Writing the marks by which a hook tells, without asking the server, that there is nothing to say about a file.

`capture.client.read_files` describes them. A mark too many costs only a request.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from django.db import connection

from capture import hook_files
from capture.client.read_files import CITED, EDITED, mark_name
from capture.sessions import open_sessions
from capture.traps import known_errors
from memories.lib import jobs
from memories.models import Memory

MAX_MARKS = 50_000  # in a folder; those of the latest memories
FOR_EVERYONE = b""
FOLDER_MODE = 0o700
FILE_MODE = 0o600
CITED_PATHS = """
    SELECT value FROM (
        SELECT memory.id, status, value FROM memories_memory AS memory, json_each(files_read)
        UNION ALL
        SELECT memory.id, status, value FROM memories_memory AS memory, json_each(files_modified)
    )
    WHERE status = %s GROUP BY value ORDER BY max(id) DESC LIMIT %s
"""

Marks = dict[str, bytes]  # what each holds, by its name


def mark_cited_files() -> None:
    with jobs.hold_lock(CITED), connection.cursor() as cursor:
        paths = [path for (path,) in cursor.execute(CITED_PATHS, [Memory.Status.ACTIVE, MAX_MARKS]).fetchall()]
        marks = dict.fromkeys(map(mark_name, paths), FOR_EVERYONE)
        _write_marks(CITED, marks, present=_keep_only(CITED, marks))


def on_files_cited(paths: Iterable[str], **signal: object) -> None:
    """Add marks at once, not in a task: a coworker's memory is read just before a session's first files."""
    with jobs.hold_lock(CITED):
        _write_marks(CITED, dict.fromkeys(map(mark_name, islice(paths, MAX_MARKS)), FOR_EVERYONE))


def mark_edited_files() -> None:
    with jobs.hold_lock(EDITED):
        editors = defaultdict(set)
        for edit in open_sessions.recent_edits():
            editors[mark_name(edit.path)].add(edit.session.key)
        marks = {name: keys.pop().encode() if len(keys) == 1 else FOR_EVERYONE for name, keys in editors.items()}
        _keep_only(EDITED, marks)
        _write_marks(EDITED, marks)


def _keep_only(folder: str, marks: Marks) -> set[str]:
    """Delete all other marks, and return the names of those that are left."""
    present = hook_files.names_in(folder)
    for name in present - marks.keys():
        (hook_files.hook_file_path(folder) / name).unlink(missing_ok=True)
    return present & marks.keys()


def _write_marks(folder: str, marks: Marks, present: Iterable[str] = ()) -> None:
    with suppress(OSError):
        hook_files.hook_file_path(folder).mkdir(FOLDER_MODE, exist_ok=True)
    for name in marks.keys() - present:
        mark = hook_files.hook_file_path(folder) / name
        with suppress(OSError, ValueError):  # no file can have such a name, or the disk is full
            if not mark.exists() or mark.read_bytes() != marks[name]:
                mark.touch(FILE_MODE)
                mark.write_bytes(marks[name])
    if marks and not hook_files.read_hook_file(hook_files.KNOWN_ERRORS):  # the shell hook would not even start
        known_errors.save_known_errors()
