from typing import Any

from capture import importing, synthesis
from memories.text import plural
from pilot_site.management.base import PilotCommand


class Command(PilotCommand):
    help = "Read new evidence and distil it now"
    changes_history = True

    def handle(self, *args: Any, **options: Any) -> None:
        outcome = synthesis.flush()
        stored = plural(outcome.memories, "memory", "memories")
        self.say(f"Stored {stored} from {plural(outcome.batches, 'batch', 'batches')}.")
        if left := synthesis.pending().count():
            self.say(f"{plural(left, 'piece')} of evidence pending. {outcome.stopped_because}")
        elif left := importing.remaining():
            self.say(f"{plural(left, 'imported transcript')} still to distil. {outcome.stopped_because}")
