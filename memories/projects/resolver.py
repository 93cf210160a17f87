"""Which project a folder belongs to."""

import os
from contextlib import suppress
from pathlib import Path

from django.db import transaction
from django.db.models import ManyToOneRel
from django.dispatch import Signal

from memories import exclusions
from memories.git import remotes, repos
from memories.lib import bulk, jobs
from memories.lib.errors import Refused
from memories.models import NO_PROJECT, Alias, ArchiveFile, Checkout, Project
from memories.projects import identity, joins
from memories.projects.identity import Identity
from memories.text.strings import printable

# JOINED: Pruning the checkout rows of worktrees that have been removed.  The folder stays among its project's
# JOINED: aliases, so that a transcript which was recorded there still finds the project.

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
        if not identity.is_of_clone(missing.signature, repository):
            continue
        if missing.root in repository.worktrees():  # Git still expects it back
            return None
        # Older signatures do not say that it was linked. But a main checkout that was known before it has not moved.
        came_after_main = not repository.is_linked() and checkout.pk < missing.pk
        if identity.is_of_linked_worktree(missing.signature) or came_after_main:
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


MAX_PATH_CHARS = 4096
MAX_QUOTED_CHARS = 200
OTHER_CLONES = "project_id = %s AND id != %s AND signature NOT LIKE %s"

checkout_found = Signal()  # with checkout: it is new, or was last recognised by older rules


def checkout_for(cwd: str, *, must_exist: bool = True, create: bool = True, even_kept_out: bool = False) -> Checkout:
    """The checkout that holds a folder. Runs no Git process once it is known.

    Without `create`, one that is not known comes back unsaved. One that the user keeps out is refused.
    """
    folder = _real_folder(cwd)
    if not even_kept_out:
        entry = exclusions.exclusion_for(folder)
        if entry:
            raise entry.refusal()
    if not os.path.isdir(folder):
        if must_exist:
            raise Refused(f"cwd: there is no folder {cwd}.")
        # A removed worktree still names its project.
        gone = _removed_checkout_around(folder)
        if gone and create and not gone.pk:
            return _restore_pruned_checkout(gone)
        if gone:
            return gone

    repository = repos.repository_containing(folder)
    root = repository.root if repository else folder
    signature = identity.checkout_signature(root, repository)
    known = _stored_checkout(root)
    if known and known.signature == signature:
        return _recheck_other_clones(known)

    found = identity.identify_repository(repository) if repository else identity.identify_folder(root)
    if repository and not found.remote and _git_refuses(repository):
        signature = ""  # so that Git is asked again next time
    if not even_kept_out:
        identity.refuse_excluded_clone(found)
    name = identity.project_name(repository) if repository else root.name or str(root)
    is_known_clone = known and repository and identity.is_of_clone(known.signature, repository)
    if not create and (even_kept_out or not is_known_clone):
        project = identity.recognise_project(found) or _imported_project_named(name) or Project(name=name)
        return Checkout(path=str(root), project=project)
    has_new_remote = bool(found.remote) and not identity.projects_with_remote(found)
    checkout = _register(found, name, signature)
    if known and (has_new_remote or known.project_id != checkout.project_id):
        joins.withhold_orphaned_memories(known.project)
    if _is_new(checkout, known) and root.is_dir():
        checkout_found.send(Checkout, checkout=checkout)
        checkout.project.refresh_from_db()
    return checkout


def _real_folder(cwd: str) -> Path:
    is_plain = len(cwd) <= MAX_PATH_CHARS and printable(cwd) == cwd
    if not is_plain or not os.path.isabs(cwd):
        given = cwd[:MAX_QUOTED_CHARS]
        raise Refused(f"cwd must be an absolute path of at most {MAX_PATH_CHARS} characters, not {given!r}.")
    return Path(os.path.realpath(cwd))


def _stored_checkout(root: Path) -> Checkout | None:
    """Every request asks this, so it goes round the ORM."""
    for checkout in bulk.select_rows(Checkout, (), "path = %s", str(root)):
        for project in bulk.select_rows(Project, (), "id = %s", checkout.project_id):
            checkout.project = project
            return checkout
    return None


def _git_refuses(repository: repos.Repository) -> bool:
    return not repository.succeeds("rev-parse", "--git-dir")


def _recheck_other_clones(known: Checkout) -> Checkout:
    """Another clone of its project may have been given another remote, and must then be parted from it first."""
    others = bulk.select_rows(
        Checkout, ("path", "signature"), OTHER_CLONES, known.project_id, known.pk, f"% {identity.LINKED}"
    )
    for other in others:
        if identity.has_new_config(other.path, other.signature):
            with suppress(Refused):
                checkout_for(other.path)
            known = _stored_checkout(known.root) or known
    return known


def _is_new(checkout: Checkout, before: Checkout | None) -> bool:
    if not before or before.project_id != checkout.project_id:
        return True
    return not identity.has_current_rules(before.signature)


def _register(found: Identity, name: str, signature: str) -> Checkout:
    if found.remote:
        identity.refresh_related_projects(found)
    with transaction.atomic():
        project = identity.recognise_project(found) or Project.objects.create(name=name)
        identity.store_aliases(project, found)
        if found.folder:
            identity.forget_former_paths(project, found)
        _store_checkout(found.path, project, signature="")  # so that it counts among the clones
    joins.split_by_remote(project)
    project = identity.recognise_project(found) or project
    for twin in identity.duplicate_projects(project, found):
        project, younger = sorted([project, twin], key=lambda one: one.pk)
        joins.join_projects(project, younger)
    with transaction.atomic():
        project = identity.recognise_project(found) or project  # another process may have joined it to a third
        return _store_checkout(found.path, project, signature)


def _store_checkout(path: str, project: Project, signature: str) -> Checkout:
    ArchiveFile.objects.filter(checkout__path=path).exclude(project=project).delete()
    values = {"project": project, "signature": signature, "archive_signature": ""}
    checkout, _ = Checkout.objects.update_or_create(path=path, defaults=values)
    return checkout


def _imported_project_named(name: str) -> Project | None:
    """Imported history that a checkout of this name would get."""
    namesakes = Checkout.objects.filter(project__name=name, project__aliases__kind=Alias.Kind.PATH)
    if namesakes.exists():
        return None
    imported = Project.objects.filter(aliases__kind=Alias.Kind.NAME, aliases__value=name)
    return imported.exclude(aliases__kind=Alias.Kind.PATH).first()


def review_checkouts() -> None:
    """Prune removed worktrees, and identify the other checkouts again."""
    prune_removed_worktrees()
    for checkout in list(Checkout.objects.order_by("pk")):
        if not checkout.is_present():
            continue
        repository = repos.repository_containing(checkout.root)
        if repository and _has_new_spelling(checkout, repository):
            Checkout.objects.filter(pk=checkout.pk).update(signature="")
        with suppress(Refused):
            checkout_for(checkout.path)


def _has_new_spelling(checkout: Checkout, repository: repos.Repository) -> bool:
    """An SSH alias or a global `insteadOf` can change while the repository does not."""
    config = remotes.read_remote_config(repository)
    spellings = remotes.main_remote(config, repository.root).spellings
    known = Alias.objects.filter(project__checkouts=checkout, kind=Alias.Kind.REMOTE, value__in=spellings)
    return known.count() < len(spellings)


def checkout_to_read(cwd: str) -> Checkout:
    """For a request that only reads. A plain folder does not become a project by that, and may come back unsaved."""
    checkout = checkout_for(cwd, create=False)
    if checkout.pk:
        return checkout
    has_pilot_folder = (checkout.root / ".pilot").is_dir()
    if checkout.project.pk or repos.repository_at(checkout.root) or has_pilot_folder:
        return checkout_for(cwd)
    return with_empty_project(checkout)


def with_empty_project(checkout: Checkout) -> Checkout:
    """One whose project is not saved, in a form that any query takes and finds nothing for."""
    if checkout.project.pk is None:
        checkout.project = Project(pk=NO_PROJECT, name=checkout.project.name)
    return checkout


def refuse_if_excluded(cwd: str) -> None:
    if exclusions.current_exclusions() and os.path.isabs(cwd):
        folder = printable(cwd)[:MAX_PATH_CHARS]
        checkout_for(folder, must_exist=False, create=False)
