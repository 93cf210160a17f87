"""Imported history waits in a project of its name, with no checkout, until the one that it came from turns up."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.dispatch import Signal

from memories.importers import relative_paths
from memories.importers.matcher import KnownProject, ProjectMatcher, SessionClues
from memories.lib import jobs
from memories.models import Alias, Change, Checkout, Memory, Origin, Project
from memories.projects import freshness, joins

placement_started = Signal()  # for the apps that have other history waiting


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


def record_matches(name: str, verdicts: Collection[KnownProject | None]) -> None:
    """For later imports. One of two checkouts of that name does not become its owner by having some of its rows."""
    distinct = set(verdicts)
    is_unanimous = len(distinct) == 1
    for home in filter(None, distinct):
        if is_unanimous or name not in home.labels:
            record_imported_name(home.project, name)


def attach_imported_history(checkout: Checkout, **signal: Any) -> None:
    """Give a checkout that has just turned up whatever was waiting for it."""
    _place(_waiting_near(checkout), {checkout.project}, chosen={})


def place_waiting_history(chosen: Mapping[str, Project] | None = None) -> None:
    """`chosen` has the names that the user has settled."""
    sources = list(all_waiting_projects())
    with_checkouts = set(Project.objects.exclude(checkouts=None))
    _place(sources, with_checkouts, chosen or {})


def _place(sources: list[Project], to_mend: set[Project], chosen: Mapping[str, Project]) -> None:
    if sources:
        homes = ProjectMatcher()
        for source in sources:
            if source.name in chosen:
                joins.join_projects(chosen[source.name], source)
            else:
                to_mend |= _hand_over(source, homes)
    placement_started.send(Project)
    repair_imported_paths(to_mend)


def repair_imported_paths(projects: Collection[Project]) -> None:
    """Give their imported memories relative paths, and the anchors that freshness is judged by."""
    due = [project for project in projects if _memories_to_repair(project).exists()]
    if not due:
        return
    homes = ProjectMatcher()
    for project in due:
        _repair_project(homes.of(project), homes)


def _waiting_near(checkout: Checkout) -> list[Project]:
    """Those that mention it at all. The rest can be large, and a hook may be waiting."""
    sources = list(all_waiting_projects())
    if not sources:
        return []
    home = ProjectMatcher().of(checkout.project)
    mentions = Q()
    for name in {*home.names, checkout.root.name}:
        mentions |= _files_contain("/" + _as_in_json(name))
    near = []
    for source in sources:
        citing = Memory.objects.filter(mentions, project=source)
        if source.name in home.labels or citing.exists():
            near.append(source)
    return near


def _as_in_json(text: str) -> str:
    """Escaped as it is in a stored list, without the quotes."""
    return json.dumps(text)[1:-1]


def _files_contain(text: str) -> Q:
    return Q(files_read__icontains=text) | Q(files_modified__icontains=text)


def _hand_over(source: Project, homes: ProjectMatcher) -> set[Project]:
    """Move each waiting session's memories to their project. Returns the projects that got some."""
    ids_by_trace: dict[SessionClues, list[int]] = defaultdict(list)
    for memories in _by_session(Memory.objects.filter(project=source)):
        trace = SessionClues(source.name, _absolute_paths(memories))
        ids_by_trace[trace] += [memory.pk for memory in memories]
    verdicts = homes.decide(list(ids_by_trace) or [SessionClues(source.name)])
    record_matches(source.name, verdicts.values())

    ids_by_home: dict[KnownProject | None, list[int]] = defaultdict(list)
    for trace, home in verdicts.items():
        ids_by_home[home] += ids_by_trace[trace]
    takers = list(filter(None, ids_by_home))
    if not takers:
        return set()
    if len(ids_by_home) == 1:
        joins.join_projects(takers[0].project, source)
    else:
        for taker in takers:
            joins.move_memories(ids_by_home[taker], source, taker.project)
        if_empty = Project.objects.filter(pk=source.pk, memory=None, retraction=None, checkouts=None)
        if_empty.delete()
    return {taker.project for taker in takers}


def _by_session(memories: QuerySet[Memory]) -> list[list[Memory]]:
    """A memory with no session is a group by itself."""
    sessions: dict[str | int, list[Memory]] = defaultdict(list)
    for batch in jobs.in_pages(memories.only("session", "files_read", "files_modified")):
        for memory in batch:
            sessions[memory.session or memory.pk].append(memory)
    return list(sessions.values())


def _absolute_paths(memories: list[Memory]) -> frozenset[str]:
    paths = []
    for memory in memories:
        paths += memory.files
    return relative_paths.absolute_paths(paths)


def _memories_to_repair(project: Project) -> QuerySet[Memory]:
    """Imported memories with an absolute path, or with files and no anchors."""
    has_absolute = _files_contain('"/')
    is_unanchored = Q(anchors={}) & ~Q(files_read=[], files_modified=[])
    is_imported = Q(origin=Origin.IMPORTED) | Q(withheld=True)
    return Memory.objects.filter(is_imported, has_absolute | is_unanchored, project=project, purged=False)


def _repair_project(home: KnownProject, homes: ProjectMatcher) -> None:
    root = home.root
    if not root:
        return
    spellings: relative_paths.PathMap = {}
    for memories in _by_session(_memories_to_repair(home.project)):
        spellings |= relative_paths.map_session_paths(_absolute_paths(memories), home, homes)
    for batch in jobs.in_pages(_memories_to_repair(home.project)):
        mended = []
        for memory in batch:
            files_before = memory.files
            anchors_before = memory.anchors
            relative_paths.apply(memory, spellings)
            is_respelled = memory.files != files_before
            if is_respelled or not anchors_before:
                memory.anchors = freshness.anchor_files(memory, root) | anchors_before
            if is_respelled or memory.anchors != anchors_before:
                mended.append(memory)
        _save_files(home.project, mended)


def _save_files(project: Project, memories: list[Memory]) -> None:
    with transaction.atomic():
        for memory in memories:
            unpurged = Memory.objects.filter(pk=memory.pk, purged=False)
            unpurged.update(
                files_read=memory.files_read,
                files_modified=memory.files_modified,
                anchors=memory.anchors,
            )
        Change.record(project.pk, "memory", [memory.pk for memory in memories])
