"""Notes that a hook could not write, as on a full disk, or that were damaged. Their names still say whose they were."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from capture import past

NAME_PART_CHARS = 50  # as in `capture.client.hook`
REBUILD_MARGIN_SECONDS = 24 * 3600  # a session can end long after its transcript was last written
LOST_NOTE_SECONDS = 30 * 24 * 3600  # by then, Claude Code has deleted the transcript


def _lost_notes_folder() -> Path:
    return Path(settings.DATA_DIR, "spool", "lost")


def _rebuild_note(path: Path) -> dict[str, str] | None:
    """The note, from its session's transcript. It lacks the account, which is then told as for an import."""
    since = path.stat().st_mtime - REBUILD_MARGIN_SECONDS
    for transcript in past.all_transcripts():
        with suppress(OSError):
            if transcript.stat().st_mtime < since:
                continue
            header = past.header_of(transcript)
            if (
                header
                and not header.is_subagent
                and path.name.startswith(_note_name_prefix(header.agent, header.session))
            ):
                return {
                    "agent": header.agent,
                    "session": header.session,
                    "event": path.stem.rpartition("-")[2],
                    "cwd": header.cwd,
                    "transcript": str(transcript),
                }
    return None


def _record_lost_note(path: Path) -> None:
    """Keep its name, and nothing else of it."""
    _lost_notes_folder().mkdir(mode=0o700, exist_ok=True)
    (_lost_notes_folder() / path.stem).touch(mode=0o600)


def _clear_lost_notes(agent: str, session: str) -> None:
    """Another note of the session has come, so nothing of it is lost."""
    for path in _lost_notes_folder().glob(f"{_note_name_prefix(agent, session)}*"):
        path.unlink(missing_ok=True)


def lost_note_names() -> list[str]:
    """Of the notes that were lost lately."""
    found = []
    with suppress(OSError):
        for entry in os.scandir(_lost_notes_folder()):
            if time.time() - entry.stat().st_mtime < LOST_NOTE_SECONDS:
                found.append(entry.name)
            else:
                os.unlink(entry)
    return sorted(found)


def _note_name_prefix(agent: str, session: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", f"{agent[:NAME_PART_CHARS]}-{session[:NAME_PART_CHARS]}-")
