"""Tying a memory to the worktree that holds its files."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from memories import freshness, git, paths
from memories.models import Checkout, Memory, Work
from memories.paths import Located, Worktree, Worktrees
from memories.projects import relative_path


def worktrees_of(checkout: Checkout, former: Mapping[str, str] | None = None) -> Worktrees:
    """With the removed ones that the project remembers. If the checkout is itself gone, another stands in for it."""
    if not checkout.project.pk:
        return Worktrees(checkout.root, former)
    checkouts = Checkout.objects.filter(project=checkout.project.pk).values_list("path", flat=True)
    worked_in = Work.objects.filter(project=checkout.project.pk).exclude(folder="").order_by("pk")
    remembered = dict.fromkeys(checkouts, "") | dict(worked_in.values_list("folder", "branch"))
    for folder, branch in (former or {}).items():
        remembered[folder] = branch or remembered.get(folder, "")
    root = checkout.root
    if not os.path.lexists(root):
        root = next((one.root for one in checkout.project.present_checkouts()), root)
    return Worktrees(root, remembered)


def spellings(named: Iterable[str], checkout: Checkout) -> list[str]:
    """Paths as memories cite them, whichever worktree they were named in."""
    spelled = [relative_path(path, checkout.root) for path in named]
    if not any("/" in path for path in spelled):
        return spelled
    worktrees = worktrees_of(checkout)
    return [worktrees.locate(path).path for path in spelled]


def position(worktrees: Worktrees, holder: Worktree) -> dict[str, str]:
    """The branch and commit of a memory about the files in that worktree."""
    repository = worktrees.own.repository
    if holder.repository or not repository:
        return {"branch": holder.branch, "commit": holder.commit}
    return {"branch": holder.branch, "commit": _tip(repository, holder.branch)}


def anchors(memory: Memory, worktrees: Worktrees, holder: Worktree) -> dict[str, Any]:
    """A removed worktree's files are taken from its branch or, once that has gone too, from the checkout."""
    repository = worktrees.own.repository
    if holder.repository:
        return freshness.anchor_fully(memory, holder.root)
    found = freshness.anchor_fully(memory, worktrees.own.root)
    if repository and (tip := _tip(repository, holder.branch)):
        found |= freshness.anchor_in_commit(memory, repository, tip)
    return found


def _tip(repository: git.Repository, branch: str) -> str:
    return repository.ref(git.HEADS + branch) if branch else ""


def respelled(stored: Iterable[str], worktrees: Worktrees) -> dict[str, Located]:
    """Those of these paths that go by way of another worktree."""
    located = {path: worktrees.locate(path) for path in stored if any(sign in path for sign in worktrees.signs)}
    return {path: one for path, one in located.items() if one.worktree and one.path != os.path.normpath(path)}


def mend(memory: Memory, worktrees: Worktrees) -> Worktree | None:
    """Respell the files that are spelled by way of a worktree, without saving. Returns that worktree, if there is one.

    Earlier releases stored such paths, together with the branch of the checkout that the session began in.
    """
    cited = dict.fromkeys([*memory.files_modified, *memory.files_read])
    if not (moved := respelled(cited, worktrees)):
        return None
    spelled = {path: moved[path].path if path in moved else path for path in cited}
    memory.files_modified = list(dict.fromkeys(spelled[path] for path in memory.files_modified))
    memory.files_read = list(dict.fromkeys(spelled[path] for path in memory.files_read))
    noted = {path: then for path, then in memory.anchors.items() if path not in moved}
    memory.anchors = noted | {spelled[path]: then for path, then in memory.anchors.items() if path in moved}
    return worktrees.holder(moved.values())


def mend_arrival(memory: Memory, root: Path) -> None:
    """For a line that is being read or imported. Nearly all are passed over at a glance."""
    if any(paths.CUSTOMARY_SIGN in path for path in memory.files_modified + memory.files_read):
        mend(memory, Worktrees(root))
