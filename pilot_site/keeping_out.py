"""`disconnect --project` and `connect --project`."""

import os
from collections.abc import Iterator
from pathlib import Path

from capture import context
from capture.models import Evidence, Session, Transcript
from memories import git, kept_out, projects, work
from memories.errors import Refused
from memories.models import Change, Checkout, Memory, Project
from pilot_site.erasing import forgetting
from pilot_site.erasing.forgetting import Erased


def keep_out(folder: Path) -> kept_out.Entry:
    entry = _entry(folder)
    with work.lock("reading"):
        kept_out.add(entry)
        for session in _sessions():
            Transcript.objects.filter(session=session).update(watched_at=None, importing=False)
            waiting = session.evidence.filter(state__in=Evidence.WAITING)
            Change.record(session.project_id, "evidence", waiting.values_list("pk", flat=True))
            waiting.update(state=Evidence.State.KEPT)
    context.save_openings()
    return entry


def let_in(folder: Path) -> str:
    """Returns the folder that was kept out."""
    real = Path(os.path.realpath(folder))
    exact = [entry for entry in kept_out.entries() if entry.folder == str(real)]
    if not (entry := exact[0] if exact else kept_out.covers(real)):
        raise Refused(f"{folder} is not kept out. `pilot-memory connect` alone connects the agents.")
    if not (exact or entry.signs):
        raise Refused(f"{folder} is kept out with all of {entry.folder}. Give that folder to undo it.")
    kept_out.remove(entry)
    context.save_openings()
    if wider := kept_out.covers(real):
        raise Refused(f"{folder} is still kept out with all of {wider.folder}. Give that folder to undo it.")
    return entry.folder


def projects_with_data(entry: kept_out.Entry) -> list[Project]:
    found = {checkout.project for checkout in _checkouts(entry)}
    return sorted(filter(_has_data, found), key=str)


def erase(entry: kept_out.Entry) -> Iterator[Erased]:
    """Of a project that also has checkouts which are not kept out, only the sessions go."""
    for project in projects_with_data(entry):
        if not project.present_checkouts():
            yield forgetting.erase_project(project)
        else:
            sessions = [one for one in _sessions() if one.project == project and not one.erased]
            yield from map(forgetting.erase_session, sessions)


def _entry(folder: Path) -> kept_out.Entry:
    """A folder of a repository's own files stands for the repository, as it does for every `--project`."""
    real = Path(os.path.realpath(folder))
    if not real.is_dir():
        raise Refused(f"--project: there is no folder {folder}.")
    repository = git.around(real)
    if not (repository and (real == repository.root or repository.ask("ls-files", "--", str(real)))):
        return kept_out.Entry(folder=str(real), checkouts=_removed_worktrees(real))
    common = repository.common_dir.resolve()
    main = common.parent if common.name == ".git" else repository.root
    project = projects.checkout_for(str(real), create=False, even_kept_out=True).project
    known = [checkout.root for checkout in project.checkouts.all()] if project.pk else []
    others = [one for one in (common, *known, *repository.worktrees()) if not one.is_relative_to(main)]
    checkouts = tuple(sorted(set(map(str, others))))
    return kept_out.Entry(folder=str(main), checkouts=checkouts, signs=projects.lasting_signs(repository))


def _removed_worktrees(folder: Path) -> tuple[str, ...]:
    """Of the repositories below a folder. Those that are still there say for themselves whose they are."""
    checkouts = list(Checkout.objects.all())
    inside = {checkout.project_id for checkout in checkouts if checkout.root.is_relative_to(folder)}
    gone = [one for one in checkouts if one.project_id in inside and not one.root.exists()]
    return tuple(one.path for one in gone if not one.root.is_relative_to(folder))


def _checkouts(entry: kept_out.Entry) -> list[Checkout]:
    every = Checkout.objects.select_related("project")
    return [one for one in every if (holder := kept_out.covers(one.root)) and entry.holds(Path(holder.folder))]


def _sessions() -> list[Session]:
    checkouts = [checkout for checkout in Checkout.objects.all() if kept_out.covers(checkout.root)]
    return list(Session.objects.filter(checkout__in=checkouts).select_related("project"))


def _has_data(project: Project) -> bool:
    has_memories = Memory.objects.filter(project=project, purged=False).exists()
    return has_memories or Evidence.objects.filter(session__project=project).exists()
