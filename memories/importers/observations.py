"""`import_memories` from another tool's observations database, recognised by its columns."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.utils import timezone

from memories import kept_out, work
from memories.errors import Refused
from memories.importers import placing, respelling
from memories.importers.homes import Homes, Trace
from memories.importers.report import Report
from memories.models import Checkout, Memory, Project
from memories.projects import relative_path
from memories.sharing import lines
from memories.text import parse_time, printable

PERSONAL_TYPES = ("security_alert", "security_note", "sensitive")
SUMMARY_PARTS = ("request", "investigated", "learned", "completed", "next_steps", "notes")
KEYS = {"files_read": "filesRead", "files_modified": "filesModified"}  # columns whose key in a line differs
TABLES = ("observations", "session_summaries")

Row = dict[str, Any]
Group = tuple[str, str]  # a name and a session, whose rows go to one project


@dataclass(frozen=True)
class Destination:
    project: Project
    root: Path | None
    spellings: respelling.Spellings


@dataclass
class Store:
    """The open database, once its observations are in, for whoever reads its other tables."""

    db: sqlite3.Connection
    report: Report
    chosen: Checkout | None
    names: set[str]  # of its projects
    names_kept_out: set[str]
    sessions: dict[str, Destination | None]  # where each one's observations went, unless they were kept out
    _places: dict[str, Project] = field(default_factory=dict)

    def rows(self, table: str) -> Iterator[Row]:
        """The newest first."""
        return _rows(self.db, table)

    def project_of(self, session: Row) -> Project | None:
        """None if it is kept out."""
        if _session(session) in self.sessions:
            destination = self.sessions[_session(session)]
            return destination.project if destination else None
        name = _name(session)
        if name in self.names_kept_out:
            self.report.kept_out = sorted({*self.report.kept_out, name})
            return None
        if name not in self._places:
            self._places[name], root = _place(name, self.chosen, is_only=self.names == {name})
            if not root:
                self.report.unplaced = sorted({*self.report.unplaced, name})
        return self._places[name]


def is_database(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def load(
    path: Path,
    chosen: Checkout | None,
    progress: work.Progress = work.silent,
    then: Callable[[Store, work.Progress], None] | None = None,
) -> Report:
    """Rows go to the checkouts that they came from. A store with only one name goes to the chosen checkout."""
    try:
        # A private copy is consistent, and does not hold the other tool's lock while the import runs.
        with closing(sqlite3.connect("")) as db:
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=30)) as source:
                source.backup(db)
            db.row_factory = sqlite3.Row
            db.text_factory = lambda data: data.decode(errors="replace")
            columns = _columns(db, "observations")
            if not ({"id", "project", "type"} <= columns and columns & {"text", "title", "narrative"}):
                raise Refused(f"{path} has no observations table with the columns id, project, type and text or title.")
            store = _load(db, chosen, progress)
            if then:
                then(store, progress)
            return store.report
    except sqlite3.Error as error:
        raise Refused(f"{path} cannot be read: {error}.") from error


def _load(db: sqlite3.Connection, chosen: Checkout | None, progress: work.Progress) -> Store:
    report, done = Report(), 0
    agents = {_session(row): row.get("platform_source") for row in _rows(db, "sdk_sessions")}
    traces, total = _traces(db)
    names_kept_out = _names_kept_out()
    left_out = {trace for trace in traces.values() if trace.name in names_kept_out or _is_kept_out(trace)}
    wanted = set(traces.values()) - left_out
    destinations = _destinations(wanted, chosen, is_only=len({trace.name for trace in traces.values()}) == 1)
    report.kept_out = sorted({trace.name for trace in left_out})
    report.unplaced = sorted({trace.name for trace in wanted if not destinations[trace].root})

    for table in TABLES:
        for batch in work.batched(_rows(db, table)):
            by_place = defaultdict(list)
            for row in batch:
                if not (destination := destinations.get(traces[_group(table, row)])):
                    continue
                try:
                    memory = _memory(table, row, agents, destination.root)
                except ValueError as error:
                    report.problems.append(f"{table} row {row.get('id')}: {error}")
                else:
                    respelling.apply(memory, destination.spellings)
                    by_place[destination.project, destination.root].append(memory)
            for (project, root), found in by_place.items():
                # By uid alone: the name may have been matched to another project since the last import.
                known = set(Memory.objects.filter(uid__in=[one.uid for one in found]).values_list("uid", flat=True))
                report.already_here += len(known)
                report.take(project, root, [one for one in found if one.uid not in known])
            progress(done := done + len(batch), total)
    names = {trace.name for trace in traces.values()} or {_name(row) for row in _rows(db, "sdk_sessions")}
    sessions = {session: destinations.get(trace) for (_, session), trace in traces.items()}
    sessions |= {session: None for (_, session), trace in traces.items() if trace in left_out}  # under any of its names
    return Store(db, report, chosen, names, {*names_kept_out, *report.kept_out}, sessions)


def _traces(db: sqlite3.Connection) -> tuple[dict[Group, Trace], int]:
    """Each session's, and how many rows there are."""
    paths: dict[Group, set[str]] = defaultdict(set)
    total = 0
    for table in TABLES:
        for row in _rows(db, table):
            paths[_group(table, row)] |= respelling.absolute(_files(row))
            total += 1
    return {group: Trace(group[0], frozenset(cited)) for group, cited in paths.items()}, total


def _files(row: Row) -> list[str]:
    record = {key: row.get(column) for column, key in KEYS.items()}
    try:
        return lines.memory_from(record | {"title": "Only its files"}, timezone.now()).files
    except ValueError:  # it is reported when the row is read in full
        return []


def _group(table: str, row: Row) -> Group:
    return _name(row), _session(row) or f"{table} {row.get('id')}"


def _destinations(traces: set[Trace], chosen: Checkout | None, is_only: bool) -> dict[Trace, Destination]:
    names = {trace.name for trace in traces}
    settled = {name: chosen.project for name in names if chosen and _is_chosen(name, chosen, is_only)}
    for name, project in settled.items():
        placing.note_name(project, name)
    placing.place_all(settled)  # what an earlier import left waiting
    homes = Homes()
    verdicts = homes.decide(traces)
    verdicts |= {trace: homes.of(settled[trace.name]) for trace in traces if trace.name in settled}
    for name in names:
        placing.note_verdicts(name, [home for trace, home in verdicts.items() if trace.name == name])
    waiting = {name: placing.waiting_for(name) for name in {one.name for one, home in verdicts.items() if not home}}
    found = {}
    for trace, home in verdicts.items():
        if home:
            found[trace] = Destination(home.project, home.root, respelling.of_session(trace.paths, home, homes))
        else:
            found[trace] = Destination(waiting[trace.name], None, {})
    return found


def _is_chosen(name: str, chosen: Checkout, is_only: bool) -> bool:
    return is_only or name in (chosen.project.name, chosen.root.name)


def _is_kept_out(trace: Trace) -> bool:
    """A session in a subfolder or a worktree is filed under a name that the list does not have."""
    own = [Path(path) for path in trace.paths if f"/{trace.name}/" in path]
    return any(entry.holds(path) for entry in kept_out.entries() for path in own)


def _names_kept_out() -> set[str]:
    """Such a store knows a project only by its folder's name."""
    folders = [Path(folder) for entry in kept_out.entries() for folder in entry.folders]
    below = [marker.parent for folder in folders for depth in ("*", "*/*") for marker in folder.glob(f"{depth}/.git")]
    known = [one.root for one in Checkout.objects.all() if kept_out.covers(one.root)]
    return {folder.name for folder in [*folders, *below, *known]}


def _columns(db: sqlite3.Connection, table: str) -> set[str]:
    return {row["name"] for row in db.execute(f"PRAGMA table_info({table})")}


def _rows(db: sqlite3.Connection, table: str) -> Iterator[Row]:
    # Highest ids first, so that the new id given to a collision is never one that a later row wants.
    for row in db.execute(f"SELECT * FROM {table} ORDER BY rowid DESC") if _columns(db, table) else ():
        yield {
            key: value.decode(errors="replace") if isinstance(value, bytes) else value
            for key, value in dict(row).items()
        }


def _name(row: Row) -> str:
    """`parent/worktree` belongs to the parent."""
    name = printable(str(row.get("merged_into_project") or row.get("project") or "unnamed"))
    return (Path(name).name if name.startswith("/") else name.partition("/")[0])[:255] or "unnamed"


def _session(row: Row) -> str:
    return printable(str(row.get("memory_session_id") or row.get("sdk_session_id") or ""))[:255]


def _place(name: str, chosen: Checkout | None, is_only: bool) -> tuple[Project, Path | None]:
    """For rows that cite no file. Call it after the observations, which may have shown whose folder the name is."""
    trace = Trace(name)
    if chosen and _is_chosen(name, chosen, is_only):
        return chosen.project, chosen.root
    home = None if placing.waiting().filter(name=name).exists() else Homes().decide([trace])[trace]
    return (home.project, home.root) if home else (placing.waiting_for(name), None)


def _memory(table: str, row: Row, agents: dict[str, Any], root: Path | None) -> Memory:
    identity = [table, row.get("id"), _session(row), row.get("created_at_epoch") or row.get("created_at")]
    identity.append(row.get("title") or row.get("text") or row.get("request"))
    record = {KEYS.get(column, column): value for column, value in row.items()}
    record |= {"uid": hashlib.sha256(ascii(identity).encode()).hexdigest(), "agent": agents.get(_session(row))}
    if is_summary := table == "session_summaries":
        parts = [f"{part.replace('_', ' ').capitalize()}: {row[part]}" for part in SUMMARY_PARTS if row.get(part)]
        record |= {"type": "summary", "title": str(row.get("request") or "")[:200], "narrative": "\n\n".join(parts)}
    created = parse_time(row.get("created_at_epoch")) or parse_time(row.get("created_at")) or timezone.now()
    memory = lines.memory_from(record, created)
    memory.pk = None if is_summary else lines.whole_number(row.get("id"))
    memory.session = _session(row)
    memory.personal = is_summary or memory.type in PERSONAL_TYPES
    if root:
        relative = set(memory.files) - respelling.absolute(memory.files)
        respelling.apply(memory, {path: relative_path(path, root) for path in relative})
    return memory
