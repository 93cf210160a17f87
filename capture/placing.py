"""Transcripts of a folder that was missing at their import have a project of their own, until its checkout turns up."""

import os
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from capture.models import Evidence, Session
from memories import git, joining
from memories.importers import placing, respelling
from memories.importers.homes import Certainty, Fit, Homes, Trace
from memories.models import Alias, Checkout, Memory

MAX_CITING = 200  # pieces of evidence whose files are looked for


def place_sessions(**signal: Any) -> None:
    if not (stand_ins := _stand_ins()):
        return
    homes = Homes()
    for stand_in in stand_ins:
        if fit := _fit(stand_in, homes):
            _hand_over(stand_in, fit, homes)
            placing.mend([fit.home.project])


def _stand_ins() -> list[Checkout]:
    """The folders that only an import has named, and that are still missing or are inside a repository by now."""
    plain = Checkout.objects.exclude(project__aliases__kind=Alias.Kind.GIT_DIR).select_related("project")
    imported = plain.filter(session__imported=True).exclude(session__imported=False).distinct()
    return [one for one in imported if os.path.isabs(one.path) and (not one.root.exists() or git.around(one.root))]


def _fit(stand_in: Checkout, homes: Homes) -> Fit | None:
    trace = Trace(stand_in.root.name, frozenset([f"{stand_in.path}/*"]))
    fits = [fit for fit in homes.fits(trace) if fit.home.root and fit.home.project != stand_in.project]
    if len({fit.home for fit in fits}) != 1:
        return None
    if fits[0].certainty == Certainty.PLACE:
        return fits[0]
    # A whole conversation does not go to another place by a name alone.
    cited = [path for paths in _citing(stand_in).values_list("files", flat=True)[:MAX_CITING] for path in paths]
    for fit in fits:
        inside = [os.path.relpath(stand_in.root / path, fit.top) for path in cited]
        if any(os.path.lexists(f"{fit.home.root}/{path}") for path in inside if not path.startswith("..")):
            return fit
    return None


def _citing(stand_in: Checkout) -> QuerySet[Evidence]:
    return Evidence.objects.filter(session__project=stand_in.project).exclude(files=[]).only("files")


def _hand_over(stand_in: Checkout, fit: Fit, homes: Homes) -> None:
    """Their paths start at the session's folder, which may have been a subfolder."""
    evidence = list(_citing(stand_in))
    memories = list(Memory.objects.filter(project=stand_in.project, purged=False))
    cited = {path for row in evidence for path in row.files} | {path for row in memories for path in row.files}
    whole = {path: os.path.normpath(stand_in.root / path) for path in cited}
    inner = respelling.of_session(set(whole.values()), fit.home, homes)
    spellings = {path: inner.get(whole[path], path) for path in cited}
    checkout = next(one for one in fit.home.checkouts if one.root == fit.home.root)

    with transaction.atomic():
        if not Checkout.objects.filter(pk=stand_in.pk, project=stand_in.project).exists():  # another process was first
            return
        for row in evidence:
            Evidence.objects.filter(pk=row.pk).update(files=[spellings[path] for path in row.files])
        for memory in memories:
            respelling.apply(memory, spellings)
            unpurged = Memory.objects.filter(pk=memory.pk, purged=False)
            unpurged.update(files_read=memory.files_read, files_modified=memory.files_modified)
        Session.objects.filter(checkout=stand_in).update(checkout=checkout)
        stand_in.project.aliases.filter(kind=Alias.Kind.PATH).delete()
        Checkout.objects.filter(pk=stand_in.pk).delete()
        if not Path(fit.top).exists():  # like a removed worktree, it goes on naming the project
            Checkout.objects.get_or_create(path=fit.top, defaults={"project": fit.home.project})
        joining.join(fit.home.project, stand_in.project)
