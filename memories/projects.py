"""Which project a folder belongs to."""

import os
import re
from contextlib import suppress
from pathlib import Path

from django.db import transaction
from django.dispatch import Signal

from memories import bulk, files, git, joining, kept_out, remotes, signs
from memories.errors import Refused
from memories.models import Alias, ArchiveFile, Checkout, Project
from memories.signs import Signs as Signs
from memories.text import printable

MAX_PATH_CHARS = 4096
EDITION = "2"  # of the rules by which a repository is recognised; each checkout is looked at again when it changes

turned_up = Signal()  # with checkout: it is new, or has not been seen under this edition


def checkout_for(cwd: str, *, must_exist: bool = True, create: bool = True, even_kept_out: bool = False) -> Checkout:
    """The checkout that holds a folder. Runs no Git process once it is known.

    Without `create`, one that is not known comes back unsaved. One that the user keeps out is refused.
    """
    if len(cwd) > MAX_PATH_CHARS or printable(cwd) != cwd or not os.path.isabs(cwd):
        raise Refused(f"cwd must be an absolute path of at most {MAX_PATH_CHARS} characters, not {cwd[:200]!r}.")
    folder = Path(os.path.realpath(cwd))
    if not even_kept_out and (entry := kept_out.covers(folder)):
        raise entry.refusal()
    if not os.path.isdir(folder):
        if must_exist:
            raise Refused(f"cwd: there is no folder {cwd}.")
        # A removed worktree still names its project.
        paths = [str(path) for path in [folder, *folder.parents]]
        for gone in Checkout.objects.filter(path__in=paths).select_related("project").order_by("-path"):
            if not gone.root.is_dir():
                return gone
    repository = git.around(folder)
    root = repository.root if repository else folder
    signature = _signature(repository) if repository else "folder"
    known = _known_at(root)
    if known and known.signature == signature:
        return known

    found = signs.of(repository) if repository else Signs(str(root))
    if repository and not found.remote and not repository.succeeds("rev-parse", "--git-dir"):
        signature = ""  # Git refuses it just now, so ask again next time
    if not even_kept_out:
        signs.refuse_another_copy(found)
    name = _name(repository) if repository else root.name or str(root)
    if not create:
        return Checkout(path=str(root), project=signs.recognise(found) or _waiting_for(name) or Project(name=name))
    checkout = _register(found, name, signature)
    is_settled = known and known.project_id == checkout.project_id and known.signature.startswith(f"{EDITION} ")
    if not is_settled and root.is_dir():
        turned_up.send(Checkout, checkout=checkout)
        checkout.project.refresh_from_db()
    return checkout


def _known_at(root: Path) -> Checkout | None:
    for checkout in bulk.select(Checkout, (), "path = %s", str(root)):
        for project in bulk.select(Project, (), "id = %s", checkout.project_id):
            checkout.project = project
            return checkout
    return None


def _register(found: Signs, name: str, signature: str) -> Checkout:
    if found.remote:
        signs.look_again_at_relatives(found)
    with transaction.atomic():
        project = signs.recognise(found) or Project.objects.create(name=name)
        signs.learn(project, found)
    for twin in signs.twins(project, found):
        project, younger = sorted([project, twin], key=lambda one: one.pk)
        joining.join(project, younger)
    with transaction.atomic():
        project = signs.recognise(found) or project  # another process may have joined it to a third
        ArchiveFile.objects.filter(checkout__path=found.path).exclude(project=project).delete()
        values = {"project": project, "signature": signature, "archive_signature": ""}
        return Checkout.objects.update_or_create(path=found.path, defaults=values)[0]


def _waiting_for(name: str) -> Project | None:
    """Imported history that a checkout of this name would get."""
    if Checkout.objects.filter(project__name=name, project__aliases__kind=Alias.Kind.PATH).exists():
        return None
    waiting = Project.objects.filter(aliases__kind=Alias.Kind.NAME, aliases__value=name)
    return waiting.exclude(aliases__kind=Alias.Kind.PATH).first()


def review() -> None:
    """Look again at every checkout. An SSH alias or a global `insteadOf` can change while its repository does not."""
    for checkout in list(Checkout.objects.order_by("pk")):
        repository = git.around(checkout.root) if checkout.is_present() else None
        if not repository:
            continue
        spellings = remotes.of(remotes.config_of(repository), repository.root).spellings
        known = Alias.objects.filter(project__checkouts=checkout, kind=Alias.Kind.REMOTE, value__in=spellings)
        if known.count() < len(spellings):
            Checkout.objects.filter(pk=checkout.pk).update(signature="")
        with suppress(Refused):
            checkout_for(checkout.path)


def checkout_to_read(cwd: str) -> Checkout:
    """For a request that only looks. A plain folder does not become a project by that, and may come back unsaved."""
    checkout = checkout_for(cwd, create=False)
    is_wanted = checkout.project.pk or git.at(checkout.root) or (checkout.root / ".pilot").is_dir()
    return checkout_for(cwd) if is_wanted and not checkout.pk else checkout


def refuse_if_kept_out(cwd: str) -> None:
    if kept_out.entries() and os.path.isabs(cwd):
        checkout_for(printable(cwd)[:MAX_PATH_CHARS], must_exist=False, create=False)


def lasting_signs(repository: git.Repository) -> tuple[str, ...]:
    """What a repository is still known by when it has been moved or cloned again."""
    return signs.of(repository).lasting


def normalise_remote(url: str, root: Path) -> str:
    """One spelling for the HTTPS, SSH and scp forms of an address, without credentials."""
    return remotes.spellings(url, root, [])[0]


def _signature(repository: git.Repository) -> str:
    config = files.stamp(repository.common_dir / "config")
    return f"{EDITION} {signs.identity(repository)} {config} {bool(repository.commit())}"


def _name(repository: git.Repository) -> str:
    common = repository.common_dir
    return common.parent.name if common.name.startswith(".") else common.name.removesuffix(".git")


def relative_path(path: str, root: Path | str) -> str:
    """A path as the repository spells it, if it is inside; otherwise as it was."""
    prefix = f"{root}/"
    path = os.path.normpath(re.sub(r"(?<=\w):\d+(?:[:-]\d+)?$", "", path))  # without a line number
    if os.path.isabs(path) and not path.startswith(prefix):
        real = os.path.realpath(path)
        return real.removeprefix(prefix) if real.startswith(prefix) else path
    return path.removeprefix(prefix)
