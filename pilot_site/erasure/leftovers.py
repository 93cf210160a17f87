"""Finding where erased text still exists. Pilot reports those places, and leaves them to the user."""

import json
import mmap
import re
import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings
from django.db.models import Q

from capture.evidence.erasure_log import Erasure
from capture.models import Evidence
from memories.git import repos
from memories.models import Alias, Memory, Project, Source
from memories.text.jsonl import ARCHIVE_FOLDER
from pilot_site.storage import backup_files

MAX_NAMED = 50  # of memories, and of evidence
MAX_RELATED = 500  # ids in one query
MAX_UIDS = 200  # beyond this many, Git is asked for every commit that has any line
# A list is passed as one JSON value, since SQLite limits the number of parameters.
IN_LIST = "IN (SELECT value FROM json_each(?))"
OWN_FILES = re.compile(r"(?:history|index|queue)\.sqlite3(?:-wal|-shm|-journal)?|backups/[^/]*\.zip|.*\.lock|locks/.*")
GIT_HISTORY_WARNING = (
    "Pilot never changes Git's history: anyone who has or gets those commits can read the text. If it is a secret, "
    "replace the secret."
)
LABELS = {
    "backups": "Backups that still hold it",
    "commits": "Git commits that still hold it",
    "stashes": "Git stashes that still hold it",
    "files": "Files that still hold it",
    "memories": "Memories that replace it, precede it, repeat it or cite the same evidence",
    "evidence": "Other evidence with the same words",
}


@dataclass
class Copies:
    backups: list[str]
    commits: list[str]
    files: list[str]
    memories: list[int]  # other versions of it, and those that cite the same evidence
    stashes: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)

    def in_words(self) -> list[str]:
        lines = []
        for name, label in LABELS.items():
            found = getattr(self, name)
            if found:
                listed = ", ".join(map(str, found))
                lines.append(f"{label}: {listed}")
        if self.commits:
            lines.append(GIT_HISTORY_WARNING)
        if not lines:
            lines.append("No backup or Git commit holds it.")
        return lines


def find_copies(project: Project, erasure: Erasure, texts: list[str], related: Collection[int]) -> Copies:
    """`texts` are distinctive parts of what was erased. `related` are memories to name whatever their text."""
    backups = []
    for path in backup_files.all_backups():
        if _backup_holds(path, project, erasure, texts):
            backups.append(str(path))
    copies = Copies(
        backups=backups,
        commits=[],
        files=list(_stray_files(texts)),
        memories=_memories_holding(texts, related),
        evidence=_evidence_holding(texts),
    )
    if erasure.memories:
        _add_from_git(copies, project, erasure.memories)
    return copies


def project_uids(project: Project) -> list[str]:
    """Its own, and those that it had in restored backups."""
    former = project.aliases.filter(kind=Alias.Kind.BACKUP)
    return [project.uid, *former.values_list("value", flat=True)]


def _memories_holding(texts: list[str], related: Collection[int]) -> list[int]:
    condition = Q(pk__in=list(related)[:MAX_RELATED])
    for text in texts:
        condition |= Q(title__contains=text)
        condition |= Q(narrative__contains=text)
        condition |= Q(sources__excerpt__contains=text)
    memories = Memory.objects.filter(condition, purged=False).order_by("pk")
    pks = memories.values_list("pk", flat=True).distinct()
    return list(pks[:MAX_NAMED])


def _evidence_holding(texts: list[str]) -> list[str]:
    condition = Q(pk__in=[])
    for text in texts:
        condition |= Q(text__contains=text)
    rows = Evidence.objects.filter(condition).only("pk")
    return [str(row) for row in rows[:MAX_NAMED]]


def _backup_holds(path: Path, project: Project, erasure: Erasure, texts: list[str]) -> bool:
    session_keys = [key for _, key in erasure.sessions]
    searches: dict[str, Collection[object]] = {
        f"memories_memory WHERE uid {IN_LIST} AND NOT purged": erasure.memories,
        f"capture_evidence WHERE digest {IN_LIST}": erasure.digests,
        f"memories_source WHERE digest {IN_LIST} AND excerpt != '{Source.ERASED}'": erasure.digests,
        f"capture_session WHERE key {IN_LIST} AND goal != ''": session_keys,
        f"memories_project WHERE uid {IN_LIST}": project_uids(project) if erasure.is_whole_project else [],
        "capture_evidence, json_each(?) WHERE instr(text, value)": texts,
        "memories_source, json_each(?) WHERE instr(excerpt, value)": texts,
    }

    def holds(db: sqlite3.Connection) -> bool:
        for search, values in searches.items():
            if not values:
                continue
            as_json = json.dumps(list(values))
            found = db.execute(f"SELECT 1 FROM {search} LIMIT 1", [as_json])
            if found.fetchall():
                return True
        return False

    return backup_files.may_contain(path, holds)


def _add_from_git(copies: Copies, project: Project, uids: Collection[str]) -> None:
    pattern = _pattern_for(uids)
    clones = {}  # worktrees share their commits and stashes, so one of each clone is asked about those
    for checkout in project.checkouts.all():  # also one that is kept out
        repository = repos.repository_at(checkout.root)
        if repository:
            copies.files += _files_matching(repository, pattern)
            clones[repository.common_dir] = repository
    commits: set[str] = set()
    for repository in clones.values():
        commits.update(_commits_matching(repository, pattern))
        copies.stashes += _stashes_matching(repository, pattern)
    copies.commits = sorted(commits)


def _pattern_for(uids: Collection[str]) -> str:
    """A regular expression for Git. A symbol in a uid becomes a dot, which is safe in any dialect."""
    if len(uids) > MAX_UIDS:
        return "."
    return "|".join(re.sub(r"[^\w-]", ".", uid) for uid in uids)


def _files_matching(repository: repos.Repository, pattern: str) -> list[str]:
    found = repository.ask("grep", "-lE", "--untracked", "-e", pattern, "--", ARCHIVE_FOLDER)
    return [str(repository.root / path) for path in found.splitlines()]


def _commits_matching(repository: repos.Repository, pattern: str) -> list[str]:
    log = repository.ask("log", "--exclude=refs/stash", "--all", "--format=%h", f"-G{pattern}", "--", ARCHIVE_FOLDER)
    return log.split()


def _stashes_matching(repository: repos.Repository, pattern: str) -> Iterator[str]:
    stashes = repository.ask("stash", "list", "--format=%gd %H %P")
    for line in stashes.splitlines():
        name, stash, _head, *staged_and_untracked = line.split()
        if repository.ask("grep", "-lE", "-e", pattern, stash, *staged_and_untracked, "--", ARCHIVE_FOLDER):
            yield f"{name} in {repository.root}"


def _stray_files(texts: list[str]) -> Iterator[str]:
    """What else in the data folder has the words: a personal concept, say, or a damaged history that was put aside."""
    data: Path = settings.DATA_DIR
    needles = [text.encode() for text in texts]
    for path in data.rglob("*"):
        # Pilot's databases are not opened here: closing one would drop the locks that SQLite holds on it.
        name = str(path.relative_to(data))
        if OWN_FILES.fullmatch(name) or not path.is_file():
            continue
        # A database splits its text over pages, so a copy of the history is named without being searched.
        is_database = path.name.startswith(settings.HISTORY_FILE.name)
        if is_database or _file_holds(path, needles):
            yield str(path)


def _file_holds(path: Path, needles: list[bytes]) -> bool:
    try:
        with open(path, "rb") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return any(content.find(needle) >= 0 for needle in needles)
    except (OSError, ValueError):  # an empty file cannot be mapped
        return False
