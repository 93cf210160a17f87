"""Finding a memory by its id or its uid."""

import re
from collections.abc import Iterable

from django.db.models import QuerySet

from memories import nesting
from memories.errors import NotFound, Refused
from memories.models import PLACEHOLDER, SHORT_UID_CHARS, Checkout, Memory, Project
from memories.text import printable

MIN_UID_CHARS = SHORT_UID_CHARS


def with_uids(project: Project, uids: Iterable[str]) -> QuerySet[Memory]:
    return Memory.objects.filter(project=project, uid__in=uids)


def get(memory_id: int | str, project: Project | None = None) -> Memory:
    """A memory by id, or by the start of its uid.

    Asked from a project, another project's stays closed; one that is valid everywhere or has no checkout opens.
    """
    memory = _find(memory_id, project)
    if memory and (
        project in (None, memory.project)
        or memory.everywhere
        or not memory.project.checkouts.exclude(path__startswith=PLACEHOLDER).exists()
    ):
        return memory
    raise _missing(memory_id, project)


def seen_from(checkout: Checkout | None, memory_id: int | str) -> Memory:
    """Whatever a search in this checkout can find, it can also open."""
    if checkout is None:
        return get(memory_id)
    try:
        return get(memory_id, checkout.project)
    except NotFound:
        memory = _find(memory_id, None)
        if memory and (memory.everywhere or any(one.shows(memory) for one in nesting.neighbours(checkout))):
            return memory
        raise


def _find(memory_id: int | str, project: Project | None) -> Memory | None:
    name = str(memory_id).strip().removeprefix("#")
    is_number = re.fullmatch(r"[1-9][0-9]{0,17}", name)
    memory = _by_number(int(name)) if is_number else None
    return memory or by_uid(name, project) or by_uid(name.lower(), project) or _by_whole_uid(name, project)


def _missing(memory_id: int | str, project: Project | None) -> NotFound:
    name = str(memory_id)[:40].removeprefix("#")
    return NotFound(f"There is no memory #{name}{' in this project' if project else ''}.")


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
