"""Holds imported history whose checkout is unknown, and moves it to the right project once that appears.

A waiting project has the name that its rows were filed under, and no checkout.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.dispatch import Signal

from memories.importers import relative_paths
from memories.importers.matcher import KnownProject, ProjectMatcher, SessionClues
from memories.lib import jobs
from memories.models import Alias, Change, Checkout, Memory, Origin, Project
from memories.projects import freshness, joins
from memories.projects.worktree_paths import replace_file_paths

placement_started = Signal()  # so that other apps can place the history that they have waiting


def all_waiting_projects() -> QuerySet[Project]:
    imported = Project.objects.filter(aliases__kind=Alias.Kind.NAME)
    return imported.exclude(aliases__kind=Alias.Kind.PATH).distinct()


def get_or_create_waiting_project(name: str) -> Project:
    with transaction.atomic():
        project = all_waiting_projects().filter(name=name).first()
        if not project:
            project = Project.objects.create(name=name)
        record_imported_name(project, name)
    return project


def record_imported_name(project: Project, name: str) -> None:
    Alias.objects.get_or_create(project=project, kind=Alias.Kind.NAME, value=name)


def record_matches(name: str, matches: Collection[KnownProject | None]) -> None:
    """Remember which projects got the sessions of a name, for later imports.

    If two checkouts have that name, one does not become its owner by getting only some of its sessions.
    """
    distinct = set(matches)
    is_unanimous = len(distinct) == 1
    for candidate in filter(None, distinct):
        if is_unanimous or name not in candidate.filed_names:
            record_imported_name(candidate.project, name)


def attach_imported_history(checkout: Checkout, **signal: Any) -> None:
    """Give a newly found checkout whatever history was waiting for it."""
    _place_and_repair(_waiting_near(checkout), {checkout.project}, chosen={})


def place_waiting_history(chosen: Mapping[str, Project] | None = None) -> None:
    """Try to place all waiting history. `chosen` has the project for each name that the user has settled."""
    sources = list(all_waiting_projects())
    with_checkouts = set(Project.objects.exclude(checkouts=None))
    _place_and_repair(sources, with_checkouts, chosen or {})


def _waiting_near(checkout: Checkout) -> list[Project]:
    """Return the waiting projects that mention a checkout's name. The rest can be large, and a hook may be waiting."""
    sources = list(all_waiting_projects())
    if not sources:
        return []
    candidate = ProjectMatcher().known_project(checkout.project)
    mentions = Q()
    for name in {*candidate.names, checkout.root.name}:
        escaped = json.dumps(name)[1:-1]  # as it is in a stored list
        mentions |= _files_contain(f"/{escaped}")
    near = []
    for source in sources:
        if source.name in candidate.filed_names or Memory.objects.filter(mentions, project=source).exists():
            near.append(source)
    return near


def _place_and_repair(sources: list[Project], to_repair: set[Project], chosen: Mapping[str, Project]) -> None:
    if sources:
        matcher = ProjectMatcher()
        for source in sources:
            if source.name in chosen:
                joins.join_projects(chosen[source.name], source)
            else:
                to_repair |= _move_matched_sessions(source, matcher)
    placement_started.send(Project)
    repair_imported_paths(to_repair)


def _move_matched_sessions(source: Project, matcher: ProjectMatcher) -> set[Project]:
    """Move the memories of each waiting session whose project is now clear. Returns the projects that got some."""
    ids_by_clues: dict[SessionClues, list[int]] = defaultdict(list)
    for ids, paths in _sessions_in(Memory.objects.filter(project=source)):
        ids_by_clues[SessionClues(source.name, paths)] += ids
    matches = matcher.match_sessions(list(ids_by_clues) or [SessionClues(source.name)])
    record_matches(source.name, matches.values())

    ids_by_target: dict[KnownProject | None, list[int]] = defaultdict(list)
    for clues, target in matches.items():
        ids_by_target[target] += ids_by_clues[clues]
    targets = list(filter(None, ids_by_target))
    if not targets:
        return set()
    if len(ids_by_target) == 1:
        joins.join_projects(targets[0].project, source)
    else:
        for target in targets:
            joins.move_memories(ids_by_target[target], source, target.project)
        if_empty = Project.objects.filter(pk=source.pk, memory=None, retraction=None, checkouts=None)
        if_empty.delete()
    return {target.project for target in targets}


def repair_imported_paths(projects: Collection[Project]) -> None:
    """Give these projects' imported memories relative paths, and the anchors that freshness is judged by."""
    due = [project for project in projects if _memories_to_repair(project).exists()]
    if not due:
        return
    matcher = ProjectMatcher()
    for project in due:
        candidate = matcher.known_project(project)
        root = candidate.root
        if not root:
            continue
        path_map: relative_paths.PathMap = {}
        for _, paths in _sessions_in(_memories_to_repair(project)):
            path_map |= relative_paths.map_session_paths(paths, candidate, matcher)
        for memories in jobs.in_pages(_memories_to_repair(project)):
            _repair_memories(project, root, memories, path_map)


def _memories_to_repair(project: Project) -> QuerySet[Memory]:
    """Return the imported memories that have an absolute path, or files and no anchors."""
    has_absolute = _files_contain('"/')
    is_unanchored = Q(anchors={}) & ~Q(files_read=[], files_modified=[])
    is_imported = Q(origin=Origin.IMPORTED) | Q(withheld=True)
    return Memory.objects.filter(is_imported, has_absolute | is_unanchored, project=project, purged=False)


def _repair_memories(project: Project, root: Path, memories: list[Memory], path_map: relative_paths.PathMap) -> None:
    repaired = []
    for memory in memories:
        files_before = memory.files
        anchors_before = memory.anchors
        replace_file_paths(memory, path_map)
        has_new_paths = memory.files != files_before
        if has_new_paths or not anchors_before:
            memory.anchors = freshness.anchor_files(memory, root) | anchors_before
        if has_new_paths or memory.anchors != anchors_before:
            repaired.append(memory)
    with transaction.atomic():
        for memory in repaired:
            unpurged = Memory.objects.filter(pk=memory.pk, purged=False)  # it may have been erased meanwhile
            unpurged.update(files_read=memory.files_read, files_modified=memory.files_modified, anchors=memory.anchors)
        Change.record(project.pk, "memory", [memory.pk for memory in repaired])


def _sessions_in(memories: QuerySet[Memory]) -> list[tuple[list[int], frozenset[str]]]:
    """Return each session's memory ids and absolute paths. A memory with no session counts as one."""
    ids: dict[str | int, list[int]] = defaultdict(list)
    paths: dict[str | int, list[str]] = defaultdict(list)
    for batch in jobs.in_pages(memories.only("session", "files_read", "files_modified")):
        for memory in batch:
            session = memory.session or memory.pk
            ids[session].append(memory.pk)
            paths[session] += memory.files
    return [(ids[session], relative_paths.absolute_paths(paths[session])) for session in ids]


def _files_contain(text: str) -> Q:
    return Q(files_read__icontains=text) | Q(files_modified__icontains=text)
