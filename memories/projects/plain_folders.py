"""Stranded projects: those outside Git whose folder has gone, or has come to lie inside a repository.

No agent reaches such a project until the user joins it to another. That takes the user's word, because a repository
of dotfiles holds every folder and must not get their memories. A folder that is only renamed is not stranded:
`identity.folder_id` still recognises it.
"""

import os
import shlex
from pathlib import Path

from django.db import transaction

from memories import exclusions
from memories.git import repos
from memories.lib import bulk, files, jobs
from memories.lib.errors import NotFound, Refused
from memories.models import PLACEHOLDER_PATH, Alias, Change, Checkout, Memory, Project
from memories.projects import identity, joins
from memories.projects.resolver import checkout_for

IS_PLAIN_FOLDER = f"signature LIKE '{identity.PLAIN_FOLDER}%%'"


def stranded_checkouts() -> list[Checkout]:
    """Return the latest folder of each stranded project, the newest project first."""
    plain = Checkout.objects.filter(signature__startswith=identity.PLAIN_FOLDER).order_by("pk")
    latest = {checkout.project_id: checkout for checkout in plain.exclude(path__startswith=PLACEHOLDER_PATH)}
    return [checkout for checkout in reversed(latest.values()) if _is_stranded(checkout.project)]


def _is_stranded(project: Project) -> bool:
    for checkout in project.checkouts.all():
        if not checkout.signature.startswith(identity.PLAIN_FOLDER) or exclusions.exclusion_for(checkout.root):
            return False
        repository = repos.repository_containing(checkout.root)
        if checkout.root.is_dir() and (not repository or repository.root == checkout.root):
            return False
    return True


def join_advice(former: Checkout) -> str:
    """Return the sentences that tell the user how to get a stranded folder's memories back."""
    command = f"`pilot-memory join {shlex.quote(former.path)}`"
    if former.root.is_dir():
        return f"{former.path} is now inside a repository. To bring its earlier memories along, run {command} there."
    return f"{former.path} is gone. If it was moved, run {command} in its new place, to bring its memories along."


def join_advice_at(checkout: Checkout, cwd: str) -> list[str]:
    """Return the advice for each stranded folder that may now be at `cwd`, or inside the repository there."""
    folder = Path(os.path.realpath(cwd))
    advice = []
    for former in bulk.select_rows(Checkout, (), IS_PLAIN_FOLDER):  # every search asks
        is_another_project = former.project_id != checkout.project_id
        if is_another_project and _may_be_here(former, checkout.root, folder) and _is_stranded(former.project):
            advice.append(join_advice(former))
    return advice


def _may_be_here(former: Checkout, root: Path, folder: Path) -> bool:
    """Whether a former folder may now be `folder`, one above it in its checkout, or one below the checkout's top."""
    if former.root.name in folder.parts[len(root.parts) - 1 :]:  # a copy has only its name to go by
        return True
    is_at_top = folder == root and root != Path.home()
    if is_at_top and former.path.startswith(f"{root}/"):
        return True
    places = [folder, root / former.root.name] if is_at_top else [folder]
    has_folder_id = former.signature != identity.PLAIN_FOLDER
    return has_folder_id and any(identity.checkout_signature(place, None) == former.signature for place in places)


def join_former_folder(former_folder: Path, cwd: str) -> Project:
    """Join a stranded folder's project to the one that holds the folder now or, if it is gone, that holds `cwd`."""
    former = Checkout.objects.filter(path=os.path.realpath(former_folder)).first()
    if not former:
        raise NotFound(f"Pilot holds nothing of a folder {former_folder}. `pilot-memory status` names such folders.")
    stranded = former.project
    if not _is_stranded(stranded):
        raise Refused(f"{former_folder} is a repository, is kept out, or is still a project of its own.")
    place = former.root if former.root.is_dir() else Path(os.path.realpath(cwd))
    if place != former.root:  # a join cannot be undone, so the new place is checked
        cited = set().union(*Memory.objects.filter(project=stranded).values_list("anchors", flat=True))
        has_none_of_its_files = cited and not any(os.path.lexists(place / path) for path in cited)
        if has_none_of_its_files or place == Path.home():
            raise Refused(f"{place} does not have the files of {former.path}. Run this in that folder's new place.")
    checkout = checkout_for(str(place))
    if checkout.project_id == former.project_id:
        return checkout.project

    with jobs.hold_lock("reading"), transaction.atomic():  # a reader would write to the project that goes
        _prefix_cited_paths(stranded, place.relative_to(checkout.root))
        # Sessions go to the new checkout. Rows that need no checkout are copies of files, and go with the old one.
        for key in joins.foreign_keys_to(Checkout):
            if not key.null:
                key.model._default_manager.filter(**{f"{key.name}__project": stranded}).update(**{key.name: checkout})
        stranded.checkouts.all().delete()
        stranded.aliases.filter(kind__in=[Alias.Kind.PATH, Alias.Kind.FOLDER]).delete()
        joins.join_projects(checkout.project, stranded)
    return checkout.project


def _prefix_cited_paths(project: Project, subfolder: Path) -> None:
    """Make the paths in a project's memories start at the top of the repository that now holds its folder."""

    def prefixed(path: str) -> str:
        return str(subfolder / path) if files.is_safe_relative(path) and not path.startswith("~") else path

    memories = Memory.objects.filter(project=project)
    for memory in memories:
        memory.files_read = list(map(prefixed, memory.files_read))
        memory.files_modified = list(map(prefixed, memory.files_modified))
        memory.anchors = {prefixed(path): anchor for path, anchor in memory.anchors.items()}
        memory.save(update_fields=["files_read", "files_modified", "anchors"])
    Change.record_memories(project.pk, memories)
