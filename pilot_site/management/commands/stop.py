from typing import Any

from pilot_site import serving
from pilot_site.management.base import PilotCommand


class Command(PilotCommand):
    help = "Stop the server; a connected agent starts it again"
    prepares_storage = False

    def handle(self, *args: Any, **options: Any) -> None:
        self.say("Pilot has stopped." if serving.stop() else "Pilot was not running.")
