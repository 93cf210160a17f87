"""Finding a memory by its id or its uid."""

import re
from collections.abc import Iterable

from django.db.models import QuerySet

from memories.errors import NotFound, Refused
from memories.models import SHORT_UID_CHARS, Memory, Project
from memories.text import printable

MIN_UID_CHARS = SHORT_UID_CHARS


def with_uids(project: Project, uids: Iterable[str]) -> QuerySet[Memory]:
    return Memory.objects.filter(project=project, uid__in=uids)


def get(memory_id: int | str, project: Project | None = None) -> Memory:
    """A memory by id, or by the start of its uid.

    Asked from a project, another project's stays closed; imported ones with no checkout open.
    """
    name = str(memory_id).strip().removeprefix("#")
    is_number = re.fullmatch(r"[1-9][0-9]{0,17}", name)
    memory = _by_number(int(name)) if is_number else None
    memory = memory or by_uid(name, project) or by_uid(name.lower(), project) or _by_whole_uid(name, project)
    if memory and (project in (None, memory.project) or not memory.project.checkouts.exists()):
        return memory
    raise NotFound(
        f"There is no memory #{str(memory_id)[:40].removeprefix('#')}{' in this project' if project else ''}."
    )


def _by_number(number: int) -> Memory | None:
    memories = Memory.objects.select_related("project")
    return memories.filter(pk=number).first() or memories.filter(former_ids=number).first()


def _by_whole_uid(uid: str, project: Project | None) -> Memory | None:
    """An imported one can be shorter than a short uid. A number is always taken for an id."""
    if uid.isdigit() or printable(uid) != uid:
        return None
    matches = Memory.objects.select_related("project").filter(uid=uid)
    return (matches.filter(project=project.pk or 0) if project else matches).first()


def by_uid(start: str, project: Project | None = None) -> Memory | None:
    if len(start) < MIN_UID_CHARS or printable(start) != start:
        return None
    # A range, since LIKE would not use the index.
    matches = Memory.objects.select_related("project").filter(uid__gte=start, uid__lt=start + "\U0010ffff")
    if project:
        matches = matches.filter(project=project.pk or 0)
    found = list(matches.order_by("uid", "pk")[:2])
    if len(found) > 1 and start != found[0].uid != found[1].uid:
        raise Refused(f"More than one memory's uid starts with {start[:40]}. Give more of it.")
    return found[0] if found else None
