"""What identifies a folder (its path, Git directory, remote and root commit), and which project has that identity.

A project's identifiers are stored as its `Alias` rows.
"""

from dataclasses import dataclass, field
from pathlib import Path

from django.db.models import Q

from memories import exclusions
from memories.git import remotes, repos
from memories.lib import files
from memories.models import Alias, Project
from memories.system import file_times

Kind = Alias.Kind

RULES_VERSION = "3"  # raise it when the rules here change, and every checkout is identified again
PLAIN_FOLDER = "folder"  # begins the signature of a checkout that is no repository
LINKED = "linked"  # ends the signature of a linked worktree


@dataclass(frozen=True)
class Identity:
    path: str
    git_dir: str = ""  # from `git_dir_id`
    folder: str = ""  # from `folder_id`, for a folder outside Git
    root_commit: str = ""
    remote: str = ""  # in its best spelling
    spellings: tuple[str, ...] = ()  # every spelling that the remote resolves to
    written: tuple[str, ...] = ()  # the remote as the configuration has it
    rewrites: remotes.Rewrites = field(default_factory=list, compare=False)  # for reading other projects' remotes

    def has_remote(self, stored: str) -> bool:
        """Whether a stored spelling resolves to this remote, under today's SSH aliases and rewrites."""
        return not remotes.equivalent_addresses(stored, self.rewrites).isdisjoint(self.spellings)


def identify_repository(repository: repos.Repository) -> Identity:
    config = remotes.read_remote_config(repository)
    remote = remotes.main_remote(config, repository.root)
    root_commit = ""
    if not (repository.common_dir / "shallow").exists():
        root_commit = repository.output_or_empty("rev-list", "--first-parent", "--max-parents=0", "HEAD")
    return Identity(
        path=str(repository.root),
        git_dir=git_dir_id(repository),
        root_commit=root_commit,
        remote=next(iter(remote.spellings), ""),
        spellings=remote.spellings,
        written=remote.written,
        rewrites=config.common_rewrites,
    )


def lasting_identifiers(repository: repos.Repository) -> tuple[str, ...]:
    """Return what a repository is still known by after it has been moved or cloned again."""
    ids = identify_repository(repository)
    return tuple(filter(None, [ids.git_dir, *ids.spellings]))


def git_dir_id(repository: repos.Repository) -> str:
    """Return an id that survives a move, and differs for a new repository at the same path."""
    git_dir = repository.common_dir
    inode = git_dir.stat().st_ino
    try:
        created = (git_dir / "description").stat().st_mtime_ns  # Git writes this file only once
    except OSError:
        return f"{inode}:{git_dir}"
    return f"{inode}:{created}"


def folder_id(folder: Path) -> str:
    """Return an id that survives a rename. It is empty without a time of birth, since inodes are soon reused."""
    try:
        born = file_times.birth_time(folder)
        return f"{folder.stat().st_ino}:{born}" if born else ""
    except OSError:
        return ""


def project_name(repository: repos.Repository) -> str:
    git_dir = repository.common_dir
    if git_dir.name.startswith("."):
        return git_dir.parent.name
    return git_dir.name.removesuffix(".git")


def checkout_signature(root: Path, repository: repos.Repository | None) -> str:
    """Return a string that changes whenever a checkout's identity may have. It needs no Git process."""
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
    """Whether the checkout with this signature shared its Git directory with the repository."""
    return f" {git_dir_id(repository)} " in f" {signature}"


def has_new_config(path: str, signature: str) -> bool:
    """Whether a main checkout's remotes may have changed since it got this signature. It takes one `stat`."""
    config = files.file_signature(f"{path}/.git/config")
    return has_current_rules(signature) and bool(config) and config not in signature


def recognise_project(ids: Identity) -> Project | None:
    """Return the known project with this identity, trying the strongest identifiers first."""
    projects = (
        _projects_with_alias(Kind.GIT_DIR, ids.git_dir)
        or _projects_with_alias(Kind.FOLDER, ids.folder)
        or projects_with_remote(ids)
    )
    if projects:
        return projects[0]
    # Anyone can copy a root commit, so it never identifies a clone of an unknown remote.
    if not ids.remote:
        projects = _projects_with_alias(Kind.ROOT, ids.root_commit)
        if len(projects) == 1:
            return projects[0]
    for project in _projects_with_alias(Kind.PATH, ids.path):
        if not project.aliases.filter(kind__in=[Kind.REMOTE, Kind.ROOT]).exists():
            return project
    return None


def projects_with_remote(ids: Identity) -> list[Project]:
    projects = _projects_with_alias(Kind.REMOTE, *ids.spellings)
    # A project whose clones are all gone cannot be identified again, so its stored spellings are resolved anew.
    for alias in _remotes_with_same_name(ids):
        if alias.project not in projects and ids.has_remote(alias.value) and not present_clones(alias.project):
            projects.append(alias.project)
    return projects


def duplicate_projects(project: Project, ids: Identity) -> list[Project]:
    """Return the other projects that are this same repository."""
    return [other for other in projects_with_remote(ids) if other != project and not _are_unrelated(project, other)]


def _are_unrelated(first: Project, second: Project) -> bool:
    """Whether two projects differ both in their root commits and in the names of their remotes.

    A join cannot be undone, so a `git remote set-url` in the wrong folder must not cause one.
    """
    first_roots = _alias_values(first, Kind.ROOT)
    second_roots = _alias_values(second, Kind.ROOT)
    if not first_roots or not second_roots or first_roots & second_roots:
        return False
    spellings = _alias_values(first, Kind.REMOTE) | _alias_values(second, Kind.REMOTE)
    return len(set(map(remotes.repository_name, spellings))) > 1


def present_clones(project: Project) -> list[repos.Repository]:
    """Return one checkout of each clone that is still on disk, the oldest clone first."""
    git_dir_ids = _alias_values(project, Kind.GIT_DIR)
    by_git_dir: dict[Path, repos.Repository] = {}
    for checkout in project.present_checkouts():
        repository = repos.repository_at(checkout.root)
        if repository and git_dir_id(repository) in git_dir_ids:
            by_git_dir.setdefault(repository.common_dir, repository)
    return list(by_git_dir.values())


def store_aliases(project: Project, ids: Identity) -> None:
    values_by_kind = {
        Kind.PATH: [ids.path],
        Kind.GIT_DIR: [ids.git_dir],
        Kind.FOLDER: [ids.folder],
        Kind.ROOT: [ids.root_commit],
        Kind.REMOTE: [*ids.spellings, *ids.written],
    }
    aliases = []
    for kind, values in values_by_kind.items():
        for value in filter(None, values):
            aliases.append(Alias(project=project, kind=kind, value=value))
    Alias.objects.bulk_create(aliases, ignore_conflicts=True)


def forget_former_paths(project: Project, ids: Identity) -> None:
    """Drop the old paths of a plain folder that has moved. Whatever is there, now or later, is another project."""
    for former in project.checkouts.filter(signature__startswith=PLAIN_FOLDER).exclude(path=ids.path):
        there_now = folder_id(former.root)
        if there_now != ids.folder:  # or else it is one folder by two paths
            project.aliases.filter(Q(kind=Kind.PATH, value=former.path) | Q(kind=Kind.FOLDER, value=there_now)).delete()
            project.checkouts.filter(pk=former.pk).update(signature=f"{PLAIN_FOLDER} moved")


def refresh_related_projects(ids: Identity) -> None:
    """Update the aliases of other projects with the same root commit, or a remote of the same name.

    One of their clones may have gained this remote since it was last seen, or dropped it, as a template's copy does.
    """
    own = _projects_with_alias(Kind.GIT_DIR, ids.git_dir)
    related = set(_projects_with_alias(Kind.ROOT, ids.root_commit))
    related.update(alias.project for alias in _remotes_with_same_name(ids))
    for project in related.difference(own):
        clones = present_clones(project)
        spellings: set[str] = set()
        for clone in clones:
            clone_ids = identify_repository(clone)
            store_aliases(project, clone_ids)
            spellings.update(clone_ids.spellings)
        if clones and spellings.isdisjoint(ids.spellings):
            project.aliases.filter(kind=Kind.REMOTE, value__in=ids.spellings).delete()


def refuse_excluded_clone(ids: Identity) -> None:
    """Refuse a moved or new clone of an excluded repository, and exclude its folder too, since hooks go by folders."""
    for entry in exclusions.current_exclusions():
        for stored in entry.signs:
            if stored == ids.git_dir or stored in ids.written or ids.has_remote(stored):
                exclusions.add_exclusions(exclusions.Exclusion(folder=entry.folder, checkouts=(ids.path,)))
                raise entry.refusal()


def _projects_with_alias(kind: str, *values: str) -> list[Project]:
    projects = Project.objects.filter(aliases__kind=kind, aliases__value__in=values)
    return list(projects.distinct().order_by("pk"))


def _alias_values(project: Project, kind: str) -> set[str]:
    return set(project.aliases.filter(kind=kind).values_list("value", flat=True))


def _remotes_with_same_name(ids: Identity) -> list[Alias]:
    """Return the stored remotes that end in the same repository name, as every spelling of one remote does."""
    names = set(map(remotes.repository_name, ids.spellings))
    aliases = Alias.objects.filter(kind=Kind.REMOTE)
    pks = [pk for pk, spelling in aliases.values_list("pk", "value") if remotes.repository_name(spelling) in names]
    return list(aliases.filter(pk__in=pks).select_related("project").order_by("project"))
