"""Joining two projects that are one repository, and splitting one whose clones no longer have the same remote.

A join moves every row that refers to the project that goes; only rows that both have need care. Other apps do their
part in the receivers of the signals here, which are all sent inside the transaction.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Exists, ForeignKey, ManyToOneRel, Model, OuterRef, Q, QuerySet
from django.dispatch import Signal

from memories import recalls
from memories.git import objects, repos
from memories.lib import bulk, files, jobs
from memories.models import (
    Alias,
    ArchiveFile,
    Change,
    Checkout,
    FormerId,
    Memory,
    Origin,
    Project,
    Replacement,
    Retraction,
    Source,
    new_uid,
)
from memories.projects import identity
from memories.projects.identity import Identity
from memories.text import jsonl
from memories.versions import statuses

Line = TypeVar("Line", Memory, Retraction)
INHERITED_FLAGS = ("settled", "personal", "everywhere")  # of two copies of a memory, the survivor gets either's
DECIDING_FIELDS = ("project", "uid", "origin", "purged", "held", *INHERITED_FLAGS)

logger = logging.getLogger(__name__)
before_join = Signal()  # with `kept` and `gone`: merge the rows that both have, since the rest is about to be moved
projects_joined = Signal()  # with `project`
project_split = Signal()  # with `old`, `new` and the `former_uid` of `old`, once the checkouts have moved


def join_projects(kept: Project, gone: Project) -> None:
    """Move everything from `gone` to `kept` and delete `gone`, in one transaction.

    Its uid lives on as an alias, because backups and erasures name it.
    """
    recalls.store_logged_entries()  # they name their project
    with transaction.atomic():
        if Project.objects.filter(pk__in=[kept.pk, gone.pk]).count() < 2:  # another process was first
            return
        kept.refresh_from_db()
        gone.refresh_from_db()
        _join_sharing_settings(kept, gone)

        _drop_duplicate_lines(Memory.objects.filter(project=gone), Retraction.objects.filter(project=gone), kept)
        same_alias = Alias.objects.filter(project=kept, kind=OuterRef("kind"), value=OuterRef("value"))
        gone.aliases.filter(Exists(same_alias)).delete()
        before_join.send(Project, kept=kept, gone=gone)

        # The changes are recorded anew, since the index has passed their old ids.
        changes = Change.objects.filter(project=gone)
        for kind in set(changes.values_list("kind", flat=True)):
            Change.record(kept.pk, kind, changes.filter(kind=kind).values_list("ref", flat=True))
        for key in foreign_keys_to(Project):
            key.model._default_manager.filter(**{key.name: gone}).update(**{key.name: kept})
        Alias.objects.get_or_create(project=kept, kind=Alias.Kind.BACKUP, value=gone.uid)
        Project.objects.filter(pk=gone.pk).delete()

        _apply_corrections(kept)
        projects_joined.send(Project, project=kept)
    logger.info("Joined project %s to project %s", gone.pk, kept.pk)


def move_memories(memory_ids: Collection[int], source: Project, target: Project) -> None:
    """Move some memories to another project, with the lines that correct or retract them."""
    with transaction.atomic():
        source.refresh_from_db()
        for pks in jobs.batched(memory_ids):
            uids = list(Memory.objects.filter(pk__in=pks, project=source).values_list("uid", flat=True))
            versions = statuses.reachable_uids(statuses.load_successors(source.pk, uids), uids)
            memories = Memory.objects.filter(project=source, uid__in=versions)
            retractions = Retraction.objects.filter(project=source, target__in=versions)
            _drop_duplicate_lines(memories, retractions, target)
            Change.record(target.pk, "memory", memories.values_list("pk", flat=True))
            memories.update(project=target)
            retractions.update(project=target)
            statuses.update_statuses(target.pk, versions)
        _renew_uid(source)


def foreign_keys_to(model: type[Model]) -> list["ForeignKey[Any, Any]"]:
    """Return the foreign keys of every app that point at a model, including those with no reverse accessor."""
    relations = model._meta.get_fields(include_hidden=True)
    return [relation.field for relation in relations if isinstance(relation, ManyToOneRel)]


def _renew_uid(project: Project) -> None:
    """Give a project a new uid, so that its index is built anew. `Change` cannot say that a row has left a project."""
    Alias.objects.get_or_create(project=project, kind=Alias.Kind.BACKUP, value=project.uid)
    project.uid = new_uid()
    project.save(update_fields=["uid"])


def _join_sharing_settings(kept: Project, gone: Project) -> None:
    """Keep sharing on if either project shared. What was stored with it off is then shared only on request."""
    if kept.sharing != gone.sharing:
        private = gone if kept.sharing else kept
        for model in (Memory, Retraction):
            model.objects.filter(project=private, held=False, settled=False).update(withheld=True)
    kept.sharing |= gone.sharing
    kept.invited |= gone.invited
    kept.exported_at = max(filter(None, [kept.exported_at, gone.exported_at]), default=None)
    kept.save(update_fields=["sharing", "invited", "exported_at"])


def _drop_duplicate_lines(memories: QuerySet[Memory], retractions: QuerySet[Retraction], target: Project) -> None:
    """Leave one row for each of these memories and retractions whose uid the target has too."""
    in_target = Memory.objects.filter(project=target)
    for memory_pairs in _duplicate_pairs(memories.only(*DECIDING_FIELDS), in_target.only(*DECIDING_FIELDS)):
        _merge_memory_pairs(memory_pairs)
    for retraction_pairs in _duplicate_pairs(retractions, Retraction.objects.filter(project=target)):
        for survivor, duplicate in retraction_pairs:
            survivor.settled |= duplicate.settled
            survivor.is_binding |= duplicate.is_binding
            survivor.erase |= duplicate.erase
            survivor.save(update_fields=["settled", "is_binding", "erase"])
            duplicate.delete()


def _duplicate_pairs(arriving: QuerySet[Line], resident: QuerySet[Line]) -> Iterator[list[tuple[Line, Line]]]:
    """Yield batches of the rows that have the same uid. In each pair, the row to keep comes first."""
    has_duplicate = Exists(resident.filter(uid=OuterRef("uid")))
    for batch in jobs.in_pages(arriving.filter(has_duplicate)):
        uids = [line.uid for line in batch]
        by_uid = {line.uid: line for line in resident.filter(uid__in=uids)}
        pairs = []
        for line in batch:
            other = by_uid[line.uid]
            if _precedence(line) > _precedence(other):
                pairs.append((line, other))
            else:
                pairs.append((other, line))
        yield pairs


def _precedence(line: Memory | Retraction) -> tuple[bool, ...]:
    """Rank two copies of a line. An erasure wins, and then the author's own row, which knows more than a shared one."""
    is_purged = isinstance(line, Memory) and line.purged
    return is_purged, line.origin == Origin.LOCAL, line.origin != Origin.SHARED, line.is_published


def _merge_memory_pairs(pairs: list[tuple[Memory, Memory]]) -> None:
    """Delete each pair's duplicate, and give its flags, sources, binding corrections and ids to the survivor.

    Two clones have a whole archive in common, so there is no query for each pair.
    """
    survivors = {duplicate.pk: survivor for survivor, duplicate in pairs}
    for flag in INHERITED_FLAGS:
        gaining = []
        for survivor, duplicate in pairs:
            if getattr(duplicate, flag) and not getattr(survivor, flag):
                gaining.append(survivor.pk)
        Memory.objects.filter(pk__in=gaining).update(**{flag: True})

    copies = []
    for source in Source.objects.filter(memory__in=survivors):
        survivor = survivors[source.memory_id]
        if not survivor.purged:
            source.pk = None
            source.memory = survivor
            copies.append(source)
    Source.objects.bulk_create(copies, ignore_conflicts=True)

    for binding in Replacement.objects.filter(memory__in=survivors, is_binding=True):
        Replacement.objects.filter(memory=survivors[binding.memory_id], target=binding.target).update(is_binding=True)

    earlier_ids = FormerId.objects.filter(memory__in=survivors)
    former_ids = [FormerId(pk=earlier.pk, memory=survivors[earlier.memory_id]) for earlier in earlier_ids]
    deleted_by_project = defaultdict(list)
    for survivor, duplicate in pairs:
        former_ids.append(FormerId(pk=duplicate.pk, memory=survivor))
        deleted_by_project[duplicate.project_id].append(duplicate.pk)
    for project_id, pks in deleted_by_project.items():
        Change.record(project_id, "memory", pks)
    Memory.objects.filter(pk__in=survivors).only("pk").delete()
    FormerId.objects.bulk_create(former_ids, ignore_conflicts=True)


def _apply_corrections(project: Project) -> None:
    """Update statuses after a join, since a line of one project may correct or retract a memory of the other."""
    retractions = Retraction.objects.filter(project=project)
    targets = set(Replacement.objects.filter(memory__project=project).values_list("target", flat=True))
    targets.update(retractions.values_list("target", flat=True))
    statuses.update_statuses(project.pk, targets)
    purged = Memory.objects.filter(project=project, purged=True)
    retractions.filter(target__in=purged.values("uid")).update(reason="")


@dataclass
class CloneGroup:
    """The clones of a project that have one remote."""

    clones: dict[repos.Repository, Identity] = field(default_factory=dict)

    def remotes(self) -> set[str]:
        spellings: set[str] = set()
        for ids in self.clones.values():
            spellings.update(ids.spellings, ids.written)
        return spellings

    def has_checkout(self, checkout: Checkout) -> bool:
        repository = repos.repository_at(checkout.root)
        if repository:
            return any(repository.common_dir == clone.common_dir for clone in self.clones)
        return any(identity.is_of_clone(checkout.signature, clone) for clone in self.clones)

    def has_pilot_folder(self) -> bool:
        return any((clone.root / ".pilot").is_dir() for clone in self.clones)

    def line_uids(self) -> set[str]:
        """Return the uids of the shared lines in these clones' working files and on their default branches."""
        uids: set[str] = set()
        for clone in self.clones:
            for path, _ in files.walk_files(clone.root / jsonl.ARCHIVE_FOLDER, ".jsonl", f"{jsonl.ARCHIVE_FOLDER}/"):
                uids |= jsonl.uids_in_file(clone.root, path)
            for tip in clone.default_tips():
                blobs = [entry.blob for entry in clone.tree(tip, jsonl.ARCHIVE_FOLDER)]
                uids.update(*map(jsonl.uids_in_content, objects.read_blobs(clone, blobs)))
        return uids


def split_by_remote(project: Project) -> None:
    """Make a new project for each further remote among a project's clones, as with two copies of a template.

    The oldest clone keeps the project, and with it whatever no checkout is known to have made.
    """
    clones = identity.present_clones(project)
    if len(clones) < 2:
        return
    groups: list[CloneGroup] = []
    for clone in clones:
        ids = identity.identify_repository(clone)
        if not ids.remote:  # it is known by its root commit, so it stays
            continue
        group = next((group for group in groups if group.remotes().intersection(ids.spellings)), None)
        if not group:
            group = CloneGroup()
            groups.append(group)
        group.clones[clone] = ids
    for leaving in groups[1:]:
        _split_project(project, groups[0], leaving)


def _split_project(old: Project, staying: CloneGroup, leaving: CloneGroup) -> None:
    checkout_ids = [checkout.pk for checkout in old.checkouts.all() if leaving.has_checkout(checkout)]
    leaving_uids = leaving.line_uids()
    staying_uids = staying.line_uids()
    with transaction.atomic():
        moving = old.checkouts.filter(pk__in=checkout_ids)
        if not moving.exists():  # another process was first
            return
        old.refresh_from_db()
        # Sharing was turned on in one checkout, and must not begin to write in an unrelated repository.
        new_shares = old.sharing and leaving.has_pilot_folder()
        old_shares = old.sharing and staying.has_pilot_folder()
        new = Project.objects.create(name=identity.project_name(next(iter(leaving.clones))), sharing=new_shares)
        moving.update(project=new)

        paths = list(new.checkouts.values_list("path", flat=True))
        git_dir_ids = [ids.git_dir for ids in leaving.clones.values()]
        old.aliases.filter(kind=Alias.Kind.PATH, value__in=paths).update(project=new)
        old.aliases.filter(kind=Alias.Kind.GIT_DIR, value__in=git_dir_ids).delete()
        old.aliases.filter(kind=Alias.Kind.REMOTE, value__in=leaving.remotes() - staying.remotes()).delete()
        for ids in leaving.clones.values():
            identity.store_aliases(new, ids)
        _move_lines(old, new, leaving, leaving_uids, staying_uids)

        # Each side reads its own day files again, and so gets the lines that both have.
        ArchiveFile.objects.filter(project=old).delete()
        Checkout.objects.filter(project__in=[old, new]).update(archive_signature="")
        Project.objects.filter(pk=old.pk).update(default_tips="", sharing=old_shares)
        former_uid = old.uid
        _renew_uid(old)
        project_split.send(Project, old=old, new=new, former_uid=former_uid)
    logger.info("Split project %s from project %s", new.pk, old.pk)


def _move_lines(
    old: Project, new: Project, leaving: CloneGroup, leaving_uids: set[str], staying_uids: set[str]
) -> None:
    """Move the memories that the leaving clones made or that were read from them, with their retractions."""
    git_dirs = [str(clone.common_dir) for clone in leaving.clones]
    git_dirs += [f"{checkout.path}/.git" for checkout in new.checkouts.all()]  # where they were before a move
    old.works.filter(clone__in=git_dirs).update(project=new)

    was_read_there = Q(origin=Origin.SHARED, clone="", uid__in=bulk.in_list(leaving_uids - staying_uids))
    Memory.objects.filter(Q(clone__in=git_dirs) | was_read_there, project=old).update(project=new)
    moved = Memory.objects.filter(project=new)
    moved_uids = set(moved.values_list("uid", flat=True))
    Change.record_memories(new.pk, moved)

    for retraction in Retraction.objects.filter(project=old, target__in=bulk.in_list(moved_uids | leaving_uids)):
        if retraction.target in staying_uids:  # both sides need it, so it is copied
            retraction.pk = None
        retraction.project = new
        retraction.save()
    for project, other in ((old, new), (new, old)):
        Retraction.objects.filter(project=project, work__project=other).update(work=None)
        statuses.update_statuses(project.pk, set(Memory.objects.filter(project=project).values_list("uid", flat=True)))


def withhold_orphaned_memories(project: Project) -> None:
    """Share only on request the unpublished memories of clones that are gone.

    Call it once the clones' remotes have changed: such a clone may have been a template's copy for another repository.
    """
    present = [str(clone.common_dir) for clone in identity.present_clones(project)]
    unpublished = Memory.objects.filter(project=project, origin=Origin.LOCAL, held=False, settled=False)
    unpublished.filter(machine="").exclude(clone__in=["", *present]).update(withheld=True)
