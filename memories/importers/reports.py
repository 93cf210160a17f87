"""The last step of every import: storing what was read, and counting it for the user."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from memories.archives.serializers import AnyLine
from memories.git import repos
from memories.index import indexer
from memories.lib import jobs
from memories.models import Memory, Origin, Project
from memories.store import writer


@dataclass
class ImportReport:
    """What an import did. `import_memories --json` prints these fields under their own names."""

    added: int = 0
    already_here: int = 0
    collisions: dict[int, int] = field(default_factory=dict)  # the old id, and the new one
    problems: list[str] = field(default_factory=list)
    unplaced: list[str] = field(default_factory=list)  # project names that have no checkout yet
    kept_out: list[str] = field(default_factory=list)  # project names whose folders are excluded
    prompts: int = 0  # added to the history

    def store_lines(self, project: Project, root: Path | None, lines: Iterable[AnyLine]) -> None:
        """Store the lines that the project lacks, index them, and count them.

        Imported memories are withheld, so that none is shared with the team unless the user asks.
        """
        repository = repos.repository_at(root) if root else None
        for batch in jobs.batched(lines):
            wanted_ids = {}
            for line in batch:
                line.origin = Origin.IMPORTED
                line.clone = str(repository.common_dir) if repository else ""
                line.withheld = isinstance(line, Memory)
                if isinstance(line, Memory):
                    wanted_ids[line.uid] = line.pk
                    if line.given_as_own:
                        line.origin = Origin.LOCAL
            added = writer.store_missing_lines(project, batch, root)
            for line in added:
                wanted_id = wanted_ids.get(line.uid)
                if wanted_id and wanted_id != line.pk:
                    self.collisions[wanted_id] = line.pk
            self.added += len(added)
            self.already_here += len(batch) - len(added)
            indexer.index_project(project)
