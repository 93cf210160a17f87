from typing import Any

from memories.management.base import PilotCommand
from pilot_site import running


class Command(PilotCommand):
    help = "Stop the server; a connected agent starts it again"
    prepares_storage = False

    def handle(self, *args: Any, **options: Any) -> None:
        if running.stop_server():
            self.say("Pilot has stopped.")
        else:
            self.say("Pilot was not running.")
