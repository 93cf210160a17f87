"""A project outside Git whose folder has gone or has come to lie inside a repository, and joining it to another.

One that is only renamed is still recognised, by `identity.folder_id`. The rest takes the user's word: a repository
of dotfiles holds every folder, and must not get their memories.
"""

import os
import shlex
from pathlib import Path

from django.db import transaction
from django.db.models import ManyToOneRel

from memories import exclusions
from memories.git import repos
from memories.lib import bulk, files, jobs
from memories.lib.errors import NotFound, Refused
from memories.models import PLACEHOLDER_PATH, Alias, Change, Checkout, Memory, Project
from memories.projects import identity, joins
from memories.projects.resolver import checkout_for

PLAIN = f"signature LIKE '{identity.PLAIN_FOLDER}%%'"


def stranded_checkouts() -> list[Checkout]:
    """The latest folder of each such project, which no agent reaches any more. The newest project comes first."""
    plain = Checkout.objects.filter(signature__startswith=identity.PLAIN_FOLDER).exclude(
        path__startswith=PLACEHOLDER_PATH
    )
    latest = {checkout.project_id: checkout for checkout in plain.order_by("pk")}
    found = [checkout for checkout in latest.values() if _is_stranded(checkout.project)]
    return found[::-1]


def _is_stranded(project: Project) -> bool:
    for checkout in project.checkouts.all():
        if not checkout.signature.startswith(identity.PLAIN_FOLDER) or exclusions.exclusion_for(checkout.root):
            return False
        repository = repos.repository_containing(checkout.root)
        if checkout.root.is_dir() and (not repository or repository.root == checkout.root):
            return False
    return True


def join_advice(former: Checkout) -> str:
    command = f"`pilot-memory join {shlex.quote(former.path)}`"
    if former.root.is_dir():
        return f"{former.path} is now inside a repository. To bring its earlier memories along, run {command} there."
    return f"{former.path} is gone. If it was moved, run {command} in its new place, to bring its memories along."


def join_advice_at(checkout: Checkout, cwd: str) -> list[str]:
    """For someone who works in such a folder, or at the top of the repository that now holds it."""
    formers = bulk.select_rows(Checkout, (), PLAIN)  # every search asks
    folder = Path(os.path.realpath(cwd))
    found = []
    for former in formers:
        is_another_project = former.project_id != checkout.project_id
        if is_another_project and _may_be_here(former, checkout.root, folder) and _is_stranded(former.project):
            found.append(join_advice(former))
    return found


def _may_be_here(former: Checkout, root: Path, folder: Path) -> bool:
    """In the folder, above it, or below the top of its checkout. One that was copied has only its name to go by."""
    if former.root.name in folder.parts[len(root.parts) - 1 :]:
        return True
    is_at_top = folder == root and root != Path.home()
    if is_at_top and former.path.startswith(f"{root}/"):
        return True
    places = [folder, root / former.root.name] if is_at_top else [folder]
    has_identity = former.signature != identity.PLAIN_FOLDER
    return has_identity and any(identity.checkout_signature(place, None) == former.signature for place in places)


def join_former_folder(former_folder: Path, cwd: str) -> Project:
    """Give what was kept of a former folder to the project that holds it now, or else that holds `cwd`."""
    former = Checkout.objects.filter(path=os.path.realpath(former_folder)).first()
    if not former:
        raise NotFound(f"Pilot holds nothing of a folder {former_folder}. `pilot-memory status` names such folders.")
    if not _is_stranded(former.project):
        raise Refused(f"{former_folder} is a repository, is kept out, or is still a project of its own.")
    place = former.root if former.root.is_dir() else Path(os.path.realpath(cwd))
    _refuse_wrong_place(former, place)
    checkout = checkout_for(str(place))
    if checkout.project_id == former.project_id:
        return checkout.project
    with jobs.hold_lock("reading"), transaction.atomic():  # a reader would write to the project that goes
        _move_paths(former.project, place.relative_to(checkout.root))
        _replace_checkouts(former.project, checkout)
        joins.join_projects(checkout.project, former.project)
    return checkout.project


def _refuse_wrong_place(former: Checkout, place: Path) -> None:
    """A join cannot be undone."""
    if place == former.root:
        return
    anchors = Memory.objects.filter(project=former.project_id).values_list("anchors", flat=True)
    cited = set().union(*anchors)
    has_none_of_its_files = cited and not any(os.path.lexists(place / path) for path in cited)
    if has_none_of_its_files or place == Path.home():
        raise Refused(f"{place} does not have the files of {former.path}. Run this in that folder's new place.")


def _move_paths(project: Project, subfolder: Path) -> None:
    """Its memories' files are spelled from the top of the repository from now on."""

    def moved(path: str) -> str:
        return str(subfolder / path) if files.is_safe_relative(path) and not path.startswith("~") else path

    memories = Memory.objects.filter(project=project)
    for memory in memories:
        memory.files_read = list(map(moved, memory.files_read))
        memory.files_modified = list(map(moved, memory.files_modified))
        memory.anchors = {moved(path): anchor for path, anchor in memory.anchors.items()}
        memory.save(update_fields=["files_read", "files_modified", "anchors"])
    Change.record_memories(project.pk, memories)


def _replace_checkouts(project: Project, checkout: Checkout) -> None:
    """Sessions go to the new one. Rows that need no checkout are copies of files, and go with the old."""
    for relation in Checkout._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel) and not relation.field.null:
            name = relation.field.name
            rows = relation.field.model._default_manager
            rows.filter(**{f"{name}__project": project}).update(**{name: checkout})
    project.checkouts.all().delete()
    project.aliases.filter(kind__in=[Alias.Kind.PATH, Alias.Kind.FOLDER]).delete()
