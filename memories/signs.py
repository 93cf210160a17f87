"""What a folder says about itself, and which projects that points to."""

from dataclasses import dataclass, field

from memories import git, kept_out, remotes
from memories.models import Alias, Project

Kind = Alias.Kind


@dataclass(frozen=True)
class Signs:
    path: str
    git_dir: str = ""
    remote: str = ""  # in its best spelling
    root: str = ""
    spellings: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    rewrites: remotes.Rewrites = field(default_factory=list, compare=False)  # for reading other projects' remotes

    @property
    def lasting(self) -> tuple[str, ...]:
        """What a repository is still known by when it has been moved or cloned again."""
        return tuple(filter(None, [self.git_dir, *self.spellings]))


def of(repository: git.Repository) -> Signs:
    config = remotes.config_of(repository)
    remote = remotes.of(config, repository.root)
    is_shallow = (repository.common_dir / "shallow").exists()
    return Signs(
        path=str(repository.root),
        git_dir=identity(repository),
        remote=next(iter(remote.spellings), ""),
        root="" if is_shallow else repository.ask("rev-list", "--first-parent", "--max-parents=0", "HEAD"),
        spellings=remote.spellings,
        written=remote.written,
        rewrites=config.common_rewrites,
    )


def identity(repository: git.Repository) -> str:
    """Survives a move, and differs for a new repository at the same path. Git writes `description` only once."""
    inode = repository.common_dir.stat().st_ino
    try:
        return f"{inode}:{(repository.common_dir / 'description').stat().st_mtime_ns}"
    except OSError:
        return f"{inode}:{repository.common_dir}"


def having(kind: str, *values: str) -> list[Project]:
    return list(Project.objects.filter(aliases__kind=kind, aliases__value__in=values).distinct().order_by("pk"))


def recognise(signs: Signs) -> Project | None:
    if found := having(Kind.GIT_DIR, signs.git_dir) or with_remote(signs):
        return found[0]
    # Anyone can copy a root commit, so it never speaks for a clone of an unknown remote.
    if not signs.remote and len(found := having(Kind.ROOT, signs.root)) == 1:
        return found[0]
    for project in having(Kind.PATH, signs.path):
        if not project.aliases.filter(kind__in=[Kind.REMOTE, Kind.ROOT]).exists():
            return project
    return None


def learn(project: Project, signs: Signs) -> None:
    pairs = [(Kind.PATH, signs.path), (Kind.GIT_DIR, signs.git_dir), (Kind.ROOT, signs.root)]
    pairs += [(Kind.REMOTE, spelling) for spelling in (*signs.spellings, *signs.written)]
    aliases = [Alias(project=project, kind=kind, value=value) for kind, value in pairs if value]
    Alias.objects.bulk_create(aliases, ignore_conflicts=True)


def with_remote(signs: Signs) -> list[Project]:
    """A project whose clones are all gone cannot be asked again, so its stored spellings are read anew."""
    found = having(Kind.REMOTE, *signs.spellings)
    for alias in _namesakes(signs):
        if alias.project not in found and _is_respelled(alias.value, signs) and not _clones(alias.project):
            found.append(alias.project)
    return found


def twins(project: Project, signs: Signs) -> list[Project]:
    """The other projects that are this same repository."""
    return [other for other in with_remote(signs) if other != project and not _is_a_slip(project, other)]


def _is_a_slip(one: Project, other: Project) -> bool:
    """Joining is for good, and a `git remote set-url` in the wrong folder must not bring it about."""
    ours, theirs = _values(one, Kind.ROOT), _values(other, Kind.ROOT)
    names = {remotes.name_in(spelling) for spelling in _values(one, Kind.REMOTE) | _values(other, Kind.REMOTE)}
    return bool(ours and theirs) and ours.isdisjoint(theirs) and len(names) > 1


def look_again_at_relatives(signs: Signs) -> None:
    """A known checkout may have gained this remote since Pilot last saw it, or left it, as one does a starter's."""
    own = having(Kind.GIT_DIR, signs.git_dir)
    relatives = {*having(Kind.ROOT, signs.root), *(alias.project for alias in _namesakes(signs))}
    for project in relatives.difference(own):
        theirs = [of(repository) for repository in _clones(project)]
        for one in theirs:
            learn(project, one)
        if theirs and all(set(one.spellings).isdisjoint(signs.spellings) for one in theirs):
            project.aliases.filter(kind=Kind.REMOTE, value__in=signs.spellings).delete()


def refuse_another_copy(signs: Signs) -> None:
    """Of a repository that the user keeps out."""
    for entry in kept_out.entries():
        if any(sign in (signs.git_dir, *signs.written) or _is_respelled(sign, signs) for sign in entry.signs):
            kept_out.add(kept_out.Entry(folder=entry.folder, checkouts=(signs.path,)))  # hooks go by folders alone
            raise entry.refusal()


def _is_respelled(stored: str, signs: Signs) -> bool:
    return not remotes.respellings(stored, signs.rewrites).isdisjoint(signs.spellings)


def _namesakes(signs: Signs) -> list[Alias]:
    """The known remotes that end in the same name, as every spelling of this one does."""
    names = set(map(remotes.name_in, signs.spellings))
    known = Alias.objects.filter(kind=Kind.REMOTE)
    alike = [pk for pk, value in known.values_list("pk", "value") if remotes.name_in(value) in names]
    return list(known.filter(pk__in=alike).select_related("project").order_by("project"))


def _clones(project: Project) -> list[git.Repository]:
    """One checkout of each that is still there."""
    known = _values(project, Kind.GIT_DIR)
    present = filter(None, (git.at(checkout.root) for checkout in project.present_checkouts()))
    return list({one.common_dir: one for one in present if identity(one) in known}.values())


def _values(project: Project, kind: str) -> set[str]:
    return set(project.aliases.filter(kind=kind).values_list("value", flat=True))
