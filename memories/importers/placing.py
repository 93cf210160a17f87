"""Imported history waits in a project of its name, with no checkout, until the one that it came from turns up."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.dispatch import Signal

from memories import freshness, joining, work
from memories.importers import respelling
from memories.importers.homes import Home, Homes, Trace
from memories.models import Alias, Change, Checkout, Memory, Origin, Project

looking = Signal()  # for the apps that have other history waiting


def waiting() -> QuerySet[Project]:
    return Project.objects.filter(aliases__kind=Alias.Kind.NAME).exclude(aliases__kind=Alias.Kind.PATH).distinct()


def waiting_for(name: str) -> Project:
    with transaction.atomic():
        project = waiting().filter(name=name).first() or Project.objects.create(name=name)
        note_name(project, name)
    return project


def note_name(project: Project, name: str) -> None:
    Alias.objects.get_or_create(project=project, kind=Alias.Kind.NAME, value=name)


def note_verdicts(name: str, verdicts: Collection[Home | None]) -> None:
    """For later imports. One of two checkouts of that name does not become its owner by having some of its rows."""
    for home in filter(None, set(verdicts)):
        if name not in home.labels or set(verdicts) == {home}:
            note_name(home.project, name)


def welcome(checkout: Checkout, **signal: Any) -> None:
    """Give a checkout that has just turned up whatever was waiting for it."""
    _place(_waiting_near(checkout), {checkout.project}, {})


def place_all(chosen: Mapping[str, Project] | None = None) -> None:
    """`chosen` has the names that the user has settled."""
    _place(list(waiting()), set(Project.objects.exclude(checkouts=None)), chosen or {})


def _place(sources: list[Project], to_mend: set[Project], chosen: Mapping[str, Project]) -> None:
    homes = Homes() if sources else None
    for source in sources:
        if source.name in chosen:
            joining.join(chosen[source.name], source)
        elif homes:
            to_mend |= _hand_over(source, homes)
    looking.send(Project)
    mend(to_mend)


def mend(projects: Collection[Project]) -> None:
    """Give their imported memories relative paths, and a record of their files to tell freshness by."""
    if due := [project for project in projects if _unmended(project).exists()]:
        homes = Homes()
        for project in due:
            _mend(homes.of(project), homes)


def _waiting_near(checkout: Checkout) -> list[Project]:
    """Those that mention it at all. The rest can be large, and a hook may be waiting."""
    if not (sources := list(waiting())):
        return []
    home = Homes().of(checkout.project)
    names = {*home.names, checkout.root.name}
    mentions = Q()
    for name in names:
        stored = "/" + json.dumps(name)[1:-1]
        mentions |= Q(files_read__icontains=stored) | Q(files_modified__icontains=stored)
    return [one for one in sources if one.name in home.labels or Memory.objects.filter(mentions, project=one).exists()]


def _hand_over(source: Project, homes: Homes) -> set[Project]:
    """Returns the projects that got some."""
    sessions = _by_session(Memory.objects.filter(project=source))
    traces = [Trace(source.name, _paths(memories)) for memories in sessions]
    verdicts = homes.decide(traces or [Trace(source.name)])
    note_verdicts(source.name, verdicts.values())
    takers = set(filter(None, verdicts.values()))
    if set(verdicts.values()) == takers and len(takers) == 1:
        joining.join(next(iter(takers)).project, source)
        return {home.project for home in takers}
    for home in takers:
        own = [memories for memories, trace in zip(sessions, traces, strict=True) if verdicts[trace] == home]
        joining.move([memory.pk for memories in own for memory in memories], source, home.project)
    if takers:
        Project.objects.filter(pk=source.pk, memory=None, retraction=None, checkouts=None).delete()
    return {home.project for home in takers}


def _by_session(memories: QuerySet[Memory]) -> list[list[Memory]]:
    sessions: dict[str | int, list[Memory]] = defaultdict(list)
    for batch in work.pages(memories.only("session", "files_read", "files_modified")):
        for memory in batch:
            sessions[memory.session or memory.pk].append(memory)
    return list(sessions.values())


def _paths(memories: list[Memory]) -> frozenset[str]:
    return respelling.absolute(path for memory in memories for path in memory.files)


def _unmended(project: Project) -> QuerySet[Memory]:
    """Imported memories with an absolute path, or with no record of their files."""
    has_absolute = Q(files_read__icontains='"/') | Q(files_modified__icontains='"/')
    is_unanchored = Q(anchors={}) & ~Q(files_read=[], files_modified=[])
    is_imported = Q(origin=Origin.IMPORTED) | Q(withheld=True)
    return Memory.objects.filter(is_imported, has_absolute | is_unanchored, project=project, purged=False)


def _mend(home: Home, homes: Homes) -> None:
    if not home.root:
        return
    spellings: respelling.Spellings = {}
    for memories in _by_session(_unmended(home.project)):
        spellings |= respelling.of_session(_paths(memories), home, homes)
    for batch in work.pages(_unmended(home.project)):
        mended = []
        for memory in batch:
            before = (memory.files, memory.anchors)
            respelling.apply(memory, spellings)
            if memory.files != before[0] or not memory.anchors:
                memory.anchors = freshness.anchor(memory, home.root) | memory.anchors
            if (memory.files, memory.anchors) != before:
                mended.append(memory)
        with transaction.atomic():
            for memory in mended:
                values = {name: getattr(memory, name) for name in ("files_read", "files_modified", "anchors")}
                Memory.objects.filter(pk=memory.pk, purged=False).update(**values)
            Change.record(home.project.pk, "memory", [memory.pk for memory in mended])
