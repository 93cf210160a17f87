"""The checkouts, other than the asking one, that matter to a reader of memories.

`nested_checkouts` finds other projects around or inside a checkout, since a memory about an inner repository's files
is found from both. `ProjectCheckouts` chooses where to compare a memory with the code when nobody asks from a
checkout, as in the Console or across projects.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from django.db import connection

from memories import exclusions
from memories.git import repos
from memories.lib import files
from memories.models import NO_PROJECT, Checkout, Memory, Project, Work

MAX_NESTED = 50
# Other projects' checkouts above a folder, and below it: "0" is the character after "/".
ABOVE_OR_BELOW = """
    SELECT id FROM memories_checkout WHERE project_id != %s
        AND (path IN ({above}) OR (path > %s || '/' AND path < %s || '0'))
"""


@dataclass(frozen=True)
class NestedCheckout:
    """Another project's checkout around or inside the asking one, and which of its memories the asking one sees."""

    checkout: Checkout
    folder: str = ""  # if this is the outer checkout: where the asking one is in it
    path_in_asker: str = ""  # if this is the inner checkout: where it is in the asking one
    clone: str = ""  # if given, only the memories that were made in this Git directory are seen

    def translate_path(self, path: str) -> str:
        """Return a path of the asking checkout as this one has it, or "" for a folder that holds all of this one."""
        if not self.path_in_asker:
            return path
        if _is_within(self.path_in_asker, path):
            return ""
        return path.removeprefix(f"{self.path_in_asker}/")

    def shows(self, memory: Memory) -> bool:
        """Whether the asking checkout may see a memory, because it cites a file that both checkouts hold."""
        if memory.project_id != self.checkout.project_id:
            return False
        if self.clone and self.clone != memory.clone:
            return False
        if self.folder:
            return any(_is_within(path, self.folder) for path in memory.files)
        return any(files.is_safe_relative(path) and not path.startswith("~") for path in memory.files)


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def nested_checkouts(checkout: Checkout) -> list[NestedCheckout]:
    """Return the checkouts of other projects that hold this one or lie inside it, the newest first."""
    repository = repos.repository_at(checkout.root)
    roots = [checkout.root]
    if repository and repository.is_linked():  # a worktree is also inside whatever holds its main checkout
        roots.append(repository.common_dir.parent)
    nested = []
    for other in _checkouts_above_or_below(checkout, roots):
        root_inside = next((root for root in roots if other.root in root.parents), None)
        if root_inside:
            if repository:
                nested.append(NestedCheckout(other, folder=str(root_inside.relative_to(other.root))))
            continue
        inner = repos.repository_at(other.root)
        user_home = Path(os.path.realpath(Path.home()))
        if not inner or user_home.is_relative_to(checkout.root):  # the user's home holds everything
            continue
        path = os.path.relpath(other.root, checkout.root)
        if repository:
            # Anyone can name a private repository as a submodule. That must not unlock what other clones learned.
            nested.append(NestedCheckout(other, clone=str(inner.common_dir), path_in_asker=path))
        elif other.root.parent == checkout.root:
            nested.append(NestedCheckout(other, path_in_asker=path))
    return nested[:MAX_NESTED]


def _checkouts_above_or_below(checkout: Checkout, roots: list[Path]) -> list[Checkout]:
    above: list[str] = []
    for root in roots:
        above += map(str, root.parents)
    query = ABOVE_OR_BELOW.format(above=", ".join(["%s"] * len(above)))
    values: list[int | str] = [checkout.project_id or NO_PROJECT, *above, checkout.path, checkout.path]
    with connection.cursor() as cursor:  # every search asks, and the ORM takes ten times as long
        pks = [pk for (pk,) in cursor.execute(query, values).fetchall()]
    if not pks:
        return []
    newest_first = Checkout.objects.filter(pk__in=pks).select_related("project").order_by("-pk")
    return [other for other in newest_first if other.is_present()]


@dataclass(frozen=True)
class WorkingCopy:
    root: Path
    branch: str = ""
    clone: str = ""  # its Git directory
    is_linked: bool = False


class ProjectCheckouts:
    """A project's checkouts and their worktrees, as they are on disk just now."""

    def __init__(self, project: Project) -> None:
        known_roots = [checkout.root for checkout in project.present_checkouts()]
        roots = list(known_roots)
        for known in filter(None, map(repos.repository_at, known_roots)):
            roots += [root for root in known.worktrees() if root.is_dir() and not exclusions.exclusion_for(root)]
        self.all: list[WorkingCopy] = []
        for root in dict.fromkeys(roots):
            repository = repos.repository_at(root)
            if repository:
                clone = str(repository.common_dir)
                self.all.append(WorkingCopy(root, repository.working_branch(), clone, repository.is_linked()))
            else:
                self.all.append(WorkingCopy(root))
        self.all.sort(key=lambda copy: copy.is_linked)

    def working_copy_for(self, memory: Memory) -> WorkingCopy | None:
        """Return the working copy that has a memory's branch, or else the main checkout of the clone that made it."""
        if len(self.all) < 2:
            return next(iter(self.all), None)
        candidates = [copy for copy in self.all if copy.clone == memory.clone] or self.all
        matching = [copy for copy in candidates if copy.branch == memory.branch]
        if not memory.branch:  # only its work says which detached worktree that was
            folder = None
            if memory.work_id:
                folder = Work.objects.filter(pk=memory.work_id).values_list("folder", flat=True).first()
            matching = [copy for copy in matching if str(copy.root) == folder]
        return (matching or candidates)[0]

    def root_for(self, memory: Memory) -> Path | None:
        copy = self.working_copy_for(memory)
        return copy.root if copy else None
