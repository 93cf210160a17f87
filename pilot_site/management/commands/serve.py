import argparse
from typing import Any

from django.core.management.base import CommandParser

from memories.lib.errors import Conflict
from memories.management.base import PilotCommand
from pilot_site.server import main


class Command(PilotCommand):
    help = "Run in the foreground, and print the Console's sign-in link"
    prepares_storage = False  # only the process that gets the lock does

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, help=f"default: {main.PORT}, or a free one")
        parser.add_argument("--background", action="store_true", help=argparse.SUPPRESS)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            main.run_server(options["port"], self.announce, stays=not options["background"])
        except Conflict:
            if not options["background"]:
                raise

    def announce(self, link: str) -> None:
        self.say(f"Console: {link}")
        self.stdout.flush()
