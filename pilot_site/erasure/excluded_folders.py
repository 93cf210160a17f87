"""`disconnect --project` and `connect --project`."""

import os
from collections.abc import Iterator
from pathlib import Path

from django.db.models import Q

from capture.hints import saved_hints
from capture.models import Evidence, Session, Transcript
from memories import exclusions
from memories.git import repos
from memories.lib import bulk, jobs
from memories.lib.errors import Refused
from memories.models import Change, Checkout, Memory, Project
from memories.projects import identity, resolver
from pilot_site.erasure import deletion
from pilot_site.erasure.deletion import Erased


def exclude_folder(folder: Path) -> exclusions.Exclusion:
    entry = _entry_for_folder(folder)
    with jobs.hold_lock("reading"):
        exclusions.add_exclusions(entry)
        for session in _excluded_sessions():
            _stop_work_on(session)
    saved_hints.save_hook_files()
    return entry


def _stop_work_on(session: Session) -> None:
    """Nothing more of it is read, and nothing that is waiting is sent to a provider."""
    Transcript.objects.filter(session=session).update(watched_at=None, importing=False)
    waiting = session.evidence.filter(state__in=Evidence.WAITING)
    Change.record(session.project_id, "evidence", waiting.values_list("pk", flat=True))
    waiting.update(state=Evidence.State.KEPT)


def include_folder(folder: Path) -> str:
    """Returns the folder that was kept out."""
    real = Path(os.path.realpath(folder))
    by_folder = {entry.folder: entry for entry in exclusions.current_exclusions()}
    entry = by_folder.get(str(real)) or exclusions.exclusion_for(real)
    if not entry:
        raise Refused(f"{folder} is not kept out. `pilot-memory connect` alone connects the agents.")
    is_repository = bool(entry.signs)
    if entry.folder != str(real) and not is_repository:
        raise Refused(f"{folder} is kept out with all of {entry.folder}. Give that folder to undo it.")
    exclusions.remove_exclusion(entry)
    saved_hints.save_hook_files()
    wider = exclusions.exclusion_for(real)
    if wider:
        raise Refused(f"{folder} is still kept out with all of {wider.folder}. Give that folder to undo it.")
    return entry.folder


def projects_with_data(entry: exclusions.Exclusion) -> list[Project]:
    found = set()
    for checkout in resolver.all_checkouts():
        holder = exclusions.exclusion_for(checkout.root)
        if holder and entry.holds(Path(holder.folder)):
            found.add(checkout.project)
    return sorted(filter(_has_data, found), key=str)


def erase_excluded_data(entry: exclusions.Exclusion) -> Iterator[Erased]:
    """Of a project that also has checkouts which are not kept out, only the sessions go."""
    for project in projects_with_data(entry):
        if not project.present_checkouts():
            yield deletion.erase_project(project)
            continue
        for session in _excluded_sessions():
            if session.project == project and not session.erased:
                yield deletion.erase_session(session)


def _entry_for_folder(folder: Path) -> exclusions.Exclusion:
    """A folder of a repository's own files stands for the repository, as it does for every `--project`."""
    real = Path(os.path.realpath(folder))
    if not real.is_dir():
        raise Refused(f"--project: there is no folder {folder}.")
    repository = repos.repository_containing(real)
    if repository and _is_tracked(real, repository):
        return _entry_for_repository(repository)
    return exclusions.Exclusion(
        folder=str(real),
        checkouts=_removed_worktrees(real),
        inode=real.stat().st_ino,
        marks=exclusions.folder_fingerprints(real),
    )


def _is_tracked(folder: Path, repository: repos.Repository) -> bool:
    if folder == repository.root:
        return True
    tracked_files = repository.ask("ls-files", "--", str(folder))
    return bool(tracked_files)


def _entry_for_repository(repository: repos.Repository) -> exclusions.Exclusion:
    git_dir = repository.common_dir.resolve()
    main = git_dir.parent if git_dir.name == ".git" else repository.root
    project = resolver.checkout_for(str(repository.root), create=False, even_kept_out=True).project
    places = [git_dir, *repository.worktrees()]
    for checkout in resolver.all_checkouts():
        if checkout.project_id == project.pk:
            places.append(checkout.root)
    elsewhere = {str(place) for place in places if not place.is_relative_to(main)}
    return exclusions.Exclusion(
        folder=str(main),
        checkouts=tuple(sorted(elsewhere)),
        signs=identity.lasting_identifiers(repository),
    )


def _removed_worktrees(folder: Path) -> tuple[str, ...]:
    """Of the repositories below a folder. One that is still there is tied to its repository by its `.git` file."""
    projects_inside = set()
    outside = []
    for checkout in resolver.all_checkouts():
        if checkout.root.is_relative_to(folder):
            projects_inside.add(checkout.project_id)
        else:
            outside.append(checkout)
    removed = []
    for checkout in outside:
        if checkout.project_id in projects_inside and not checkout.root.exists():
            removed.append(checkout.path)
    return tuple(removed)


def _excluded_sessions() -> list[Session]:
    """A pruned worktree's sessions refer to another checkout by now, and are found by their folder."""
    stored: list[Checkout] = []
    pruned: list[Path] = []
    for checkout in resolver.all_checkouts():
        if not exclusions.exclusion_for(checkout.root):
            continue
        if checkout.pk:
            stored.append(checkout)
        else:
            pruned.append(checkout.root)
    folders = bulk.in_list(_session_folders_in(pruned))
    sessions = Session.objects.filter(Q(checkout__in=stored) | Q(folder__in=folders))
    return list(sessions.select_related("project"))


def _session_folders_in(roots: list[Path]) -> Iterator[str]:
    for folder in Session.objects.values_list("folder", flat=True).distinct():
        if any(map(Path(folder).is_relative_to, roots)):
            yield folder


def _has_data(project: Project) -> bool:
    memories = Memory.objects.filter(project=project, purged=False)
    evidence = Evidence.objects.filter(session__project=project)
    return memories.exists() or evidence.exists()
