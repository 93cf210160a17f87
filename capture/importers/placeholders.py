"""Transcripts of a folder that was missing at their import have a project of their own, until its checkout turns up.

The checkout of such a folder is called a stand-in here.
"""

import os
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from capture.models import Evidence, Session
from memories.git import repos
from memories.importers import relative_paths, waiting_projects
from memories.importers.matcher import Certainty, FolderMatch, ProjectMatcher, SessionClues
from memories.models import PLACEHOLDER_PATH, Alias, Checkout, Memory, Project
from memories.projects import joins

# JOINED: A session needs a checkout, and imported history can arrive before its project has one.


def checkout_or_placeholder(project: Project) -> Checkout:
    """One that is on disk if there is any, and a new placeholder if there is none at all."""
    checkout = _present_checkout(project) or project.checkouts.first()
    if checkout:
        return checkout
    return project.checkouts.create(path=PLACEHOLDER_PATH + project.uid)


def replace_placeholders(**signal: Any) -> set[Project]:
    """Hand their sessions to the checkouts that have turned up. Returns no project, since none gains any history."""
    placeholders = Checkout.objects.filter(path__startswith=PLACEHOLDER_PATH)
    for placeholder in placeholders.select_related("project"):
        present = _present_checkout(placeholder.project)
        if present:
            _replace(placeholder, present)
    return set()


def _replace(placeholder: Checkout, present: Checkout) -> None:
    with transaction.atomic():
        sessions = Session.objects.filter(checkout=placeholder)
        sessions.filter(folder=placeholder.path).update(folder=present.path)
        sessions.update(checkout=present)
        Checkout.objects.filter(pk=placeholder.pk).delete()


def _present_checkout(project: Project) -> Checkout | None:
    return next(iter(project.present_checkouts()), None)


MAX_CITING = 200  # pieces of evidence whose files are looked for


def attach_imported_sessions(**signal: Any) -> None:
    stand_ins = _missing_checkouts()
    if not stand_ins:
        return
    homes = ProjectMatcher()
    for stand_in in stand_ins:
        fit = _fit(stand_in, homes)
        if fit:
            _hand_over(stand_in, fit, homes)
            waiting_projects.repair_imported_paths([fit.home.project])


def _missing_checkouts() -> list[Checkout]:
    """The folders that only an import has named, and that are still missing or are inside a repository by now."""
    plain = Checkout.objects.exclude(project__aliases__kind=Alias.Kind.GIT_DIR)
    only_imported = plain.filter(session__imported=True).exclude(session__imported=False)
    stand_ins = []
    for checkout in only_imported.select_related("project").distinct():
        if not os.path.isabs(checkout.path):
            continue
        if not checkout.root.exists() or repos.repository_containing(checkout.root):
            stand_ins.append(checkout)
    return stand_ins


def _fit(stand_in: Checkout, homes: ProjectMatcher) -> FolderMatch | None:
    """The one checkout that its sessions belong to, if that is clear."""
    trace = SessionClues(stand_in.root.name, frozenset([f"{stand_in.path}/*"]))
    fits = []
    for fit in homes.fits(trace):
        if fit.home.root and fit.home.project != stand_in.project:
            fits.append(fit)
    if len({fit.home for fit in fits}) != 1:
        return None
    if fits[0].certainty == Certainty.PLACE:
        return fits[0]

    # A matching name is not enough to move whole conversations: one of their files must be there too.
    cited = _some_cited_paths(stand_in)
    for fit in fits:
        if _has_any(fit, cited):
            return fit
    return None


def _evidence_with_files(stand_in: Checkout) -> QuerySet[Evidence]:
    evidence = Evidence.objects.filter(session__project=stand_in.project)
    return evidence.exclude(files=[]).only("files")


def _some_cited_paths(stand_in: Checkout) -> list[Path]:
    cited = []
    for paths in _evidence_with_files(stand_in).values_list("files", flat=True)[:MAX_CITING]:
        for path in paths:
            cited.append(stand_in.root / path)
    return cited


def _has_any(fit: FolderMatch, paths: list[Path]) -> bool:
    for path in paths:
        relative = os.path.relpath(path, fit.top)
        is_inside = not relative.startswith("..")
        if is_inside and os.path.lexists(f"{fit.home.root}/{relative}"):
            return True
    return False


def _hand_over(stand_in: Checkout, fit: FolderMatch, homes: ProjectMatcher) -> None:
    evidence = list(_evidence_with_files(stand_in))
    memories = list(Memory.objects.filter(project=stand_in.project, purged=False))
    cited = set()
    for row in evidence:
        cited.update(row.files)
    for memory in memories:
        cited.update(memory.files)
    spellings = _new_spellings(cited, stand_in, fit, homes)
    checkout = next(one for one in fit.home.checkouts if one.root == fit.home.root)

    with transaction.atomic():
        unchanged = Checkout.objects.filter(pk=stand_in.pk, project=stand_in.project)
        if not unchanged.exists():  # another process was first
            return
        _respell_files(evidence, memories, spellings)
        Session.objects.filter(checkout=stand_in).update(checkout=checkout)
        stand_in.project.aliases.filter(kind=Alias.Kind.PATH).delete()
        Checkout.objects.filter(pk=stand_in.pk).delete()
        if not Path(fit.top).exists():  # like a removed worktree, it goes on naming the project
            Checkout.objects.get_or_create(path=fit.top, defaults={"project": fit.home.project})
        joins.join_projects(fit.home.project, stand_in.project)


def _new_spellings(paths: set[str], stand_in: Checkout, fit: FolderMatch, homes: ProjectMatcher) -> dict[str, str]:
    """The paths start at the session's folder, which may have been a subfolder of the repository."""
    absolute = {path: os.path.normpath(stand_in.root / path) for path in paths}
    in_repository = relative_paths.map_session_paths(set(absolute.values()), fit.home, homes)
    return {path: in_repository.get(whole, path) for path, whole in absolute.items()}


def _respell_files(evidence: list[Evidence], memories: list[Memory], spellings: dict[str, str]) -> None:
    for row in evidence:
        files = [spellings[path] for path in row.files]
        Evidence.objects.filter(pk=row.pk).update(files=files)
    for memory in memories:
        relative_paths.apply(memory, spellings)
        unpurged = Memory.objects.filter(pk=memory.pk, purged=False)
        unpurged.update(files_read=memory.files_read, files_modified=memory.files_modified)
