"""Moving imported sessions to their real checkout, once that turns up.

A session needs a checkout row, and an import may have none for it. If only its project's name is known, it gets a
placeholder. If its folder is known but missing, that folder gets a project of its own and a row, which is called a
waiting checkout here.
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
from memories.projects import joins, worktree_paths

MAX_CITING = 200  # pieces of evidence whose files are looked for


def checkout_or_placeholder(project: Project) -> Checkout:
    """Return a checkout of the project, on disk if there is any, and a new placeholder if there is none at all."""
    checkout = next(iter(project.present_checkouts()), None) or project.checkouts.first()
    return checkout or project.checkouts.create(path=PLACEHOLDER_PATH + project.uid)


def replace_placeholders(**signal: Any) -> None:
    """Delete each placeholder whose project now has a checkout on disk, and move its sessions there."""
    for placeholder in Checkout.objects.filter(path__startswith=PLACEHOLDER_PATH).select_related("project"):
        present = placeholder.project.present_checkouts()
        if not present:
            continue
        with transaction.atomic():
            sessions = Session.objects.filter(checkout=placeholder)
            sessions.filter(folder=placeholder.path).update(folder=present[0].path)
            sessions.update(checkout=present[0])
            Checkout.objects.filter(pk=placeholder.pk).delete()


def attach_imported_sessions(**signal: Any) -> None:
    """Join the project of each folder that was missing at its import to the project that it clearly belongs to."""
    outside_git = Checkout.objects.exclude(project__aliases__kind=Alias.Kind.GIT_DIR)
    only_imported = outside_git.filter(session__imported=True).exclude(session__imported=False)
    waiting = []  # those that are still missing, or are inside a repository by now
    for checkout in only_imported.select_related("project").distinct():
        if os.path.isabs(checkout.path) and (not checkout.root.exists() or repos.repository_containing(checkout.root)):
            waiting.append(checkout)
    if not waiting:
        return
    matcher = ProjectMatcher()
    for checkout in waiting:
        match = _clear_match(checkout, matcher)
        if match:
            _join_to_match(checkout, match, matcher)
            waiting_projects.repair_imported_paths([match.candidate.project])


def _clear_match(waiting: Checkout, matcher: ProjectMatcher) -> FolderMatch | None:
    """Return the one project on disk that a waiting checkout's sessions belong to, if that is clear."""
    clues = SessionClues(waiting.root.name, frozenset([f"{waiting.path}/*"]))
    on_disk = [match for match in matcher.best_matches(clues) if match.candidate.root]
    matches = [match for match in on_disk if match.candidate.project != waiting.project]
    if len({match.candidate for match in matches}) != 1:
        return None
    if matches[0].certainty == Certainty.PLACE:
        return matches[0]

    # A matching name is not enough to move whole conversations: one of their files must be there too.
    cited = []
    for paths in _evidence_with_files(waiting).values_list("files", flat=True)[:MAX_CITING]:
        cited += [waiting.root / path for path in paths]
    for match in matches:
        for path in cited:
            relative = os.path.relpath(path, match.top)
            if not relative.startswith("..") and os.path.lexists(f"{match.candidate.root}/{relative}"):
                return match
    return None


def _evidence_with_files(waiting: Checkout) -> QuerySet[Evidence]:
    return Evidence.objects.filter(session__project=waiting.project).exclude(files=[]).only("files")


def _join_to_match(waiting: Checkout, match: FolderMatch, matcher: ProjectMatcher) -> None:
    """Join a waiting checkout's project to the matching one, with its paths made relative to that repository."""
    evidence = list(_evidence_with_files(waiting))
    memories = list(Memory.objects.filter(project=waiting.project, purged=False))
    cited = {path for row in evidence for path in row.files}
    cited |= {path for memory in memories for path in memory.files}
    # The paths start at the session's folder, which may have been a subfolder of the repository.
    absolute = {path: os.path.normpath(waiting.root / path) for path in cited}
    in_repository = relative_paths.map_session_paths(set(absolute.values()), match.candidate, matcher)
    new_paths = {path: in_repository.get(whole, path) for path, whole in absolute.items()}
    target = next(checkout for checkout in match.candidate.checkouts if checkout.root == match.candidate.root)

    with transaction.atomic():
        if not Checkout.objects.filter(pk=waiting.pk, project=waiting.project).exists():  # another process was first
            return
        for row in evidence:
            Evidence.objects.filter(pk=row.pk).update(files=[new_paths[path] for path in row.files])
        for memory in memories:
            worktree_paths.replace_file_paths(memory, new_paths)
            unpurged = Memory.objects.filter(pk=memory.pk, purged=False)
            unpurged.update(files_read=memory.files_read, files_modified=memory.files_modified)
        Session.objects.filter(checkout=waiting).update(checkout=target)
        waiting.project.aliases.filter(kind=Alias.Kind.PATH).delete()
        Checkout.objects.filter(pk=waiting.pk).delete()
        if not Path(match.top).exists():  # like a removed worktree, it goes on naming the project
            Checkout.objects.get_or_create(path=match.top, defaults={"project": match.candidate.project})
        joins.join_projects(match.candidate.project, waiting.project)
