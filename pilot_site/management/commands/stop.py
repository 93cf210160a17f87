from typing import Any

from memories.management.base import PilotCommand
from pilot_site.server import control


class Command(PilotCommand):
    help = "Stop the server; a connected agent starts it again"
    prepares_storage = False

    def handle(self, *args: Any, **options: Any) -> None:
        if control.stop_server():
            self.say("Pilot has stopped.")
        else:
            self.say("Pilot was not running.")
