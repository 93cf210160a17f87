"""A repository inside another, or inside a plain folder. A memory about the inner one's files is found from both."""

import os
from dataclasses import dataclass
from pathlib import Path

from django.db import connection

from memories import exclusions
from memories.git import repos
from memories.lib import files
from memories.models import NO_PROJECT, Checkout, Memory, Project, Work

# JOINED: Which checkout a memory is compared with when nobody asks from one: in the Console, or across projects.


@dataclass(frozen=True)
class WorkingCopy:
    root: Path
    branch: str = ""
    clone: str = ""
    is_linked: bool = False


class ProjectCheckouts:
    """A project's checkouts and their worktrees, as they are just now."""

    def __init__(self, project: Project) -> None:
        self.all = [_home(root) for root in _roots(project)]
        self.all.sort(key=lambda home: home.is_linked)

    def of(self, memory: Memory) -> WorkingCopy | None:
        """The one that has its branch, or else the main checkout of the clone where it was made."""
        if len(self.all) < 2:
            return next(iter(self.all), None)
        in_its_clone = [home for home in self.all if home.clone == memory.clone]
        candidates = in_its_clone or self.all
        for home in candidates:
            if memory.branch and home.branch == memory.branch:
                return home
        if not memory.branch:  # only its work says which detached worktree that was
            folder = _folder_of_work(memory)
            for home in candidates:
                if not home.branch and str(home.root) == folder:
                    return home
        return candidates[0]

    def root_of(self, memory: Memory) -> Path | None:
        home = self.of(memory)
        return home.root if home else None


def _roots(project: Project) -> list[Path]:
    known = [checkout.root for checkout in project.present_checkouts()]
    worktrees = []
    for repository in filter(None, map(repos.repository_at, known)):
        for root in repository.worktrees():
            if root.is_dir() and not exclusions.exclusion_for(root):
                worktrees.append(root)
    return list(dict.fromkeys(known + worktrees))


def _home(root: Path) -> WorkingCopy:
    repository = repos.repository_at(root)
    if not repository:
        return WorkingCopy(root)
    return WorkingCopy(
        root,
        branch=repository.working_branch(),
        clone=str(repository.common_dir),
        is_linked=repository.is_linked(),
    )


def _folder_of_work(memory: Memory) -> str | None:
    if not memory.work_id:
        return None
    works = Work.objects.filter(pk=memory.work_id)
    return works.values_list("folder", flat=True).first()


MAX_NESTED = 50
# Other projects' checkouts above a folder, and below it: "0" is the character after "/".
AROUND = """
    SELECT id FROM memories_checkout WHERE project_id != %s
        AND (path IN ({above}) OR (path > %s || '/' AND path < %s || '0'))
"""


@dataclass(frozen=True)
class NestedCheckout:
    """A checkout of another project, and which of its memories the asking one sees."""

    checkout: Checkout
    folder: str = ""  # if it is the outer one: where the asking one is in it
    clone: str = ""  # if given, only those that were made in this Git directory
    place: str = ""  # if it is the inner one: where it is in the asking one

    def spelling(self, path: str) -> str:
        """A path of the asking checkout, as this one has it. Empty for a folder that holds all of this one."""
        if not self.place:
            return path
        if _is_within(self.place, path):
            return ""
        return path.removeprefix(f"{self.place}/")

    def shows(self, memory: Memory) -> bool:
        if memory.project_id != self.checkout.project_id:
            return False
        if self.clone and self.clone != memory.clone:
            return False
        if self.folder:
            return any(_is_within(path, self.folder) for path in memory.files)
        return any(map(_is_in_repository, memory.files))


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _is_in_repository(path: str) -> bool:
    return files.is_safe_relative(path) and not path.startswith("~")


def nested_checkouts(checkout: Checkout) -> list[NestedCheckout]:
    repository = repos.repository_at(checkout.root)
    places = [checkout.root]
    if repository and repository.is_linked():  # a worktree has its main checkout's neighbours too
        places.append(repository.common_dir.parent)
    found = []
    for other in _around(checkout, places):
        folder = _place_in(other, places)
        if folder and repository:
            found.append(NestedCheckout(other, folder=folder))
        elif not folder:
            neighbour = _below(checkout.root, other, is_repository=bool(repository))
            if neighbour:
                found.append(neighbour)
    return found[:MAX_NESTED]


def _around(checkout: Checkout, places: list[Path]) -> list[Checkout]:
    above: list[str] = []
    for place in places:
        above += map(str, place.parents)
    placeholders = ", ".join(["%s"] * len(above))
    query = AROUND.format(above=placeholders)
    project_id = checkout.project_id or NO_PROJECT
    values: list[int | str] = [project_id, *above, checkout.path, checkout.path]
    with connection.cursor() as cursor:  # every search asks, and the ORM takes ten times as long
        rows = cursor.execute(query, values).fetchall()
    if not rows:
        return []
    known = Checkout.objects.filter(pk__in=[pk for (pk,) in rows])
    newest_first = known.select_related("project").order_by("-pk")
    return [one for one in newest_first if one.is_present()]


def _place_in(outer: Checkout, places: list[Path]) -> str:
    """The first of these places that is inside `outer`, relative to it. Empty if none is."""
    for place in places:
        if outer.root in place.parents:
            return str(place.relative_to(outer.root))
    return ""


def _below(root: Path, inner: Checkout, is_repository: bool) -> NestedCheckout | None:
    repository = repos.repository_at(inner.root)
    home = Path(os.path.realpath(Path.home()))
    if not repository or home.is_relative_to(root):  # the user's home holds everything
        return None
    place = os.path.relpath(inner.root, root)
    if is_repository:
        # Anyone can name a private repository as a submodule. That must not unlock what was learned in other clones.
        return NestedCheckout(inner, clone=str(repository.common_dir), place=place)
    if inner.root.parent == root:
        return NestedCheckout(inner, place=place)
    return None
