"""Sparing the sweep a look at a project in which nothing has changed since the last one.

A look follows the project's branches and writes its due lines. It then stores a hash of the state that it started
from. That is in the database, so it also serves the next server.
"""

import hashlib
import os
from datetime import date
from pathlib import Path

from memories.archives import signatures
from memories.branches import tracker
from memories.git import config, repos
from memories.lib import files
from memories.models import Change, Counter, Project
from memories.sharing import line_locations, outgoing, target_checkouts

COUNTER_PREFIX = "last look "
HASH_BYTES = 7  # fits a counter


def stored_hashes() -> set[int]:
    return set(Counter.objects.filter(name__startswith=COUNTER_PREFIX).values_list("value", flat=True))


def is_unchanged(project: Project, clones: tracker.Clones, hashes: set[int]) -> bool:
    """Return whether a look would certainly find nothing to do, given the `stored_hashes`. This starts no process."""
    return _hash(_state(project, clones)) in hashes


def look_if_changed(project: Project) -> None:
    """Follow a project's branches and write its due lines, unless all is as it was at the last look."""
    clones = tracker.checkouts_by_clone(project)
    counter = f"{COUNTER_PREFIX}{project.pk}"
    last_hash = Counter.read(counter)
    state = _state(project, clones)
    if _hash(state) == last_hash:
        return
    # A line may wait for the user's next change, or ride with one. Only Git can tell whether there is any.
    state_with_edits = state + _edits(clones) if project.sharing else state
    if _hash(state_with_edits) == last_hash:
        return

    is_answered = tracker.refresh_works(project)
    result = outgoing.write_due_lines(project) if project.sharing else outgoing.WriteResult()
    new_hash = 0
    if is_answered and result.is_final():
        new_hash = _hash(state_with_edits if result.depends_on_edits else state)
    if new_hash != last_hash:
        Counter.objects.update_or_create(name=counter, defaults={"value": new_hash})


def _state(project: Project, clones: tracker.Clones) -> list[object]:
    """Return what a look depends on, but for the user's edits. The date is for the rules that count days."""
    state: list[object] = [date.today(), project.uid, project.sharing, Change.latest(project.pk, ["memory"])]
    state += map(files.file_signature, config.global_files())
    for clone, checkouts in clones.items():
        # Git changes a ref, the index or its configuration by renaming a new file, which shows in the folder's times.
        folders: list[Path | str] = [clone, *(checkout.git_dir for checkout in checkouts)]
        folders += (folder for folder, _, _ in os.walk(f"{clone}/refs"))
        state += map(files.file_signature, folders)
        state.append(checkouts[0].reflog_signature(line_locations.STASH))
        state += (signatures.current_signature(str(checkout.root)) for checkout in checkouts)
    return state


def _edits(clones: tracker.Clones) -> list[object]:
    edits: list[object] = []
    for checkouts in clones.values():
        for checkout in checkouts:
            try:
                edits.append(target_checkouts.read_changes(checkout))
            except repos.GitError as error:
                edits.append(error.code)
    return edits


def _hash(state: list[object]) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(state).encode(), digest_size=HASH_BYTES).digest())
