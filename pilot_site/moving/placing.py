"""Which project an agent's own note belongs to."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from capture.transcripts.notes import Note
from memories.git import repos
from memories.lib.errors import Excluded, Refused
from memories.models import Checkout
from memories.projects import resolver
from memories.projects.resolver import checkout_for, refuse_if_excluded


class NotePlacer:
    """A note whose folder is not known may go to `chosen`, the user's `--project`, or else to the current repository.

    Only `chosen` takes the notes of a folder with another name, and only if all the notes are of that one folder.
    """

    def __init__(self, notes: Sequence[Note], chosen: Path | None) -> None:
        self.fallback = chosen
        if not chosen and repos.repository_containing(Path.cwd()):
            self.fallback = Path.cwd()
        named_folders = {note.folders for note in notes if note.folders}
        self.takes_all = chosen is not None and len(named_folders) == 1
        self._found: dict[str, Checkout | None] = {}

    def kept_out(self, note: Note) -> str:
        """A folder that the note may be about, and that the user keeps out."""
        for folder in (*note.folders, *note.related):
            try:
                refuse_if_excluded(folder)
            except Excluded:
                return folder
        return ""

    def of(self, note: Note) -> list[Checkout]:
        """One checkout for each of its projects."""
        checkouts = filter(None, map(self._checkout, note.folders))
        by_project = {checkout.project_id: checkout for checkout in checkouts}
        if by_project:
            return list(by_project.values())
        if not self.fallback:
            return []
        fallback = self._checkout(str(self.fallback))
        if fallback and self._may_take(fallback, note):
            return [fallback]
        return []

    def _may_take(self, fallback: Checkout, note: Note) -> bool:
        if not note.folders or self.takes_all:
            return True
        # The repository has moved, or the note is from another machine or a removed worktree.
        names = {PureWindowsPath(folder).name for folder in note.folders}
        return fallback.project.name in names

    def _checkout(self, folder: str) -> Checkout | None:
        if folder not in self._found:
            self._found[folder] = _checkout(folder)
        return self._found[folder]


def _checkout(folder: str) -> Checkout | None:
    """A folder that is gone counts only if its project is still known."""
    with suppress(Refused):  # it is no path of this system, or the user stands in a folder that is kept out
        found = checkout_for(folder, must_exist=False, create=False)
        is_known = found.pk or found.signature == resolver.REMOVED_SIGNATURE
        if is_known or os.path.isdir(found.path):
            return checkout_for(folder, must_exist=False)
    return None
