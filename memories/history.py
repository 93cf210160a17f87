"""Storing, superseding and retracting memories. None is ever edited in place."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal

from memories import freshness, git
from memories.errors import NotFound, Refused
from memories.models import Change, Checkout, Memory, Project, Replacement, Retraction, Source
from memories.projects import relative_path
from memories.text import clean, headline, printable

MIN_UID_CHARS = 8

changed = Signal()  # with project_id, inside the transaction
errors_named = Signal()  # after the transaction that stored a memory with `errors`


def draft(
    checkout: Checkout,
    *,
    type: str,
    title: str,
    narrative: str,
    facts: Sequence[str] = (),
    files: Sequence[str] = (),
    supersedes: Sequence[Memory] = (),
    errors: Sequence[str] = (),
    **fields: Any,
) -> Memory:
    """An unsaved memory: redacted, anchored and signed. Reads the checkout, so call it outside a transaction."""
    narrative = clean(narrative)
    if not (title := " ".join(clean(title).split()) or headline(narrative)):
        raise Refused("A memory needs a title or a narrative.")
    if repository := git.at(checkout.root):
        fields = _signature(repository) | {"commit": repository.commit()} | fields
    memory = Memory(
        project=checkout.project,
        type=type,
        title=title,
        narrative=narrative,
        facts=list(filter(None, map(clean, facts))),
        errors=list(dict.fromkeys(filter(None, map(clean, errors)))),
        files_modified=list(dict.fromkeys(relative_path(path, checkout.root) for path in map(clean, files) if path)),
        supersedes=[old.uid for old in supersedes],
        **fields,
    )
    memory.anchors = freshness.anchor(memory, checkout.root)
    return memory


def _signature(repository: git.Repository) -> dict[str, Any]:
    return {"author": repository.email(), "branch": repository.branch(), "clone": str(repository.common_dir)}


def save(checkout: Checkout, *, supersedes: Iterable[int] = (), personal: bool | None = None, **fields: Any) -> Memory:
    """Store what someone asked to be remembered. A correction of a personal memory is personal unless it says not."""
    replaced = [get(one, checkout.project) for one in dict.fromkeys(supersedes)]
    if strangers := [old for old in replaced if old.project_id != checkout.project_id]:
        raise Refused(f"supersedes: memory #{strangers[0].pk} belongs to another project.")
    if personal is None:
        personal = any(old.personal for old in replaced)
    memory = draft(checkout, supersedes=replaced, personal=personal, **fields)
    store(checkout.project, [memory])
    return memory


def store(project: Project, memories: Sequence[Memory] = (), retractions: Sequence[Retraction] = ()) -> None:
    with transaction.atomic():
        Memory.objects.bulk_create(memories)
        Retraction.objects.bulk_create(retractions)
        replacements = [
            Replacement(memory=memory, target=uid)
            for memory in memories
            for uid in memory.supersedes
            if uid != memory.uid
        ]
        Replacement.objects.bulk_create(replacements)
        Change.record(project.pk, "memory", (memory.pk for memory in memories))
        targets = [*(one.target for one in replacements), *(one.target for one in retractions)]
        update_status(project, {*targets, *(memory.uid for memory in memories)})
        if any(memory.errors for memory in memories):
            transaction.on_commit(lambda: errors_named.send(Memory), robust=True)


def add_missing(project: Project, found: Sequence[Memory | Retraction], root: Path | None) -> list[Memory | Retraction]:
    """Store the lines that the project does not have, and return them. An id that is taken gives way to a new one."""
    lines = {line.uid: line for line in reversed(found)}
    for line in lines.values():
        line.project = project
        if isinstance(line, Memory) and root and not line.anchors:
            line.anchors = freshness.anchor(line, root)
    with transaction.atomic():
        known = {uid for model in (Memory, Retraction) for uid in _uids(model, project=project, uid__in=lines)}
        known.update(_uids(Memory, purged=True, uid__in=lines))
        new = [line for uid, line in reversed(lines.items()) if uid not in known]
        memories = [line for line in new if isinstance(line, Memory)]
        taken = set(Memory.objects.filter(pk__in=[one.pk for one in memories if one.pk]).values_list("pk", flat=True))
        for memory in memories:
            if memory.pk in taken:
                memory.pk = None
            taken.add(memory.pk)
        if new:
            store(project, memories, [line for line in new if isinstance(line, Retraction)])
    return new


def _uids(model: type[Memory | Retraction], **conditions: object) -> list[str]:
    return list(model.objects.filter(**conditions).values_list("uid", flat=True))


def update_status(project: Project, uids: set[str]) -> None:
    """Work out these memories' status from the lines that name them, so that their order never matters."""
    # Filtered here: with the project in the query, SQLite walks the project's rows and not the targets.
    retractions = Retraction.objects.filter(target__in=uids).values_list("target", "project")
    replacements = Replacement.objects.filter(target__in=uids).values_list("target", "memory__project")
    due = {uid: Memory.Status.SUPERSEDED for uid, owner in replacements if owner == project.pk}
    due |= {uid: Memory.Status.RETRACTED for uid, owner in retractions if owner == project.pk}
    moved = []
    for pk, uid, status, purged in with_uids(project, uids).values_list("pk", "uid", "status", "purged"):
        if not purged and status != (new := due.get(uid, Memory.Status.ACTIVE)):
            Memory.objects.filter(pk=pk).update(status=new)
            moved.append(pk)
    Change.record(project.pk, "memory", moved)
    changed.send(Memory, project_id=project.pk)


def with_uids(project: Project, uids: Iterable[str]) -> QuerySet[Memory]:
    return Memory.objects.filter(project=project, uid__in=uids)


def get(memory_id: int | str, project: Project | None = None) -> Memory:
    """A memory by id, or by the start of its uid.

    Asked from a project, another project's stays closed; imported ones with no checkout open.
    """
    number = re.fullmatch(r"#?([0-9]{1,18})", str(memory_id))
    memory = Memory.objects.select_related("project").filter(pk=number[1]).first() if number else None
    memory = memory or by_uid(str(memory_id), project)
    if memory and (project in (None, memory.project) or not memory.project.checkouts.exists()):
        return memory
    raise NotFound(
        f"There is no memory #{str(memory_id)[:40].removeprefix('#')}{' in this project' if project else ''}."
    )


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


def retract(memory: Memory, reason: str = "", checkout: Checkout | None = None) -> Memory:
    if memory.status != Memory.Status.RETRACTED:
        checkout = checkout or checkout_of(memory)
        repository = git.at(checkout.root) if checkout else None
        signature = _signature(repository) if repository else {}
        retraction = Retraction(project=memory.project, target=memory.uid, reason=clean(reason), **signature)
        store(memory.project, retractions=[retraction])
        memory.refresh_from_db()
    return memory


def blank(project: Project, uids: Sequence[str]) -> None:
    """Erase these memories' text. An empty row stays for each, here or not, so that nothing brings it back."""
    texts = dict.fromkeys(("title", "subtitle", "narrative"), "")
    lists: dict[str, list[str]] = {name: [] for name in ("facts", "errors", "tags", "files_read", "files_modified")}
    with transaction.atomic():
        memories = with_uids(project, uids)
        absent = set(uids) - set(memories.values_list("uid", flat=True))
        Memory.objects.bulk_create(Memory(project=project, uid=uid, personal=True) for uid in absent)
        memories.update(purged=True, status=Memory.Status.RETRACTED, anchors={}, **texts, **lists)
        Source.objects.filter(memory__in=memories).delete()
        Retraction.objects.filter(project=project, target__in=uids).update(reason="")
        Change.record(project.pk, "memory", memories.values_list("pk", flat=True))
        changed.send(Memory, project_id=project.pk)


def revise(memory: Memory, **changes: Any) -> Memory:
    """A new memory in place of an old one. With no changes, this undoes a retraction."""
    if memory.purged:
        raise Refused(f"Memory #{memory.pk} was purged, so nothing is left of it to bring back.")
    checkout = checkout_of(memory) or nowhere(memory.project)
    names = ("type", "title", "narrative", "facts", "files", "personal", "rule", "errors")
    kept = {name: getattr(memory, name) for name in names}
    new = draft(checkout, supersedes=[memory], subtitle=memory.subtitle, tags=memory.tags, **kept | changes)
    if not changes:  # nobody looked at the code again
        new.anchors, new.agent, new.session = memory.anchors, memory.agent, memory.session
    sources = list(memory.sources.all())
    with transaction.atomic():
        store(memory.project, [new])
        for source in sources:
            source.pk, source.memory = None, new
        Source.objects.bulk_create(sources)
    return new


def nowhere(project: Project) -> Checkout:
    """A stand-in for a project that has no folder on this machine. No file can be found in it."""
    return Checkout(project=project, path=os.devnull)


def checkout_of(memory: Memory) -> Checkout | None:
    """A checkout to compare with or sign from, when the caller is not in one."""
    return next(iter(memory.project.present_checkouts()), None)
