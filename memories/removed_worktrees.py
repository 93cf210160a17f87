"""Pruning the checkout rows of worktrees that have been removed.

The folder stays among its project's aliases, so that a transcript which was recorded there still finds the project.
"""

import os
from pathlib import Path

from django.db import transaction
from django.db.models import ManyToOneRel
from django.dispatch import Signal

from memories import exclusions, signs
from memories.git import repos
from memories.lib import bulk, jobs
from memories.models import Alias, ArchiveFile, Checkout, Project

REMOVED_SIGNATURE = "removed"  # the signature of a checkout that is known to be a removed worktree
# `+` keeps SQLite from walking every project's paths, on each save.
WITHOUT_A_ROW = "+kind = 'path' AND value NOT IN (SELECT path FROM memories_checkout)"

# With gone and heir, inside the transaction. Receivers move or delete the rows that refer to `gone`.
before_prune = Signal()


def pruned_paths(project_id: int) -> list[str]:
    aliases = bulk.select_rows(Alias, ("value",), f"project_id = %s AND {WITHOUT_A_ROW}", project_id)
    return [alias.value for alias in aliases]


def all_checkouts() -> list[Checkout]:
    """Every folder that has been a checkout. The pruned ones are unsaved."""
    stored = Checkout.objects.select_related("project")
    return [*stored, *_pruned_checkouts()]


def _removed_checkout_around(folder: Path) -> Checkout | None:
    """The innermost checkout that held a folder and is gone. It is unsaved if its row has been pruned."""
    paths = [str(path) for path in [folder, *folder.parents]]
    stored = Checkout.objects.filter(path__in=paths).select_related("project")
    candidates = [*stored, *_pruned_checkouts(value__in=paths)]
    gone = [checkout for checkout in candidates if not checkout.root.is_dir()]
    return max(gone, key=lambda checkout: checkout.path, default=None)


def _restore_pruned_checkout(pruned: Checkout) -> Checkout:
    """Store its row again, for a session to refer to."""
    values = {"project": pruned.project, "signature": REMOVED_SIGNATURE}
    checkout, _ = Checkout.objects.get_or_create(path=pruned.path, defaults=values)
    return checkout


def _pruned_checkouts(**conditions: object) -> list[Checkout]:
    aliases = Alias.objects.filter(kind=Alias.Kind.PATH, **conditions)
    aliases = aliases.exclude(value__in=Checkout.objects.values("path"))
    by_path = {}
    # If two projects have used one path, the later alias wins.
    for alias in aliases.select_related("project").order_by("pk"):
        by_path[alias.value] = Checkout(project=alias.project, path=alias.value, signature=REMOVED_SIGNATURE)
    return list(by_path.values())


def prune_removed_worktrees() -> None:
    for project in Project.objects.order_by("pk"):
        checkouts = list(project.checkouts.order_by("pk"))
        missing = [checkout for checkout in checkouts if _is_missing(checkout)]
        if not missing:
            continue
        present = _present_repositories(checkouts)
        for checkout in missing:
            heir = _successor(checkout, present)
            if heir:
                _prune_checkout(checkout, heir)


def _is_missing(checkout: Checkout) -> bool:
    """A checkout that is or was kept out does not count: its sessions are withheld by that row's path."""
    if os.path.lexists(checkout.path):
        return False
    return not exclusions.was_ever_excluded(checkout.root)


def _present_repositories(checkouts: list[Checkout]) -> list[tuple[Checkout, repos.Repository]]:
    """Main checkouts first."""
    found = []
    for checkout in checkouts:
        repository = repos.repository_at(checkout.root)
        if repository and checkout.is_present():
            found.append((checkout, repository))
    return sorted(found, key=lambda pair: pair[1].is_linked())


def _successor(missing: Checkout, present: list[tuple[Checkout, repos.Repository]]) -> Checkout | None:
    """The checkout that takes over from a removed worktree. None if it may have been moved or unmounted instead."""
    for checkout, repository in present:
        if missing.signature == REMOVED_SIGNATURE:
            return checkout
        if not signs.is_of_clone(missing.signature, repository):
            continue
        if missing.root in repository.worktrees():  # Git still expects it back
            return None
        # Older signatures do not say that it was linked. But a main checkout that was known before it has not moved.
        came_after_main = not repository.is_linked() and checkout.pk < missing.pk
        if signs.is_of_linked_worktree(missing.signature) or came_after_main:
            return checkout
    return None


def _prune_checkout(gone: Checkout, heir: Checkout) -> None:
    with jobs.hold_lock("reading"), transaction.atomic():
        # Another process may have registered a new worktree there, or joined the project to another.
        row = Checkout.objects.filter(pk=gone.pk, project=gone.project_id, signature=gone.signature)
        if not row.exists():
            return
        ArchiveFile.objects.filter(checkout=gone).delete()
        before_prune.send(Checkout, gone=gone, heir=heir)
        if _is_referred_to(gone):
            return
        _renew_alias(gone)
        row.delete()


def _is_referred_to(checkout: Checkout) -> bool:
    """Every foreign key to a checkout cascades, so deleting one that is still in use would delete history."""
    for relation in Checkout._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel):
            rows = relation.field.model._default_manager
            if rows.filter(**{relation.field.name: checkout}).exists():
                return True
    return False


def _renew_alias(checkout: Checkout) -> None:
    """Make it the latest alias of its path."""
    values = {"project_id": checkout.project_id, "kind": Alias.Kind.PATH, "value": checkout.path}
    Alias.objects.filter(**values).delete()
    Alias.objects.create(**values)
