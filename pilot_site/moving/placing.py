"""Which project an agent's own note belongs to."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from memories import git
from memories.errors import KeptOut, Refused
from memories.models import Checkout
from memories.projects import checkout_for, refuse_if_kept_out
from pilot_site.agents.notes import Note


class Places:
    """`chosen` is the folder that the user named. Without one, the repository that they stand in takes less."""

    def __init__(self, notes: Sequence[Note], chosen: Path | None) -> None:
        self.fallback = chosen or (Path.cwd() if git.around(Path.cwd()) else None)
        self.takes_all = bool(chosen) and len({note.folders for note in notes if note.folders}) == 1
        self._found: dict[str, Checkout | None] = {}

    def kept_out(self, note: Note) -> str:
        """A folder that the note may tell of, and that the user keeps out."""
        for folder in (*note.folders, *note.related):
            try:
                refuse_if_kept_out(folder)
            except KeptOut:
                return folder
        return ""

    def of(self, note: Note) -> list[Checkout]:
        """One checkout for each of its projects."""
        checkouts = filter(None, map(self._checkout, note.folders))
        by_project = {checkout.project_id: checkout for checkout in checkouts}
        if by_project:
            return list(by_project.values())
        fallback = self._checkout(str(self.fallback)) if self.fallback else None
        if not fallback:
            return []
        # The repository has moved, or the note is from another machine or a removed worktree.
        has_its_name = fallback.project.name in {PureWindowsPath(folder).name for folder in note.folders}
        return [fallback] if not note.folders or self.takes_all or has_its_name else []

    def _checkout(self, folder: str) -> Checkout | None:
        if folder not in self._found:
            self._found[folder] = _checkout(folder)
        return self._found[folder]


def _checkout(folder: str) -> Checkout | None:
    """A folder that is gone counts only if its project is still known."""
    with suppress(Refused):  # it is no path of this system, or the user stands in a folder that is kept out
        found = checkout_for(folder, must_exist=False, create=False)
        if found.pk or os.path.isdir(found.path):
            return checkout_for(folder, must_exist=False)
    return None
