"""Where erased text still is. Those places are the user's to deal with."""

import json
import mmap
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings
from django.db.models import Q

from capture.erasures import Erasure
from capture.models import Evidence
from memories import git
from memories.models import Alias, Memory, Project, Source
from memories.sharing.lines import FOLDER
from pilot_site.backups import creating, verifying

MAX_NAMED = 50  # of memories, and of evidence
MAX_UIDS = 200  # beyond this many, Git is asked for every commit that has any line
OWN_FILES = re.compile(r"(?:history|index|queue)\.sqlite3(?:-wal|-shm|-journal)?|backups/[^/]*\.zip|.*\.lock|locks/.*")
GIT_KEEPS_IT = (
    "Pilot never changes Git's history: anyone who has or gets those commits can read the text. If it is a secret, "
    "replace the secret."
)
PLACES = {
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
        for name, label in PLACES.items():
            if found := getattr(self, name):
                lines.append(f"{label}: {', '.join(map(str, found))}")
        if self.commits:
            lines.append(GIT_KEEPS_IT)
        return lines or ["No backup or Git commit holds it."]


def of(project: Project, erasure: Erasure, texts: list[str], related: Collection[int]) -> Copies:
    """`texts` are telling parts of what was erased."""
    backups = [str(path) for path in creating.known() if _backup_holds(path, project, erasure, texts)]
    copies = Copies(backups=backups, commits=[], files=list(_stray_files(texts)), memories=[])
    if erasure.memories:
        _add_from_git(copies, project, erasure.memories)
    in_memory, in_evidence = Q(pk__in=list(related)[: MAX_NAMED * 10]), Q(pk__in=[])
    for text in texts:
        in_memory |= Q(title__contains=text) | Q(narrative__contains=text) | Q(sources__excerpt__contains=text)
        in_evidence |= Q(text__contains=text)
    memories = Memory.objects.filter(in_memory, purged=False).order_by("pk").values_list("pk", flat=True)
    copies.memories = list(memories.distinct()[:MAX_NAMED])
    copies.evidence = [str(row) for row in Evidence.objects.filter(in_evidence).only("pk")[:MAX_NAMED]]
    return copies


def _backup_holds(path: Path, project: Project, erasure: Erasure, texts: list[str]) -> bool:
    uids = [project.uid, *project.aliases.filter(kind=Alias.Kind.BACKUP).values_list("value", flat=True)]
    among = "IN (SELECT value FROM json_each(?))"  # as one value, since SQLite limits how many a query can have
    places: dict[str, Collection[object]] = {
        f"memories_memory WHERE uid {among} AND NOT purged": erasure.memories,
        f"capture_evidence WHERE digest {among}": erasure.digests,
        f"memories_source WHERE digest {among} AND excerpt != '{Source.ERASED}'": erasure.digests,
        f"capture_session WHERE key {among} AND goal != ''": [key for _, key in erasure.sessions],
        f"memories_project WHERE uid {among}": uids if erasure.is_whole_project else [],
        "capture_evidence, json_each(?) WHERE instr(text, value)": texts,
        "memories_source, json_each(?) WHERE instr(excerpt, value)": texts,
    }

    def holds(db: sqlite3.Connection) -> bool:
        return any(
            db.execute(f"SELECT 1 FROM {place} LIMIT 1", [json.dumps(list(values))]).fetchall()
            for place, values in places.items()
            if values
        )

    return verifying.examine(path, holds)


def _add_from_git(copies: Copies, project: Project, uids: Collection[str]) -> None:
    is_few = len(uids) <= MAX_UIDS
    pattern = "|".join(re.sub(r"[^\w-]", ".", uid) for uid in uids) if is_few else "."
    repositories = [one for checkout in project.present_checkouts() if (one := git.at(checkout.root))]
    for repository in repositories:
        found = repository.ask("grep", "-lE", "--untracked", "-e", pattern, "--", FOLDER)
        copies.files += [str(repository.root / path) for path in found.splitlines()]
    for repository in {one.common_dir: one for one in repositories}.values():
        log = repository.ask("log", "--exclude=refs/stash", "--all", "--format=%h", f"-G{pattern}", "--", FOLDER)
        copies.commits = sorted({*copies.commits, *log.split()})
        for line in repository.ask("stash", "list", "--format=%gd %H %P").splitlines():
            name, stash, _, *staged_and_untracked = line.split()
            if repository.ask("grep", "-lE", "-e", pattern, stash, *staged_and_untracked, "--", FOLDER):
                copies.stashes.append(f"{name} in {repository.root}")


def _stray_files(texts: list[str]) -> Iterator[str]:
    """What else in the data folder has the words: a personal concept, say, or a damaged history that was put aside."""
    data: Path = settings.DATA_DIR
    needles = [text.encode() for text in texts]
    for path in data.rglob("*"):
        # Pilot's databases are not opened here: closing one would drop the locks that SQLite holds on it.
        if OWN_FILES.fullmatch(str(path.relative_to(data))) or not path.is_file():
            continue
        if path.name.startswith(settings.HISTORY_FILE.name):  # a database's text is not in one piece
            yield str(path)
            continue
        with suppress(OSError, ValueError), open(path, "rb") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if any(content.find(needle) >= 0 for needle in needles):
                    yield str(path)
