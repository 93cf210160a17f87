"""Which checkout a memory is compared with when nobody asks from one: in the Console, or across projects."""

from dataclasses import dataclass
from pathlib import Path

from memories import git, kept_out
from memories.models import Memory, Project, Work


@dataclass(frozen=True)
class Home:
    root: Path
    branch: str = ""
    clone: str = ""
    is_linked: bool = False


class Homes:
    """A project's checkouts and their worktrees, as they are just now."""

    def __init__(self, project: Project) -> None:
        roots = [checkout.root for checkout in project.present_checkouts()]
        for repository in filter(None, map(git.at, list(roots))):
            roots += [root for root in repository.worktrees() if root.is_dir() and not kept_out.covers(root)]
        self.all = [_home(root) for root in dict.fromkeys(roots)]
        self.all.sort(key=lambda home: home.is_linked)

    def of(self, memory: Memory) -> Home | None:
        """The one that has its branch, or else the main checkout of the clone where it was made."""
        if len(self.all) < 2:
            return next(iter(self.all), None)
        candidates = [home for home in self.all if home.clone == memory.clone] or self.all
        on_its_branch = [home for home in candidates if home.branch == memory.branch]
        if not memory.branch:  # only its work says which detached worktree that was
            folder = Work.objects.filter(pk=memory.work_id or 0).values_list("folder", flat=True).first()
            on_its_branch = [home for home in on_its_branch if str(home.root) == folder]
        return (on_its_branch or candidates)[0]

    def root_of(self, memory: Memory) -> Path | None:
        home = self.of(memory)
        return home.root if home else None


def _home(root: Path) -> Home:
    if not (repository := git.at(root)):
        return Home(root)
    return Home(root, repository.working_branch(), str(repository.common_dir), repository.is_linked())
