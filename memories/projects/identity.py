"""The signs that identify a folder (path, Git directory, remote and root commit), and the projects that have them."""

from dataclasses import dataclass, field
from pathlib import Path

from django.db.models import Q

from memories import exclusions
from memories.git import remotes, repos
from memories.lib import files
from memories.models import Alias, Project
from memories.system import file_times

Kind = Alias.Kind

RULES_VERSION = (
    "3"  # of the rules by which a repository is recognised; each checkout is looked at again when it changes
)
PLAIN_FOLDER = "folder"  # begins the signature of a checkout that is no repository
LINKED = "linked"  # ends the signature of a linked worktree


@dataclass(frozen=True)
class Identity:
    path: str
    git_dir: str = ""
    folder: str = ""  # the identity of one that is no repository
    remote: str = ""  # in its best spelling
    root: str = ""
    spellings: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    rewrites: remotes.Rewrites = field(default_factory=list, compare=False)  # for reading other projects' remotes

    @property
    def lasting(self) -> tuple[str, ...]:
        """What a repository is still known by when it has been moved or cloned again."""
        return tuple(filter(None, [self.git_dir, *self.spellings]))


def identify_repository(repository: repos.Repository) -> Identity:
    config = remotes.read_remote_config(repository)
    remote = remotes.main_remote(config, repository.root)
    return Identity(
        path=str(repository.root),
        git_dir=git_dir_id(repository),
        remote=next(iter(remote.spellings), ""),
        root=_root_commit(repository),
        spellings=remote.spellings,
        written=remote.written,
        rewrites=config.common_rewrites,
    )


def identify_folder(root: Path) -> Identity:
    return Identity(str(root), folder=folder_id(root))


def folder_id(folder: Path) -> str:
    """Survives a rename. Empty where the file system has no time of birth, since an inode alone is soon reused."""
    try:
        born = file_times.birth_time(folder)
        return f"{folder.stat().st_ino}:{born}" if born else ""
    except OSError:
        return ""


def _root_commit(repository: repos.Repository) -> str:
    if (repository.common_dir / "shallow").exists():
        return ""
    return repository.ask("rev-list", "--first-parent", "--max-parents=0", "HEAD")


def git_dir_id(repository: repos.Repository) -> str:
    """Survives a move, and differs for a new repository at the same path. Git writes `description` only once."""
    git_dir = repository.common_dir
    inode = git_dir.stat().st_ino
    try:
        created = (git_dir / "description").stat().st_mtime_ns
    except OSError:
        return f"{inode}:{git_dir}"
    return f"{inode}:{created}"


def project_name(repository: repos.Repository) -> str:
    git_dir = repository.common_dir
    if git_dir.name.startswith("."):
        return git_dir.parent.name
    return git_dir.name.removesuffix(".git")


def checkout_signature(root: Path, repository: repos.Repository | None) -> str:
    """Changes whenever a checkout's signs may have. It needs no Git process."""
    if not repository:
        return f"{PLAIN_FOLDER} {folder_id(root)}".strip()
    config = files.file_signature(repository.common_dir / "config")
    has_commits = bool(repository.commit())
    words = [RULES_VERSION, git_dir_id(repository), config, str(has_commits)]
    if repository.is_linked():
        words.append(LINKED)
    return " ".join(words)


def has_current_rules(signature: str) -> bool:
    return signature.startswith(f"{RULES_VERSION} ")


def is_of_clone(signature: str, repository: repos.Repository) -> bool:
    return f" {git_dir_id(repository)} " in f" {signature}"


def has_new_config(path: str, signature: str) -> bool:
    """Whether a main checkout's remotes may have changed since it got this signature. It takes one `stat`."""
    config = files.file_signature(f"{path}/.git/config")
    return has_current_rules(signature) and bool(config) and config not in signature


def is_of_linked_worktree(signature: str) -> bool:
    return signature.endswith(f" {LINKED}")


def projects_with_alias(kind: str, *values: str) -> list[Project]:
    projects = Project.objects.filter(aliases__kind=kind, aliases__value__in=values)
    return list(projects.distinct().order_by("pk"))


def recognise_project(signs: Identity) -> Project | None:
    found = (
        projects_with_alias(Kind.GIT_DIR, signs.git_dir)
        or projects_with_alias(Kind.FOLDER, signs.folder)
        or projects_with_remote(signs)
    )
    if found:
        return found[0]
    # Anyone can copy a root commit, so it never identifies a clone of an unknown remote.
    if not signs.remote:
        found = projects_with_alias(Kind.ROOT, signs.root)
        if len(found) == 1:
            return found[0]
    for project in projects_with_alias(Kind.PATH, signs.path):
        stronger_signs = project.aliases.filter(kind__in=[Kind.REMOTE, Kind.ROOT])
        if not stronger_signs.exists():
            return project
    return None


def store_aliases(project: Project, signs: Identity) -> None:
    """Store the signs as the project's aliases."""
    values_by_kind = {
        Kind.PATH: [signs.path],
        Kind.GIT_DIR: [signs.git_dir],
        Kind.FOLDER: [signs.folder],
        Kind.ROOT: [signs.root],
        Kind.REMOTE: [*signs.spellings, *signs.written],
    }
    aliases = []
    for kind, values in values_by_kind.items():
        for value in filter(None, values):
            aliases.append(Alias(project=project, kind=kind, value=value))
    Alias.objects.bulk_create(aliases, ignore_conflicts=True)


def forget_former_paths(project: Project, signs: Identity) -> None:
    """A plain folder has moved, so whatever has its old name, now or later, is another project."""
    for former in project.checkouts.filter(signature__startswith=PLAIN_FOLDER).exclude(path=signs.path):
        there_now = folder_id(former.root)
        if there_now != signs.folder:  # or else it is one folder by two paths
            is_its_sign = Q(kind=Kind.PATH, value=former.path) | Q(kind=Kind.FOLDER, value=there_now)
            project.aliases.filter(is_its_sign).delete()
            project.checkouts.filter(pk=former.pk).update(signature=f"{PLAIN_FOLDER} moved")


def projects_with_remote(signs: Identity) -> list[Project]:
    """A project whose clones are all gone cannot be asked again, so its stored spellings are resolved anew."""
    found = projects_with_alias(Kind.REMOTE, *signs.spellings)
    for alias in _remotes_with_same_name(signs):
        if alias.project in found or not _is_same_remote(alias.value, signs):
            continue
        if not present_clones(alias.project):
            found.append(alias.project)
    return found


def duplicate_projects(project: Project, signs: Identity) -> list[Project]:
    """The other projects that are this same repository."""
    found = []
    for other in projects_with_remote(signs):
        if other != project and not _are_unrelated(project, other):
            found.append(other)
    return found


def _are_unrelated(one: Project, other: Project) -> bool:
    """Joining cannot be undone, so a `git remote set-url` in the wrong folder must not cause it."""
    our_roots = _alias_values(one, Kind.ROOT)
    their_roots = _alias_values(other, Kind.ROOT)
    if not our_roots or not their_roots or our_roots & their_roots:
        return False
    spellings = _alias_values(one, Kind.REMOTE) | _alias_values(other, Kind.REMOTE)
    names = set(map(remotes.repository_name, spellings))
    return len(names) > 1


def refresh_related_projects(signs: Identity) -> None:
    """A known checkout may have gained this remote since it was last seen, or dropped it, as one does a template's."""
    own = projects_with_alias(Kind.GIT_DIR, signs.git_dir)
    relatives = set(projects_with_alias(Kind.ROOT, signs.root))
    for alias in _remotes_with_same_name(signs):
        relatives.add(alias.project)
    for project in relatives.difference(own):
        present = present_clones(project)
        their_spellings: set[str] = set()
        for repository in present:
            theirs = identify_repository(repository)
            store_aliases(project, theirs)
            their_spellings.update(theirs.spellings)
        if present and their_spellings.isdisjoint(signs.spellings):
            project.aliases.filter(kind=Kind.REMOTE, value__in=signs.spellings).delete()


def refuse_excluded_clone(signs: Identity) -> None:
    """Refuse a moved or new clone of a repository that the user keeps out."""
    for entry in exclusions.current_exclusions():
        if any(_is_among(sign, signs) for sign in entry.signs):
            copy = exclusions.Exclusion(folder=entry.folder, checkouts=(signs.path,))
            exclusions.add_exclusions(copy)  # hooks go by folders alone
            raise entry.refusal()


def _is_among(stored: str, signs: Identity) -> bool:
    if stored == signs.git_dir or stored in signs.written:
        return True
    return _is_same_remote(stored, signs)


def _is_same_remote(stored: str, signs: Identity) -> bool:
    spellings = remotes.equivalent_addresses(stored, signs.rewrites)
    return not spellings.isdisjoint(signs.spellings)


def _remotes_with_same_name(signs: Identity) -> list[Alias]:
    """The known remotes that end in the same name, as every spelling of this one does."""
    names = set(map(remotes.repository_name, signs.spellings))
    known = Alias.objects.filter(kind=Kind.REMOTE)
    pks = []
    for pk, spelling in known.values_list("pk", "value"):
        if remotes.repository_name(spelling) in names:
            pks.append(pk)
    alike = known.filter(pk__in=pks)
    return list(alike.select_related("project").order_by("project"))


def present_clones(project: Project) -> list[repos.Repository]:
    """One checkout of each clone that is still there, the oldest clone first."""
    known = _alias_values(project, Kind.GIT_DIR)
    by_git_dir: dict[Path, repos.Repository] = {}
    for checkout in project.present_checkouts():
        repository = repos.repository_at(checkout.root)
        if repository and git_dir_id(repository) in known:
            by_git_dir.setdefault(repository.common_dir, repository)
    return list(by_git_dir.values())


def _alias_values(project: Project, kind: str) -> set[str]:
    aliases = project.aliases.filter(kind=kind)
    return set(aliases.values_list("value", flat=True))


def lasting_identifiers(repository: repos.Repository) -> tuple[str, ...]:
    """What a repository is still known by when it has been moved or cloned again."""
    return identify_repository(repository).lasting


def normalise_remote(url: str, root: Path) -> str:
    """One spelling for the HTTPS, SSH and scp forms of an address, without credentials."""
    return remotes.normalize_url(url, root, [])[0]
