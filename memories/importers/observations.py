"""`import_memories` from another tool's observations database, recognised by its columns."""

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
from memories.projects.resolver import checkout_for
from memories.projects.worktree_paths import relative_path

TABLES = ("observations", SUMMARIES)
REQUIRED_COLUMNS = {"id", "project", "type"}
TEXT_COLUMNS = {"text", "title", "narrative"}  # one is enough
SQLITE_HEADER = b"SQLite format 3\0"
BUSY_SECONDS = 30
CACHED_CHECKOUTS = 64


class Group(NamedTuple):
    """Rows that go to one project together."""

    name: str
    session: str


@dataclass(frozen=True)
class Destination:
    project: Project
    root: Path | None
    spellings: relative_paths.PathMap


@dataclass
class SourceDatabase:
    """The open database, once its observations are in, for whoever reads its other tables."""

    db: sqlite3.Connection
    report: ImportReport
    chosen: Checkout | None
    chosen_names: set[str]  # those of its projects that go to the chosen checkout
    names_kept_out: set[str]
    sessions: dict[str, Destination | None]  # where each one's observations went, unless they were kept out
    _places: dict[str, Project] = field(default_factory=dict)

    def rows(self, table: str) -> Iterator[Row]:
        """The newest first."""
        return observation_rows.read_rows(self.db, table)

    def project_of(self, session: Row) -> Project | None:
        """None if it is kept out."""
        key = session_key(session)
        if key in self.sessions:
            destination = self.sessions[key]
            return destination.project if destination else None
        name = project_name(session)
        if name in self.names_kept_out:
            self.report.kept_out = sorted({*self.report.kept_out, name})
            return None
        if name not in self._places:
            self._places[name] = self._place(name)
        return self._places[name]

    def _place(self, name: str) -> Project:
        """For rows that cite no file. The observations may have shown whose folder the name is."""
        if self.chosen and name in self.chosen_names:
            return self.chosen.project
        home = None
        if not waiting_projects.all_waiting_projects().filter(name=name).exists():
            trace = SessionClues(name)
            home = ProjectMatcher().decide([trace])[trace]
        if not home or not home.root:
            self.report.unplaced = sorted({*self.report.unplaced, name})
        if home:
            return home.project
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
    """Rows go to the checkouts that they came from. `folder` is the one that the user chose, if any."""
    try:
        with closing(sqlite3.connect("")) as db:
            _copy(path, db)
            columns = observation_rows.table_columns(db, "observations")
            if not REQUIRED_COLUMNS.issubset(columns) or TEXT_COLUMNS.isdisjoint(columns):
                raise Refused(f"{path} has no observations table with the columns id, project, type and text or title.")
            store = _load(db, folder, progress)
            if then:
                then(store, progress)
            return store.report
    except sqlite3.Error as error:
        raise Refused(f"{path} cannot be read: {error}.") from error


def _copy(path: Path, db: sqlite3.Connection) -> None:
    """A private copy is consistent, and does not hold the other tool's lock while the import runs."""
    read_only = f"{path.resolve().as_uri()}?mode=ro"
    with closing(sqlite3.connect(read_only, uri=True, timeout=BUSY_SECONDS)) as source:
        source.backup(db)
    db.row_factory = sqlite3.Row
    db.text_factory = observation_rows.column_text


def _load(db: sqlite3.Connection, folder: Path | None, progress: jobs.Progress) -> SourceDatabase:
    session_rows = list(observation_rows.read_rows(db, "sdk_sessions"))
    agents = {session_key(row): row.get("platform_source") for row in session_rows}
    traces, total = _collect_clues(db)
    chosen = None
    chosen_names: set[str] = set()
    if folder:
        chosen = checkout_for(str(folder))
        only_prompts = {project_name(row) for row in session_rows} - {group.name for group in traces}
        chosen_names = _names_for(chosen, folder, set(traces.values()), only_prompts)
    names_kept_out = _excluded_names()
    left_out = {trace for trace in traces.values() if _is_excluded(trace, names_kept_out)}
    by_trace = _destinations(set(traces.values()) - left_out, chosen, chosen_names)
    destinations = {group: by_trace.get(trace) for group, trace in traces.items()}

    report = ImportReport()
    report.kept_out = sorted({trace.name for trace in left_out})
    unplaced = [trace for trace in by_trace if not by_trace[trace].root]
    report.unplaced = sorted({trace.name for trace in unplaced})
    done = 0
    for table in TABLES:
        for batch in jobs.batched(observation_rows.read_rows(db, table)):
            _store(table, batch, destinations, agents, report)
            done += len(batch)
            progress(done, total)

    return SourceDatabase(
        db,
        report,
        chosen,
        chosen_names=chosen_names,
        names_kept_out=names_kept_out.union(report.kept_out),
        sessions=_by_session(destinations),
    )


def _store(
    table: str,
    rows: list[Row],
    destinations: dict[Group, Destination | None],
    agents: dict[str, object],
    report: ImportReport,
) -> None:
    by_place = defaultdict(list)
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
        by_place[destination.project, destination.root].append(memory)
    for (project, root), memories in by_place.items():
        # By uid alone: the name may have been matched to another project since the last import.
        stored = Memory.objects.filter(uid__in=[memory.uid for memory in memories])
        known = set(stored.values_list("uid", flat=True))
        report.already_here += len(known)
        new = [memory for memory in memories if memory.uid not in known]
        report.take(project, root, new)


def _normalize_paths(memory: Memory, destination: Destination, name: str) -> None:
    root = destination.root
    if root:
        relative = set(memory.files) - relative_paths.absolute_paths(memory.files)
        relative_paths.apply(memory, {path: _from_the_top(relative_path(path, root), root, name) for path in relative})
    relative_paths.apply(memory, destination.spellings)


def _normalize_waiting_paths(name: str, destination: Destination) -> None:
    """Rows of an earlier import, while it is still known which name they were filed under."""
    for memories in jobs.in_pages(
        Memory.objects.filter(project__in=waiting_projects.all_waiting_projects().filter(name=name), purged=False)
    ):
        for memory in memories:
            _normalize_paths(memory, destination, name)
        Memory.objects.bulk_update(memories, ["files_read", "files_modified"])


def _from_the_top(path: str, root: Path, name: str) -> str:
    """A row that is filed under a subfolder's name may spell its files from there."""
    if not os.path.lexists(root / path):
        for folder in _tracked_folders(root).get(name, []):
            if os.path.lexists(root / folder / path):
                return os.path.normpath(f"{folder}/{path}")
    return path


@caches.memoize(CACHED_CHECKOUTS)
def _tracked_folders(root: Path) -> dict[str, list[str]]:
    """By their names."""
    repository = repos.repository_at(root)
    listing = repository.ask("ls-tree", "-d", "-r", "-z", "--name-only", "HEAD") if repository else ""
    by_name = defaultdict(list)
    for folder in filter(None, listing.split("\0")):
        by_name[os.path.basename(folder)].append(folder)
    return dict(by_name)


def _by_session(destinations: dict[Group, Destination | None]) -> dict[str, Destination | None]:
    """A session that is kept out under any of its names is kept out."""
    sessions = {group.session: destination for group, destination in destinations.items()}
    for group, destination in destinations.items():
        if not destination:
            sessions[group.session] = None
    return sessions


def _collect_clues(db: sqlite3.Connection) -> tuple[dict[Group, SessionClues], int]:
    """Each session's, and how many rows there are."""
    paths: dict[Group, set[str]] = defaultdict(set)
    total = 0
    for table in TABLES:
        for row in observation_rows.read_rows(db, table):
            files = observation_rows.row_files(row)
            paths[_group(table, row)] |= relative_paths.absolute_paths(files)
            total += 1
    traces = {}
    for group, cited in paths.items():
        traces[group] = SessionClues(group.name, frozenset(cited))
    return traces, total


def _group(table: str, row: Row) -> Group:
    """A row with no session is a group by itself."""
    session = session_key(row) or f"{table} {row.get('id')}"
    return Group(project_name(row), session)


def _destinations(
    traces: set[SessionClues], chosen: Checkout | None, chosen_names: set[str]
) -> dict[SessionClues, Destination]:
    settled = {}
    for name in {trace.name for trace in traces}:
        if chosen and name in chosen_names:
            settled[name] = chosen.project
            waiting_projects.record_imported_name(chosen.project, name)
            _normalize_waiting_paths(name, Destination(chosen.project, chosen.root, spellings={}))
    waiting_projects.place_waiting_history(settled)  # what an earlier import left waiting

    homes = ProjectMatcher()
    verdicts = homes.decide(traces)
    by_name: dict[str, list[KnownProject | None]] = defaultdict(list)
    for trace in traces:
        if trace.name in settled:
            verdicts[trace] = homes.of(settled[trace.name])
        by_name[trace.name].append(verdicts[trace])
    waiting = {}
    for name, its_verdicts in by_name.items():
        waiting_projects.record_matches(name, its_verdicts)
        if None in its_verdicts:
            waiting[name] = waiting_projects.get_or_create_waiting_project(name)

    destinations = {}
    for trace, home in verdicts.items():
        if home:
            spellings = relative_paths.map_session_paths(trace.paths, home, homes)
            destinations[trace] = Destination(home.project, home.root, spellings)
        else:
            destinations[trace] = Destination(waiting[trace.name], root=None, spellings={})
    return destinations


def _names_for(chosen: Checkout, folder: Path, traces: set[SessionClues], only_prompts: set[str]) -> set[str]:
    """The store's only name, the names of the chosen folder and its checkout, and those of its subfolders.

    Many repositories have a `docs`, so a subfolder's name is taken only if nothing points elsewhere.
    """
    all_names = {trace.name for trace in traces} or only_prompts
    if len(all_names) == 1:
        return all_names
    subfolders = set(_tracked_folders(chosen.root))
    subfolders.update(path.name for path in chosen.root.glob("*/") if not repos.repository_at(path))

    homes = ProjectMatcher()
    for home in homes.all:
        if home.project != chosen.project:
            subfolders -= home.labels | home.imported_names
    for trace in traces:
        fitting = {fit.home.project for fit in homes.fits(trace)}
        if (fitting or trace.own_paths) and fitting != {chosen.project}:
            subfolders.discard(trace.name)
    return subfolders | {chosen.project.name, chosen.root.name, folder.name}


def _is_excluded(trace: SessionClues, names_kept_out: set[str]) -> bool:
    if trace.name in names_kept_out:
        return True
    # A session in a subfolder or a worktree is filed under a name that the list does not have.
    for entry in exclusions.current_exclusions():
        for path in trace.own_paths:
            if entry.holds(Path(path)):
                return True
    return False


def _excluded_names() -> set[str]:
    """Such a store knows a project only by its folder's name."""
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
