"""How a project's memories look from one checkout, which may lack the work that some came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from django.db import connection

from memories.branches import merges, tracker
from memories.git import repos
from memories.lib import caches, files
from memories.models import Change, Line, Memory, Project, Replacement, Retraction
from memories.text import jsonl
from memories.versions import statuses

CACHED_CHECKOUTS = 32
HAS_UNMERGED_SQL = """
    SELECT EXISTS (SELECT 1 FROM memories_work WHERE project_id = %s AND NOT is_everywhere)
        OR EXISTS (SELECT 1 FROM memories_replacement WHERE NOT is_binding)
        OR EXISTS (SELECT 1 FROM memories_retraction WHERE NOT is_binding)
"""


@dataclass(frozen=True)
class Visibility:
    root: Path | None = None
    lacking: frozenset[int] = frozenset()  # ids of the work that the checkout does not have
    replacements: frozenset[int] = frozenset()  # ids of those that hold here, and not everywhere
    status_here: dict[int, str] = field(default_factory=dict)  # of the memories that are retired only here

    def lacks(self, line: Line) -> bool:
        if line.is_passing and self.root:
            signature = files.file_signature(self.root / line.source_file)
            return line.uid not in jsonl.cached_uids_in_file(self.root, line.source_file, signature)
        return line.work_id in self.lacking

    def status(self, memory: Memory) -> str:
        return self.status_here.get(memory.pk, memory.status)

    def current(self, memories: Iterable[Memory]) -> list[Memory]:
        return [memory for memory in memories if self.status(memory) == Memory.Status.ACTIVE]


class _GitFailed(Exception):
    """Carries an outlook that must not be cached, since Git failed."""

    def __init__(self, outlook: Visibility) -> None:
        self.outlook = outlook


def visibility_in(project_id: int | None, root: Path | None, refresh: bool = True) -> Visibility:
    """When Git cannot tell, work counts as not merged. A caller that asks for every checkout refreshes only once."""
    if not project_id:
        return Visibility()
    if not _has_unmerged(project_id):
        return Visibility(root)
    repository = repos.repository_at(root) if root else None
    git_state = _git_state(repository)
    latest_change = Change.latest(project_id, ["memory"])
    try:
        return _cached_visibility(project_id, repository, git_state, latest_change, refresh)
    except _GitFailed as unanswered:
        return unanswered.outlook


def _has_unmerged(project_id: int) -> bool:
    with connection.cursor() as cursor:  # every search asks, and the ORM takes ten times as long
        [found] = cursor.execute(HAS_UNMERGED_SQL, [project_id]).fetchone()
    return bool(found)


def _git_state(repository: repos.Repository | None) -> tuple[str, ...]:
    """Changes when the checkout may have gained or lost some work."""
    if not repository:
        return ()
    head_log = repository.log_stamp("HEAD")
    return (repository.ref("HEAD"), repository.commit(), head_log, *repository.default_tips())


@caches.memoize(CACHED_CHECKOUTS)
def _cached_visibility(
    project_id: int, repository: repos.Repository | None, git_state: tuple[str, ...], change: int, refresh: bool
) -> Visibility:
    """`git_state` and `change` are only the cache's key."""
    # Read before and after: the refresh may bind some, and the caller's memories were loaded before that.
    replacements = _open_replacements(project_id)
    retractions = _open_retractions(project_id)
    is_answered = not refresh or tracker.refresh_works(Project.objects.get(pk=project_id))
    replacements |= _open_replacements(project_id)
    retractions |= _open_retractions(project_id)

    open_works = list(tracker.open_works(project_id))
    lacking = frozenset(work.pk for work in open_works if not (work.merged_in or work.is_on_default))
    root = None
    if repository:
        root = repository.root
        try:
            lacking = merges.missing_work_ids(repository, open_works)
        except repos.GitError:
            is_answered = False
    outlook = _with_statuses(project_id, Visibility(root, lacking), replacements, retractions)
    if not is_answered:
        raise _GitFailed(outlook)
    return outlook


def _with_statuses(
    project_id: int, plain: Visibility, replacements: set[Replacement], retractions: set[Retraction]
) -> Visibility:
    """Apply those of the lines that the checkout has."""
    holding = [one for one in replacements if not plain.lacks(one.memory)]
    holding_ids = frozenset(one.pk for one in holding)
    replaced = {one.target for one in holding}
    retracted = {line.target for line in retractions if not plain.lacks(line)}
    retired = {}
    for memory, status in statuses.derive_statuses(project_id, replaced | retracted, holding_ids, retracted).items():
        if status != Memory.Status.ACTIVE:
            retired[memory.pk] = status
    return Visibility(plain.root, plain.lacking, holding_ids, retired)


def _open_replacements(project_id: int) -> set[Replacement]:
    # With no project in the query, SQLite takes the small index of those that are not binding.
    replacements = Replacement.objects.filter(is_binding=False).select_related("memory")
    return {one for one in replacements if one.memory.project_id == project_id}


def _open_retractions(project_id: int) -> set[Retraction]:
    return set(Retraction.objects.filter(is_binding=False, project=project_id))
