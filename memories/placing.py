"""Tying a memory to the worktree that holds its files."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from memories import freshness, paths, removed_worktrees
from memories.git import repos
from memories.models import Checkout, Memory, Work
from memories.paths import LocatedPath, Worktree, Worktrees
from memories.projects import relative_path


def worktrees_of(checkout: Checkout, former: Mapping[str, str] | None = None) -> Worktrees:
    """With the removed ones that the project remembers. If the checkout is itself gone, another stands in for it."""
    if not checkout.project.pk:
        return Worktrees(checkout.root, former)
    remembered = _last_branches(checkout.project.pk)
    for folder, branch in (former or {}).items():
        remembered[folder] = branch or remembered.get(folder, "")
    root = checkout.root
    if not os.path.lexists(root):
        present = checkout.project.present_checkouts()
        if present:
            root = present[0].root
    return Worktrees(root, remembered)


def _last_branches(project_id: int) -> dict[str, str]:
    """Each folder that the project has been worked on in, with its last known branch or ""."""
    stored = Checkout.objects.filter(project=project_id).values_list("path", flat=True)
    pruned = removed_worktrees.pruned_paths(project_id)
    branches = dict.fromkeys([*stored, *pruned], "")
    works = Work.objects.filter(project=project_id).exclude(folder="")
    branches.update(works.order_by("pk").values_list("folder", "branch"))
    return branches


def normalize_paths(named: Iterable[str], checkout: Checkout) -> list[str]:
    """Paths as memories cite them, whichever worktree they were named in."""
    spelled = [relative_path(path, checkout.root) for path in named]
    if not any("/" in path for path in spelled):
        return spelled
    worktrees = worktrees_of(checkout)
    return [worktrees.locate(path).path for path in spelled]


def branch_and_commit(worktrees: Worktrees, holder: Worktree) -> dict[str, str]:
    """The branch and commit of a memory about the files in that worktree, as keyword arguments of `Memory`."""
    repository = worktrees.own.repository
    commit = holder.commit
    if repository and not holder.repository:
        commit = _tip(repository, holder.branch)
    return {"branch": holder.branch, "commit": commit}


def anchor_in_worktree(memory: Memory, worktrees: Worktrees, holder: Worktree) -> dict[str, Any]:
    """A removed worktree's files are taken from its branch or, once that has gone too, from the checkout."""
    if holder.repository:
        return freshness.anchor_files_with_git(memory, holder.root)
    found = freshness.anchor_files_with_git(memory, worktrees.own.root)
    repository = worktrees.own.repository
    if repository:
        tip = _tip(repository, holder.branch)
        if tip:
            found |= freshness.anchor_files_in_commit(memory, repository, tip)
    return found


def _tip(repository: repos.Repository, branch: str) -> str:
    if not branch:
        return ""
    return repository.ref(repos.BRANCH_PREFIX + branch)


def paths_through_worktrees(stored: Iterable[str], worktrees: Worktrees) -> dict[str, LocatedPath]:
    """Those of these paths that lead through another worktree's folder."""
    found = {}
    for path in stored:
        if not worktrees.may_name_another(path):
            continue
        located = worktrees.locate(path)
        if located.worktree and located.path != os.path.normpath(path):
            found[path] = located
    return found


def repair_memory_paths(memory: Memory, worktrees: Worktrees) -> Worktree | None:
    """Respell the files whose paths lead through a worktree, without saving. Returns that worktree, if there is one.

    Earlier releases stored such paths, together with the branch of the checkout that the session began in.
    """
    # A migration passes its own model, which has no `files`.
    moved = paths_through_worktrees(memory.files_modified + memory.files_read, worktrees)
    if not moved:
        return None
    new_paths = {path: located.path for path, located in moved.items()}
    replace_file_paths(memory, new_paths)
    kept_anchors = {}
    moved_anchors = {}
    for path, anchor in memory.anchors.items():
        if path in new_paths:
            moved_anchors[new_paths[path]] = anchor
        else:
            kept_anchors[path] = anchor
    memory.anchors = kept_anchors | moved_anchors
    return worktrees.holder(moved.values())


def replace_file_paths(memory: Memory, new_paths: Mapping[str, str]) -> None:
    memory.files_read = _replaced(memory.files_read, new_paths)
    memory.files_modified = _replaced(memory.files_modified, new_paths)


def _replaced(cited: list[str], new_paths: Mapping[str, str]) -> list[str]:
    replaced = [new_paths.get(path, path) for path in cited]
    return list(dict.fromkeys(replaced))


def repair_incoming_paths(memory: Memory, root: Path) -> None:
    """For a line that is being read or imported. Few need it, so a cheap test comes first."""
    for path in memory.files_modified + memory.files_read:
        if paths.WORKTREES_MARKER in path:
            repair_memory_paths(memory, Worktrees(root))
            return
