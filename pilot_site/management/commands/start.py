from typing import Any

from pilot_site import running
from pilot_site.management.base import PilotCommand


class Command(PilotCommand):
    help = "Start the server in the background"

    def handle(self, *args: Any, **options: Any) -> None:
        self.say(f"Pilot is running. Console: {running.start_server()}")
