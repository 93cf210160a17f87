"""Matching a backup's projects with those in this data folder, and merging their aliases and checkouts."""

from django.db import transaction
from django.db.models import Q, QuerySet

from memories.models import Alias, Checkout, Project
from memories.projects import joins
from pilot_site.backups.backup_reader import backup_rows, copy_row

STRONG_ALIAS_KINDS = (Alias.Kind.BACKUP, Alias.Kind.GIT_DIR, Alias.Kind.REMOTE)


def restore_project(old: Project) -> Project:
    """Return the matching project, created if need be, with the backup's aliases and checkouts added."""
    project = matching_project(old)
    with transaction.atomic():
        project.save()
        _restore_aliases(old, project)
    if _is_repository(old):
        _join_again(old, project)
    return project


def matching_project(old: Project) -> Project:
    """Return the project here that is the backup's, or else a new, unsaved one.

    A new one gets a uid of its own, since the index may still know the old one.
    """
    same = Project.objects.filter(uid=old.uid).first() or _recognise(old)
    return same or Project(name=old.name, sharing=old.sharing, invited=old.invited)


def _recognise(old: Project) -> Project | None:
    """Return the project here that shares an alias with the backup's, trying the strongest kinds first."""
    for kind in STRONG_ALIAS_KINDS:
        project = _project_with_alias(Project.objects.all(), old, kind)
        if project:
            return project

    # As when a checkout is first seen, a weaker alias counts only where there is no stronger one to contradict it.
    if has_alias(old, Alias.Kind.REMOTE):
        return None
    weak_kinds = [Alias.Kind.ROOT] if has_alias(old, Alias.Kind.ROOT) else [Alias.Kind.PATH, Alias.Kind.NAME]
    # Nor can it match a project here that is known to be another of the backup's.
    other_uids = list(backup_rows(Project).exclude(pk=old.pk).values_list("uid", flat=True))
    restored = Alias.objects.filter(kind=Alias.Kind.BACKUP, value__in=other_uids)
    unmatched = Project.objects.exclude(uid__in=other_uids).exclude(aliases__in=restored)
    for kind in weak_kinds:
        candidates = unmatched
        if kind == Alias.Kind.NAME and not has_alias(old, Alias.Kind.PATH):
            # This is imported history that waits for a checkout, and its paths may yet send it to another project.
            candidates = unmatched.exclude(aliases__kind=Alias.Kind.PATH)
        project = _project_with_alias(candidates, old, kind)
        if project:
            return project
    return None


def _project_with_alias(candidates: QuerySet[Project], old: Project, kind: Alias.Kind) -> Project | None:
    values = _alias_values(old, kind)
    if kind == Alias.Kind.BACKUP:
        values.append(old.uid)
    return candidates.filter(aliases__kind=kind, aliases__value__in=values).first()


def _restore_aliases(old: Project, project: Project) -> None:
    # A plain folder that stood in for a missing checkout may be a subfolder of the repository that was found since.
    is_now_repository = _is_repository(project) and not _is_repository(old) and old.uid != project.uid
    split_off = Alias.objects.filter(project__in=projects_split_from(old, project)).exclude(kind=Alias.Kind.ROOT)
    old_aliases = old.aliases.exclude(value__in=list(split_off.values_list("value", flat=True)))
    if is_now_repository:
        old_aliases = old_aliases.exclude(kind=Alias.Kind.PATH)
    aliases = [copy_row(alias, project_id=project.pk) for alias in old_aliases]
    aliases.append(Alias(project=project, kind=Alias.Kind.BACKUP, value=old.uid))
    Alias.objects.bulk_create(aliases, ignore_conflicts=True)
    if is_now_repository and project.checkouts.exists():
        return
    # The checkouts get no signature, so each is checked against the repository that is at its path now.
    paths = old.checkouts.order_by("pk").values_list("path", flat=True)
    checkouts = [Checkout(project=project, path=path) for path in paths]
    Checkout.objects.bulk_create(checkouts, ignore_conflicts=True)


def _join_again(old: Project, project: Project) -> None:
    """Join the projects that are one in the backup but still two here, as after restoring an older backup."""
    former_uids = _alias_values(old, Alias.Kind.BACKUP)
    restored = Alias.objects.filter(kind=Alias.Kind.BACKUP, value__in=[old.uid, *former_uids])
    duplicates = Project.objects.filter(Q(uid__in=former_uids) | Q(aliases__in=restored))
    for duplicate in duplicates.exclude(pk=project.pk).distinct():
        if _is_repository(duplicate):
            joins.join_projects(project, duplicate)


def projects_split_from(old: Project, project: Project) -> QuerySet[Project]:
    """Return the other projects here that have a clone which the backup still has in `old`.

    The memories and sessions that they took along stay with them.
    """
    git_dirs = _alias_values(old, Alias.Kind.GIT_DIR)
    return Project.objects.filter(aliases__kind=Alias.Kind.GIT_DIR, aliases__value__in=git_dirs).exclude(pk=project.pk)


def has_alias(project: Project, kind: Alias.Kind) -> bool:
    return project.aliases.filter(kind=kind).exists()


def _is_repository(project: Project) -> bool:
    return has_alias(project, Alias.Kind.GIT_DIR)


def _alias_values(project: Project, kind: Alias.Kind) -> list[str]:
    aliases = project.aliases.filter(kind=kind)
    return list(aliases.values_list("value", flat=True))
