"""Which checkout a memory is compared with when nobody asks from one: in the Console, or across projects."""

from dataclasses import dataclass
from pathlib import Path

from memories import exclusions
from memories.git import repos
from memories.models import Memory, Project, Work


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
