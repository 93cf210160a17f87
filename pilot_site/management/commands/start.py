from typing import Any

from memories.management.base import PilotCommand
from pilot_site import running


class Command(PilotCommand):
    help = "Start the server in the background"

    def handle(self, *args: Any, **options: Any) -> None:
        self.say(f"Pilot is running. Console: {running.start_server()}")
