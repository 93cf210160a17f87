from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from memories import git
from memories.errors import Refused
from memories.importers import jsonl, observations
from memories.text import plural
from pilot_site.management import base


class Command(base.PilotCommand):
    help = "Import a JSONL file, a folder of them, or an observations database"
    changes_history = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=base.path, metavar="PATH")
        base.add_project(parser)
        base.add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        path = options["path"]
        if not (path.is_file() or path.is_dir()):
            raise Refused(f"There is no file or folder {path}.")
        with self.progress("Importing") as progress:
            if path.is_file() and observations.is_database(path):
                # Standing in a repository makes it known, so that its name can match.
                known = options["project"] or git.around(base.path("."))
                checkout = base.checkout(options) if known else None
                report = observations.load(path, checkout if options["project"] else None, progress)
            else:
                report = jsonl.load(path, base.checkout(options), progress)
        self.answer(
            options,
            asdict(report),
            f"Imported {plural(report.added, 'record')}; {report.already_here:,} already here.",
            *(f"Id {old} was taken; that memory is now #{new}." for old, new in sorted(report.collisions.items())),
            *(f"The project {name} has no checkout yet; one of that name will get it." for name in report.unplaced),
            *(f"Left out: the project {name}, which you keep out of Pilot." for name in report.kept_out),
            *report.problems,
        )
