from typing import Any

from memories.management.base import PilotCommand
from pilot_site.server import control


class Command(PilotCommand):
    help = "Start the server in the background, and keep it running until `stop`"

    def handle(self, *args: Any, **options: Any) -> None:
        self.say(f"Pilot is running. Console: {control.start_server(stays=True)}")
