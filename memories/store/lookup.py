"""Finding a memory by its id or its uid."""

import re
from collections.abc import Iterable

from django.db.models import QuerySet

from memories.lib.errors import NotFound, Refused
from memories.models import SHORT_UID_CHARS, Checkout, Memory, Project
from memories.projects import related_checkouts
from memories.text.strings import printable

MIN_UID_CHARS = SHORT_UID_CHARS
ID = re.compile(r"[1-9][0-9]{0,17}")  # no more digits than SQLite's integers hold
LAST_CHARACTER = "\U0010ffff"
MAX_QUOTED_CHARS = 40  # of what was asked for, in an error


def memories_with_uids(project: Project, uids: Iterable[str]) -> QuerySet[Memory]:
    return Memory.objects.filter(project=project, uid__in=uids)


def get_memory(memory_id: int | str, project: Project | None = None) -> Memory:
    """A memory by id, or by the start of its uid. Another project's stays closed, unless it is valid everywhere."""
    memory = _find(memory_id, project)
    if memory and (project in (None, memory.project) or memory.everywhere):
        return memory
    raise _missing(memory_id, project)


def get_visible_memory(checkout: Checkout | None, memory_id: int | str) -> Memory:
    """Whatever a search in this checkout can find, it can also open."""
    if checkout is None:
        return get_memory(memory_id)
    try:
        return get_memory(memory_id, checkout.project)
    except NotFound:
        memory = _find(memory_id, None)
        if memory and _is_shown_in(checkout, memory):
            return memory
        raise


def _is_shown_in(checkout: Checkout, memory: Memory) -> bool:
    """For a memory of another project."""
    return any(neighbour.shows(memory) for neighbour in related_checkouts.nested_checkouts(checkout))


def _find(memory_id: int | str, project: Project | None) -> Memory | None:
    name = str(memory_id).strip().removeprefix("#")
    if ID.fullmatch(name):
        memory = _by_number(int(name))
        if memory:
            return memory
    for spelling in (name, name.lower()):
        memory = find_by_uid_prefix(spelling, project)
        if memory:
            return memory
    return _by_whole_uid(name, project)


def _missing(memory_id: int | str, project: Project | None) -> NotFound:
    name = str(memory_id)[:MAX_QUOTED_CHARS].removeprefix("#")
    if project:
        return NotFound(f"There is no memory #{name} in this project.")
    return NotFound(f"There is no memory #{name}.")


def _memories_of(project: Project | None) -> QuerySet[Memory]:
    memories = Memory.objects.select_related("project")
    if not project:
        return memories
    if not project.pk:  # a folder that is no project
        return memories.none()
    return memories.filter(project=project)


def _by_number(number: int) -> Memory | None:
    memories = _memories_of(None)
    memory = memories.filter(pk=number).first()
    if memory:
        return memory
    return memories.filter(former_ids=number).first()


def _by_whole_uid(uid: str, project: Project | None) -> Memory | None:
    """An imported uid can be shorter than a short one. A number is always taken for an id."""
    if uid.isdigit() or printable(uid) != uid:
        return None
    return _memories_of(project).filter(uid=uid).first()


def find_by_uid_prefix(start: str, project: Project | None = None) -> Memory | None:
    """The memory whose uid starts so. Several can have the same uid, in different projects; it is then the first."""
    if len(start) < MIN_UID_CHARS or printable(start) != start:
        return None
    # A range, since LIKE would not use the index.
    matches = _memories_of(project).filter(uid__gte=start, uid__lt=start + LAST_CHARACTER)
    found = list(matches.order_by("uid", "pk")[:2])
    if not found:
        return None
    first = found[0]
    is_ambiguous = first.uid != start and first.uid != found[-1].uid
    if is_ambiguous:
        raise Refused(f"More than one memory's uid starts with {start[:MAX_QUOTED_CHARS]}. Give more of it.")
    return first
