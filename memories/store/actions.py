"""Saving, correcting, forgetting and restoring memories. None is ever edited in place."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils import timezone

from memories.branches import origins, visibility
from memories.git import repos
from memories.lib.errors import Refused
from memories.models import Checkout, Memory, Origin, Project, Replacement, Retraction, Source, Work, new_uid
from memories.projects import related_checkouts
from memories.projects.related_checkouts import ProjectCheckouts
from memories.store import drafts, lookup
from memories.store.drafts import draft_memory
from memories.store.lookup import memories_with_uids
from memories.store.writer import store_lines
from memories.text.strings import redact_and_strip
from memories.versions import duplicates, statuses

# What a restored memory does not take over from the old one, being a new line.
NOT_RESTORED = ("id", "uid", "status", "supersedes", "source_file", "held", "settled", "companions", "carrier")
CONTENT = ("type", "title", "subtitle", "narrative", "facts", "tags")
CIRCUMSTANCES = ("work", "agent", "session", "branch", "commit")
KEPT_BY_A_REVISION = CONTENT + CIRCUMSTANCES
# Such a memory is never shared, and does not wait for any branch to be merged.
EVERYWHERE = {"everywhere": True, "personal": True, "work": None}


def save_memory(checkout: Checkout, *, supersedes: Iterable[int | str] = (), **given: Any) -> Memory:
    """Store what someone asked to be remembered. A correction inherits each trait that is left out or None."""
    replaced = [lookup.get_visible_memory(checkout, one) for one in dict.fromkeys(supersedes)]
    given = {name: value for name, value in given.items() if value is not None}
    fields: dict[str, Any] = {**drafts.inherited_traits(replaced), **given}
    if fields["everywhere"]:
        fields |= EVERYWHERE

    cited = [checkout.root / path for path in given.get("files", ()) if path]
    home = _checkout_for_correction(checkout, replaced, cited, fields["everywhere"])
    if cited and home.project_id != checkout.project_id:
        fields["files"] = [str(path) for path in cited]

    in_home = [old for old in replaced if old.project_id == home.project_id]
    memory = draft_memory(home, supersedes=with_copies(in_home, home), **fields)
    if "personal" not in given:  # saying the same again does not widen its audience
        memory.personal |= any(copy.personal for copy in duplicates.copies_of(memory))
    store_lines(home.project, [memory])
    for old in replaced:
        if old not in in_home:  # a line can supersede only those of its own project
            retract_memory(old, f"Replaced by {memory.short_uid} in {home.project.name}.")
    return memory


def _checkout_for_correction(
    checkout: Checkout, replaced: list[Memory], cited: list[Path], everywhere: bool
) -> Checkout:
    """Beside what it corrects, so that it is found from the same places."""
    if not replaced or any(old.project_id == checkout.project_id for old in replaced):
        return checkout
    first = replaced[0]
    if first.everywhere and everywhere:
        return any_checkout(first) or placeholder_checkout(first.project)
    for neighbour in related_checkouts.nested_checkouts(checkout):
        holds_its_files = all(path.is_relative_to(neighbour.checkout.root) for path in cited)
        if neighbour.shows(first) and holds_its_files:
            return neighbour.checkout
    return checkout


def with_copies(memories: Sequence[Memory], checkout: Checkout | None) -> list[Memory]:
    """These, and the repeats that are shown as one row with them."""
    found = list(memories)
    for memory in memories:
        seen_from = _visibility_from(checkout, memory.project_id)
        if memory.status != Memory.Status.ACTIVE:
            continue
        for copy in duplicates.copies_of(memory):
            if memory.personal and not copy.personal:  # what is done to a personal note leaves the team's alone
                continue
            if copy.status == Memory.Status.ACTIVE and not seen_from.lacks(copy):
                found.append(copy)
    return list(dict.fromkeys(found))


def update_status(project: Project, uids: set[str]) -> None:
    statuses.update_statuses(project.pk, uids)


def retract_memory(memory: Memory, reason: str = "", checkout: Checkout | None = None, erase: bool = False) -> Memory:
    """With `erase`, coworkers' Pilots will erase their copy of its text."""
    if erase:
        is_done = Retraction.objects.filter(project=memory.project, target=memory.uid, erase=True).exists()
    else:
        is_done = memory.status == Memory.Status.RETRACTED
    if not is_done:
        retraction = draft_retraction(memory, checkout, reason=redact_and_strip(reason), erase=erase)
        store_lines(memory.project, retractions=[retraction])
        memory.refresh_from_db()
    return memory


def forget_memory(
    memory: Memory, reason: str = "", checkout: Checkout | None = None, with_work: bool = False
) -> Memory:
    """Retract a memory and its repeats. `with_work` lets that hold only where the checkout's work is merged."""
    checkout = checkout or any_checkout(memory)
    reason = redact_and_strip(reason)
    work = None
    if with_work:
        work = _current_work(memory.project, checkout)
    now = timezone.now()  # by which `copies_retired_with` knows that this was one action
    retractions = []
    for one in with_copies([memory], checkout):
        if one.status == Memory.Status.RETRACTED:
            continue
        awaited_work = work if one.is_published else None  # what nobody else has needs no merge to be forgotten
        retractions.append(draft_retraction(one, checkout, reason=reason, work=awaited_work, created_at=now))
    store_lines(memory.project, retractions=retractions)
    memory.refresh_from_db()
    return memory


def copies_retired_with(memory: Memory) -> list[Memory]:
    """The copies that went with it when it was forgotten or corrected."""
    copies = duplicates.copies_of(memory)
    if not copies:
        return []
    retractions = Retraction.objects.filter(project=memory.project_id, for_others=False)
    moments = retractions.filter(target=memory.uid).values("created_at")
    uids = set(retractions.filter(created_at__in=moments).values_list("target", flat=True))
    corrections = Replacement.objects.filter(target=memory.uid, memory__project=memory.project_id)
    for correction in corrections.select_related("memory"):
        if not duplicates.is_copy(memory, correction.memory):
            uids.update(correction.memory.supersedes)
    uids -= set(memory.supersedes)  # its own earlier versions, and below its later ones, are no copies
    return [copy for copy in copies if copy.uid in uids and memory.uid not in copy.supersedes]


def _current_work(project: Project, checkout: Checkout | None) -> Work | None:
    repository = _repository_of(checkout)
    if not repository:
        return None
    return origins.find_or_create_work(
        project, repository, repository.working_branch(), repository.commit(), has_edits=True
    )


def draft_retraction(memory: Memory, checkout: Checkout | None, **fields: Any) -> Retraction:
    """An unsaved retraction, signed in this checkout or in any of the project's."""
    repository = _repository_of(checkout or any_checkout(memory))
    signature = {}
    if repository:
        signature = drafts.author_fields(repository)
    return Retraction(project=memory.project, target=memory.uid, **signature, **fields)


def revise_memory(memory: Memory, **changes: Any) -> Memory:
    """A new memory in place of an old one, of the same work. With no changes, it is `restore_memory`."""
    _refuse_if_purged(memory)
    if not changes:
        return restore_memory(memory)
    checkout = placeholder_checkout(memory.project)
    root = ProjectCheckouts(memory.project).root_of(memory)
    if root:
        checkout = Checkout(project=memory.project, path=str(root))
    fields: dict[str, Any] = {name: getattr(memory, name) for name in KEPT_BY_A_REVISION}
    fields["supersedes"] = [memory]
    fields |= drafts.inherited_traits([memory])
    fields |= changes
    if fields["everywhere"]:
        fields |= EVERYWHERE
    new = draft_memory(checkout, **fields)
    new.anchors = drafts.anchors_after_revision(memory, new)
    if new.files == memory.files:
        new.files_read = memory.files_read
        new.files_modified = memory.files_modified
    return _store_with_sources(new, memory)


def later_versions(memory: Memory) -> list[Memory]:
    """The memories that came of it by correcting or restoring, and were not replaced in turn. Oldest first."""
    seen_from = _visibility_from(any_checkout(memory), memory.project_id)
    chains = statuses.load_successors(memory.project_id, [memory.uid], seen_from.replacements)
    later = statuses.reachable_uids(chains, [memory.uid]) - {memory.uid}
    ends = memories_with_uids(memory.project, later - chains.keys())
    return list(ends.filter(purged=False).order_by("pk"))


def restore_memory(memory: Memory, anew: bool = False) -> Memory:
    """Make a forgotten or replaced memory's text current again, with the copies that went with it.

    It replaces what had replaced it. With `anew`, it becomes a new line even if it is current.
    """
    _refuse_if_purged(memory)
    # All are drafted before any is stored, or each copy would replace the one before it.
    version = _restored_version(memory, anew)
    if version.pk:
        return version
    versions = {memory: version}
    for copy in copies_retired_with(memory):
        versions[copy] = _restored_version(copy)
    with transaction.atomic():
        for old, new in versions.items():
            if not new.pk:
                _store_with_sources(new, old)
    return version


def _restored_version(memory: Memory, anew: bool = False) -> Memory:
    """The current version that has its text, or else an unsaved one."""
    checkout = any_checkout(memory)
    seen_from = _visibility_from(checkout, memory.project_id)
    chains = statuses.load_successors(memory.project_id, [memory.uid], seen_from.replacements)
    versions = memories_with_uids(memory.project, statuses.reachable_uids(chains, [memory.uid]))
    current = seen_from.current(versions)
    for one in current:
        is_same = one.title == memory.title and one.body == memory.body and one.author == memory.author
        if is_same and not (anew and one == memory):
            return one

    new = _as_new_line(memory)
    # Forgotten versions and those on other branches too, so that the memory keeps one line of versions.
    replaced = [memory, *current, *drafts.newest_versions(memory)]
    new.supersedes = list(dict.fromkeys(one.uid for one in replaced))
    if memory.origin == Origin.SHARED:  # it stays its author's, but this person carries the line
        repository = _repository_of(checkout)
        new.clone = str(repository.common_dir) if repository else os.devnull
    return new


def _as_new_line(memory: Memory) -> Memory:
    values = {}
    for field in Memory._meta.concrete_fields:
        if field.name not in NOT_RESTORED:
            values[field.attname] = getattr(memory, field.attname)
    traits: dict[str, Any] = dict(drafts.inherited_traits([memory]))
    files = traits.pop("files")
    if files != memory.files:
        values |= {"files_read": [], "files_modified": files}
    new = Memory(uid=new_uid(), **(values | traits))
    if new.everywhere:
        new.work = None
    return new


def _refuse_if_purged(memory: Memory) -> None:
    if memory.purged:
        raise Refused(f"Memory #{memory.pk} was purged, so nothing is left of it to bring back.")


def _store_with_sources(new: Memory, old: Memory) -> Memory:
    sources = list(old.sources.all())
    with transaction.atomic():
        store_lines(old.project, [new])
        for source in sources:
            source.pk = None
            source.memory = new
        Source.objects.bulk_create(sources)
    return new


def own_email(memory: Memory) -> str:
    """This person's address in the memory's project."""
    checkout = any_checkout(memory)
    if not checkout:
        return ""
    return repos.user_email_at(checkout.root)


def placeholder_checkout(project: Project) -> Checkout:
    """A stand-in for a project that has no folder on this machine. No file can be found in it."""
    return Checkout(project=project, path=os.devnull)


def any_checkout(memory: Memory) -> Checkout | None:
    """A checkout to compare with or sign from, when the caller is not in one."""
    return next(iter(memory.project.present_checkouts()), None)


def _repository_of(checkout: Checkout | None) -> repos.Repository | None:
    if not checkout:
        return None
    return repos.repository_at(checkout.root)


def _visibility_from(checkout: Checkout | None, project_id: int) -> visibility.Visibility:
    root = checkout.root if checkout else None
    return visibility.visibility_in(project_id, root)
