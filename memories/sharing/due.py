"""Which of this person's lines should reach the team."""

import re
from collections.abc import Iterable
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from memories import work
from memories.models import Memory, Origin, Project, Retraction
from memories.sharing.lines import FOLDER, AnyLine

Tables = tuple[QuerySet[Any], QuerySet[Any]]  # memories, and retractions


def author_folder(email: str) -> str:
    name = re.sub(r"\.{2,}", ".", re.sub(r"[^\w@.+-]", "_", email.lower())).strip(".")
    return f"{FOLDER}/{name[:60] or '_'}"


def has_any(project: Project) -> bool:
    """Whether any line is off the default branch. It spares most exports every question to Git."""
    unsettled_here = {"project": project, "settled__in": [False]}
    memories = Memory.objects.filter(Q(withheld=False) | ~Q(supersedes=[]), **unsettled_here)
    return memories.exists() or Retraction.objects.filter(**unsettled_here).exists()


def own(project: Project, email: str) -> Tables:
    """Those that are not on the default branch. A coworker's memory that was restored here is among them."""
    imported = Q(origin=Origin.IMPORTED) & (Q(author="") | Q(author__iexact=email))
    restored = Q(origin=Origin.SHARED) & ~Q(clone="")
    mine = Q(project=project, settled__in=[False]) & (
        Q(origin=Origin.LOCAL) | imported | restored
    )  # `in` uses the index
    return Memory.objects.filter(mine), Retraction.objects.filter(mine)


def unsettled(project: Project, email: str) -> Tables:
    """Those that should reach the default branch, once their work does."""
    memories, retractions = own(project, email)
    worth = Q(status=Memory.Status.ACTIVE) | Q(held=True)  # what was taken back before anyone saw it stays here
    published = Memory.objects.filter(Q(held=True) | Q(settled=True), project=project, uid=OuterRef("target"))
    return (
        memories.filter(worth, personal=False, withheld__in=[False], purged=False),
        retractions.filter(Exists(published), personal=False, withheld=False),
    )


def unwritten(project: Project, email: str) -> Tables:
    memories, retractions = unsettled(project, email)
    return memories.filter(held=False), retractions.filter(held=False)


def is_any_ready(project: Project) -> bool:
    """Whether a line may only be waiting for a change to ride with."""
    return unwritten(project, "")[0].exclude(work__is_ended=True, work__merged_in="").exists()


def withheld(project: Project, email: str) -> QuerySet[Memory]:
    return own(project, email)[0].filter(withheld=True, personal=False, status=Memory.Status.ACTIVE)


def note(some: Iterable[AnyLine], **values: object) -> None:
    """Record how far these lines have come."""
    some = list(some)
    for model in (Memory, Retraction):
        for batch in work.batched(line for line in some if isinstance(line, model)):
            model.objects.filter(pk__in=[line.pk for line in batch]).update(**values)
    for line in some:
        vars(line).update(values)
