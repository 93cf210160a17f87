"""Imports another tool's observations database, which is recognised by its columns.

The rows are read twice: once to find each session's project, and again to store them.
"""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from memories import exclusions
from memories.git import repos
from memories.importers import observation_rows, relative_paths, waiting_projects
from memories.importers.matcher import KnownProject, ProjectMatcher, SessionClues
from memories.importers.observation_rows import SUMMARIES, Row, project_name, session_key
from memories.importers.reports import ImportReport
from memories.lib import caches, jobs
from memories.lib.errors import Refused
from memories.models import Checkout, Memory, Project
from memories.projects import resolver
from memories.projects.worktree_paths import relative_path, replace_file_paths

TABLES = ("observations", SUMMARIES)
REQUIRED_COLUMNS = {"id", "project", "type"}
TEXT_COLUMNS = {"text", "title", "narrative"}  # one is enough
SQLITE_HEADER = b"SQLite format 3\0"
BUSY_SECONDS = 30
CACHED_CHECKOUTS = 64


class Group(NamedTuple):
    """The rows of one session under one project name. They go to the same project."""

    name: str
    session: str


@dataclass(frozen=True)
class Destination:
    project: Project
    root: Path | None  # None if the project has no checkout on disk
    path_map: relative_paths.PathMap


@dataclass
class SourceDatabase:
    """The open database after its observations were imported, for importers of its other tables."""

    db: sqlite3.Connection
    report: ImportReport
    chosen: Checkout | None  # by `--project`
    chosen_names: set[str]  # the project names that go to the chosen checkout
    excluded_names: set[str]
    sessions: dict[str, Destination | None]  # where each one's observations went; None if it is excluded
    _projects_by_name: dict[str, Project] = field(default_factory=dict)

    def rows(self, table: str) -> Iterator[Row]:
        """Yield a table's rows, the newest first."""
        return observation_rows.read_rows(self.db, table)

    def project_of(self, session: Row) -> Project | None:
        """Return the project that a session's history goes to, or None if it is excluded."""
        key = session_key(session)
        if key in self.sessions:
            destination = self.sessions[key]
            return destination.project if destination else None
        name = project_name(session)
        if name in self.excluded_names:
            self.report.kept_out = sorted({*self.report.kept_out, name})
            return None
        if name not in self._projects_by_name:
            self._projects_by_name[name] = self._match_name(name)
        return self._projects_by_name[name]

    def _match_name(self, name: str) -> Project:
        """Return the project for a session that has no observations, and so only a name to match.

        If observations with that name are waiting, the name is ambiguous or unknown, and the session waits with them.
        """
        if self.chosen and name in self.chosen_names:
            return self.chosen.project
        match = None
        if not waiting_projects.all_waiting_projects().filter(name=name).exists():
            clues = SessionClues(name)
            match = ProjectMatcher().match_sessions([clues])[clues]
        if not match or not match.root:
            self.report.unplaced = sorted({*self.report.unplaced, name})
        if match:
            return match.project
        return waiting_projects.get_or_create_waiting_project(name)


def is_sqlite_file(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER


def import_observations(
    path: Path,
    folder: Path | None,
    progress: jobs.Progress = jobs.ignore_progress,
    then: Callable[[SourceDatabase, jobs.Progress], None] | None = None,
) -> ImportReport:
    """Import each row into the project that it came from.

    `folder` is the checkout that the user chose, if any. `then` may import other tables before the database is closed.
    """
    try:
        with closing(sqlite3.connect("")) as db:
            # A private copy is consistent, and does not hold the other tool's lock while the import runs.
            read_only = f"{path.resolve().as_uri()}?mode=ro"
            with closing(sqlite3.connect(read_only, uri=True, timeout=BUSY_SECONDS)) as original:
                original.backup(db)
            db.row_factory = sqlite3.Row
            db.text_factory = observation_rows.column_text

            columns = observation_rows.table_columns(db, "observations")
            if not REQUIRED_COLUMNS.issubset(columns) or TEXT_COLUMNS.isdisjoint(columns):
                raise Refused(f"{path} has no observations table with the columns id, project, type and text or title.")
            source = _import_tables(db, folder, progress)
            if then:
                then(source, progress)
            return source.report
    except sqlite3.Error as error:
        raise Refused(f"{path} cannot be read: {error}.") from error


def _import_tables(db: sqlite3.Connection, folder: Path | None, progress: jobs.Progress) -> SourceDatabase:
    session_rows = list(observation_rows.read_rows(db, "sdk_sessions"))
    agents = {session_key(row): row.get("platform_source") for row in session_rows}

    # 1. Find each session's project.
    clues_by_group, total = _collect_clues(db)
    all_clues = set(clues_by_group.values())
    chosen = None
    chosen_names: set[str] = set()
    if folder:
        chosen = resolver.checkout_for(str(folder))
        all_names = {clues.name for clues in all_clues} or {project_name(row) for row in session_rows}
        # A database with a single project name goes to the chosen checkout whole.
        chosen_names = all_names if len(all_names) == 1 else _names_of_checkout(chosen, folder, all_clues)
    excluded_names = _excluded_names()
    excluded = {clues for clues in all_clues if _is_excluded(clues, excluded_names)}
    by_clues = _choose_destinations(all_clues - excluded, chosen, chosen_names)
    destinations = {group: by_clues.get(clues) for group, clues in clues_by_group.items()}

    # 2. Store the rows.
    report = ImportReport()
    report.kept_out = sorted({clues.name for clues in excluded})
    report.unplaced = sorted({clues.name for clues, destination in by_clues.items() if not destination.root})
    done = 0
    for table in TABLES:
        for batch in jobs.batched(observation_rows.read_rows(db, table)):
            _store_rows(table, batch, destinations, agents, report)
            done += len(batch)
            progress(done, total)

    # 3. Note where each session went, so that its prompts can follow.
    sessions = {group.session: destination for group, destination in destinations.items()}
    for group, destination in destinations.items():
        if not destination:  # a session that is excluded under any of its names is excluded
            sessions[group.session] = None
    return SourceDatabase(db, report, chosen, chosen_names, excluded_names.union(report.kept_out), sessions)


def _collect_clues(db: sqlite3.Connection) -> tuple[dict[Group, SessionClues], int]:
    """Return each group's clues to its project, and the number of rows."""
    paths: dict[Group, set[str]] = defaultdict(set)
    total = 0
    for table in TABLES:
        for row in observation_rows.read_rows(db, table):
            files = observation_rows.row_files(row)
            paths[_group(table, row)] |= relative_paths.absolute_paths(files)
            total += 1
    return {group: SessionClues(group.name, frozenset(cited)) for group, cited in paths.items()}, total


def _group(table: str, row: Row) -> Group:
    """Return a row's group. A row with no session is a group by itself."""
    session = session_key(row) or f"{table} {row.get('id')}"
    return Group(project_name(row), session)


def _names_of_checkout(chosen: Checkout, folder: Path, all_clues: set[SessionClues]) -> set[str]:
    """Return the project names that mean the chosen checkout: its own, the chosen folder's and its subfolders'.

    Many repositories have a `docs`, so a subfolder's name is taken only if nothing points elsewhere.
    """
    subfolders = set(_tracked_folders(chosen.root))
    subfolders.update(path.name for path in chosen.root.glob("*/") if not repos.repository_at(path))

    matcher = ProjectMatcher()
    for candidate in matcher.candidates:
        if candidate.project != chosen.project:
            subfolders -= candidate.filed_names | candidate.imported_names
    for clues in all_clues:
        matched = {match.candidate.project for match in matcher.best_matches(clues)}
        if (matched or clues.own_paths) and matched != {chosen.project}:
            subfolders.discard(clues.name)
    return subfolders | {chosen.project.name, chosen.root.name, folder.name}


def _excluded_names() -> set[str]:
    """Return the names of the excluded folders and the checkouts in them. The database knows a project only by name."""
    names = set()
    for entry in exclusions.current_exclusions():
        for folder in map(Path, entry.folders):
            names.add(folder.name)
            for marker in [*folder.glob("*/.git"), *folder.glob("*/*/.git")]:
                names.add(marker.parent.name)
    for checkout in resolver.all_checkouts():
        if exclusions.exclusion_for(checkout.root):
            names.add(checkout.root.name)
    return names


def _is_excluded(clues: SessionClues, excluded_names: set[str]) -> bool:
    if clues.name in excluded_names:
        return True
    # A session in a subfolder or a worktree is filed under a name that the list does not have.
    for entry in exclusions.current_exclusions():
        for path in clues.own_paths:
            if entry.contains(Path(path)):
                return True
    return False


def _choose_destinations(
    all_clues: set[SessionClues], chosen: Checkout | None, chosen_names: set[str]
) -> dict[SessionClues, Destination]:
    """Send each session to the project that the user chose, or else the one that matches, or else a waiting one."""
    settled = {}
    for name in {clues.name for clues in all_clues}:
        if chosen and name in chosen_names:
            settled[name] = chosen.project
            waiting_projects.record_imported_name(chosen.project, name)
            _normalize_waiting_paths(name, chosen)
    waiting_projects.place_waiting_history(settled)  # what an earlier import left waiting

    matcher = ProjectMatcher()
    matches = matcher.match_sessions(all_clues)
    by_name: dict[str, list[KnownProject | None]] = defaultdict(list)
    for clues in all_clues:
        if clues.name in settled:
            matches[clues] = matcher.known_project(settled[clues.name])
        by_name[clues.name].append(matches[clues])
    waiting = {}
    for name, name_matches in by_name.items():
        waiting_projects.record_matches(name, name_matches)
        if None in name_matches:
            waiting[name] = waiting_projects.get_or_create_waiting_project(name)

    destinations = {}
    for clues, match in matches.items():
        if match:
            path_map = relative_paths.map_session_paths(clues.paths, match, matcher)
            destinations[clues] = Destination(match.project, match.root, path_map)
        else:
            destinations[clues] = Destination(waiting[clues.name], root=None, path_map={})
    return destinations


def _store_rows(
    table: str,
    rows: list[Row],
    destinations: dict[Group, Destination | None],
    agents: dict[str, object],
    report: ImportReport,
) -> None:
    by_project = defaultdict(list)
    for row in rows:
        destination = destinations[_group(table, row)]
        if not destination:
            continue
        try:
            memory = observation_rows.to_memory(table, row, agents.get(session_key(row)))
        except ValueError as error:
            report.problems.append(f"{table} row {row.get('id')}: {error}")
            continue
        _normalize_paths(memory, destination, project_name(row))
        by_project[destination.project, destination.root].append(memory)
    for (project, root), memories in by_project.items():
        # By uid alone: the name may have been matched to another project since the last import.
        stored = Memory.objects.filter(uid__in=[memory.uid for memory in memories])
        stored_uids = set(stored.values_list("uid", flat=True))
        report.already_here += len(stored_uids)
        new = [memory for memory in memories if memory.uid not in stored_uids]
        report.store_lines(project, root, new)


def _normalize_paths(memory: Memory, destination: Destination, name: str) -> None:
    """Make a memory's paths relative to the top of its repository. `name` is what its row was filed under."""
    root = destination.root
    if root:
        relative = set(memory.files) - relative_paths.absolute_paths(memory.files)
        replace_file_paths(memory, {path: _path_from_top(relative_path(path, root), root, name) for path in relative})
    replace_file_paths(memory, destination.path_map)


def _normalize_waiting_paths(name: str, checkout: Checkout) -> None:
    """Normalize the paths of the memories that wait under a name. This needs the name, which moving them loses."""
    destination = Destination(checkout.project, checkout.root, path_map={})
    waiting = waiting_projects.all_waiting_projects().filter(name=name)
    for memories in jobs.in_pages(Memory.objects.filter(project__in=waiting, purged=False)):
        for memory in memories:
            _normalize_paths(memory, destination, name)
        Memory.objects.bulk_update(memories, ["files_read", "files_modified"])


def _path_from_top(path: str, root: Path, name: str) -> str:
    """Make a relative path start at the checkout's top. In a row filed under a subfolder's name, it may start there."""
    if not os.path.lexists(root / path):
        for folder in _tracked_folders(root).get(name, []):
            if os.path.lexists(root / folder / path):
                return os.path.normpath(f"{folder}/{path}")
    return path


@caches.memoize(CACHED_CHECKOUTS)
def _tracked_folders(root: Path) -> dict[str, list[str]]:
    """Return the paths of the folders that Git tracks, by their last name."""
    repository = repos.repository_at(root)
    listing = repository.output_or_empty("ls-tree", "-d", "-r", "-z", "--name-only", "HEAD") if repository else ""
    by_name = defaultdict(list)
    for folder in filter(None, listing.split("\0")):
        by_name[os.path.basename(folder)].append(folder)
    return dict(by_name)
