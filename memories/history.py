"""Storing, superseding and retracting memories. None is ever edited in place."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from django.db import transaction
from django.dispatch import Signal

from memories import bulk, freshness, git, lessons, lookup, nesting, placing, revising, statuses
from memories.errors import Refused
from memories.homes import Homes
from memories.lookup import by_uid as by_uid
from memories.lookup import get as get
from memories.lookup import with_uids as with_uids
from memories.merging import origins, outlook, works
from memories.models import (
    Change,
    Checkout,
    Memory,
    Origin,
    Project,
    Replacement,
    Retraction,
    Source,
    new_uid,
)
from memories.paths import Worktree
from memories.statuses import changed as changed
from memories.text import clean, headline

# What a restored memory does not take over from the old one, being a new line.
OF_ONE_LINE = ("id", "uid", "status", "supersedes", "source_file", "held", "settled", "companions", "carrier")

KEPT_BY_A_REVISION = (
    *("type", "title", "subtitle", "narrative", "facts", "tags", "files", "rule", "errors"),
    *("personal", "withheld", "work", "agent", "session", "branch", "commit"),
)
# It is never shared, and does not wait for any branch to be merged.
EVERYWHERE = {"everywhere": True, "personal": True, "work": None}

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
    worktree: Worktree | None = None,
    **fields: Any,
) -> Memory:
    """An unsaved memory: redacted, anchored and signed. Reads the checkout, so call it outside a transaction.

    It is of the worktree that holds its files. `worktree` says which that is, where the paths no longer do.
    """
    narrative = clean(narrative)
    if not (title := " ".join(clean(title).split()) or headline(narrative)):
        raise Refused("A memory needs a title or a narrative.")
    worktrees = placing.worktrees_of(checkout)
    located = [worktrees.locate(path) for path in map(clean, files) if path]
    worktree = worktree or worktrees.holder(located)
    if repository := worktree.repository or worktrees.own.repository:
        fields = _signature(repository) | placing.position(worktrees, worktree) | fields
        if "work" not in fields and checkout.project.pk:
            place = (fields["branch"], fields["commit"], fields.get("created_at"))
            fields["work"] = origins.of(checkout.project, repository, *place, has_edits=bool(supersedes))
    memory = Memory(
        project=checkout.project,
        type=type,
        title=title,
        narrative=narrative,
        facts=list(filter(None, map(clean, facts))),
        errors=list(dict.fromkeys(filter(None, map(clean, errors)))),
        files_modified=list(dict.fromkeys(one.path for one in located)),
        supersedes=[old.uid for old in supersedes],
        **fields,
    )
    memory.anchors = placing.anchors(memory, worktrees, worktree)
    return memory


def _signature(repository: git.Repository) -> dict[str, Any]:
    return {"author": repository.email(), "branch": repository.working_branch(), "clone": str(repository.common_dir)}


def save(
    checkout: Checkout,
    *,
    supersedes: Iterable[int | str] = (),
    personal: bool | None = None,
    everywhere: bool | None = None,
    **fields: Any,
) -> Memory:
    """Store what someone asked to be remembered. A correction is personal, or valid everywhere, if the old one was."""
    replaced = [lookup.seen_from(checkout, one) for one in dict.fromkeys(supersedes)]
    if everywhere is None:
        everywhere = any(old.everywhere for old in replaced)
    if personal is None:
        personal = any(old.personal for old in replaced)
    cited = [checkout.root / path for path in fields.get("files", ()) if path]
    home = _home_of_correction(checkout, replaced, cited, everywhere)
    if home.project_id != checkout.project_id:
        fields["files"] = list(map(str, cited))
        if not (fields["files"] or everywhere):  # it is by its files that a nested repository sees it
            fields["files"] = replaced[0].files
    own = [old for old in replaced if old.project_id == home.project_id]
    fields |= {"personal": personal} | (EVERYWHERE if everywhere else {})
    memory = draft(home, supersedes=with_copies(own, home), **fields)
    store(home.project, [memory])
    for old in replaced:
        if old not in own:  # a line can supersede only those of its own project
            retract(old, f"Replaced by {memory.short_uid} in {home.project.name}.")
    return memory


def _home_of_correction(checkout: Checkout, replaced: list[Memory], cited: list[Path], everywhere: bool) -> Checkout:
    """Beside what it corrects, so that it is found from the same places."""
    if not replaced or any(old.project_id == checkout.project_id for old in replaced):
        return checkout
    first = replaced[0]
    if first.everywhere and everywhere:
        return checkout_of(first) or nowhere(first.project)
    for neighbour in nesting.neighbours(checkout):
        holds_its_files = all(path.is_relative_to(neighbour.checkout.root) for path in cited)
        if neighbour.shows(first) and holds_its_files:
            return neighbour.checkout
    return checkout


def with_copies(memories: Sequence[Memory], checkout: Checkout | None) -> list[Memory]:
    """These, and the repeats that are shown as one row with them. A personal note does not speak for the team's."""
    found = list(memories)
    for memory in memories:
        seen_from = outlook.of(memory.project_id, checkout.root if checkout else None)
        copies = lessons.all_copies(memory) if memory.status == Memory.Status.ACTIVE else []
        found += [copy for copy in copies if not seen_from.lacks(copy) and (copy.personal or not memory.personal)]
    return list(dict.fromkeys(found))


def store(project: Project, memories: Sequence[Memory] = (), retractions: Sequence[Retraction] = ()) -> None:
    for memory in memories:
        memory.gist = lessons.gist(memory.title)
    with transaction.atomic():
        for retraction in retractions:
            retraction.is_binding = _binds(retraction, retraction.target)
        bulk.create(memories)
        bulk.create(retractions)
        replacements = [
            Replacement(memory=memory, target=uid, is_binding=_binds(memory, uid))
            for memory in memories
            for uid in memory.supersedes
            if uid != memory.uid
        ]
        bulk.create(replacements)
        if undecided := [line.target for line in retractions if not line.is_binding]:  # outlooks follow `Change`
            Change.record(project.pk, "memory", with_uids(project, undecided).values_list("pk", flat=True))
        Change.record(project.pk, "memory", (memory.pk for memory in memories))
        targets = [*(one.target for one in replacements), *(one.target for one in retractions)]
        update_status(project, {*targets, *statuses.in_question(memories)})
        if any(memory.errors for memory in memories):
            transaction.on_commit(lambda: errors_named.send(Memory), robust=True)


def _binds(line: Memory | Retraction, target: str) -> bool:
    """Whether a line retires its target in every checkout, and not only in those that have its work."""
    if line.is_passing:
        return False
    if not line.work_id or line.personal:
        return True
    on_a_branch = works.open_in(line.project_id).filter(is_on_default=False)
    if not on_a_branch.filter(pk=line.work_id).exists():
        return True
    return Memory.objects.filter(project=line.project_id, uid=target, work=line.work_id).exists()


def add_missing(project: Project, found: Sequence[Memory | Retraction], root: Path | None) -> list[Memory | Retraction]:
    """Store the lines that the project does not have, and return them. An id that is taken gives way to a new one."""
    lines = {line.uid: line for line in reversed(found)}
    for line in lines.values():
        line.project_id = project.pk
        if isinstance(line, Memory) and root:
            placing.mend_arrival(line, root)
            line.anchors = line.anchors or freshness.anchor(line, root)
    with transaction.atomic():
        uids = bulk.among(lines)
        known = {uid for model in (Memory, Retraction) for uid in _uids(model, project=project, uid__in=uids)}
        known.update(_uids(Memory, purged=True, uid__in=uids))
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
    statuses.update(project.pk, uids)


def retract(memory: Memory, reason: str = "", checkout: Checkout | None = None, erase: bool = False) -> Memory:
    """With `erase`, coworkers' Pilots will erase their copy of its text."""
    lines = Retraction.objects.filter(project=memory.project, target=memory.uid)
    is_done = lines.filter(erase=True).exists() if erase else memory.status == Memory.Status.RETRACTED
    if not is_done:
        store(memory.project, retractions=[retraction_for(memory, checkout, reason=clean(reason), erase=erase)])
        memory.refresh_from_db()
    return memory


def forget(memory: Memory, reason: str = "", checkout: Checkout | None = None, with_work: bool = False) -> Memory:
    """Retract a memory and its repeats. `with_work` lets that hold only where the checkout's work is merged."""
    checkout = checkout or checkout_of(memory)
    work = None
    if with_work and checkout and (repository := git.at(checkout.root)):
        work = origins.of(memory.project, repository, repository.working_branch(), repository.commit(), has_edits=True)
    due = [one for one in with_copies([memory], checkout) if one.status != Memory.Status.RETRACTED]
    # What nobody else has needs no merge to be forgotten.
    lines = [
        retraction_for(one, checkout, reason=clean(reason), work=work if one.is_published else None) for one in due
    ]
    store(memory.project, retractions=lines)
    memory.refresh_from_db()
    return memory


def retraction_for(memory: Memory, checkout: Checkout | None, **fields: Any) -> Retraction:
    """Unsaved."""
    checkout = checkout or checkout_of(memory)
    repository = git.at(checkout.root) if checkout else None
    signature = _signature(repository) if repository else {}
    return Retraction(project=memory.project, target=memory.uid, **signature, **fields)


def blank(project: Project, uids: Sequence[str]) -> None:
    """Erase these memories' text. An empty row stays for each, here or not, so that nothing brings it back."""
    texts = dict.fromkeys(("title", "subtitle", "narrative"), "")
    lists: dict[str, list[str]] = {name: [] for name in ("facts", "errors", "tags", "files_read", "files_modified")}
    with transaction.atomic():
        memories = with_uids(project, uids)
        absent = set(uids) - set(memories.values_list("uid", flat=True))
        Memory.objects.bulk_create(Memory(project=project, uid=uid, personal=True) for uid in absent)
        memories.update(purged=True, status=Memory.Status.RETRACTED, anchors={}, gist=0, **texts, **lists)
        Source.objects.filter(memory__in=memories).delete()
        Retraction.objects.filter(project=project, target__in=uids).update(reason="")
        Change.record(project.pk, "memory", memories.values_list("pk", flat=True))
        changed.send(Memory, project_id=project.pk)


def revise(memory: Memory, **changes: Any) -> Memory:
    """A new memory in place of an old one, of the same work. With no changes, it is `restore`."""
    _refuse_if_purged(memory)
    if not changes:
        return restore(memory)
    root = Homes(memory.project).root_of(memory)
    checkout = Checkout(project=memory.project, path=str(root)) if root else nowhere(memory.project)
    fields: dict[str, Any] = {name: getattr(memory, name) for name in KEPT_BY_A_REVISION}
    fields |= {"supersedes": [memory]} | changes
    if changes.get("everywhere", memory.everywhere):
        fields |= EVERYWHERE
    new = draft(checkout, **fields)
    new.anchors = revising.anchors(memory, new)
    if new.files == memory.files:
        new.files_read, new.files_modified = memory.files_read, memory.files_modified
    return _store_with_sources(new, memory)


def later_versions(memory: Memory) -> list[Memory]:
    """What has come of it since, by correcting or restoring, and has not been replaced in turn. Oldest first."""
    chains = statuses.successors(memory.project_id, [memory.uid], _outlook_of(memory).replacements)
    ends = statuses.reachable(chains, [memory.uid]) - chains.keys() - {memory.uid}
    return list(with_uids(memory.project, ends).filter(purged=False).order_by("pk"))


def _outlook_of(memory: Memory) -> outlook.Outlook:
    checkout = checkout_of(memory)
    return outlook.of(memory.project_id, checkout.root if checkout else None)


def restore(memory: Memory) -> Memory:
    """Make a forgotten or replaced memory current again, as its author wrote it. It replaces what had replaced it."""
    _refuse_if_purged(memory)
    checkout = checkout_of(memory)
    seen_from = _outlook_of(memory)
    chains = statuses.successors(memory.project_id, [memory.uid], seen_from.replacements)
    current = seen_from.current(with_uids(memory.project, statuses.reachable(chains, [memory.uid])))
    is_taken_back = Retraction.objects.filter(project=memory.project, target=memory.uid, for_others=True).exists()
    for one in current:
        is_restored_already = (one.title, one.body, one.author) == (memory.title, memory.body, memory.author)
        if is_restored_already and not (one == memory and is_taken_back):
            return one
    copied = [one.attname for one in Memory._meta.concrete_fields if one.name not in OF_ONE_LINE]
    new = Memory(uid=new_uid(), **{name: getattr(memory, name) for name in copied})
    new.supersedes = list(dict.fromkeys([memory.uid, *(one.uid for one in current)]))
    if memory.origin == Origin.SHARED:  # it stays its author's, but this person carries the line
        repository = git.at(checkout.root) if checkout else None
        new.clone = str(repository.common_dir) if repository else os.devnull
    return _store_with_sources(new, memory)


def _refuse_if_purged(memory: Memory) -> None:
    if memory.purged:
        raise Refused(f"Memory #{memory.pk} was purged, so nothing is left of it to bring back.")


def _store_with_sources(new: Memory, old: Memory) -> Memory:
    sources = list(old.sources.all())
    with transaction.atomic():
        store(old.project, [new])
        for source in sources:
            source.pk, source.memory = None, new
        Source.objects.bulk_create(sources)
    return new


def author_here(memory: Memory) -> str:
    """This person's address in the memory's project."""
    checkout = checkout_of(memory)
    repository = git.at(checkout.root) if checkout else None
    return repository.email() if repository else ""


def nowhere(project: Project) -> Checkout:
    """A stand-in for a project that has no folder on this machine. No file can be found in it."""
    return Checkout(project=project, path=os.devnull)


def checkout_of(memory: Memory) -> Checkout | None:
    """A checkout to compare with or sign from, when the caller is not in one."""
    return next(iter(memory.project.present_checkouts()), None)
