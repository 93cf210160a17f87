from typing import Any

from django.core.management.base import CommandParser

from pilot_site.agents import connecting
from pilot_site.management.base import PilotCommand


class Command(PilotCommand):
    help = "Undo `connect`; memories stay"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("agent", nargs="?", choices=connecting.AGENTS)

    def handle(self, *args: Any, **options: Any) -> None:
        self.say(*connecting.disconnect([options["agent"]] if options["agent"] else list(connecting.AGENTS)))
