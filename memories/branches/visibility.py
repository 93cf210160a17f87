"""How a project's memories look from one checkout, which may lack the work that some of them came from."""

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
    """What one checkout lacks, and the corrections and retractions that hold in it but not everywhere."""

    root: Path | None = None
    missing_work_ids: frozenset[int] = frozenset()
    replacements: frozenset[int] = frozenset()  # the ids of those that hold here without being binding
    status_here: dict[int, str] = field(default_factory=dict)  # by id, for the memories that those lines retire

    def lacks(self, line: Line) -> bool:
        """Return whether a line comes from work, or from a coworker's branch, that the checkout does not have."""
        if line.is_unmerged_shared and self.root:
            signature = files.file_signature(self.root / line.source_file)
            return line.uid not in jsonl.cached_uids_in_file(self.root, line.source_file, signature)
        return line.work_id in self.missing_work_ids

    def status(self, memory: Memory) -> str:
        return self.status_here.get(memory.pk, memory.status)

    def current(self, memories: Iterable[Memory]) -> list[Memory]:
        return [memory for memory in memories if self.status(memory) == Memory.Status.ACTIVE]


class _GitFailed(Exception):
    """Carries a result past the cache, which must not keep it."""

    def __init__(self, visibility: Visibility) -> None:
        self.visibility = visibility


def visibility_in(project_id: int | None, root: Path | None, refresh: bool = True) -> Visibility:
    """Return how a project looks from the checkout at `root`. When Git cannot tell, work counts as not merged.

    A caller that asks for several checkouts needs `refresh`, which brings the works up to date, only for the first.
    """
    if not project_id:
        return Visibility()
    with connection.cursor() as cursor:  # every search asks, and the ORM takes ten times as long
        [has_unmerged] = cursor.execute(HAS_UNMERGED_SQL, [project_id]).fetchone()
    if not has_unmerged:
        return Visibility(root)

    checkout = repos.repository_at(root) if root else None
    git_state: tuple[str, ...] = ()
    if checkout:
        git_state = (
            checkout.reflog_signature("HEAD"),
            checkout.ref("HEAD"),
            checkout.commit(),
            *checkout.default_tips(),
        )
    try:
        return _cached_visibility(project_id, checkout, refresh, git_state, Change.latest(project_id, ["memory"]))
    except _GitFailed as failure:
        return failure.visibility


@caches.memoize(CACHED_CHECKOUTS)
def _cached_visibility(project_id: int, checkout: repos.Repository | None, refresh: bool, *key: object) -> Visibility:
    """`key` is only for the cache: it changes with the memories, and when the checkout may gain or lose work."""
    # Read before and after: the refresh may bind some lines, and the caller's memories were loaded before that.
    replacements, retractions = _lines_not_binding(project_id)
    is_answered = not refresh or tracker.refresh_works(Project.objects.get(pk=project_id))
    later_replacements, later_retractions = _lines_not_binding(project_id)

    works = list(tracker.open_works(project_id))
    missing_ids = frozenset(work.pk for work in works if not (work.merged_in or work.is_on_default))
    if checkout:
        try:
            missing_ids = merges.missing_work_ids(checkout, works)
        except repos.GitError:
            is_answered = False
    here = Visibility(checkout.root if checkout else None, missing_ids)

    replaced = {link.pk: link.target for link in replacements | later_replacements if not here.lacks(link.memory)}
    retracted = {line.target for line in retractions | later_retractions if not here.lacks(line)}
    derived = statuses.derive_statuses(project_id, retracted.union(replaced.values()), replaced.keys(), retracted)
    retired = {memory.pk: status for memory, status in derived.items() if status != Memory.Status.ACTIVE}
    visibility = Visibility(here.root, missing_ids, frozenset(replaced), retired)
    if not is_answered:
        raise _GitFailed(visibility)
    return visibility


def _lines_not_binding(project_id: int) -> tuple[set[Replacement], set[Retraction]]:
    # With no project in the query, SQLite takes the small index of the replacements that are not binding.
    of_all_projects = Replacement.objects.filter(is_binding=False).select_related("memory")
    replacements = {link for link in of_all_projects if link.memory.project_id == project_id}
    return replacements, set(Retraction.objects.filter(is_binding=False, project=project_id))
