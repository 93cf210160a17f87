from typing import Any

from django.core.management.base import CommandParser

from memories import recall
from pilot_site.client import render
from pilot_site.management import base


class Command(base.PilotCommand):
    help = "Show memories, or pending evidence, by id"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("ids", nargs="+", metavar="ID")
        base.add_project(parser)
        base.add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        checkout = base.checkout(options, create=False)
        found = [recall.open_by_id(one, checkout, anywhere=True) for one in options["ids"]]
        self.answer(options, found if len(found) > 1 else found[0], "\n\n".join(map(render.memory, found)))
