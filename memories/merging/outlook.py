"""How a project's memories look from one checkout, which may lack the work that some came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from django.db import connection

from memories import caches, files, git, statuses
from memories.merging import works
from memories.models import Change, Line, Memory, Project, Replacement, Retraction
from memories.sharing import lines

CACHED_CHECKOUTS = 32
CACHED_FILES = 256
UNDECIDED = """
    SELECT EXISTS (SELECT 1 FROM memories_work WHERE project_id = %s AND NOT is_everywhere)
        OR EXISTS (SELECT 1 FROM memories_replacement WHERE NOT is_binding)
        OR EXISTS (SELECT 1 FROM memories_retraction WHERE NOT is_binding)
"""


@dataclass(frozen=True)
class Outlook:
    root: Path | None = None
    lacking: frozenset[int] = frozenset()  # ids of work
    replacements: frozenset[int] = frozenset()  # that hold here, and not everywhere
    status_here: dict[int, str] = field(default_factory=dict)  # of what those lines retire

    def lacks(self, line: Line) -> bool:
        if line.is_passing and self.root:
            return line.uid not in _uids_in(self.root, line.source_file, files.stamp(self.root / line.source_file))
        return line.work_id in self.lacking

    def status(self, memory: Memory) -> str:
        return self.status_here.get(memory.pk, memory.status)

    def current(self, memories: Iterable[Memory]) -> list[Memory]:
        return [memory for memory in memories if self.status(memory) == Memory.Status.ACTIVE]


class Unanswered(Exception):
    """Carries an outlook that must not be cached, since Git failed."""

    def __init__(self, outlook: Outlook) -> None:
        self.outlook = outlook


def of(project_id: int | None, root: Path | None) -> Outlook:
    """When Git cannot tell, work counts as not merged."""
    if not project_id:
        return Outlook()
    if not _has_undecided(project_id):
        return Outlook(root)
    repository = git.at(root) if root else None
    state: tuple[str, ...] = ()
    if repository:
        moves = files.stamp(repository.git_dir / "logs/HEAD")
        state = (repository.ref("HEAD"), repository.commit(), moves, *repository.default_tips())
    try:
        return _outlook(project_id, repository, state, Change.latest(project_id, ["memory"]))
    except Unanswered as unanswered:
        return unanswered.outlook


def _has_undecided(project_id: int) -> bool:
    with connection.cursor() as cursor:  # every search asks, and the ORM takes ten times as long
        return bool(cursor.execute(UNDECIDED, [project_id]).fetchone()[0])


@caches.remember(CACHED_CHECKOUTS)
def _outlook(project_id: int, repository: git.Repository | None, state: tuple[str, ...], change: int) -> Outlook:
    # Also read first: following the work may bind some, and the caller's memories were loaded before that.
    before = _undecided(project_id)
    is_answered = works.refresh(Project.objects.get(pk=project_id))
    after = _undecided(project_id)
    replacements, retractions = {*before[0], *after[0]}, {*before[1], *after[1]}
    open_works = list(works.open_in(project_id))
    lacking = frozenset(work.pk for work in open_works if not (work.merged_in or work.is_on_default))
    try:
        lacking = works.lacking(repository, open_works) if repository else lacking
    except git.GitError:
        is_answered = False
    plain = Outlook(repository.root if repository else None, lacking)
    holding = {one.pk: one.target for one in replacements if not plain.lacks(one.memory)}
    retracted = {line.target for line in retractions if not plain.lacks(line)}
    derived = statuses.derive(project_id, {*retracted, *holding.values()}, holding.keys(), retracted)
    retired = {memory.pk: status for memory, status in derived.items() if status != Memory.Status.ACTIVE}
    outlook = Outlook(plain.root, lacking, frozenset(holding), retired)
    if not is_answered:
        raise Unanswered(outlook)
    return outlook


def _undecided(project_id: int) -> tuple[list[Replacement], list[Retraction]]:
    # With no project in the query, SQLite takes the small index of those that are not binding.
    replacements = Replacement.objects.filter(is_binding=False).select_related("memory")
    retractions = Retraction.objects.filter(is_binding=False, project=project_id)
    return [one for one in replacements if one.memory.project_id == project_id], list(retractions)


@caches.remember(CACHED_FILES)
def _uids_in(root: Path, path: str, signature: str) -> frozenset[str]:
    return lines.uids_in(root, path)
