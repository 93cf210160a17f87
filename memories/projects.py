"""Which project a folder belongs to."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from django.db import transaction

from memories import files, git, kept_out
from memories.errors import Refused
from memories.models import Alias, ArchiveFile, Checkout, Project
from memories.text import printable

MAX_PATH_CHARS = 4096


@dataclass(frozen=True)
class Signs:
    """What a folder says about itself. The fields are named as `Alias.Kind`."""

    path: str
    git_dir: str = ""
    remote: str = ""
    root: str = ""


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
    known = Checkout.objects.filter(path=str(root)).select_related("project").first()
    if known and known.signature == signature:
        return known

    signs = _signs(repository) if repository else Signs(str(root))
    if repository and not signs.remote and not repository.succeeds("rev-parse", "--git-dir"):
        signature = ""  # Git refuses it just now, so ask again next time
    if not even_kept_out:
        _refuse_another_copy(signs)
    name = _name(repository) if repository else root.name or str(root)
    if not create:
        return Checkout(path=str(root), project=_recognise(signs, name) or Project(name=name))
    if signs.remote and not _having(Alias.Kind.GIT_DIR, signs.git_dir):
        _look_again_at_relatives(signs)
    with transaction.atomic():
        project = _recognise(signs, name) or Project.objects.create(name=name)
        _learn(project, signs)
        if known and known.project != project:
            ArchiveFile.objects.filter(checkout=known).delete()
        values = {"project": project, "signature": signature, "archive_signature": ""}
        return Checkout.objects.update_or_create(path=str(root), defaults=values)[0]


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
    signs = _signs(repository)
    return tuple(filter(None, [signs.git_dir, signs.remote]))


def _refuse_another_copy(signs: Signs) -> None:
    for entry in kept_out.entries():
        if {signs.git_dir, signs.remote} & set(entry.signs):
            kept_out.add(kept_out.Entry(folder=entry.folder, checkouts=(signs.path,)))  # hooks go by folders alone
            raise entry.refusal()


def normalise_remote(url: str, root: Path) -> str:
    """One spelling for the HTTPS, SSH and scp forms of an address, without credentials."""
    if url.startswith("file://") or not re.match(r"[^/]+:", url):
        return os.path.realpath(root / url.removeprefix("file://"))
    if "://" in url:
        host, _, path = url.partition("://")[2].partition("/")
        host = host.rpartition("@")[2].partition(":")[0]
    else:
        host, _, path = url.rpartition("@")[2].partition(":")
    return f"{host}/{path.strip('/').removesuffix('.git')}".lower()


def _identity(repository: git.Repository) -> str:
    """Survives a move, and differs for a new repository at the same path. Git writes `description` only once."""
    inode = repository.common_dir.stat().st_ino
    try:
        return f"{inode}:{(repository.common_dir / 'description').stat().st_mtime_ns}"
    except OSError:
        return f"{inode}:{repository.common_dir}"


def _signature(repository: git.Repository) -> str:
    return f"{_identity(repository)} {files.stamp(repository.common_dir / 'config')} {bool(repository.commit())}"


def _name(repository: git.Repository) -> str:
    common = repository.common_dir
    return common.parent.name if common.name.startswith(".") else common.name.removesuffix(".git")


def _signs(repository: git.Repository) -> Signs:
    names = repository.ask("remote").split()
    url = repository.ask("config", f"remote.{'origin' if 'origin' in names else names[0]}.url") if names else ""
    remote = normalise_remote(url, repository.root) if url else ""
    if remote.startswith("/") and git.at(Path(remote.removesuffix("/.git"))):
        remote = ""  # a clone of another checkout is told by its root commit
    shallow = (repository.common_dir / "shallow").exists()
    root = "" if shallow else repository.ask("rev-list", "--first-parent", "--max-parents=0", "HEAD")
    return Signs(str(repository.root), _identity(repository), remote, root)


def _having(kind: str, value: str) -> list[Project]:
    return list(Project.objects.filter(aliases__kind=kind, aliases__value=value).order_by("pk")) if value else []


def _recognise(signs: Signs, name: str) -> Project | None:
    if found := _having(Alias.Kind.GIT_DIR, signs.git_dir) or _having(Alias.Kind.REMOTE, signs.remote):
        return found[0]
    # Anyone can copy a root commit, so it never speaks for a clone of an unknown remote.
    if not signs.remote and len(found := _having(Alias.Kind.ROOT, signs.root)) == 1:
        return found[0]
    for project in _having(Alias.Kind.PATH, signs.path):
        if not project.aliases.filter(kind__in=[Alias.Kind.REMOTE, Alias.Kind.ROOT]).exists():
            return project
    # Imported history that has been waiting for a checkout of its name.
    waiting = Project.objects.filter(aliases__kind=Alias.Kind.NAME, aliases__value=name, checkouts=None)
    return waiting.exclude(aliases__kind=Alias.Kind.PATH).first()


def _learn(project: Project, signs: Signs) -> None:
    aliases = [Alias(project=project, kind=kind, value=value) for kind, value in vars(signs).items() if value]
    Alias.objects.bulk_create(aliases, ignore_conflicts=True)


def _look_again_at_relatives(signs: Signs) -> None:
    """A known checkout may have gained this remote since Pilot last saw it, or left it, as one does a starter's."""
    for project in {*_having(Alias.Kind.ROOT, signs.root), *_having(Alias.Kind.REMOTE, signs.remote)}:
        repositories = (
            git.at(checkout.root) for checkout in project.present_checkouts() if checkout.path != signs.path
        )
        theirs = [
            one
            for one in map(_signs, filter(None, repositories))
            if project in _having(Alias.Kind.GIT_DIR, one.git_dir)
        ]
        for one in theirs:
            _learn(project, one)
        if theirs and all(one.remote != signs.remote for one in theirs):
            project.aliases.filter(kind=Alias.Kind.REMOTE, value=signs.remote).delete()


def relative_path(path: str, root: Path | str) -> str:
    """A path as the repository spells it, if it is inside; otherwise as it was."""
    prefix = f"{root}/"
    path = os.path.normpath(re.sub(r"(?<=\w):\d+(?:[:-]\d+)?$", "", path))  # without a line number
    if os.path.isabs(path) and not path.startswith(prefix):
        real = os.path.realpath(path)
        return real.removeprefix(prefix) if real.startswith(prefix) else path
    return path.removeprefix(prefix)
