"""A repository inside another, or inside a plain folder. A memory about the inner one's files is found from both."""

import os
from dataclasses import dataclass
from pathlib import Path

from django.db import connection

from memories import files, git
from memories.models import Checkout, Memory

MAX_NEIGHBOURS = 50
# Those above a folder, and those below it: "0" is the character after "/".
AROUND = """
    SELECT id FROM memories_checkout WHERE project_id != %s
        AND (path IN ({above}) OR (path > %s || '/' AND path < %s || '0'))
"""


@dataclass(frozen=True)
class Neighbour:
    """A checkout of another project, and which of its memories the asking one sees."""

    checkout: Checkout
    folder: str = ""  # if it is the outer one: where the asking one is in it
    clone: str = ""  # if given, only those that were made in this Git directory
    place: str = ""  # if it is the inner one: where it is in the asking one

    def spelling(self, path: str) -> str:
        """A path of the asking checkout, as this one has it. Empty for a folder that holds all of this one."""
        if not self.place:
            return path
        holds_it = f"{self.place}/".startswith(f"{path}/")
        return "" if holds_it else path.removeprefix(f"{self.place}/")

    def shows(self, memory: Memory) -> bool:
        if memory.project_id != self.checkout.project_id or self.clone not in ("", memory.clone):
            return False
        if self.folder:
            return any(f"{path}/".startswith(f"{self.folder}/") for path in memory.files)
        return any(files.is_inside(path) and not path.startswith("~") for path in memory.files)


def neighbours(checkout: Checkout) -> list[Neighbour]:
    root = checkout.root
    repository = git.at(root)
    # A worktree is where its repository is, too.
    places = [root]
    if repository and repository.is_linked():
        places.append(repository.common_dir.parent)
    found = []
    for other in _around(checkout, places):
        inner = next((place for place in places if other.root in place.parents), None)
        if inner and repository:
            found.append(Neighbour(other, folder=str(inner.relative_to(other.root))))
        elif not inner and (neighbour := _below(root, other, is_repository=bool(repository))):
            found.append(neighbour)
    return found[:MAX_NEIGHBOURS]


def _around(checkout: Checkout, places: list[Path]) -> list[Checkout]:
    above = [str(parent) for place in places for parent in place.parents]
    query = AROUND.format(above=", ".join(["%s"] * len(above)))
    with connection.cursor() as cursor:  # every search asks, and the ORM takes ten times as long
        rows = cursor.execute(query, [checkout.project_id or 0, *above, checkout.path, checkout.path]).fetchall()
    if not rows:
        return []
    known = Checkout.objects.filter(pk__in=[pk for (pk,) in rows]).select_related("project").order_by("-pk")
    return [one for one in known if one.is_present()]


def _below(root: Path, inner: Checkout, is_repository: bool) -> Neighbour | None:
    repository = git.at(inner.root)
    holds_everything = Path(os.path.realpath(Path.home())).is_relative_to(root)
    if not repository or holds_everything:
        return None
    place = os.path.relpath(inner.root, root)
    if is_repository:
        # Anyone can name a private repository as a submodule. That must not unlock what was learned in other clones.
        return Neighbour(inner, clone=str(repository.common_dir), place=place)
    return Neighbour(inner, place=place) if inner.root.parent == root else None
