from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from capture.importers import agent_notes, observation_prompts
from memories.git import repos
from memories.importers import jsonl, observations
from memories.importers.reports import ImportReport
from memories.lib import jobs
from memories.lib.errors import Refused
from memories.management import base
from memories.text.strings import plural


class Command(base.PilotCommand):
    help = "Import an agent's own memory folder, an observations database, or JSONL"
    changes_history = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=base.absolute_path, metavar="PATH")
        base.add_project_option(parser)
        base.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        path = options["path"]
        if not (path.is_file() or path.is_dir()):
            raise Refused(f"There is no file or folder {path}.")
        with self.progress("Importing") as progress:
            report = _import_path(path, options, progress)
        self.answer(options, asdict(report), *_report_lines(report))


def _import_path(path: Path, options: dict[str, Any], progress: jobs.Progress) -> ImportReport:
    """Import a path with the importer for its kind: an observations database, an agent's notes, or else JSONL."""
    if path.is_file() and observations.is_sqlite_file(path):
        chosen = None
        if options["project"]:
            chosen = Path(base.chosen_folder(options))
        elif repos.repository_containing(Path.cwd()):
            base.chosen_checkout(options)  # this makes the repository known, so that its name can match
        return observations.import_observations(path, chosen, progress, then=observation_prompts.import_prompts)
    note_folders = agent_notes.find_note_folders(path)
    if not note_folders:
        return jsonl.import_jsonl(path, base.chosen_checkout(options), progress)
    root = None
    if options["project"]:
        root = base.chosen_checkout(options, create=False).root
    return agent_notes.import_notes(path, note_folders, root, progress)


def _report_lines(report: ImportReport) -> Iterator[str]:
    yield f"Imported {plural(report.added, 'record')}; {report.already_here:,} already here."
    if report.prompts:
        yield f"Added {plural(report.prompts, 'prompt')} to the history."
    if isinstance(report, agent_notes.NotesReport):
        for name, count in report.projects.items():
            yield f"{name}: {plural(count, 'personal memory', 'personal memories')}."
        if report.replaced:
            yield f"Replaced the earlier version of {plural(report.replaced, 'edited note')}."
    for old, new in sorted(report.collisions.items()):
        yield f"Id {old} was taken; that memory is now #{new}."
    for name in report.unplaced:
        yield f"The project {name} has no checkout yet; one of that name will get it."
    for name in report.kept_out:
        yield f"Left out: the project {name}, which you keep out of Pilot."
    yield from report.problems
