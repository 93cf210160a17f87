"""Which project a folder belongs to."""

import os
import re
from contextlib import suppress
from pathlib import Path

from django.db import transaction
from django.dispatch import Signal

from memories import exclusions, joining, parting, removed_worktrees, signs
from memories.git import remotes, repos
from memories.lib import bulk
from memories.lib.errors import Refused
from memories.models import NO_PROJECT, Alias, ArchiveFile, Checkout, Project
from memories.signs import Identity
from memories.text.strings import printable

MAX_PATH_CHARS = 4096
MAX_QUOTED_CHARS = 200
LINE_NUMBER = re.compile(r"(?<=\w):\d+(?:[:-]\d+)?$")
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
        gone = removed_worktrees._removed_checkout_around(folder)
        if gone and create and not gone.pk:
            return removed_worktrees._restore_pruned_checkout(gone)
        if gone:
            return gone

    repository = repos.repository_containing(folder)
    root = repository.root if repository else folder
    signature = signs.checkout_signature(root, repository)
    known = _stored_checkout(root)
    if known and known.signature == signature:
        return _recheck_other_clones(known)

    found = signs.identify_repository(repository) if repository else signs.identify_folder(root)
    if repository and not found.remote and _git_refuses(repository):
        signature = ""  # so that Git is asked again next time
    if not even_kept_out:
        signs.refuse_excluded_clone(found)
    name = signs.project_name(repository) if repository else root.name or str(root)
    is_known_clone = known and repository and signs.is_of_clone(known.signature, repository)
    if not create and (even_kept_out or not is_known_clone):
        project = signs.recognise_project(found) or _imported_project_named(name) or Project(name=name)
        return Checkout(path=str(root), project=project)
    has_new_remote = bool(found.remote) and not signs.projects_with_remote(found)
    checkout = _register(found, name, signature)
    if known and (has_new_remote or known.project_id != checkout.project_id):
        parting.withhold_orphaned_memories(known.project)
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
        Checkout, ("path", "signature"), OTHER_CLONES, known.project_id, known.pk, f"% {signs.LINKED}"
    )
    for other in others:
        if signs.has_new_config(other.path, other.signature):
            with suppress(Refused):
                checkout_for(other.path)
            known = _stored_checkout(known.root) or known
    return known


def _is_new(checkout: Checkout, before: Checkout | None) -> bool:
    if not before or before.project_id != checkout.project_id:
        return True
    return not signs.has_current_rules(before.signature)


def _register(found: Identity, name: str, signature: str) -> Checkout:
    if found.remote:
        signs.refresh_related_projects(found)
    with transaction.atomic():
        project = signs.recognise_project(found) or Project.objects.create(name=name)
        signs.store_aliases(project, found)
        if found.folder:
            signs.forget_former_paths(project, found)
        _store_checkout(found.path, project, signature="")  # so that it counts among the clones
    parting.split_by_remote(project)
    project = signs.recognise_project(found) or project
    for twin in signs.duplicate_projects(project, found):
        project, younger = sorted([project, twin], key=lambda one: one.pk)
        joining.join_projects(project, younger)
    with transaction.atomic():
        project = signs.recognise_project(found) or project  # another process may have joined it to a third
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
    removed_worktrees.prune_removed_worktrees()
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


def lasting_signs(repository: repos.Repository) -> tuple[str, ...]:
    """What a repository is still known by when it has been moved or cloned again."""
    return signs.identify_repository(repository).lasting


def normalise_remote(url: str, root: Path) -> str:
    """One spelling for the HTTPS, SSH and scp forms of an address, without credentials."""
    return remotes.normalize_url(url, root, [])[0]


def relative_path(path: str, root: Path | str) -> str:
    """A path as the repository spells it, if it is inside; otherwise as it was. A line number is dropped."""
    prefix = f"{root}/"
    path = os.path.normpath(LINE_NUMBER.sub("", path))
    if os.path.isabs(path) and not path.startswith(prefix):
        real = os.path.realpath(path)
        if real.startswith(prefix):
            return real.removeprefix(prefix)
    return path.removeprefix(prefix)
