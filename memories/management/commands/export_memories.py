from typing import Any

from django.core.management.base import CommandParser

from memories.archives import incoming
from memories.importers import jsonl
from memories.management import base
from memories.text.strings import plural


class Command(base.PilotCommand):
    help = "Write this project's memories, personal ones included, as JSONL"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=base.absolute_path, metavar="FILE")
        base.add_project_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        path = options["file"]
        base.refuse_own_file(path)
        checkout = base.known_checkout(options)
        incoming.read_if_changed(checkout)
        count = jsonl.export_jsonl(path, checkout)
        self.say(f"Wrote {plural(count, 'line')} to {path}.")
