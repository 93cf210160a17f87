from typing import Any

from django.core.management.base import CommandParser

from memories.management import base
from memories.projects import plain_folders


class Command(base.PilotCommand):
    help = "Bring a moved plain folder's memories and sessions to the project that has it now"
    changes_history = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=base.absolute_path, metavar="FOLDER", help="where it was")
        base.add_project_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        project = plain_folders.join_former_folder(options["folder"], base.chosen_folder(options))
        self.say(f"The memories and sessions of {options['folder']} are now in {project.name}.")
        concepts = options["folder"] / ".pilot/knowledge"
        if concepts.is_dir():
            self.say(f"Its concepts stay in {concepts}. `pilot-memory knowledge import` brings them along.")
