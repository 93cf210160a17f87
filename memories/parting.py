"""Making two projects of one, when its clones no longer have the same remote, as with two copies of a template."""

import logging
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import Q
from django.dispatch import Signal

from memories import joining, signs
from memories.git import repos
from memories.lib import bulk, files
from memories.models import Alias, ArchiveFile, Change, Checkout, Memory, Origin, Project, Retraction
from memories.signs import Identity
from memories.text import jsonl
from memories.versions import statuses

logger = logging.getLogger(__name__)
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
        return any(signs.is_of_clone(checkout.signature, clone) for clone in self.clones)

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
    clones = signs.present_clones(project)
    if len(clones) < 2:
        return
    sides: list[CloneGroup] = []
    for clone in clones:
        found = signs.identify_repository(clone)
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
        name = signs.project_name(next(iter(leaving.clones)))
        new = Project.objects.create(name=name, sharing=old.sharing and leaving.shares())
        moving.update(project=new)
        _move_aliases(old, new, staying, leaving)
        _move_lines(old, new, leaving, leaving_uids, staying_uids)

        # Each side reads its own day files again, and so gets the lines that both have.
        ArchiveFile.objects.filter(project=old).delete()
        Checkout.objects.filter(project__in=[old, new]).update(archive_signature="")
        Project.objects.filter(pk=old.pk).update(default_tips="", sharing=old.sharing and staying.shares())
        former_uid = old.uid
        joining.renew_uid(old)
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
        signs.store_aliases(new, found)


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
    present = [str(clone.common_dir) for clone in signs.present_clones(project)]
    unpublished = Memory.objects.filter(project=project, origin=Origin.LOCAL, held=False, settled=False)
    unpublished.exclude(clone__in=["", *present]).update(withheld=True)
