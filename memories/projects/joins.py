"""Making one project of two. Every row that refers to the one that goes is moved; only doubles need special care."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from django.db import transaction
from django.db.models import Exists, ManyToOneRel, OuterRef, Q, QuerySet
from django.dispatch import Signal

from memories import recalls
from memories.git import repos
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
Survivors = dict[int, Memory]  # by the id of the double that each replaces
INHERITED_FLAGS = ("settled", "personal", "everywhere")  # the row that stays gets those that either has
DECIDING_FIELDS = ("project", "uid", "origin", "purged", "held", *INHERITED_FLAGS)

logger = logging.getLogger(__name__)
# Both are sent inside the transaction.
before_join = Signal()  # with kept and gone: settle what both have, since the rest is about to be moved
projects_joined = Signal()  # with project


def join_projects(kept: Project, gone: Project) -> None:
    """All or nothing. `gone` is deleted, and its uid lives on as an alias, for backups and erasures."""
    recalls.store_logged_entries()  # receipts name their project
    with transaction.atomic():
        both = Project.objects.filter(pk__in=[kept.pk, gone.pk])
        if both.count() < 2:  # another process was first
            return
        kept.refresh_from_db()
        gone.refresh_from_db()
        _join_switches(kept, gone)
        _drop_duplicate_memories(Memory.objects.filter(project=gone), kept)
        _drop_duplicate_retractions(Retraction.objects.filter(project=gone), kept)
        _drop_double_aliases(gone, kept)
        before_join.send(Project, kept=kept, gone=gone)
        _move_everything(gone, kept)
        _remember_uid(kept, gone.uid)
        Project.objects.filter(pk=gone.pk).delete()
        _update_statuses(kept)
        projects_joined.send(Project, project=kept)
    logger.info("Joined project %s to project %s", gone.pk, kept.pk)


def move_memories(memories: Collection[int], source: Project, target: Project) -> None:
    """Some of a project's memories, with the lines that correct or retract them."""
    with transaction.atomic():
        source.refresh_from_db()
        for pks in jobs.batched(memories):
            _move_batch(pks, source, target)
        renew_uid(source)


def renew_uid(project: Project) -> None:
    """`Change` cannot tell an index that a row has left for another project. Under a new uid it is built anew."""
    _remember_uid(project, project.uid)
    project.uid = new_uid()
    project.save(update_fields=["uid"])


def _move_batch(pks: list[int], source: Project, target: Project) -> None:
    chosen = Memory.objects.filter(pk__in=pks, project=source)
    uids = list(chosen.values_list("uid", flat=True))
    versions = statuses.reachable_uids(statuses.load_successors(source.pk, uids), uids)
    memories = Memory.objects.filter(project=source, uid__in=versions)
    retractions = Retraction.objects.filter(project=source, target__in=versions)
    _drop_duplicate_memories(memories, target)
    _drop_duplicate_retractions(retractions, target)
    Change.record(target.pk, "memory", memories.values_list("pk", flat=True))
    memories.update(project=target)
    retractions.update(project=target)
    statuses.update_statuses(target.pk, versions)


def _remember_uid(project: Project, uid: str) -> None:
    Alias.objects.get_or_create(project=project, kind=Alias.Kind.BACKUP, value=uid)


def _join_switches(kept: Project, gone: Project) -> None:
    """Sharing goes on if either shared. What was stored with the switch off is then shared only on request."""
    for project in (kept, gone):
        if kept.sharing != gone.sharing and not project.sharing:
            _withhold(project)
    kept.sharing |= gone.sharing
    kept.invited |= gone.invited
    exports = filter(None, [kept.exported_at, gone.exported_at])
    kept.exported_at = max(exports, default=None)
    kept.save(update_fields=["sharing", "invited", "exported_at"])


def _withhold(project: Project) -> None:
    for model in (Memory, Retraction):
        unpublished = model.objects.filter(project=project, held=False, settled=False)
        unpublished.update(withheld=True)


def _drop_double_aliases(gone: Project, kept: Project) -> None:
    same = Alias.objects.filter(project=kept, kind=OuterRef("kind"), value=OuterRef("value"))
    gone.aliases.filter(Exists(same)).delete()


def _drop_duplicate_memories(memories: QuerySet[Memory], target: Project) -> None:
    """Leave one row for each uid that the target has too."""
    theirs = Memory.objects.filter(project=target)
    for pairs in _duplicate_pairs(memories.only(*DECIDING_FIELDS), theirs.only(*DECIDING_FIELDS)):
        _merge_memory_pairs(pairs)


def _drop_duplicate_retractions(retractions: QuerySet[Retraction], target: Project) -> None:
    for pairs in _duplicate_pairs(retractions, Retraction.objects.filter(project=target)):
        for retraction, double in pairs:
            retraction.settled |= double.settled
            retraction.is_binding |= double.is_binding
            retraction.erase |= double.erase
            retraction.save(update_fields=["settled", "is_binding", "erase"])
            double.delete()


def _duplicate_pairs(arriving: QuerySet[Line], resident: QuerySet[Line]) -> Iterator[list[tuple[Line, Line]]]:
    """The rows that have the same uid, in batches. In each pair, the row to keep comes first."""
    has_double = Exists(resident.filter(uid=OuterRef("uid")))
    for batch in jobs.in_pages(arriving.filter(has_double)):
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
    """An erasure wins, and then an author's own row, which knows more than a copy read from the repository."""
    is_purged = isinstance(line, Memory) and line.purged
    is_local = line.origin == Origin.LOCAL
    is_own = line.origin != Origin.SHARED
    return is_purged, is_local, is_own, line.is_published


def _merge_memory_pairs(pairs: list[tuple[Memory, Memory]]) -> None:
    """Delete each pair's double. Two clones have a whole archive in common, so there is no query for each pair."""
    heirs = {double.pk: memory for memory, double in pairs}
    _inherit_marks(pairs)
    _inherit_sources(heirs)
    _inherit_bindings(heirs)
    former_ids = _former_ids(heirs)
    by_project = defaultdict(list)
    for _, double in pairs:
        by_project[double.project_id].append(double.pk)
    for project_id, pks in by_project.items():
        Change.record(project_id, "memory", pks)
    Memory.objects.filter(pk__in=heirs).only("pk").delete()
    FormerId.objects.bulk_create(former_ids, ignore_conflicts=True)


def _inherit_marks(pairs: list[tuple[Memory, Memory]]) -> None:
    for mark in INHERITED_FLAGS:
        gaining = []
        for memory, double in pairs:
            if getattr(double, mark) and not getattr(memory, mark):
                gaining.append(memory.pk)
        Memory.objects.filter(pk__in=gaining).update(**{mark: True})


def _inherit_sources(heirs: Survivors) -> None:
    copies = []
    for source in Source.objects.filter(memory__in=heirs):
        heir = heirs[source.memory_id]
        if not heir.purged:
            source.pk = None
            source.memory = heir
            copies.append(source)
    Source.objects.bulk_create(copies, ignore_conflicts=True)


def _inherit_bindings(heirs: Survivors) -> None:
    for binding in Replacement.objects.filter(memory__in=heirs, is_binding=True):
        same = Replacement.objects.filter(memory=heirs[binding.memory_id], target=binding.target)
        same.update(is_binding=True)


def _former_ids(heirs: Survivors) -> list[FormerId]:
    """Unsaved rows that lead from the doubles' ids, present and former, to their heirs."""
    former_ids = []
    for former in FormerId.objects.filter(memory__in=heirs):
        former_ids.append(FormerId(pk=former.pk, memory=heirs[former.memory_id]))
    for pk, heir in heirs.items():
        former_ids.append(FormerId(pk=pk, memory=heir))
    return former_ids


def _move_everything(gone: Project, kept: Project) -> None:
    # The changes are recorded anew, since the index has passed their old ids.
    changes = Change.objects.filter(project=gone)
    for kind in set(changes.values_list("kind", flat=True)):
        refs = changes.filter(kind=kind).values_list("ref", flat=True)
        Change.record(kept.pk, kind, refs)
    for relation in Project._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel):
            name = relation.field.name
            rows = relation.field.model._default_manager
            rows.filter(**{name: gone}).update(**{name: kept})


def _update_statuses(project: Project) -> None:
    """A line of the one project may correct or retract a memory of the other."""
    replacements = Replacement.objects.filter(memory__project=project)
    retractions = Retraction.objects.filter(project=project)
    targets = set(replacements.values_list("target", flat=True))
    targets.update(retractions.values_list("target", flat=True))
    statuses.update_statuses(project.pk, targets)
    purged = Memory.objects.filter(project=project, purged=True)
    retractions.filter(target__in=purged.values("uid")).update(reason="")


# JOINED: Making two projects of one, when its clones no longer have the same remote, as with two copies of a
# JOINED: template.
# Inside the transaction, with old and new. The checkouts have moved, and `old` had `former_uid` until now.
project_split = Signal()


@dataclass
class CloneGroup:
    """The clones of a project that have one remote."""

    clones: dict[repos.Repository, Identity] = field(default_factory=dict)

    def remotes(self) -> set[str]:
        spellings: set[str] = set()
        for found in self.clones.values():
            spellings.update(found.spellings, found.written)
        return spellings

    def has(self, checkout: Checkout) -> bool:
        repository = repos.repository_at(checkout.root)
        if repository:
            return any(repository.common_dir == clone.common_dir for clone in self.clones)
        return any(identity.is_of_clone(checkout.signature, clone) for clone in self.clones)

    def shares(self) -> bool:
        """The switch was turned on in one checkout, and must not begin to write in an unrelated repository."""
        return any((clone.root / ".pilot").is_dir() for clone in self.clones)

    def line_uids(self) -> set[str]:
        """Of the lines in its working files and on its default branch."""
        uids: set[str] = set()
        for clone in self.clones:
            for path, _ in files.walk_files(clone.root / jsonl.ARCHIVE_FOLDER, ".jsonl", f"{jsonl.ARCHIVE_FOLDER}/"):
                uids |= jsonl.uids_in_file(clone.root, path)
            for tip in clone.default_tips():
                blobs = [entry.blob for entry in clone.tree(tip, jsonl.ARCHIVE_FOLDER)]
                uids.update(*map(jsonl.uids_in_content, clone.blobs(blobs)))
        return uids


def split_by_remote(project: Project) -> None:
    """The oldest clone keeps the project, and with it whatever no checkout is known to have made."""
    clones = identity.present_clones(project)
    if len(clones) < 2:
        return
    sides: list[CloneGroup] = []
    for clone in clones:
        found = identity.identify_repository(clone)
        if not found.remote:  # it is known by its root commit, so it stays
            continue
        side = next((one for one in sides if not one.remotes().isdisjoint(found.spellings)), None)
        if not side:
            side = CloneGroup()
            sides.append(side)
        side.clones[clone] = found
    for leaving in sides[1:]:
        _split_project(project, sides[0], leaving)


def _split_project(old: Project, staying: CloneGroup, leaving: CloneGroup) -> None:
    """All or nothing."""
    checkouts = [checkout for checkout in old.checkouts.all() if leaving.has(checkout)]
    leaving_uids = leaving.line_uids()
    staying_uids = staying.line_uids()
    with transaction.atomic():
        moving = old.checkouts.filter(pk__in=[checkout.pk for checkout in checkouts])
        if not moving.exists():  # another process was first
            return
        old.refresh_from_db()
        name = identity.project_name(next(iter(leaving.clones)))
        new = Project.objects.create(name=name, sharing=old.sharing and leaving.shares())
        moving.update(project=new)
        _move_aliases(old, new, staying, leaving)
        _move_lines(old, new, leaving, leaving_uids, staying_uids)

        # Each side reads its own day files again, and so gets the lines that both have.
        ArchiveFile.objects.filter(project=old).delete()
        Checkout.objects.filter(project__in=[old, new]).update(archive_signature="")
        Project.objects.filter(pk=old.pk).update(default_tips="", sharing=old.sharing and staying.shares())
        former_uid = old.uid
        renew_uid(old)
        project_split.send(Project, old=old, new=new, former_uid=former_uid)
    logger.info("Parted project %s from project %s", new.pk, old.pk)


def _move_aliases(old: Project, new: Project, staying: CloneGroup, leaving: CloneGroup) -> None:
    paths = list(new.checkouts.values_list("path", flat=True))
    git_dirs = [found.git_dir for found in leaving.clones.values()]
    remotes = leaving.remotes() - staying.remotes()
    old.aliases.filter(kind=Alias.Kind.PATH, value__in=paths).update(project=new)
    old.aliases.filter(kind=Alias.Kind.GIT_DIR, value__in=git_dirs).delete()
    old.aliases.filter(kind=Alias.Kind.REMOTE, value__in=remotes).delete()
    for found in leaving.clones.values():
        identity.store_aliases(new, found)


def _move_lines(
    old: Project, new: Project, leaving: CloneGroup, leaving_uids: set[str], staying_uids: set[str]
) -> None:
    """A memory follows the clone that made it, or that it was read from, and a retraction follows its memory."""
    git_dirs = [str(clone.common_dir) for clone in leaving.clones]
    git_dirs += [f"{checkout.path}/.git" for checkout in new.checkouts.all()]  # where they were before a move
    old.works.filter(clone__in=git_dirs).update(project=new)

    was_read_there = Q(origin=Origin.SHARED, clone="", uid__in=bulk.in_list(leaving_uids - staying_uids))
    Memory.objects.filter(Q(clone__in=git_dirs) | was_read_there, project=old).update(project=new)
    moved = Memory.objects.filter(project=new)
    moved_uids = set(moved.values_list("uid", flat=True))
    Change.record_memories(new.pk, moved)

    for retraction in Retraction.objects.filter(project=old, target__in=bulk.in_list(moved_uids | leaving_uids)):
        if retraction.target in staying_uids:  # both sides need it
            retraction.pk = None
        retraction.project = new
        retraction.save()
    for project, other in ((old, new), (new, old)):
        Retraction.objects.filter(project=project, work__project=other).update(work=None)
        statuses.update_statuses(project.pk, set(Memory.objects.filter(project=project).values_list("uid", flat=True)))


def withhold_orphaned_memories(project: Project) -> None:
    """What a clone that is gone learned may be about another repository, as with copies of a template.

    So once the clones' remotes have changed, it is shared only on request.
    """
    present = [str(clone.common_dir) for clone in identity.present_clones(project)]
    unpublished = Memory.objects.filter(project=project, origin=Origin.LOCAL, held=False, settled=False)
    unpublished.exclude(clone__in=["", *present]).update(withheld=True)
