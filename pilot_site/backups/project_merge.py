"""Finding which project here is one in a backup, and merging the signs by which it is recognised."""

from django.db import transaction
from django.db.models import Q, QuerySet

from memories.models import Alias, Checkout, Project
from memories.projects import joins
from pilot_site.backups.backup_reader import backup_rows, copy_row

STRONG_ALIAS_KINDS = (Alias.Kind.BACKUP, Alias.Kind.GIT_DIR, Alias.Kind.REMOTE)


def matching_project(old: Project) -> Project:
    """The same project here, or a new, unsaved one. That has a uid of its own, since the index may know the old one."""
    same = Project.objects.filter(uid=old.uid).first() or _recognise(old)
    return same or Project(name=old.name, sharing=old.sharing, invited=old.invited)


def restore_project(old: Project) -> Project:
    project = matching_project(old)
    with transaction.atomic():
        project.save()
        _restore_aliases(old, project)
    if _is_repository(old):
        _join_again(old, project)
    return project


def projects_split_from(old: Project, project: Project) -> QuerySet[Project]:
    """The projects here whose clones the backup still has in this one. What they have taken along stays with them."""
    git_dirs = _alias_values(old, Alias.Kind.GIT_DIR)
    return Project.objects.filter(aliases__kind=Alias.Kind.GIT_DIR, aliases__value__in=git_dirs).exclude(pk=project.pk)


def _recognise(old: Project) -> Project | None:
    for kind in STRONG_ALIAS_KINDS:
        found = _project_with_alias(Project.objects.all(), old, kind)
        if found:
            return found
    unclaimed = _unmatched_projects(old)
    for kind in _weak_alias_kinds(old):
        candidates = unclaimed
        if kind == Alias.Kind.NAME and not has_alias(old, Alias.Kind.PATH):
            # It is imported history that waits for a checkout, and its paths may yet send it to another.
            candidates = unclaimed.exclude(aliases__kind=Alias.Kind.PATH)
        found = _project_with_alias(candidates, old, kind)
        if found:
            return found
    return None


def _weak_alias_kinds(old: Project) -> list[Alias.Kind]:
    """As when a checkout is first seen, a weaker sign counts only where there is no stronger one to contradict it."""
    if has_alias(old, Alias.Kind.REMOTE):
        return []
    if has_alias(old, Alias.Kind.ROOT):
        return [Alias.Kind.ROOT]
    return [Alias.Kind.PATH, Alias.Kind.NAME]


def _unmatched_projects(old: Project) -> QuerySet[Project]:
    """The projects here that are not known to be another of the backup's."""
    others = backup_rows(Project).exclude(pk=old.pk)
    uids = list(others.values_list("uid", flat=True))
    restored = Alias.objects.filter(kind=Alias.Kind.BACKUP, value__in=uids)
    return Project.objects.exclude(uid__in=uids).exclude(aliases__in=restored)


def _project_with_alias(candidates: QuerySet[Project], old: Project, kind: Alias.Kind) -> Project | None:
    values = _alias_values(old, kind)
    if kind == Alias.Kind.BACKUP:
        values.append(old.uid)
    return candidates.filter(aliases__kind=kind, aliases__value__in=values).first()


def _alias_values(project: Project, kind: Alias.Kind) -> list[str]:
    aliases = project.aliases.filter(kind=kind)
    return list(aliases.values_list("value", flat=True))


def has_alias(project: Project, kind: Alias.Kind) -> bool:
    return project.aliases.filter(kind=kind).exists()


def _is_repository(project: Project) -> bool:
    return has_alias(project, Alias.Kind.GIT_DIR)


def _restore_aliases(old: Project, project: Project) -> None:
    # A plain folder that stood in for a missing checkout may be a subfolder of the repository that has turned up.
    has_turned_up = _is_repository(project) and not _is_repository(old) and old.uid != project.uid
    parted = Alias.objects.filter(project__in=projects_split_from(old, project)).exclude(kind=Alias.Kind.ROOT)
    signs = old.aliases.exclude(value__in=list(parted.values_list("value", flat=True)))
    if has_turned_up:
        signs = signs.exclude(kind=Alias.Kind.PATH)
    aliases = [copy_row(alias, project_id=project.pk) for alias in signs]
    aliases.append(Alias(project=project, kind=Alias.Kind.BACKUP, value=old.uid))
    Alias.objects.bulk_create(aliases, ignore_conflicts=True)
    if has_turned_up and project.checkouts.exists():
        return
    # They have no signature, so each is checked against the repository that is at its path now.
    paths = old.checkouts.order_by("pk").values_list("path", flat=True)
    checkouts = [Checkout(project=project, path=path) for path in paths]
    Checkout.objects.bulk_create(checkouts, ignore_conflicts=True)


def _join_again(old: Project, project: Project) -> None:
    """The projects that the backup has as one may still be two here, as after restoring an older backup."""
    former_uids = _alias_values(old, Alias.Kind.BACKUP)
    restored = Alias.objects.filter(kind=Alias.Kind.BACKUP, value__in=[old.uid, *former_uids])
    twins = Project.objects.filter(Q(uid__in=former_uids) | Q(aliases__in=restored))
    for twin in twins.exclude(pk=project.pk).distinct():
        if _is_repository(twin):
            joins.join_projects(project, twin)
