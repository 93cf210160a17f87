"""Finding the checkout and project of a folder, and keeping the `Checkout` rows in step with the disk.

The row of a removed worktree is pruned. Its path stays among the project's aliases, so that a transcript which was
recorded there still finds the project.
"""

import os
import zlib
from contextlib import suppress
from datetime import date
from pathlib import Path

from django.db import transaction
from django.dispatch import Signal

from memories import exclusions
from memories.git import config, remotes, repos
from memories.lib import bulk, files, jobs
from memories.lib.errors import Refused
from memories.models import NO_PROJECT, Alias, ArchiveFile, Checkout, Counter, Project
from memories.projects import identity, joins
from memories.projects.identity import Identity
from memories.text.strings import printable

MAX_PATH_CHARS = 4096
MAX_QUOTED_CHARS = 200
REMOVED_SIGNATURE = "removed"  # of a checkout that is known to be a removed worktree
REVIEWED_SETTINGS = "reviewed settings"  # a counter

# Sent with `checkout` when it is new to its project, or was last recognised by older rules.
checkout_found = Signal()
# Sent with `gone` and `successor`, inside the transaction. Receivers move or delete the rows that refer to `gone`.
before_prune = Signal()


def checkout_for(cwd: str, *, must_exist: bool = True, create: bool = True, even_if_excluded: bool = False) -> Checkout:
    """Return the checkout that holds a folder. Once the checkout is known, this runs no Git process.

    Without `create`, an unknown checkout comes back unsaved. An excluded folder is refused.
    """
    if len(cwd) > MAX_PATH_CHARS or printable(cwd) != cwd or not os.path.isabs(cwd):
        given = cwd[:MAX_QUOTED_CHARS]
        raise Refused(f"cwd must be an absolute path of at most {MAX_PATH_CHARS} characters, not {given!r}.")
    folder = Path(os.path.realpath(cwd))
    if not even_if_excluded:
        exclusion = exclusions.exclusion_for(folder)
        if exclusion:
            raise exclusion.refusal()
    if not os.path.isdir(folder):
        if must_exist:
            raise Refused(f"cwd: there is no folder {cwd}.")
        removed = _removed_checkout_around(folder, create)
        if removed:
            return removed

    repository = repos.repository_containing(folder)
    root = repository.root if repository else folder
    stored = _stored_checkout(root)
    if not stored:  # it may be known under another spelling
        root = files.spelt_as_on_disk(root)
        repository = repos.repository_at(root)
        stored = _stored_checkout(root)
    signature = identity.checkout_signature(root, repository)
    if stored and stored.signature == signature:
        return _recheck_other_clones(stored)

    # The checkout is new or has changed, so it is identified afresh.
    if repository:
        ids = identity.identify_repository(repository)
        name = identity.project_name(repository)
        if not ids.remote and not repository.succeeds("rev-parse", "--git-dir"):
            signature = ""  # Git refuses the repository, so it is asked again next time
    else:
        ids = Identity(str(root), folder=identity.folder_id(root))
        name = root.name or str(root)
    if not even_if_excluded:
        identity.refuse_excluded_clone(ids)
    # A known clone whose remote has changed is stored even without `create`, since its project may have to be split.
    is_known_clone = stored and repository and identity.is_of_clone(stored.signature, repository)
    if not create and (even_if_excluded or not is_known_clone):
        project = identity.recognise_project(ids) or _imported_project_named(name) or Project(name=name)
        return Checkout(path=str(root), project=project)
    return _register(ids, name, signature, stored)


def checkout_to_read(cwd: str) -> Checkout:
    """Return the checkout for a request that only reads.

    Reading does not make a project of a plain folder, so such a checkout may come back unsaved.
    """
    checkout = checkout_for(cwd, create=False)
    if checkout.pk:
        return checkout
    if checkout.project.pk or repos.repository_at(checkout.root) or (checkout.root / ".pilot").is_dir():
        return checkout_for(cwd)
    return with_empty_project(checkout)


def with_empty_project(checkout: Checkout) -> Checkout:
    """Replace a checkout's unsaved project with one that any query accepts and finds nothing for."""
    if checkout.project.pk is None:
        checkout.project = Project(pk=NO_PROJECT, name=checkout.project.name)
    return checkout


def refuse_if_excluded(cwd: str) -> None:
    """Raise `Excluded` if the folder is excluded, or is in a copy of an excluded repository."""
    if exclusions.current_exclusions() and os.path.isabs(cwd):
        folder = printable(cwd)[:MAX_PATH_CHARS]
        checkout_for(folder, must_exist=False, create=False)


def _removed_checkout_around(folder: Path, create: bool) -> Checkout | None:
    """Return the innermost checkout that held a folder and is gone.

    With `create`, a pruned row is stored again, for a session to refer to.
    """
    paths = [str(path) for path in [folder, *folder.parents]]
    stored = Checkout.objects.filter(path__in=paths).select_related("project")
    removed = [checkout for checkout in [*stored, *_pruned_checkouts(value__in=paths)] if not checkout.root.is_dir()]
    innermost = max(removed, key=lambda checkout: checkout.path, default=None)
    if innermost and create and not innermost.pk:
        values = {"project": innermost.project, "signature": REMOVED_SIGNATURE}
        innermost, _ = Checkout.objects.get_or_create(path=innermost.path, defaults=values)
    return innermost


def _stored_checkout(root: Path) -> Checkout | None:
    # Every request asks this, so it bypasses the ORM.
    for checkout in bulk.select_rows(Checkout, (), "path = %s", str(root)):
        for project in bulk.select_rows(Project, (), "id = %s", checkout.project_id):
            checkout.project = project
            return checkout
    return None


def _recheck_other_clones(checkout: Checkout) -> Checkout:
    """Split off any other clone of the project that was given another remote, and return the checkout as it then is."""
    condition = "project_id = %s AND id != %s AND signature NOT LIKE %s"
    linked = f"% {identity.LINKED}"
    for other in bulk.select_rows(Checkout, ("path", "signature"), condition, checkout.project_id, checkout.pk, linked):
        if identity.has_new_config(other.path, other.signature):
            with suppress(Refused):
                checkout_for(other.path)
            checkout = _stored_checkout(checkout.root) or checkout
    return checkout


def _imported_project_named(name: str) -> Project | None:
    """Return the imported project that a new checkout of this name would be given."""
    if Checkout.objects.filter(project__name=name, project__aliases__kind=Alias.Kind.PATH).exists():
        return None
    imported = Project.objects.filter(aliases__kind=Alias.Kind.NAME, aliases__value=name)
    return imported.exclude(aliases__kind=Alias.Kind.PATH).first()


def _register(ids: Identity, name: str, signature: str, before: Checkout | None) -> Checkout:
    """Store a new or changed checkout, and split or join projects as its remote requires."""
    has_new_remote = bool(ids.remote) and not identity.projects_with_remote(ids)
    if ids.remote:
        identity.refresh_related_projects(ids)
    with transaction.atomic():
        project = identity.recognise_project(ids) or Project.objects.create(name=name)
        identity.store_aliases(project, ids)
        if ids.folder:
            identity.forget_former_paths(project, ids)
        _store_checkout(ids.path, project, signature="")  # so that it counts among the clones

    joins.split_by_remote(project)
    project = identity.recognise_project(ids) or project
    for duplicate in identity.duplicate_projects(project, ids):
        project, younger = sorted([project, duplicate], key=lambda each: each.pk)
        joins.join_projects(project, younger)
    with transaction.atomic():
        project = identity.recognise_project(ids) or project  # another process may have joined it to a third
        checkout = _store_checkout(ids.path, project, signature)

    has_changed_project = before and before.project_id != checkout.project_id
    if before and (has_new_remote or has_changed_project):
        joins.withhold_orphaned_memories(before.project)
    is_new = not before or has_changed_project or not identity.has_current_rules(before.signature)
    if is_new and checkout.root.is_dir():
        checkout_found.send(Checkout, checkout=checkout)
        checkout.project.refresh_from_db()
    return checkout


def _store_checkout(path: str, project: Project, signature: str) -> Checkout:
    ArchiveFile.objects.filter(checkout__path=path).exclude(project=project).delete()
    values = {"project": project, "signature": signature, "archive_signature": ""}
    checkout, _ = Checkout.objects.update_or_create(path=path, defaults=values)
    return checkout


def review_checkouts() -> None:
    """Prune the rows of removed worktrees, and identify the other checkouts again."""
    for project in Project.objects.order_by("pk"):
        _prune_removed_worktrees(project)
    # An SSH alias or a global `insteadOf` can change a remote while the repository does not change.
    settings_files = [*config.global_files(), *remotes.ssh_config_files()]
    settings = zlib.crc32(f"{date.today()} {list(map(files.file_signature, settings_files))}".encode())
    may_have_new_remotes = settings != Counter.read(REVIEWED_SETTINGS)  # the date is for the files that those include
    for checkout in list(Checkout.objects.order_by("pk")):
        if not checkout.is_present():
            continue
        if may_have_new_remotes and _has_new_spelling(checkout):
            Checkout.objects.filter(pk=checkout.pk).update(signature="")
        with suppress(Refused):
            checkout_for(checkout.path)
    if may_have_new_remotes:
        Counter.objects.update_or_create(name=REVIEWED_SETTINGS, defaults={"value": settings})


def _has_new_spelling(checkout: Checkout) -> bool:
    """Return whether the checkout's remote has a spelling that its project is not known by."""
    repository = repos.repository_containing(checkout.root)
    if not repository:
        return False
    spellings = remotes.main_remote(remotes.read_remote_config(repository), repository.root).spellings
    known = Alias.objects.filter(project__checkouts=checkout, kind=Alias.Kind.REMOTE, value__in=spellings)
    return known.count() < len(spellings)


def _prune_removed_worktrees(project: Project) -> None:
    checkouts = list(project.checkouts.order_by("pk"))
    missing = []
    for checkout in checkouts:
        # A checkout that is or was excluded stays, because its sessions are withheld by that row's path.
        if not os.path.lexists(checkout.path) and not exclusions.was_ever_excluded(checkout.root):
            missing.append(checkout)
    if not missing:
        return

    present = []
    for checkout in checkouts:
        repository = repos.repository_at(checkout.root)
        if repository and checkout.is_present():
            present.append((checkout, repository))
    present.sort(key=lambda pair: pair[1].is_linked())  # main checkouts first
    for checkout in missing:
        successor = _successor(checkout, present)
        if successor:
            _prune_checkout(checkout, successor)


def _successor(missing: Checkout, present: list[tuple[Checkout, repos.Repository]]) -> Checkout | None:
    """Return the checkout that takes over from a removed worktree, or None if it may only be moved or unmounted."""
    for checkout, repository in present:
        if missing.signature == REMOVED_SIGNATURE:
            return checkout
        if not identity.is_of_clone(missing.signature, repository):
            continue
        if missing.root in repository.worktrees():  # Git still expects it back
            return None
        # Older signatures do not say that it was linked. But a main checkout that was known before it has not moved.
        came_after_main = not repository.is_linked() and checkout.pk < missing.pk
        if missing.signature.endswith(f" {identity.LINKED}") or came_after_main:
            return checkout
    return None


def _prune_checkout(gone: Checkout, successor: Checkout) -> None:
    with jobs.hold_lock("reading"), transaction.atomic():
        # Another process may have registered a new worktree there, or joined the project to another.
        row = Checkout.objects.filter(pk=gone.pk, project=gone.project_id, signature=gone.signature)
        if not row.exists():
            return
        ArchiveFile.objects.filter(checkout=gone).delete()
        before_prune.send(Checkout, gone=gone, successor=successor)
        # Every foreign key to a checkout cascades, so deleting one that is still in use would delete history.
        for key in joins.foreign_keys_to(Checkout):
            if key.model._default_manager.filter(**{key.name: gone}).exists():
                return
        # The alias is made anew, so that it is the latest of its path.
        alias = {"project_id": gone.project_id, "kind": Alias.Kind.PATH, "value": gone.path}
        Alias.objects.filter(**alias).delete()
        Alias.objects.create(**alias)
        row.delete()


def all_checkouts() -> list[Checkout]:
    """Return every folder that has ever been a checkout. The pruned ones are unsaved."""
    stored = Checkout.objects.select_related("project")
    return [*stored, *_pruned_checkouts()]


def pruned_paths(project_id: int) -> list[str]:
    """Return the folders of a project's removed worktrees whose rows have been pruned."""
    # `+` keeps SQLite from walking every project's paths, on each save.
    condition = "project_id = %s AND +kind = 'path' AND value NOT IN (SELECT path FROM memories_checkout)"
    return [alias.value for alias in bulk.select_rows(Alias, ("value",), condition, project_id)]


def _pruned_checkouts(**conditions: object) -> list[Checkout]:
    aliases = Alias.objects.filter(kind=Alias.Kind.PATH, **conditions)
    aliases = aliases.exclude(value__in=Checkout.objects.values("path"))
    by_path = {}
    # If two projects have used one path, the later alias wins.
    for alias in aliases.select_related("project").order_by("pk"):
        by_path[alias.value] = Checkout(project=alias.project, path=alias.value, signature=REMOVED_SIGNATURE)
    return list(by_path.values())
