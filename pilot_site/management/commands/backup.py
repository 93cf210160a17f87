from typing import Any

from django.core.management.base import CommandParser

from memories.management import base
from pilot_site.storage import backup_files


class Command(base.PilotCommand):
    help = "Write memories, history and personal knowledge to one zip"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "file", nargs="?", type=base.absolute_path, metavar="FILE", help="default: in the data folder"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        default = backup_files.default_backup_path("manual")
        path = options["file"] or default
        if path.is_dir():
            path = path / default.name
        with self.progress("Backing up") as progress:
            backup_files.create_backup(path, progress)
        self.say(f"Backed up to {path}")
