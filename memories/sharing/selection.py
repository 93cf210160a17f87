"""Which of this person's lines should reach the team."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from memories.archives.serializers import AnyLine
from memories.lib import bulk, jobs
from memories.models import Memory, Origin, Project, Replacement, Retraction
from memories.store import actions, lookup, writer
from memories.versions import statuses

# Written with `in`, since `settled=False` becomes NOT, which uses no index.
UNSETTLED = Q(settled__in=[False])
NOT_WITHHELD = Q(withheld__in=[False])

# Whatever the switch and the branch, only such lines belong in a commit that does not have them yet.
_OWN_CORRECTIONS = Replacement.objects.filter(target=OuterRef("uid"), is_binding=False).exclude(
    memory__origin=Origin.SHARED, memory__clone=""
)
_OWN_RETRACTIONS = Retraction.objects.filter(target=OuterRef("uid"), is_binding=False, origin=Origin.LOCAL)
RETIRED_ON_A_BRANCH = Q(Exists(_OWN_CORRECTIONS)) | Q(Exists(_OWN_RETRACTIONS))
WANTED_MEMORY = Q(status=Memory.Status.ACTIVE, personal=False, purged=False) & ~RETIRED_ON_A_BRANCH
_IS_PUBLISHED = Q(settled=True) | (Q(held=True) & ~Q(carrier__has_key="is_uncommitted"))
_PUBLISHED_TARGET = Memory.objects.filter(_IS_PUBLISHED, project=OuterRef("project"), uid=OuterRef("target"))
_ERASURE = Retraction.objects.filter(project=OuterRef("project"), target=OuterRef("target"), erase=True)
# After a purge, an earlier retraction's reason may quote the memory.
WANTED_RETRACTION = Q(Exists(_PUBLISHED_TARGET), personal=False) & (Q(erase=True) | ~Q(Exists(_ERASURE)))


class LineQuerySets(NamedTuple):
    """One selection of lines, in both of their tables."""

    memories: QuerySet[Any]
    retractions: QuerySet[Any]

    def filter(self, **conditions: object) -> "LineQuerySets":
        return LineQuerySets(self.memories.filter(**conditions), self.retractions.filter(**conditions))

    def total(self) -> int:
        return self.memories.count() + self.retractions.count()

    def lines(self) -> list[AnyLine]:
        return [*self.memories, *self.retractions]


def has_unsettled_lines(project: Project) -> bool:
    """Whether any line is off the default branch. It spares most exports every question to Git."""
    may_concern_the_team = Q(withheld=False) | ~Q(supersedes=[])
    if Memory.objects.filter(UNSETTLED, may_concern_the_team, project=project).exists():
        return True
    return Retraction.objects.filter(UNSETTLED, project=project).exists()


def own_lines(project: Project, email: str) -> LineQuerySets:
    """This person's lines that are not on the default branch. A coworker's memory that was restored here is one."""
    signed_by_nobody_else = Q(author="") | Q(author__iexact=email)
    imported = Q(origin=Origin.IMPORTED) & signed_by_nobody_else
    restored = Q(origin=Origin.SHARED) & ~Q(clone="")
    mine = Q(origin=Origin.LOCAL) | imported | restored
    memories = Memory.objects.filter(UNSETTLED, mine, project=project)
    retractions = Retraction.objects.filter(UNSETTLED, mine, project=project)
    return LineQuerySets(memories, retractions)


def shareable_lines(project: Project, email: str) -> LineQuerySets:
    """Those that should reach the default branch, once their work does."""
    memories, retractions = own_lines(project, email)
    return LineQuerySets(
        memories.filter(WANTED_MEMORY, NOT_WITHHELD),
        retractions.filter(WANTED_RETRACTION, withheld=False),
    )


def unwritten_lines(project: Project, email: str) -> LineQuerySets:
    return shareable_lines(project, email).filter(held=False)


def has_ready_lines(project: Project) -> bool:
    """Whether a line may only be waiting for a change to ride with."""
    memories = unwritten_lines(project, "").memories
    return memories.exclude(work__is_ended=True, work__merged_in="").exists()


def withheld_memories(project: Project, email: str) -> QuerySet[Memory]:
    memories = own_lines(project, email).memories
    return memories.filter(withheld=True, personal=False, status=Memory.Status.ACTIVE)


def with_unsettled_ancestors(project: Project, uids: list[str]) -> list[str]:
    """Coworkers may never see a version that is not on the default branch, so name what that one replaced too."""
    found = list(uids)
    latest = uids
    while latest:
        unsettled = lookup.memories_with_uids(project, latest).filter(settled=False)
        latest = []
        for replaced in unsettled.values_list("supersedes", flat=True):
            latest += [uid for uid in replaced if uid not in found]
        found += latest
    return list(dict.fromkeys(found))


def still_wanted(lines: Iterable[AnyLine]) -> list[AnyLine]:
    """Those that are still wanted, as the database has them now."""
    lines = list(lines)
    wanted: set[str] = set()
    for model, condition in ((Memory, WANTED_MEMORY), (Retraction, WANTED_RETRACTION)):
        ids = bulk.in_list(line.pk for line in lines if isinstance(line, model))
        wanted.update(model.objects.filter(condition, pk__in=ids).values_list("uid", flat=True))
    return [line for line in lines if line.uid in wanted]


def update_lines(lines: Iterable[AnyLine], **values: object) -> None:
    """Set these fields in the database, and in the objects that the caller has."""
    lines = list(lines)
    for model in (Memory, Retraction):
        ids = [line.pk for line in lines if isinstance(line, model)]
        for batch in jobs.batched(ids):
            model.objects.filter(pk__in=batch).update(**values)
    for line in lines:
        vars(line).update(values)


# JOINED: Keeping the team's view of a memory in step with its author's.


def retract_replaced_for_team(project: Project, email: str) -> None:
    for original in replaced_only_here(project, email):
        retract_for_team(original)


def replaced_only_here(project: Project, email: str) -> list[Memory]:
    """The shared memories whose replacement will never reach the team, so that they must be retracted for it."""
    replacements = Replacement.objects.filter(memory=OuterRef("pk"), is_binding=True)
    stays_here = Q(personal=True) | Q(withheld=True) | ~Q(status=Memory.Status.ACTIVE)
    corrections = own_lines(project, email).memories.filter(stays_here, Exists(replacements), held=False)
    found = {}
    for correction in corrections:
        replaced_uids = with_unsettled_ancestors(project, correction.supersedes)
        for original in lookup.memories_with_uids(project, replaced_uids):
            if _needs_taking_back(original, correction, email):
                found[original.pk] = original
    return list(found.values())


def _needs_taking_back(original: Memory, correction: Memory, email: str) -> bool:
    if original.status != Memory.Status.SUPERSEDED or not original.is_published:
        return False
    is_a_coworkers = original.origin == Origin.SHARED and original.author.lower() != email.lower()
    is_private_correction = correction.personal or correction.withheld
    if is_a_coworkers and is_private_correction:
        return False
    return not _team_learns(original)


def _team_learns(original: Memory) -> bool:
    """Whether a line that replaces it or takes it back is written, or is going to be."""
    if team_retractions(original):
        return True
    chains = statuses.load_successors(original.project_id, [original.uid])
    later_uids = statuses.reachable_uids(chains, [original.uid]) - {original.uid}
    has_gone = Q(held=True) | Q(settled=True)
    will_go = Q(status=Memory.Status.ACTIVE, personal=False, withheld=False)
    later_versions = lookup.memories_with_uids(original.project, later_uids)
    return later_versions.filter(has_gone | will_go).exists()


def team_retractions(memory: Memory) -> list[Retraction]:
    lines = Retraction.objects.filter(target=memory.uid, for_others=True)
    return [line for line in lines if line.project_id == memory.project_id]


def retract_for_team(memory: Memory) -> None:
    """Retract it for the team, and leave it as it is here."""
    if not team_retractions(memory):
        retraction = actions.draft_retraction(memory, None, for_others=True)
        writer.store_lines(memory.project, retractions=[retraction])
