"""Which of this person's lines should reach the team."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from memories import work
from memories.models import Memory, Origin, Project, Retraction
from memories.sharing.lines import FOLDER, AnyLine

MAX_FOLDER_CHARS = 60
# Written with `in`, since `settled=False` becomes NOT, which uses no index.
UNSETTLED = Q(settled__in=[False])
NOT_WITHHELD = Q(withheld__in=[False])


class Tables(NamedTuple):
    """One selection of lines, in both of their tables."""

    memories: QuerySet[Any]
    retractions: QuerySet[Any]

    def filter(self, **conditions: object) -> "Tables":
        return Tables(self.memories.filter(**conditions), self.retractions.filter(**conditions))

    def total(self) -> int:
        return self.memories.count() + self.retractions.count()

    def lines(self) -> list[AnyLine]:
        return [*self.memories, *self.retractions]


def author_folder(email: str) -> str:
    name = re.sub(r"[^\w@.+-]", "_", email.lower())
    name = re.sub(r"\.{2,}", ".", name).strip(".")
    name = name[:MAX_FOLDER_CHARS] or "_"
    return f"{FOLDER}/{name}"


def has_any(project: Project) -> bool:
    """Whether any line is off the default branch. It spares most exports every question to Git."""
    may_concern_the_team = Q(withheld=False) | ~Q(supersedes=[])
    if Memory.objects.filter(UNSETTLED, may_concern_the_team, project=project).exists():
        return True
    return Retraction.objects.filter(UNSETTLED, project=project).exists()


def own(project: Project, email: str) -> Tables:
    """This person's lines that are not on the default branch. A coworker's memory that was restored here is one."""
    signed_by_nobody_else = Q(author="") | Q(author__iexact=email)
    imported = Q(origin=Origin.IMPORTED) & signed_by_nobody_else
    restored = Q(origin=Origin.SHARED) & ~Q(clone="")
    mine = Q(origin=Origin.LOCAL) | imported | restored
    memories = Memory.objects.filter(UNSETTLED, mine, project=project)
    retractions = Retraction.objects.filter(UNSETTLED, mine, project=project)
    return Tables(memories, retractions)


def unsettled(project: Project, email: str) -> Tables:
    """Those that should reach the default branch, once their work does."""
    memories, retractions = own(project, email)
    # A memory that was replaced or forgotten before anyone saw it stays here.
    current_or_written = Q(status=Memory.Status.ACTIVE) | Q(held=True)
    published = Q(held=True) | Q(settled=True)
    published_target = Memory.objects.filter(published, project=project, uid=OuterRef("target"))
    return Tables(
        memories.filter(current_or_written, NOT_WITHHELD, personal=False, purged=False),
        retractions.filter(Exists(published_target), personal=False, withheld=False),
    )


def unwritten(project: Project, email: str) -> Tables:
    return unsettled(project, email).filter(held=False)


def is_any_ready(project: Project) -> bool:
    """Whether a line may only be waiting for a change to ride with."""
    memories = unwritten(project, "").memories
    return memories.exclude(work__is_ended=True, work__merged_in="").exists()


def withheld(project: Project, email: str) -> QuerySet[Memory]:
    memories = own(project, email).memories
    return memories.filter(withheld=True, personal=False, status=Memory.Status.ACTIVE)


def update(lines: Iterable[AnyLine], **values: object) -> None:
    """Set these fields in the database, and in the objects that the caller has."""
    lines = list(lines)
    for model in (Memory, Retraction):
        ids = [line.pk for line in lines if isinstance(line, model)]
        for batch in work.batched(ids):
            model.objects.filter(pk__in=batch).update(**values)
    for line in lines:
        vars(line).update(values)
